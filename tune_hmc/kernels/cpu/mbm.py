"""MBM's point-to-box scores.

In each dimension the intersection is shorter than the input's side by a `gap`: the soft ramps of how far
the input sticks out beyond the label's two faces. The log-probability is minus the sum of what these
gaps cost in log-volume.

A soft ramp differs from max(x, 0) only within a few β of a face, where an input seldom lies. So each block of
dimensions takes the hard ramp first, at a third of the cost, and the soft ones only if it came that close.
"""

from numpy import float32, int32

from tune_hmc.jit import inline, kernel
from tune_hmc.kernels.cpu.maths import (
    BETA,
    DELTA,
    ZERO,
    Floats,
    Real,
    positive_part,
    soft_ramp,
    soft_step,
    volume_loss,
    volume_loss_slope,
)

_BLOCK = 128
# The bits of a positive float sort as it does, and only a minimum of integers vectorises.
_NEAR = float32(12 * BETA).view(int32)  # softplus(−12) is below 1e-5


@inline
def _score(x: Floats, centre: Floats, half_width: Floats, per_temperature: Real, soft: bool) -> tuple[Real, bool]:
    """The score, and whether the input is near a face."""
    score, nearest = ZERO, _NEAR
    for d in range(len(x)):
        distance, reach = abs(x[d] - centre[d]), half_width[d] - DELTA
        nearest = min(nearest, float32(abs(distance - reach)).view(int32))
        gap = soft_ramp(distance - reach) + soft_ramp(-distance - reach) if soft else positive_part(distance - reach)
        score -= volume_loss(gap * per_temperature)
    return score, bool(nearest < _NEAR)


@inline
def _add_gradients(
    inputs: tuple[Floats, ...], gradients: tuple[Floats, ...], upstream: Real, per_temperature: Real, soft: bool
) -> bool:
    """Add the hard ramp's gradients, or what the soft ramps change in them. Say whether the input is near a face."""
    x, centre, half_width = inputs
    d_x, d_centre, d_half_width = gradients
    nearest = _NEAR
    for d in range(len(x)):
        offset = x[d] - centre[d]
        distance, reach = abs(offset), half_width[d] - DELTA
        nearest = min(nearest, float32(abs(distance - reach)).view(int32))
        # The slope hardly changes over a few β, so the hard gap serves for it.
        slope = upstream * volume_loss_slope(positive_part(distance - reach) * per_temperature)
        near, far = slope if distance > reach else ZERO, ZERO
        if soft:
            near, far = slope * soft_step(distance - reach) - near, slope * soft_step(-distance - reach)
        pull = near - far if offset > ZERO else far - near
        d_x[d] -= pull
        d_centre[d] += pull
        d_half_width[d] += near + far
    return bool(nearest < _NEAR)


@kernel
def forward(points: Floats, centre: Floats, half_width: Floats, temperature: float, out: Floats) -> None:
    per_temperature = float32(1 / temperature)
    for label in range(len(centre)):
        out[label] = ZERO
        for first in range(0, points.shape[1], _BLOCK):
            block = slice(first, first + _BLOCK)
            box_centre, box_half = centre[label][block], half_width[label][block]
            for row in range(len(points)):
                # A literal flag gives each case a loop of its own.
                score, is_near = _score(points[row][block], box_centre, box_half, per_temperature, False)
                if is_near:
                    score, _ = _score(points[row][block], box_centre, box_half, per_temperature, True)
                out[label, row] += score


@kernel
def backward(
    points: Floats,
    centre: Floats,
    half_width: Floats,
    temperature: float,
    upstream: Floats,
    d_points: Floats,
    d_centre: Floats,
    d_half_width: Floats,
) -> None:
    per_temperature = float32(1 / temperature)
    for label in range(len(centre)):
        d_centre[label], d_half_width[label] = ZERO, ZERO
        for first in range(0, points.shape[1], _BLOCK):
            block = slice(first, first + _BLOCK)
            box, d_box = (centre[label, block], half_width[label, block]), (d_centre[label, block], d_half_width[label, block])
            for row in range(len(points)):
                inputs, gradients = (points[row, block], *box), (d_points[row, block], *d_box)
                weight = upstream[label, row] * per_temperature
                if _add_gradients(inputs, gradients, weight, per_temperature, False):
                    _add_gradients(inputs, gradients, weight, per_temperature, True)
