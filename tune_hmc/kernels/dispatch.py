"""Which implementation a device gets."""

import warnings
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from typing import Any, Protocol

import torch
from torch import Tensor

from tune_hmc.kernels import chunked, cpu, reference

VALUE_TOLERANCE, GRADIENT_TOLERANCE = 1e-4, 1e-3


class Backend(Protocol):
    def mbm_log_probability(self, points: Tensor, centre: Tensor, half_width: Tensor, temperature: float) -> Tensor: ...

    def boxe_squared_distance(self, points: Tensor, centre: Tensor, width: Tensor) -> Tensor: ...


@cache
def backend_for(device: torch.device) -> Backend:
    if device.type == "cpu":
        return cpu
    return checked_backend("tune_hmc.kernels.cuda", device) if device.type == "cuda" else chunked


def checked_backend(module: str, device: torch.device) -> Backend:
    """The module, if it runs on this device and agrees with the reference; else plain PyTorch."""
    try:
        backend: Any = import_module(module)
        _compare(
            partial(backend.mbm_log_probability, temperature=5.0),
            partial(reference.mbm_log_probability, temperature=5.0),
            device,
        )
        _compare(backend.boxe_squared_distance, reference.boxe_squared_distance, device)
    except torch.OutOfMemoryError:
        raise  # says nothing about the kernel
    except Exception as error:
        warnings.warn(f"Box scoring falls back to plain PyTorch, which is slow: {error}", stacklevel=2)
        return chunked
    checked: Backend = backend
    return checked


@torch.enable_grad()
def _compare(fused: Callable[..., Tensor], plain: Callable[..., Tensor], device: torch.device) -> None:
    generator = torch.Generator().manual_seed(0)
    points, centre, size, upstream = (
        torch.rand(shape, generator=generator) for shape in [(5, 37), (11, 37), (11, 37), (5, 11)]
    )

    def results(score: Callable[..., Tensor], **kind: Any) -> list[Tensor]:
        inputs = [tensor.to(**kind, copy=True).requires_grad_() for tensor in (3 * points, centre, size)]
        scores = score(*inputs)
        return [tensor.cpu() for tensor in (scores, *torch.autograd.grad(scores, inputs, upstream.to(**kind)))]

    tolerances = VALUE_TOLERANCE, *[GRADIENT_TOLERANCE] * 3
    for got, expected, tolerance in zip(
        results(fused, device=device), results(plain, dtype=torch.float64), tolerances, strict=True
    ):
        if not (error := ((got - expected).norm() / expected.norm()).item()) <= tolerance:
            raise ArithmeticError(f"the fused kernel is off by a relative {error:.1e}")
