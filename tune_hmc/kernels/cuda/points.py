"""MBM's and BoxE's point-to-box scores: the formulas of `cpu.mbm` and `cpu.boxe`, in tiles.

Either score is a sum over dimensions of a term in `point − centre` and the box's size, so one pair of
kernels serves both. A tile's padding is a point at the centre of a box of size 1, whose term is 0.
"""

import triton
import triton.language as tl

from tune_hmc.kernels import constants
from tune_hmc.kernels.cuda.maths import (
    DELTA,
    positive_part,
    reciprocal,
    soft_ramp,
    soft_step,
    volume_loss,
    volume_loss_slope,
)

NEAR = tl.constexpr(constants.NEAR)
MOST_GAP = tl.constexpr(constants.MOST_GAP)
NEGLIGIBLE = tl.constexpr(constants.NEGLIGIBLE)

# One build serves every size. Not knowing the width also gives a thread all labels of one dimension, which
# it then sums without its neighbours.
SIZES = ["n_rows", "n_labels", "width"]
FORWARD_TILE = {"ROWS": 4, "LABELS": 4, "DIMS": 32, "num_warps": 1}
BACKWARD_TILE = {"LABELS": 4, "DIMS": 128, "num_warps": 4}


@triton.jit
def _boxe_distance(a: tl.tensor, width: tl.tensor) -> tl.tensor:
    """The distance at `a` from the centre, and its derivatives by `a` and by the width."""
    steep = width + 1.0
    flat = reciprocal(steep)
    beyond = a - 0.5 * width
    return (
        tl.where(beyond > 0, beyond * steep + 0.5 * width * flat, a * flat),
        tl.where(beyond > 0, steep, flat),
        tl.where(beyond > 0, beyond + 0.5 * (flat * flat - steep), -a * flat * flat),
    )


@triton.jit
def _sum_terms(
    points: tl.tensor,
    centres: tl.tensor,
    sizes: tl.tensor,
    per_temperature: tl.tensor,
    width: tl.tensor,
    FORM: tl.constexpr,
    DIMS: tl.constexpr,
) -> tl.tensor:
    """From pointers to [rows, 1, 1] points and [1, labels, 1] boxes: the scores, and their dimensions near a face."""
    total = tl.zeros((points.shape[0], centres.shape[1], DIMS), tl.float32)
    n_near = tl.zeros_like(total)
    for first in range(0, width, DIMS):
        dims = (first + tl.arange(0, DIMS))[None, None, :]
        distance = tl.abs(tl.load(points + dims, dims < width, 0.0) - tl.load(centres + dims, dims < width, 0.0))
        size = tl.load(sizes + dims, dims < width, 1.0)
        reach = size - DELTA
        if FORM == "boxe":
            term, _, _ = _boxe_distance(distance, size)
            total += term * term
        elif FORM == "hard":
            n_near += tl.where(tl.abs(distance - reach) < NEAR, 1.0, 0.0)
            total -= volume_loss(positive_part(distance - reach) * per_temperature)
        else:
            total -= volume_loss((soft_ramp(distance - reach) + soft_ramp(-distance - reach)) * per_temperature)
    return tl.sum(total, 2, keep_dims=True), tl.sum(n_near, 2, keep_dims=True)


