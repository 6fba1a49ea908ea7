"""Softplus over the boxes' raw widths. At small batches, torch's own takes as long as the scoring."""

from numpy import float32
from numpy.typing import NDArray

from tune_hmc.jit import kernel
from tune_hmc.kernels.cpu.maths import ONE, ZERO, decay, log1p

Floats = NDArray[float32]


@kernel
def forward(raw: Floats, out: Floats) -> None:
    for index in range(len(raw)):
        x = raw[index]
        out[index] = (ZERO if x < ZERO else x) + log1p(decay(abs(x)))


@kernel
def backward(raw: Floats, upstream: Floats, d_raw: Floats) -> None:
    for index in range(len(raw)):
        small = decay(abs(raw[index]))
        d_raw[index] = upstream[index] * (small if raw[index] < ZERO else ONE) / (ONE + small)
