"""Which implementation a device gets."""

import warnings
from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from typing import Any, Protocol

import torch
from torch import Tensor

from tune_hmc.kernels import chunked, cpu, reference
from tune_hmc.kernels.optimiser import AdamWGroup, AdamWState

VALUE_TOLERANCE = 1e-4
GRADIENT_TOLERANCE = 1e-3
FUSED = {"cpu": "tune_hmc.kernels.cpu", "cuda": "tune_hmc.kernels.cuda"}


class Backend(Protocol):
    def mbm_log_probability(
        self, points: Tensor, centre: Tensor, half_width: Tensor, temperature: float, wanted: Tensor | None = None
    ) -> Tensor: ...

    def boxe_squared_distance(self, points: Tensor, centre: Tensor, width: Tensor) -> Tensor: ...

    def mbm_containment(self, centre: Tensor, half_width: Tensor, pairs: Tensor, temperature: float) -> Tensor: ...

    def adamw(self, states: Sequence[AdamWState], group: AdamWGroup) -> None: ...


@cache
def backend_for(device: torch.device) -> Backend:
    if device.type == "cpu":
        return cpu
    return backend_or_fallback(device) if device.type in FUSED else chunked


def backend_or_fallback(device: torch.device) -> Backend:
    try:
        return checked_backend(device)
    except (torch.OutOfMemoryError, torch.AcceleratorError):
        raise  # these say nothing about the kernels
    except Exception as error:
        warnings.warn(f"Box scoring falls back to plain PyTorch, which is slow: {error}", stacklevel=2)
        return chunked


def checked_backend(device: torch.device) -> Backend:
    """The device's fused kernels. It raises unless they run there, and agree with the reference."""
    backend: Backend = import_module(FUSED[device.type])
    pairs = torch.combinations(torch.arange(5)).T
    wanted = torch.eye(5, 11, dtype=torch.bool)
    _compare(lambda module, x, c, s: module.mbm_log_probability(x, c, s, 5.0), backend, device)
    _compare(lambda module, x, c, s: module.mbm_log_probability(x, c, s, 5.0, wanted.to(x.device)), backend, device)
    _compare(lambda module, x, c, s: module.boxe_squared_distance(x, c, s), backend, device)
    _compare(lambda module, x, c, s: module.mbm_containment(x + c[:5], s[:5], pairs.to(x.device), 5.0), backend, device)
    return backend


@torch.enable_grad()
def _compare(score: Callable[..., Tensor], backend: Backend, device: torch.device) -> None:
    def results(module: object, **kind: Any) -> list[Tensor]:
        generator = torch.Generator().manual_seed(0)
        points, centre, size = (torch.rand(rows, 37, generator=generator).to(**kind) for rows in (5, 11, 11))
        inputs = [tensor.requires_grad_() for tensor in (3 * points, centre, size)]
        scores = score(module, *inputs)
        upstream = torch.rand(scores.shape, generator=generator).to(**kind)
        return [tensor.cpu() for tensor in (scores, *torch.autograd.grad(scores, inputs, upstream))]

    tolerances = VALUE_TOLERANCE, *[GRADIENT_TOLERANCE] * 3
    for got, expected, tolerance in zip(
        results(backend, device=device), results(reference, dtype=torch.float64), tolerances, strict=True
    ):
        if not (error := ((got - expected).norm() / expected.norm()).item()) <= tolerance:
            raise ArithmeticError(f"the fused kernel is off by a relative {error:.1e}")
