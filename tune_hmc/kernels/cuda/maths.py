"""The functions of `cpu.maths`, on tiles."""

import math

import triton
import triton.language as tl

from tune_hmc.kernels import constants

BETA = tl.constexpr(constants.BETA)
DELTA = tl.constexpr(constants.DELTA)
GUMBEL_SHRINKAGE = tl.constexpr(constants.GUMBEL_SHRINKAGE)
SOFTPLUS_TAIL = tl.constexpr(constants.SOFTPLUS_TAIL)
SLOPE_TAIL = tl.constexpr(constants.SLOPE_TAIL)
LOSS_NUMERATOR = tl.constexpr(constants.LOSS_NUMERATOR)
LOSS_DENOMINATOR = tl.constexpr(constants.LOSS_DENOMINATOR)
GAIN_NUMERATOR = tl.constexpr(constants.GAIN_NUMERATOR)
GAIN_DENOMINATOR = tl.constexpr(constants.GAIN_DENOMINATOR)
LOG2_E = tl.constexpr(1 / math.log(2))


@triton.jit
def _cubic(c: tl.constexpr, t: tl.tensor) -> tl.tensor:
    return ((t * c[0] + c[1]) * t + c[2]) * t + c[3]


@triton.jit
def _quartic(c: tl.constexpr, t: tl.tensor) -> tl.tensor:
    return _cubic(c, t) * t + c[4]


@triton.jit
def reciprocal(positive: tl.tensor) -> tl.tensor:
    """Two instructions, where a division checks its operands' range in several more."""
    root = tl.rsqrt(positive)
    return root * root


@triton.jit
def _tail(root: tl.tensor) -> tl.tensor:
    square = reciprocal(root * root)
    return square * square


@triton.jit
def _softplus_tail(t: tl.tensor) -> tl.tensor:
    return _tail(_quartic(SOFTPLUS_TAIL, t) * t + SOFTPLUS_TAIL[5])


@triton.jit
def _sigmoid(x: tl.tensor, scale: tl.constexpr) -> tl.tensor:
    return reciprocal(1.0 + tl.exp2(x * (-LOG2_E * scale)))


@triton.jit
def positive_part(x: tl.tensor) -> tl.tensor:
    return tl.maximum(x, 0.0, propagate_nan=tl.PropagateNan.ALL)


@triton.jit
def soft_ramp(x: tl.tensor) -> tl.tensor:
    return positive_part(x) + _softplus_tail(tl.abs(x) * (1 / BETA)) * BETA


@triton.jit
def soft_step(x: tl.tensor) -> tl.tensor:
    return _sigmoid(x, 1 / BETA)


@triton.jit
def volume_loss(t: tl.tensor) -> tl.tensor:
    return t * (1.0 - _cubic(LOSS_NUMERATOR, t) * reciprocal(_quartic(LOSS_DENOMINATOR, t)))


@triton.jit
def volume_loss_slope(t: tl.tensor) -> tl.tensor:
    return 1.0 - _tail(_cubic(SLOPE_TAIL, t))


@triton.jit
def _log1p(x: tl.tensor) -> tl.tensor:
    """The logarithm of the rounded 1 + x, and what the rounding took off."""
    rounded = 1.0 + x
    return tl.log(rounded) + (x - (rounded - 1.0)) * reciprocal(rounded)


@triton.jit
def log_softplus(u: tl.tensor) -> tl.tensor:
    t = tl.abs(u)
    above = _log1p(t * (_quartic(GAIN_NUMERATOR, t) / _quartic(GAIN_DENOMINATOR, t)))
    return tl.where(u > 0, above, -volume_loss(t))


@triton.jit
def log_softplus_slope(u: tl.tensor) -> tl.tensor:
    t = tl.abs(u)
    return tl.where(u > 0, _sigmoid(t, 1.0) * reciprocal(t + _softplus_tail(t)), volume_loss_slope(t))
