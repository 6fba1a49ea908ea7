"""MBM's point-to-box scores.

In each dimension the intersection is shorter than the input's side by a `gap`: the soft ramps of how far
the input sticks out beyond the label's two faces. The log-probability is minus the sum of what these
gaps cost in log-volume.

A soft ramp differs from max(x, 0) only within a few β of a face, where an input seldom lies. So the kernels
take the hard ramp, at a third of the cost, and mend the result where an input came that close.
"""

from numpy import float32

from tune_hmc.kernels import constants
from tune_hmc.kernels.cpu.maths import (
    DELTA,
    ONE,
    TWO,
    ZERO,
    Floats,
    Real,
    positive_part,
    soft_ramp,
    soft_step,
    volume_loss,
    volume_loss_slope,
)
from tune_hmc.support.jit import inline, kernel

Vectors = tuple[Floats, ...]
_BLOCK = 256  # dimensions that are searched for a near one
_NEAR, _MOST_GAP, _NEGLIGIBLE = map(float32, (constants.NEAR, constants.MOST_GAP, constants.NEGLIGIBLE))


@inline
def _score(x: Floats, centre: Floats, half_width: Floats, per_temperature: Real, soft: bool) -> tuple[Real, Real]:
    """The score, and in how many dimensions the input is near a face."""
    score = n_near = ZERO
    for d in range(len(x)):
        distance = abs(x[d] - centre[d])
        reach = half_width[d] - DELTA
        n_near += ONE if abs(distance - reach) < _NEAR else ZERO
        gap = soft_ramp(distance - reach) + soft_ramp(-distance - reach) if soft else positive_part(distance - reach)
        score -= volume_loss(gap * per_temperature)
    return score, n_near


@inline
def _add_hard_gradients(inputs: Vectors, gradients: Vectors, upstream: Real, per_temperature: Real) -> Real:
    """Gives the number of dimensions in which the input is near a face."""
    (x, centre, half_width), (d_x, d_centre, d_half_width) = inputs, gradients
    n_near = ZERO
    for d in range(len(x)):
        offset = x[d] - centre[d]
        beyond = abs(offset) - (half_width[d] - DELTA)
        n_near += ONE if abs(beyond) < _NEAR else ZERO
        slope = upstream * volume_loss_slope(beyond * per_temperature) if beyond > ZERO else ZERO
        pull = slope if offset > ZERO else -slope
        d_x[d] -= pull
        d_centre[d] += pull
        d_half_width[d] += slope
    return n_near


@inline
def _soften_gradients(inputs: Vectors, gradients: Vectors, upstream: Real, per_temperature: Real, n_near: Real) -> None:
    """Add what the soft ramps change. The early exit keeps this loop scalar, so that it skips most dimensions."""
    (x, centre, half_width), (d_x, d_centre, d_half_width) = inputs, gradients
    for d in range(len(x)):
        if n_near == ZERO:
            return
        offset = x[d] - centre[d]
        beyond = abs(offset) - (half_width[d] - DELTA)
        if abs(beyond) < _NEAR:
            # The slope hardly changes over a few β, so the hard gap serves for it.
            slope = upstream * volume_loss_slope(positive_part(beyond) * per_temperature)
            near = slope * (soft_step(beyond) - (ONE if beyond > ZERO else ZERO))
            far = slope * soft_step(beyond - TWO * abs(offset))
            pull = near - far if offset > ZERO else far - near
            d_x[d] -= pull
            d_centre[d] += pull
            d_half_width[d] += near + far
            n_near -= ONE


@kernel
def forward(points: Floats, centre: Floats, half_width: Floats, temperature: float, out: Floats) -> None:
    """Cells of `out` that hold 0 are skipped."""
    per_temperature = float32(1 / temperature)
    for label in range(len(centre)):
        for row in range(len(points)):
            if out[label, row] == ZERO:
                continue
            # A literal flag gives each case a loop of its own.
            score, n_near = _score(points[row], centre[label], half_width[label], per_temperature, False)
            if n_near * _MOST_GAP * per_temperature > _NEGLIGIBLE * -score:
                score, _ = _score(points[row], centre[label], half_width[label], per_temperature, True)
            out[label, row] = score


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
        d_centre[label] = ZERO
        d_half_width[label] = ZERO
        for first in range(0, points.shape[1], _BLOCK):
            block = slice(first, first + _BLOCK)
            box = centre[label, block], half_width[label, block]
            d_box = d_centre[label, block], d_half_width[label, block]
            for row in range(len(points)):
                weight = upstream[label, row] * per_temperature
                if weight == ZERO:  # most are, where negatives are sampled
                    continue
                inputs = (points[row, block], *box)
                gradients = (d_points[row, block], *d_box)
                n_near = _add_hard_gradients(inputs, gradients, weight, per_temperature)
                _soften_gradients(inputs, gradients, weight, per_temperature, n_near)
