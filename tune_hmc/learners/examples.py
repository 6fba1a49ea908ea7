"""Encoded rows as a learner gets them, with the device that it should work on."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from tune_hmc.data.taxonomy import Taxonomy
from tune_hmc.features.blocks import CHUNK_CELLS, Features, chunk_rows
from tune_hmc.models.base import Task


@dataclass(frozen=True, eq=False)
class Inputs:
    features: Features
    device: torch.device

    def __len__(self) -> int:
        return len(self.features)

    @cached_property
    def dense(self) -> Tensor:
        return torch.from_numpy(self.features.dense()).to(self.device)

    def dense_rows(self, rows: Tensor | slice) -> Tensor:
        """Bulky features become dense only a batch at a time."""
        if not self.features.is_bulky:
            return self.dense[rows]
        return Inputs(self.features[rows if isinstance(rows, slice) else rows.cpu().numpy()], self.device).dense

    def sparse_rows(self, rows: Tensor | slice) -> Tensor:
        matrix = sparse.coo_array(self.features[rows if isinstance(rows, slice) else rows.cpu().numpy()].matrix())
        places = torch.from_numpy(np.stack(matrix.coords).astype(np.int64))
        values = torch.from_numpy(matrix.data)
        return torch.sparse_coo_tensor(places, values, matrix.shape, is_coalesced=True, check_invariants=False).to(
            self.device
        )

    def parts(self, *, as_sparse: bool) -> Iterator[Tensor]:
        if as_sparse:
            return iter([self.sparse_rows(slice(None))])
        step = max(1, CHUNK_CELLS // self.features.width if self.features.is_bulky else len(self))
        return (self.dense_rows(slice(start, start + step)) for start in range(0, max(1, len(self)), step))


@dataclass(frozen=True, eq=False)
class Truth:
    """Rows' labels, which become dense on a device some rows at a time."""

    labels: sparse.csr_array
    device: torch.device

    def __call__(self, rows: Tensor | slice = slice(None)) -> Tensor:
        """[rows, labels], boolean."""
        true_labels = self._true_labels[rows]
        truth = true_labels.new_zeros(len(true_labels), self.labels.shape[1] + 1, dtype=torch.bool)
        return truth.scatter_(1, true_labels, True)[:, :-1].contiguous()

    @cached_property
    def _true_labels(self) -> Tensor:
        """[rows, most labels of a row], padded past the last label: smaller than rows × labels, and of one shape."""
        counts = np.diff(self.labels.indptr)
        padded = np.full((len(counts), counts.max(initial=0)), self.labels.shape[1], np.int64)
        padded[np.arange(padded.shape[1]) < counts[:, None]] = self.labels.indices
        return torch.from_numpy(padded).to(self.device)


@dataclass(frozen=True, eq=False)
class Examples(Inputs):
    labels: sparse.csr_array
    n_names: int = 0
    """So many of the last rows are the names of labels."""

    @property
    def n_labels(self) -> int:
        return int(self.labels.shape[1])

    def label_counts(self) -> Tensor:
        return torch.from_numpy(np.bincount(self.labels.indices, minlength=self.n_labels))

    def label_frequencies(self) -> Tensor:
        return (self.label_counts() + 0.5) / (len(self) + 1)

    def task(self, taxonomy: Taxonomy) -> Task:
        return Task(self.features.width, taxonomy, self.label_frequencies())

    @cached_property
    def truth(self) -> Truth:
        return Truth(self.labels, self.device)

    def batch(self, rows: Tensor | slice, *, as_sparse: bool = False) -> tuple[Tensor, Tensor]:
        return self.sparse_rows(rows) if as_sparse else self.dense_rows(rows), self.truth(rows)

    @cached_property
    def chunks(self) -> list["Examples"]:
        """Parts that are small enough to score at once."""
        step = chunk_rows(self.n_labels)
        slices = (slice(start, start + step) for start in range(0, len(self), step))
        return [Examples(self.features[rows], self.device, self.labels[rows]) for rows in slices]
