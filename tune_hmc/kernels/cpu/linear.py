"""A linear layer for a few rows, in one pass over its weights. BLAS strides through them, and waits for memory."""

from tune_hmc.kernels.cpu.maths import ZERO, Floats
from tune_hmc.support.jit import kernel


@kernel
def forward(x: Floats, weight: Floats, bias: Floats, out: Floats) -> None:
    for unit in range(len(weight)):
        for row in range(len(x)):
            total = ZERO
            for d in range(x.shape[1]):
                total += x[row, d] * weight[unit, d]
            out[row, unit] = total + bias[unit]


@kernel
def backward(x: Floats, weight: Floats, upstream: Floats, d_x: Floats, d_weight: Floats) -> None:
    d_x[:] = ZERO
    for unit in range(len(weight)):
        d_weight[unit] = ZERO
        for row in range(len(x)):
            slope = upstream[row, unit]
            for d in range(x.shape[1]):
                d_x[row, d] += slope * weight[unit, d]
                d_weight[unit, d] += slope * x[row, d]
