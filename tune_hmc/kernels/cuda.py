"""MBM's and BoxE's point-to-box scores in Triton: the formulas of `cpu.mbm` and `cpu.boxe`, in tiles.

Either score is a sum over dimensions of a term in `point − centre` and the box's size, so one pair of
kernels serves both. No rows × labels × width tensor is built: the backward pass recomputes its terms.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from tune_hmc.kernels import constants

BETA, DELTA = tl.constexpr(constants.BETA), tl.constexpr(constants.DELTA)
GUMBEL_SHRINKAGE = tl.constexpr(constants.GUMBEL_SHRINKAGE)
SOFTPLUS_TAIL = tl.constexpr(constants.SOFTPLUS_TAIL)
SIGMOID_TAIL = tl.constexpr(constants.SIGMOID_TAIL)
SLOPE_TAIL = tl.constexpr(constants.SLOPE_TAIL)
LOSS_NUMERATOR = tl.constexpr(constants.LOSS_NUMERATOR)
LOSS_DENOMINATOR = tl.constexpr(constants.LOSS_DENOMINATOR)

FORWARD_TILE = {"ROWS": 4, "LABELS": 8, "DIMS": 128, "num_warps": 4}
BACKWARD_TILE = {"LABELS": 8, "DIMS": 128, "num_warps": 4}


@triton.jit
def _cubic(c: tl.constexpr, t: tl.tensor) -> tl.tensor:
    return ((c[0] * t + c[1]) * t + c[2]) * t + c[3]


@triton.jit
def _inverse_fourth(root: tl.tensor) -> tl.tensor:
    square = root * root
    return 1.0 / (square * square)


@triton.jit
def _soft_ramp(x: tl.tensor) -> tl.tensor:
    t = tl.minimum(tl.abs(x) * (1 / BETA), 30.0)
    root = (_cubic(SOFTPLUS_TAIL, t) * t + SOFTPLUS_TAIL[4]) * t + SOFTPLUS_TAIL[5]
    return 0.5 * (x + tl.abs(x)) + BETA * _inverse_fourth(root)


@triton.jit
def _soft_step(x: tl.tensor) -> tl.tensor:
    below = _inverse_fourth(_cubic(SIGMOID_TAIL, tl.minimum(tl.abs(x) * (1 / BETA), 100.0)))
    return tl.where(x > 0, 1.0 - below, below)


@triton.jit
def _volume_loss(t: tl.tensor) -> tl.tensor:
    return t - t * (_cubic(LOSS_NUMERATOR, t) / (_cubic(LOSS_DENOMINATOR, t) * t + LOSS_DENOMINATOR[4]))


@triton.jit
def _mbm_term(distance: tl.tensor, half_width: tl.tensor, per_temperature: tl.tensor) -> tl.tensor:
    start = (GUMBEL_SHRINKAGE - 2 * DELTA) * per_temperature
    reach = half_width - DELTA
    gap = _soft_ramp(distance - reach) + _soft_ramp(-distance - reach)
    return _volume_loss(start) - _volume_loss(start + gap * per_temperature)


@triton.jit
def _mbm_slopes(distance: tl.tensor, half_width: tl.tensor, per_temperature: tl.tensor) -> tl.tensor:
    reach = half_width - DELTA
    t = tl.minimum(tl.maximum(distance - reach, 0.0) * per_temperature, 100.0)
    slope = per_temperature * (1.0 - _inverse_fourth(_cubic(SLOPE_TAIL, t)))
    near, far = _soft_step(distance - reach), _soft_step(-distance - reach)
    return slope * (far - near), slope * (near + far)


@triton.jit
def _boxe_distance(a: tl.tensor, width: tl.tensor) -> tl.tensor:
    """The distance at `a` from the centre, and its derivatives by `a` and by the width."""
    steep = width + 1.0
    flat = 1.0 / steep
    beyond = a - 0.5 * width
    return (
        tl.where(beyond > 0, beyond * steep + 0.5 * width * flat, a * flat),
        tl.where(beyond > 0, steep, flat),
        tl.where(beyond > 0, beyond + 0.5 * (flat * flat - steep), -a * flat * flat),
    )


@triton.jit
def forward_kernel(
    points: tl.tensor,
    centre: tl.tensor,
    size: tl.tensor,
    out: tl.tensor,
    per_temperature: tl.tensor,
    n_rows: tl.tensor,
    n_labels: tl.tensor,
    WIDTH: tl.constexpr,
    BOXE: tl.constexpr,
    ROWS: tl.constexpr,
    LABELS: tl.constexpr,
    DIMS: tl.constexpr,
) -> None:
    labels = (tl.program_id(0) * LABELS + tl.arange(0, LABELS))[None, :, None]
    rows = (tl.program_id(1) * ROWS + tl.arange(0, ROWS))[:, None, None]
    total = tl.zeros((ROWS, LABELS, DIMS), tl.float32)
    for first in range(0, WIDTH, DIMS):
        dims = (first + tl.arange(0, DIMS))[None, None, :]
        in_boxes = (labels < n_labels) & (dims < WIDTH)
        x = tl.load(points + rows * WIDTH + dims, (rows < n_rows) & (dims < WIDTH), 0.0)
        c = tl.load(centre + labels * WIDTH + dims, in_boxes, 0.0)
        s = tl.load(size + labels * WIDTH + dims, in_boxes, 1.0)
        if BOXE:
            distance, _, _ = _boxe_distance(tl.abs(x - c), s)
            term = distance * distance
        else:
            term = _mbm_term(tl.abs(x - c), s, per_temperature)
        total += tl.where(dims < WIDTH, term, 0.0)
    tl.store(out + rows * n_labels + labels, tl.sum(total, 2, keep_dims=True), (rows < n_rows) & (labels < n_labels))


@triton.jit
def backward_kernel(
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
    WIDTH: tl.constexpr,
    BOXE: tl.constexpr,
    LABELS: tl.constexpr,
    DIMS: tl.constexpr,
) -> None:
    """A program owns a tile of the boxes' gradients, and adds its share to the points' gradients."""
    labels = (tl.program_id(0) * LABELS + tl.arange(0, LABELS))[:, None]
    dims = (tl.program_id(1) * DIMS + tl.arange(0, DIMS))[None, :]
    tile, in_boxes = labels * WIDTH + dims, (labels < n_labels) & (dims < WIDTH)
    c, s = tl.load(centre + tile, in_boxes, 0.0), tl.load(size + tile, in_boxes, 1.0)
    d_c, d_s = tl.zeros((LABELS, DIMS), tl.float32), tl.zeros((LABELS, DIMS), tl.float32)
    for row in range(n_rows):
        offset = tl.load(points + row * WIDTH + dims, dims < WIDTH, 0.0) - c
        weight = tl.load(upstream + row * n_labels + labels, labels < n_labels, 0.0)
        if BOXE:
            distance, by_distance, by_size = _boxe_distance(tl.abs(offset), s)
            weight = 2.0 * weight * distance
        else:
            by_distance, by_size = _mbm_slopes(tl.abs(offset), s, per_temperature)
        push = weight * tl.where(offset > 0, by_distance, -by_distance)
        d_c -= push
        d_s += weight * by_size
        share = tl.sum(push, 0, keep_dims=True)
        tl.atomic_add(d_points + row * WIDTH + dims, share, dims < WIDTH, sem="relaxed")
    tl.store(d_centre + tile, d_c, in_boxes)
    tl.store(d_size + tile, d_s, in_boxes)


class _PointScores(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, points: Tensor, centre: Tensor, size: Tensor, temperature: float, boxe: bool) -> Tensor:
        inputs = points.contiguous(), centre.contiguous(), size.contiguous()
        (n_rows, width), n_labels = points.shape, len(centre)
        ctx.save_for_backward(*inputs)
        ctx.arguments = 1 / temperature, n_rows, n_labels, width, boxe
        scores = points.new_empty(n_rows, n_labels)
        grid = triton.cdiv(n_labels, FORWARD_TILE["LABELS"]), triton.cdiv(n_rows, FORWARD_TILE["ROWS"])
        forward_kernel[grid](*inputs, scores, *ctx.arguments, **FORWARD_TILE)
        return scores

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        points, centre, size = ctx.saved_tensors
        gradients = torch.zeros_like(points), torch.empty_like(centre), torch.empty_like(size)
        n_labels, width = centre.shape
        grid = triton.cdiv(n_labels, BACKWARD_TILE["LABELS"]), triton.cdiv(width, BACKWARD_TILE["DIMS"])
        backward_kernel[grid](points, centre, size, upstream.contiguous(), *gradients, *ctx.arguments, **BACKWARD_TILE)
        return *gradients, None, None


def mbm_log_probability(points: Tensor, centre: Tensor, half_width: Tensor, temperature: float) -> Tensor:
    scores: Tensor = _PointScores.apply(points, centre, half_width, temperature, False)
    return scores


def boxe_squared_distance(points: Tensor, centre: Tensor, width: Tensor) -> Tensor:
    distances: Tensor = _PointScores.apply(points, centre, width, 1.0, True)
    return distances
