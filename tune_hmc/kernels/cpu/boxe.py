"""BoxE's squared point-to-box distances. The temperature is taken only to share MBM's signature."""

from tune_hmc.kernels.cpu.maths import HALF, ONE, TWO, ZERO, Floats, Real
from tune_hmc.support.jit import inline, kernel


@inline
def _distance(a: Real, width: Real) -> tuple[Real, Real, Real]:
    """The distance at `a` from the centre, and its derivatives by `a` and by the width."""
    steep = width + ONE
    flat = ONE / steep
    beyond = a - HALF * width
    inside = a * flat, flat, -a * flat * flat
    outside = beyond * steep + HALF * width * flat, steep, beyond + HALF * (flat * flat - steep)
    return outside if beyond > ZERO else inside


@kernel
def forward(points: Floats, centre: Floats, width: Floats, temperature: float, out: Floats) -> None:
    for label in range(len(centre)):
        for row in range(len(points)):
            total = ZERO
            for d in range(points.shape[1]):
                distance, _, _ = _distance(abs(points[row, d] - centre[label, d]), width[label, d])
                total += distance * distance
            out[label, row] = total


@kernel
def backward(
    points: Floats,
    centre: Floats,
    width: Floats,
    temperature: float,
    upstream: Floats,
    d_points: Floats,
    d_centre: Floats,
    d_width: Floats,
) -> None:
    for label in range(len(centre)):
        d_centre[label] = ZERO
        d_width[label] = ZERO
        for row in range(len(points)):
            weight = TWO * upstream[label, row]
            if weight == ZERO:  # common: the margin loss ignores labels that are ranked well
                continue
            for d in range(points.shape[1]):
                offset = points[row, d] - centre[label, d]
                distance, by_offset, by_width = _distance(abs(offset), width[label, d])
                push = weight * distance * (by_offset if offset > ZERO else -by_offset)
                d_points[row, d] += push
                d_centre[label, d] -= push
                d_width[label, d] += weight * distance * by_width
