"""A model's scores for held-out rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from scipy import sparse
from torch import Tensor

from tune_hmc import pulse
from tune_hmc.features.blocks import chunk_rows
from tune_hmc.learners.base import DivergedError
from tune_hmc.learners.examples import Examples, Inputs
from tune_hmc.metrics.kept_scores import KeptScores


class Scored:
    """Scores and truth in chunks, as the metrics take them. The scores are computed here and now."""

    def __init__(self, score: Callable[[Inputs], Tensor], examples: Examples, n_rows_in_all: int = 0) -> None:
        """`n_rows_in_all` also counts those of the other folds."""
        self._chunks = examples.chunks
        n_cells = max(n_rows_in_all, len(examples)) * examples.n_labels
        self.kept = KeptScores.of((_checked_scores(score, chunk) for chunk in self._chunks), n_cells)

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        first = self._chunks[0]
        for scores, chunk in zip(self.kept.chunks(len(first), first.n_labels), self._chunks, strict=True):
            pulse.beat()
            yield scores.to(chunk.device), chunk.truth()


@torch.no_grad()
def _checked_scores(score: Callable[[Inputs], Tensor], chunk: Examples) -> Tensor:
    pulse.beat()
    scores = score(chunk).to(chunk.device, torch.float32, copy=True)  # a model may hand out a tensor of its own
    if scores.shape != chunk.labels.shape:
        raise ValueError(f"the model gave scores of shape {tuple(scores.shape)}, not {chunk.labels.shape}")
    if not torch.stack(scores.aminmax()).isfinite().all():
        raise DivergedError("diverged: a score is not finite")
    return scores


@dataclass(frozen=True)
class Labelled:
    """Kept scores beside their rows' labels, in chunks as the metrics take them."""

    kept: KeptScores
    labels: sparse.csr_array

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        n_labels = self.labels.shape[1]
        for number, scores in enumerate(self.kept.chunks(step := chunk_rows(n_labels), n_labels)):
            pulse.beat()
            yield scores, torch.from_numpy(self.labels[number * step : (number + 1) * step].toarray())
