"""The Triton kernels behind autograd. None builds a rows × labels × width tensor: backward passes recompute."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from triton import cdiv

from tune_hmc.kernels.cuda import containment, optimiser, points
from tune_hmc.kernels.optimiser import AdamWGroup, AdamWState


class _PointScores(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, centre: Tensor, size: Tensor, temperature: float, boxe: bool, wanted: Tensor | None
    ) -> Tensor:
        inputs = (x.contiguous(), centre.contiguous(), size.contiguous())
        tile = points.FORWARD_TILE
        (n_rows, width), n_labels = x.shape, len(centre)
        ctx.save_for_backward(*inputs)
        ctx.arguments = (1 / temperature, n_rows, n_labels, width, boxe, wanted is not None)
        ctx.wanted = wanted
        scores = x.new_empty(n_rows, n_labels) if wanted is None else wanted.float().contiguous()
        grid = cdiv(n_labels, tile["LABELS"]), cdiv(n_rows, tile["ROWS"])
        points.forward[grid](*inputs, scores, *ctx.arguments, **tile)
        return scores

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        (x, centre, size), tile = ctx.saved_tensors, points.BACKWARD_TILE
        gradients = torch.zeros_like(x), torch.empty_like(centre), torch.empty_like(size)
        upstream = upstream if ctx.wanted is None else upstream * ctx.wanted
        grid = cdiv(len(centre), tile["LABELS"]), cdiv(centre.shape[1], tile["DIMS"])
        points.backward[grid](x, centre, size, upstream.contiguous(), *gradients, *ctx.arguments, **tile)
        return *gradients, None, None, None


class _Containment(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, centre: Tensor, half_width: Tensor, pairs: Tensor, temperature: float) -> Tensor:
        inputs = centre.contiguous(), half_width.contiguous(), pairs.contiguous()
        ctx.save_for_backward(*inputs)
        ctx.arguments = 1 / temperature, pairs.shape[1], centre.shape[1]
        scores = centre.new_empty(pairs.shape)
        containment.forward[(pairs.shape[1],)](*inputs, scores, *ctx.arguments, **containment.TILE)
        return scores

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        (centre, half_width, pairs), tile = ctx.saved_tensors, containment.TILE
        gradients = torch.zeros_like(centre), torch.zeros_like(half_width)
        grid = pairs.shape[1], cdiv(centre.shape[1], tile["DIMS"])
        containment.backward[grid](centre, half_width, pairs, upstream.contiguous(), *gradients, *ctx.arguments, **tile)
        return *gradients, None, None


def mbm_log_probability(
    points: Tensor, centre: Tensor, half_width: Tensor, temperature: float, wanted: Tensor | None = None
) -> Tensor:
    scores: Tensor = _PointScores.apply(points, centre, half_width, temperature, False, wanted)
    return scores


def boxe_squared_distance(points: Tensor, centre: Tensor, width: Tensor) -> Tensor:
    distances: Tensor = _PointScores.apply(points, centre, width, 1.0, True, None)
    return distances


def mbm_containment(centre: Tensor, half_width: Tensor, pairs: Tensor, temperature: float) -> Tensor:
    scores: Tensor = _Containment.apply(centre, half_width, pairs, temperature)
    return scores


def adamw(states: Sequence[AdamWState], group: AdamWGroup) -> None:
    rates = [float(rate) for rate in (group.lr, group.weight_decay, *group.betas, group.eps)]
    tile = optimiser.TILE
    torch._foreach_add_([state.steps for state in states], 1)
    for state in states:
        n_values = state.weight.numel()
        optimiser.update[(cdiv(n_values, tile["VALUES"]),)](*state, n_values, *rates, **tile)
