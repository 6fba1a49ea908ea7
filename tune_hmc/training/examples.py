"""Prepared rows on a device, and a model's scores for them."""

import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from tune_hmc.data.preparation import Matrix
from tune_hmc.training import pulse

CHUNK_CELLS, MAX_CHUNK_ROWS = 2**23, 8192


class DivergedError(ArithmeticError):
    """Training produced a loss or a score that is not finite."""


def chunk_rows(n_labels: int) -> int:
    return min(MAX_CHUNK_ROWS, max(1, CHUNK_CELLS // n_labels))


@dataclass(frozen=True)
class Examples:
    features: Tensor
    true_labels: Tensor
    """[rows, most labels of a row], padded with `n_labels`: far smaller than rows × labels, yet of fixed shape."""
    n_labels: int

    @classmethod
    def of(cls, features: Matrix, labels: sparse.csr_array) -> "Examples":
        counts = np.diff(labels.indptr)
        padded = np.full((len(features), counts.max(initial=0)), labels.shape[1], np.int64)
        padded[np.arange(padded.shape[1]) < counts[:, None]] = labels.indices
        return cls(torch.from_numpy(features), torch.from_numpy(padded), labels.shape[1])

    def to(self, device: torch.device) -> "Examples":
        return Examples(self.features.to(device), self.true_labels.to(device), self.n_labels)

    def __len__(self) -> int:
        return len(self.features)

    def batch(self, rows: Tensor | slice) -> tuple[Tensor, Tensor]:
        """The features and the boolean truth of these rows."""
        true_labels = self.true_labels[rows]
        truth = true_labels.new_zeros(len(true_labels), self.n_labels + 1, dtype=torch.bool)
        return self.features[rows], truth.scatter_(1, true_labels, True)[:, :-1].contiguous()

    def label_counts(self) -> Tensor:
        return self.true_labels.cpu().flatten().bincount(minlength=self.n_labels + 1)[:-1]


class Scored:
    """Scores and truth in chunks, as the metrics take them, which go over them several times.

    Scores are computed once. A lone chunk stays in memory; several wait in a temporary file.
    """

    def __init__(self, score: Callable[[Tensor], Tensor], examples: Examples) -> None:
        self._score, self._examples = score, examples
        step = chunk_rows(examples.n_labels)
        self._slices = [slice(start, start + step) for start in range(0, len(examples), step)]
        self._kept = [self._chunk(rows) for rows in self._slices] if len(self._slices) == 1 else []
        self._folder = None if self._kept or not examples.features.is_cpu else tempfile.mkdtemp(prefix="tune_hmc-")
        if self._folder:
            weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        return iter(self._kept) if self._kept else map(self._recalled, self._slices)

    def _recalled(self, rows: slice) -> tuple[Tensor, Tensor]:
        pulse.beat()
        if self._folder is None:  # a GPU computes them again faster than a disk reads them
            return self._chunk(rows)
        path = Path(self._folder, f"{rows.start}.npy")
        if path.exists():
            return torch.from_numpy(np.load(path)), self._examples.batch(rows)[1]
        scores, truth = self._chunk(rows)
        np.save(path, scores.numpy())
        return scores, truth

    @torch.no_grad()
    def _chunk(self, rows: slice) -> tuple[Tensor, Tensor]:
        features, truth = self._examples.batch(rows)
        scores = self._score(features).float()
        if scores.shape != truth.shape:
            raise ValueError(f"the model gave scores of shape {tuple(scores.shape)}, not {tuple(truth.shape)}")
        if not torch.stack(scores.aminmax()).isfinite().all():
            raise DivergedError("diverged: a score is not finite")
        return scores, truth
