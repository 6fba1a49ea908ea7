"""Encoded rows as a learner gets them, with the device that it should work on."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from tune_hmc.data.taxonomy import Indices, Taxonomy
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
    groups: Indices | None = None
    """Rows with one number are copies or variants, and tell about as much as one row."""

    @property
    def group_numbers(self) -> Indices:
        return np.arange(self.labels.shape[0]) if self.groups is None else self.groups

    @property
    def weights(self) -> NDArray[np.float64]:
        """Each row's share of its group."""
        return np.asarray(1 / np.bincount(self.group_numbers)[self.group_numbers])

    def take(self, rows: Indices) -> "Truth":
        return Truth(self.labels[rows], self.device, None if self.groups is None else self.groups[rows])

    def __add__(self, other: "Truth") -> "Truth":
        groups = None if self.groups is None or other.groups is None else np.r_[self.groups, other.groups]
        return Truth(sparse.vstack([self.labels, other.labels], format="csr"), self.device, groups)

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
    groups: Indices | None = None
    n_names: int = 0
    """So many of the last rows are the names of labels."""
    names: "Examples | None" = None
    """A row for each name of a label, also where there are too many to be among the rows."""

    @property
    def n_labels(self) -> int:
        return int(self.labels.shape[1])

    @property
    def without_names(self) -> "Examples":
        return self.take(slice(len(self) - self.n_names))

    def take(self, rows: Indices | slice) -> "Examples":
        groups = None if self.groups is None else self.groups[rows]
        return Examples(self.features[rows], self.device, self.labels[rows], groups)

    def label_counts(self) -> Tensor:
        return torch.from_numpy(np.bincount(self.labels.indices, minlength=self.n_labels))

    def label_frequencies(self) -> Tensor:
        return (self.label_counts() + 0.5) / (len(self) + 1)

    def task(self, taxonomy: Taxonomy) -> Task:
        return Task(self.features.width, taxonomy, self.label_frequencies())

    @cached_property
    def truth(self) -> Truth:
        return Truth(self.labels, self.device, self.groups)

    def batch(self, rows: Tensor | slice, *, as_sparse: bool = False) -> tuple[Tensor, Tensor]:
        return self.sparse_rows(rows) if as_sparse else self.dense_rows(rows), self.truth(rows)

    @cached_property
    def chunks(self) -> list["Examples"]:
        """Parts that are small enough to score at once."""
        step = chunk_rows(self.n_labels)
        return [self.take(slice(start, start + step)) for start in range(0, len(self), step)]