@triton.jit(do_not_specialize=SIZES)
def forward(
    points: tl.tensor,
    centre: tl.tensor,
    size: tl.tensor,
    out: tl.tensor,
    per_temperature: tl.tensor,
    n_rows: tl.tensor,
    n_labels: tl.tensor,
    width: tl.tensor,
    BOXE: tl.constexpr,
    SAMPLED: tl.constexpr,
    ROWS: tl.constexpr,
    LABELS: tl.constexpr,
    DIMS: tl.constexpr,
) -> None:
    """If `SAMPLED`, cells of `out` that hold 0 keep it, and a tile of such cells is skipped."""
    # Past the end, a tile repeats the last label or row, so that no load needs a mask for them.
    labels = tl.minimum(tl.program_id(0) * LABELS + tl.arange(0, LABELS), n_labels - 1)[None, :, None]
    rows = tl.minimum(tl.program_id(1) * ROWS + tl.arange(0, ROWS), n_rows - 1)[:, None, None]
    cells = out + rows * n_labels + labels
    wanted = tl.full((ROWS, LABELS, 1), True, tl.int1)
    if SAMPLED:
        wanted = tl.load(cells) != 0
        if tl.max(wanted.to(tl.int32)) == 0:
            return
    x = points + rows * width
    c = centre + labels * width
    s = size + labels * width
    if BOXE:
        scores, _ = _sum_terms(x, c, s, per_temperature, width, "boxe", DIMS)
    else:
        scores, n_near = _sum_terms(x, c, s, per_temperature, width, "hard", DIMS)
        needs_mending = n_near * (per_temperature * MOST_GAP) > -scores * NEGLIGIBLE
        if tl.max(needs_mending.to(tl.int32)):
            mended, _ = _sum_terms(x, c, s, per_temperature, width, "soft", DIMS)
            scores = tl.where(needs_mending, mended, scores)  # so that no row's score depends on its neighbours
    tl.store(cells, scores, wanted)


@triton.jit(do_not_specialize=SIZES)
def backward(
    points: tl.tensor,
    centre: tl.tensor,
    size: tl.tensor,
    upstream: tl.tensor,
    d_points: tl.tensor,
    d_centre: tl.tensor,
    d_size: tl.tensor,
    per_temperature: tl.tensor,
    n_rows: tl.tensor,
    n_labels: tl.tensor,
    width: tl.tensor,
    BOXE: tl.constexpr,
    SAMPLED: tl.constexpr,
    LABELS: tl.constexpr,
    DIMS: tl.constexpr,
) -> None:
    """A program owns a tile of the boxes' gradients, and adds its share to the points' gradients."""
    labels = (tl.program_id(0) * LABELS + tl.arange(0, LABELS))[:, None]
    dims = (tl.program_id(1) * DIMS + tl.arange(0, DIMS))[None, :]
    tile = labels * width + dims
    in_boxes = (labels < n_labels) & (dims < width)
    c = tl.load(centre + tile, in_boxes, 0.0)
    s = tl.load(size + tile, in_boxes, 1.0)
    reach = s - DELTA
    is_thin = tl.min(reach) < NEAR  # only then can an input be near both faces
    d_c = tl.zeros((LABELS, DIMS), tl.float32)
    d_s = tl.zeros((LABELS, DIMS), tl.float32)
    for row in range(n_rows):
        weight = tl.load(upstream + row * n_labels + labels, labels < n_labels, 0.0)
        if not SAMPLED or tl.max(tl.abs(weight)) != 0:
            offset = tl.load(points + row * width + dims, dims < width, 0.0) - c
            if BOXE:
                distance, by_distance, by_size = _boxe_distance(tl.abs(offset), s)
                push = 2.0 * weight * distance * by_distance
                d_s += 2.0 * weight * distance * by_size
            else:
                beyond = tl.abs(offset) - reach
                # The slope hardly changes over a few β, so the hard gap serves for it.
                slope = weight * per_temperature * volume_loss_slope(positive_part(beyond) * per_temperature)
                push = -slope * soft_step(beyond)
                d_s -= push
                if is_thin:
                    far = slope * soft_step(-tl.abs(offset) - reach)
                    push += far
                    d_s += far
            push = tl.where(offset > 0, push, -push)
            d_c -= push
            tl.atomic_add(d_points + row * width + dims, tl.sum(push, 0, keep_dims=True), dims < width, sem="relaxed")
    tl.store(d_centre + tile, d_c, in_boxes)
    tl.store(d_size + tile, d_s, in_boxes)
