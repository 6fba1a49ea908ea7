"""The reference formulas, a few labels at a time: what a device without a fused kernel runs."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from tune_hmc.kernels import reference
from tune_hmc.kernels.optimiser import adamw as adamw
from tune_hmc.kernels.reference import mbm_containment as mbm_containment

CHUNK_ELEMENTS = 2**23


def _in_chunks(score: Callable[..., Tensor], points: Tensor, centre: Tensor, size: Tensor) -> Tensor:
    n_labels = max(1, CHUNK_ELEMENTS // points.numel())
    # Without the checkpoint, autograd would keep every chunk's intermediates after all.
    chunks = [
        checkpoint(score, points, *boxes, use_reentrant=False, preserve_rng_state=False)
        for boxes in zip(centre.split(n_labels), size.split(n_labels), strict=True)
    ]
    return torch.cat(chunks, dim=1)


def mbm_log_probability(
    points: Tensor, centre: Tensor, half_width: Tensor, temperature: float, wanted: Tensor | None = None
) -> Tensor:
    scores = _in_chunks(partial(reference.mbm_log_probability, temperature=temperature), points, centre, half_width)
    return scores if wanted is None else scores * wanted


def boxe_squared_distance(points: Tensor, centre: Tensor, width: Tensor) -> Tensor:
    return _in_chunks(reference.boxe_squared_distance, points, centre, width)
