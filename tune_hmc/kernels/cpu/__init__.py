"""The Numba kernels behind autograd. Labels are shared out among torch's threads.

They recompute in the backward pass, and polynomials stand in for exp and log, so that the loops vectorise.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from tune_hmc.kernels.cpu import boxe, containment, linear, mbm, softplus
from tune_hmc.kernels.optimiser import adamw as adamw

_ROWS_IN_CACHE = 64  # every label passes over these points and their gradients: 256 kB at width 500


@cache
def _pool(n_threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(n_threads, initializer=torch.set_flush_denormal, initargs=(True,))


def _over_labels(work: Callable[[slice], Any], n_labels: int) -> list[Any]:
    n_threads = min(torch.get_num_threads(), n_labels)
    bounds = [n_labels * part // n_threads for part in range(n_threads + 1)]
    first, *rest = (slice(*bound) for bound in pairwise(bounds))
    others = [_pool(n_threads).submit(work, labels) for labels in rest]
    return [work(first), *(other.result() for other in others)]


def _arrays(*tensors: Tensor) -> list[Any]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


class _PointScores(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        kernels: ModuleType,
        points: Tensor,
        centre: Tensor,
        size: Tensor,
        temperature: float,
        wanted: Tensor | None,
    ) -> Tensor:
        ctx.save_for_backward(points, centre, size)
        ctx.kernels = kernels
        ctx.temperature = temperature
        ctx.wanted = wanted
        scores = torch.ones(len(points), len(centre)) if wanted is None else wanted.float()
        x, c, s = _arrays(points, centre, size)

        def work(labels: slice) -> None:
            for start in range(0, len(x), _ROWS_IN_CACHE):
                rows = slice(start, start + _ROWS_IN_CACHE)
                block = scores.numpy()[rows, labels].T.copy()
                kernels.forward(x[rows], c[labels], s[labels], temperature, block)
                scores.numpy()[rows, labels] = block.T

        _over_labels(work, len(c))
        return scores

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        d_centre, d_size = (torch.empty(ctx.saved_tensors[1].shape) for _ in range(2))
        upstream = upstream if ctx.wanted is None else upstream * ctx.wanted
        x, c, s, by_label, d_c, d_s = _arrays(*ctx.saved_tensors, upstream.T, d_centre, d_size)

        def work(labels: slice) -> Tensor:
            d_points = torch.zeros(x.shape)
            gradients = d_points.numpy(), d_c[labels], d_s[labels]
            ctx.kernels.backward(x, c[labels], s[labels], ctx.temperature, by_label[labels], *gradients)
            return d_points

        first, *rest = _over_labels(work, len(c))
        return None, sum(rest, first), d_centre, d_size, None, None


class _Containment(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, centre: Tensor, half_width: Tensor, pairs: Tensor, temperature: float) -> Tensor:
        ctx.save_for_backward(centre, half_width, pairs)
        ctx.temperature = temperature
        scores = torch.empty(pairs.shape)
        c, h, p = _arrays(centre, half_width, pairs)
        containment.forward(c, h, p, temperature, scores.numpy())
        return scores

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        c, h, p, weights = _arrays(*ctx.saved_tensors, upstream)
        d_centre = torch.zeros(c.shape)
        d_half_width = torch.zeros(c.shape)
        containment.backward(c, h, p, ctx.temperature, weights, d_centre.numpy(), d_half_width.numpy())
        return d_centre, d_half_width, None, None


class _Softplus(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, raw: Tensor) -> Tensor:
        ctx.save_for_backward(raw)
        out = torch.empty(raw.shape)
        softplus.forward(*(array.ravel() for array in _arrays(raw, out)))
        return out

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Tensor:
        d_raw = torch.empty(upstream.shape)
        softplus.backward(*(array.ravel() for array in _arrays(*ctx.saved_tensors, upstream, d_raw)))
        return d_raw


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        out = torch.empty(len(x), len(weight))
        linear.forward(*_arrays(x, weight, bias, out))
        return out

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, ...]:
        gradients = [torch.empty(tensor.shape) for tensor in ctx.saved_tensors]
        linear.backward(*_arrays(*ctx.saved_tensors, upstream, *gradients))
        return *gradients, upstream.sum(0)


def few_rows_linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    out: Tensor = _Linear.apply(x, weight, bias)
    return out


def positive(raw: Tensor) -> Tensor:
    widths: Tensor = _Softplus.apply(raw)
    return widths


def mbm_log_probability(
    points: Tensor, centre: Tensor, half_width: Tensor, temperature: float, wanted: Tensor | None = None
) -> Tensor:
    scores: Tensor = _PointScores.apply(mbm, points, centre, half_width, float(temperature), wanted)
    return scores


def boxe_squared_distance(points: Tensor, centre: Tensor, width: Tensor) -> Tensor:
    distances: Tensor = _PointScores.apply(boxe, points, centre, width, 1.0, None)
    return distances


def mbm_containment(centre: Tensor, half_width: Tensor, pairs: Tensor, temperature: float) -> Tensor:
    scores: Tensor = _Containment.apply(centre, half_width, pairs, float(temperature))
    return scores
