"""Box scoring that never builds a rows × labels × width tensor. `reference` has the formulas."""

import torch
from torch import Tensor, nn
from torch.compiler import is_exporting

from tune_hmc.kernels import cpu, reference, traceable
from tune_hmc.kernels.dispatch import backend_for as backend_for

FEW_ROWS = 4


def linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """`functional.linear` for [rows, features]. It is faster on a CPU when training on a few rows."""
    is_few = torch.is_grad_enabled() and x.is_cpu and len(x) <= FEW_ROWS
    return cpu.few_rows_linear(x, weight, bias) if is_few else nn.functional.linear(x, weight, bias)


def softplus(raw: Tensor) -> Tensor:
    return cpu.positive(raw) if raw.is_cpu and not is_exporting() else nn.functional.softplus(raw)


def mbm_log_probability(
    points: Tensor, centre: Tensor, half_width: Tensor, temperature: float, wanted: Tensor | None = None
) -> Tensor:
    """[rows, width], [labels, width], [labels, width] -> log P(label | row), [rows, labels].

    Cells outside the boolean mask `wanted` are 0, and cost little.
    """
    if is_exporting():
        return traceable.mbm_log_probability(points, centre, half_width, temperature)
    return backend_for(points.device).mbm_log_probability(points, centre, half_width, temperature, wanted)


def boxe_squared_distance(points: Tensor, centre: Tensor, width: Tensor) -> Tensor:
    """[rows, width], [labels, width], [labels, width] -> [rows, labels]."""
    return (reference if is_exporting() else backend_for(points.device)).boxe_squared_distance(points, centre, width)


def mbm_containment(centre: Tensor, half_width: Tensor, pairs: Tensor, temperature: float) -> Tensor:
    """log P(a | b) and log P(b | a) for label pairs (a, b): [2, pairs] -> [2, pairs]."""
    return backend_for(centre.device).mbm_containment(centre, half_width, pairs, temperature)
