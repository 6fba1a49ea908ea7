"""MBM's box-to-box scores: the formulas of `cpu.containment`, with a program for each pair."""

import triton
import triton.language as tl

from tune_hmc.kernels.cuda.maths import GUMBEL_SHRINKAGE, log_softplus, log_softplus_slope, soft_ramp, soft_step

TILE = {"DIMS": 256, "num_warps": 4}


@triton.jit
def _overlap(centre: tl.tensor, half_width: tl.tensor, a: tl.tensor, b: tl.tensor, inside: tl.tensor) -> tl.tensor:
    """The sides of a, of b and of their intersection, and how far b sticks out above and below a."""
    offset = tl.load(centre + b, inside, 0.0) - tl.load(centre + a, inside, 0.0)
    half_a = tl.load(half_width + a, inside, 1.0)
    half_b = tl.load(half_width + b, inside, 1.0)
    above = half_b - half_a + offset
    below = half_b - half_a - offset
    side_a = 2.0 * half_a - GUMBEL_SHRINKAGE
    side_b = 2.0 * half_b - GUMBEL_SHRINKAGE
    return side_a, side_b, side_b - soft_ramp(above) - soft_ramp(below), above, below


@triton.jit(do_not_specialize=["n_pairs", "width"])
def forward(
    centre: tl.tensor,
    half_width: tl.tensor,
    pairs: tl.tensor,
    out: tl.tensor,
    scale: tl.tensor,
    n_pairs: tl.tensor,
    width: tl.tensor,
    DIMS: tl.constexpr,
) -> None:
    pair = tl.program_id(0)
    a = tl.load(pairs + pair) * width
    b = tl.load(pairs + n_pairs + pair) * width
    given_a = tl.zeros((DIMS,), tl.float32)
    given_b = tl.zeros((DIMS,), tl.float32)
    for first in range(0, width, DIMS):
        dims = first + tl.arange(0, DIMS)
        side_a, side_b, side, _, _ = _overlap(centre, half_width, a + dims, b + dims, dims < width)
        shared = log_softplus(side * scale)
        given_a += tl.where(dims < width, shared - log_softplus(side_a * scale), 0.0)
        given_b += tl.where(dims < width, shared - log_softplus(side_b * scale), 0.0)
    tl.store(out + pair, tl.sum(given_b))
    tl.store(out + n_pairs + pair, tl.sum(given_a))


@triton.jit(do_not_specialize=["n_pairs", "width"])
def backward(
    centre: tl.tensor,
    half_width: tl.tensor,
    pairs: tl.tensor,
    upstream: tl.tensor,
    d_centre: tl.tensor,
    d_half_width: tl.tensor,
    scale: tl.tensor,
    n_pairs: tl.tensor,
    width: tl.tensor,
    DIMS: tl.constexpr,
) -> None:
    pair = tl.program_id(0)
    given_b = tl.load(upstream + pair) * scale
    given_a = tl.load(upstream + n_pairs + pair) * scale
    if (given_a != 0) | (given_b != 0):  # the pairs that pad a sample would all queue at one box
        dims = tl.program_id(1) * DIMS + tl.arange(0, DIMS)
        a = tl.load(pairs + pair) * width + dims
        b = tl.load(pairs + n_pairs + pair) * width + dims
        side_a, side_b, side, above, below = _overlap(centre, half_width, a, b, dims < width)
        shared = (given_a + given_b) * log_softplus_slope(side * scale)
        own_a = given_a * log_softplus_slope(side_a * scale)
        own_b = given_b * log_softplus_slope(side_b * scale)
        cut_above = soft_step(above)
        cut_below = soft_step(below)
        pull = shared * (cut_above - cut_below)
        cut = cut_above + cut_below
        tl.atomic_add(d_centre + a, pull, dims < width, sem="relaxed")
        tl.atomic_add(d_centre + b, -pull, dims < width, sem="relaxed")
        tl.atomic_add(d_half_width + a, shared * cut - 2.0 * own_a, dims < width, sem="relaxed")
        tl.atomic_add(d_half_width + b, shared * (2.0 - cut) - 2.0 * own_b, dims < width, sem="relaxed")
