"""Scalar float32 functions without branches or library calls, so that loops over them vectorise."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tune_hmc.kernels import constants
from tune_hmc.support.jit import inline

Floats = NDArray[np.float32]
Real = Any  # a float32 under Numba, where one Python float would widen the whole loop to float64

ZERO, HALF, ONE, TWO = (np.float32(value) for value in (0, 0.5, 1, 2))
BETA = np.float32(constants.BETA)
PER_BETA = np.float32(1 / constants.BETA)
DELTA = np.float32(constants.DELTA)
GUMBEL_SHRINKAGE = np.float32(constants.GUMBEL_SHRINKAGE)
SOFTPLUS_TAIL = tuple(map(np.float32, constants.SOFTPLUS_TAIL))
SIGMOID_TAIL = tuple(map(np.float32, constants.SIGMOID_TAIL))
SLOPE_TAIL = tuple(map(np.float32, constants.SLOPE_TAIL))
LOSS_NUMERATOR = tuple(map(np.float32, constants.LOSS_NUMERATOR))
LOSS_DENOMINATOR = tuple(map(np.float32, constants.LOSS_DENOMINATOR))
GAIN_NUMERATOR = tuple(map(np.float32, constants.GAIN_NUMERATOR))
GAIN_DENOMINATOR = tuple(map(np.float32, constants.GAIN_DENOMINATOR))
_LOG_2 = np.float32(np.log(2))
_LOG2_E = np.float32(1 / np.log(2))
_MAX_DECAY = np.float32(80)
_EXP = tuple(np.float32(1 / math.factorial(power)) for power in range(6, -1, -1))
_ATANH = tuple(np.float32(2 / power) for power in (9, 7, 5, 3, 1))


@inline
def polynomial(coefficients: tuple[Real, ...], t: Real) -> Real:
    value = coefficients[0]
    for index in range(1, len(coefficients)):
        value = value * t + coefficients[index]
    return value


@inline
def tail(coefficients: tuple[Real, ...], t: Real) -> Real:
    root = polynomial(coefficients, t)
    square = root * root
    return ONE / (square * square)


@inline
def positive_part(x: Real) -> Real:
    return ZERO if x < ZERO else x  # this way round, NaN stays NaN


@inline
def soft_ramp(x: Real) -> Real:
    """β · softplus(x / β): the Gumbel form of max(x, 0)."""
    return positive_part(x) + BETA * tail(SOFTPLUS_TAIL, abs(x) * PER_BETA)


@inline
def soft_step(x: Real) -> Real:
    """The derivative of `soft_ramp`."""
    below = tail(SIGMOID_TAIL, abs(x) * PER_BETA)
    return ONE - below if x > ZERO else below


@inline
def volume_loss(t: Real) -> Real:
    """log softplus(0) − log softplus(−t), for t ≥ 0."""
    return t - t * (polynomial(LOSS_NUMERATOR, t) / polynomial(LOSS_DENOMINATOR, t))


@inline
def volume_loss_slope(t: Real) -> Real:
    return ONE - tail(SLOPE_TAIL, t)


@inline
def decay(t: Real) -> Real:
    """exp(−t) for t ≥ 0, as 2⁻ᵏ times the exponential of a small remainder."""
    t = t if t < _MAX_DECAY else _MAX_DECAY
    k = np.int32(t * _LOG2_E + HALF)
    return np.int32((127 - k) << 23).view(np.float32) * polynomial(_EXP, np.float32(k) * _LOG_2 - t)


@inline
def log1p(x: Real) -> Real:
    """Split 1 + x into 2ᵉ · (1 + m) with a small m, then log(1 + m) = 2 atanh(m / (2 + m))."""
    bits = np.float32(ONE + x).view(np.int32)
    exponent = np.int32(np.int32(bits - 0x3F3504F3) >> 23)  # the constant is √½
    m = np.int32(bits - (exponent << 23)).view(np.float32) - ONE if exponent else x
    s = m / (TWO + m)
    return np.float32(exponent) * _LOG_2 + s * polynomial(_ATANH, s * s)


@inline
def log_softplus(u: Real) -> Real:
    """log softplus(u) − log softplus(0). The shift keeps small values precise, and cancels in a ratio."""
    t = abs(u)
    above = log1p(t * (polynomial(GAIN_NUMERATOR, t) / polynomial(GAIN_DENOMINATOR, t)))
    below = -volume_loss(t)
    return above if u > ZERO else below


@inline
def log_softplus_slope(u: Real) -> Real:
    t = abs(u)
    above = (ONE - tail(SIGMOID_TAIL, t)) / (t + tail(SOFTPLUS_TAIL, t))
    below = volume_loss_slope(t)
    return above if u > ZERO else below
