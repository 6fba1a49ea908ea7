"""MBM's point-to-box scores.

In each dimension the intersection is shorter than the input's side by a `gap`: the soft ramps of how far
the input sticks out beyond the label's two faces. The log-probability is minus the sum of what these
gaps cost in log-volume. The farther face matters only in a box that is a few β wide, so labels
without such a side skip it.
"""

from numpy import float32
from numpy.typing import NDArray

from tune_hmc.jit import inline, kernel
from tune_hmc.kernels.cpu.maths import (
    BETA,
    DELTA,
    GUMBEL_SHRINKAGE,
    TWO,
    ZERO,
    Real,
    positive_part,
    soft_ramp,
    soft_step,
    volume_loss,
    volume_loss_slope,
)

Floats = NDArray[float32]
_THIN = float32(14 * BETA)  # softplus(−14) is below 1e-6


@inline
def _is_thin(half_width: Floats) -> bool:
    found = False
    for d in range(len(half_width)):
        found |= half_width[d] < _THIN
    return found


@inline
def _score(x: Floats, centre: Floats, half_width: Floats, per_temperature: Real, thin: bool) -> Real:
    start = (GUMBEL_SHRINKAGE - TWO * DELTA) * per_temperature
    input_loss = volume_loss(start)
    score = ZERO
    for d in range(len(x)):
        distance, reach = abs(x[d] - centre[d]), half_width[d] - DELTA
        gap = soft_ramp(distance - reach)
        if thin:
            gap += soft_ramp(-distance - reach)
        score -= volume_loss(start + gap * per_temperature) - input_loss
    return score


@inline
def _add_gradients(
    inputs: tuple[Floats, ...], gradients: tuple[Floats, ...], upstream: Real, per_temperature: Real, thin: bool
) -> None:
    x, centre, half_width = inputs
    d_x, d_centre, d_half_width = gradients
    for d in range(len(x)):
        offset = x[d] - centre[d]
        distance, reach = abs(offset), half_width[d] - DELTA
        # The slope hardly changes over a few β, so the hard gap serves for it.
        slope = upstream * volume_loss_slope(positive_part(distance - reach) * per_temperature)
        near = slope * soft_step(distance - reach)
        far = slope * soft_step(-distance - reach) if thin else ZERO
        pull = near - far if offset > ZERO else far - near
        d_x[d] -= pull
        d_centre[d] += pull
        d_half_width[d] += near + far


@kernel
def forward(points: Floats, centre: Floats, half_width: Floats, temperature: float, out: Floats) -> None:
    per_temperature = float32(1 / temperature)
    for label in range(len(centre)):
        box_centre, box_half = centre[label], half_width[label]
        thin = _is_thin(box_half)
        for row in range(len(points)):
            # A literal flag gives each case a loop of its own.
            if thin:
                out[label, row] = _score(points[row], box_centre, box_half, per_temperature, True)
            else:
                out[label, row] = _score(points[row], box_centre, box_half, per_temperature, False)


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
        thin = _is_thin(half_width[label])
        d_centre[label], d_half_width[label] = ZERO, ZERO
        for row in range(len(points)):
            inputs = points[row], centre[label], half_width[label]
            gradients = d_points[row], d_centre[label], d_half_width[label]
            weight = upstream[label, row] * per_temperature
            if thin:
                _add_gradients(inputs, gradients, weight, per_temperature, True)
            else:
                _add_gradients(inputs, gradients, weight, per_temperature, False)
