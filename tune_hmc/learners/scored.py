"""Scores for rows that a model was not trained on, beside those rows' labels. The metrics pass over them often."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tune_hmc.features.blocks import chunk_rows
from tune_hmc.learners.base import DivergedError, Fitted
from tune_hmc.learners.examples import Examples, Inputs, Truth
from tune_hmc.metrics.precision import Chunks, Mapped
from tune_hmc.models.links import Linked
from tune_hmc.support import pulse
from tune_hmc.support.memory import releasing

MAX_WHOLE_CELLS = 2**25
N_BEST = 128
MAX_EXACT_CELLS = 2**19
MAX_STORED_CELLS = 2**23


class KeptScores:
    """Up to 2²⁵ scores are kept whole. Of more, only each row's best are, and its others all get their mean.

    The metrics of the first few labels are then exact. MAP is a little low, since true labels far down are tied.
    """

    def __init__(self, tensors: dict[str, Tensor]) -> None:
        self.tensors = tensors
        """`scores`; and where only the best are kept, their `labels` and the `rest`."""

    @classmethod
    def of(cls, chunks: Iterator[Tensor], n_cells: int) -> "KeptScores":
        """`n_cells` is the rows × labels of all the chunks, and of any others that these will be joined with."""
        if n_cells > MAX_WHOLE_CELLS:
            return cls.joined([cls(_best(scores)) for scores in releasing(chunks)])
        return cls.joined([cls({"scores": scores}) for scores in chunks])

    @classmethod
    def joined(cls, parts: list["KeptScores"]) -> "KeptScores":
        """Several parts wait off the card."""
        if len(parts) == 1:
            return parts[0]
        return cls({name: torch.cat([part.tensors[name].cpu() for part in parts]) for name in parts[0].tensors})

    def for_storing(self) -> dict[str, Tensor]:
        """Many scores are stored in 16 bits, and of very many only each row's best."""
        tensors = self.tensors
        if "labels" not in tensors and tensors["scores"].numel() > MAX_STORED_CELLS:
            return _best(tensors["scores"])
        if "labels" not in tensors and tensors["scores"].numel() > MAX_EXACT_CELLS:
            return {"scores": tensors["scores"].clamp(-6e4, 6e4).half()}
        return tensors

    @classmethod
    def restored(cls, stored: dict[str, Tensor]) -> "KeptScores":
        return cls(stored | {"scores": stored["scores"].float()})

    def take(self, rows: Tensor) -> "KeptScores":
        return KeptScores({name: tensor[rows] for name, tensor in self.tensors.items()})

    def chunks(self, n_rows: int, n_labels: int) -> Iterator[Tensor]:
        """[rows, labels], for so many rows at a time."""
        if "labels" not in self.tensors:
            yield from torch.split(self.tensors["scores"], n_rows)
            return
        parts = (torch.split(self.tensors[name], n_rows) for name in ("scores", "labels", "rest"))
        for scores, labels, rest in releasing(zip(*parts, strict=True)):
            yield rest.repeat(1, n_labels).scatter_(1, labels.long(), scores)


def _best(scores: Tensor) -> dict[str, Tensor]:
    if (n_others := scores.shape[1] - N_BEST) < 2 * N_BEST:  # it would save little
        return {"scores": scores}
    best, labels = scores.topk(N_BEST, dim=1, sorted=False)
    mean = (scores.sum(1, keepdim=True) - best.sum(1, keepdim=True)) / n_others
    below_the_best = best.amin(1, keepdim=True).nextafter(best.new_tensor(-torch.inf))  # rounding must not lift it
    return {"scores": best.cpu(), "labels": labels.int().cpu(), "rest": mean.minimum(below_the_best).cpu()}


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
