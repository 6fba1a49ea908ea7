"""MBM's box-to-box scores, for the taxonomy loss of MBM-T."""

from numpy import float32, int64
from numpy.typing import NDArray

from tune_hmc.kernels.cpu.maths import (
    GUMBEL_SHRINKAGE,
    ONE,
    TWO,
    ZERO,
    Floats,
    Real,
    log_softplus,
    log_softplus_slope,
    soft_ramp,
    soft_step,
)
from tune_hmc.support.jit import inline, kernel


@inline
def _overlap(offset: Real, half_a: Real, half_b: Real) -> tuple[Real, Real, Real]:
    """The intersection's side, and how far b sticks out above and below a. `offset` is from a to b."""
    above = half_b - half_a + offset
    below = half_b - half_a - offset
    return TWO * half_b - soft_ramp(above) - soft_ramp(below), above, below


@kernel
def forward(centre: Floats, half_width: Floats, pairs: NDArray[int64], temperature: float, out: Floats) -> None:
    scale = float32(1 / temperature)
    for pair in range(pairs.shape[1]):
        centre_a = centre[pairs[0, pair]]
        half_a = half_width[pairs[0, pair]]
        centre_b = centre[pairs[1, pair]]
        half_b = half_width[pairs[1, pair]]
        given_a = given_b = ZERO
        for d in range(len(centre_a)):
            side, _, _ = _overlap(centre_b[d] - centre_a[d], half_a[d], half_b[d])
            shared = log_softplus((side - GUMBEL_SHRINKAGE) * scale)
            given_a += shared - log_softplus((TWO * half_a[d] - GUMBEL_SHRINKAGE) * scale)
            given_b += shared - log_softplus((TWO * half_b[d] - GUMBEL_SHRINKAGE) * scale)
        out[0, pair] = given_b
        out[1, pair] = given_a


@kernel
def backward(
    centre: Floats,
    half_width: Floats,
    pairs: NDArray[int64],
    temperature: float,
    upstream: Floats,
    d_centre: Floats,
    d_half_width: Floats,
) -> None:
    scale = float32(1 / temperature)
    for pair in range(pairs.shape[1]):
        a = pairs[0, pair]
        b = pairs[1, pair]
        centre_a = centre[a]
        half_a = half_width[a]
        d_centre_a = d_centre[a]
        d_half_a = d_half_width[a]
        centre_b = centre[b]
        half_b = half_width[b]
        d_centre_b = d_centre[b]
        d_half_b = d_half_width[b]
        given_b = upstream[0, pair] * scale
        given_a = upstream[1, pair] * scale
        for d in range(len(centre_a)):
            side, above, below = _overlap(centre_b[d] - centre_a[d], half_a[d], half_b[d])
            shared = (given_a + given_b) * log_softplus_slope((side - GUMBEL_SHRINKAGE) * scale)
            own_a = given_a * log_softplus_slope((TWO * half_a[d] - GUMBEL_SHRINKAGE) * scale)
            own_b = given_b * log_softplus_slope((TWO * half_b[d] - GUMBEL_SHRINKAGE) * scale)
            cut_above = soft_step(above)
            cut_below = soft_step(below)
            d_centre_a[d] += shared * (cut_above - cut_below)
            d_centre_b[d] -= shared * (cut_above - cut_below)
            d_half_a[d] += shared * (cut_above + cut_below) - TWO * own_a
            d_half_b[d] += shared * ((ONE - cut_above) + (ONE - cut_below)) - TWO * own_b
