"""Scores for rows that a model was not trained on, beside those rows' labels."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tune_hmc.features.blocks import chunk_rows
from tune_hmc.learners.base import DivergedError, Fitted
from tune_hmc.learners.examples import Examples, Inputs, Truth
from tune_hmc.metrics.kept_scores import KeptScores
from tune_hmc.metrics.precision import Chunks, Mapped
from tune_hmc.models.links import Linked
from tune_hmc.support import pulse


@dataclass(frozen=True)
class Scored:
    """Iterating gives scores and truth in chunks, as the metrics take them."""

    kept: KeptScores
    truth: Truth
    meaning: Linked

    @classmethod
    def of(cls, model: Fitted, rows: Examples, n_rows_in_all: int = 0, *, sketched: bool = False) -> "Scored":
        """`n_rows_in_all` also counts the rows that these will be joined with."""
        chunks = (_checked_scores(model.sketch if sketched else model.score, chunk) for chunk in rows.chunks)
        n_cells = max(n_rows_in_all, len(rows)) * rows.n_labels
        return cls(KeptScores.of(chunks, n_cells), rows.truth, Linked.of(model.link))

    @classmethod
    def of_chunks(cls, chunks: Iterator[Tensor], truth: Truth, meaning: Linked) -> "Scored":
        n_rows, n_labels = truth.labels.shape
        return cls(KeptScores.of(chunks, n_rows * n_labels), truth, meaning)

    @classmethod
    def joined(cls, parts: Sequence["Scored"]) -> "Scored":
        if len(parts) == 1:
            return parts[0]
        truth = sum((part.truth for part in parts[1:]), parts[0].truth)
        return cls(KeptScores.joined([part.kept for part in parts]), truth, parts[0].meaning)

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        n_labels = self.truth.labels.shape[1]
        step = chunk_rows(n_labels)
        for number, scores in enumerate(self.kept.chunks(step, n_labels)):
            pulse.beat()
            yield scores.to(self.truth.device), self.truth(slice(number * step, (number + 1) * step))

    @property
    def n_rows(self) -> int:
        return int(self.truth.labels.shape[0])

    def take(self, is_taken: NDArray[np.bool_]) -> "Scored":
        truth = self.truth.take(np.flatnonzero(is_taken))
        return Scored(self.kept.take(torch.from_numpy(is_taken)), truth, self.meaning)

    @property
    def decided(self) -> Chunks:
        """With the scores that thresholds apply to."""
        return Mapped(self.meaning.decision_scores, self)


@torch.no_grad()
def _checked_scores(score: Callable[[Inputs], Tensor], chunk: Examples) -> Tensor:
    pulse.beat()
    scores = score(chunk).to(chunk.device, torch.float32, copy=True)  # a model may hand out a tensor of its own
    if scores.shape != chunk.labels.shape:
        raise ValueError(f"the model gave scores of shape {tuple(scores.shape)}, not {chunk.labels.shape}")
    if not torch.stack(scores.aminmax()).isfinite().all():
        raise DivergedError("diverged: a score is not finite")
    return scores
