"""Softplus over the boxes' raw widths. At small batches, torch's own takes as long as the scoring."""

from tune_hmc.kernels.cpu.maths import ONE, ZERO, Floats, decay, log1p, positive_part
from tune_hmc.support.jit import kernel


@kernel
def forward(raw: Floats, out: Floats) -> None:
    for index in range(len(raw)):
        out[index] = positive_part(raw[index]) + log1p(decay(abs(raw[index])))


@kernel
def backward(raw: Floats, upstream: Floats, d_raw: Floats) -> None:
    for index in range(len(raw)):
        small = decay(abs(raw[index]))
        d_raw[index] = upstream[index] * (small if raw[index] < ZERO else ONE) / (ONE + small)
