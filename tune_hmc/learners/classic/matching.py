"""The fitted model that finds labels' names in a text. Like `scoring`, it needs neither torch nor Numba."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from tune_hmc.features.blocks import Block, Features
from tune_hmc.learners.classic.scoring import PRIOR_SHARE, Arrays, Stored, in_parts, leaves_of
from tune_hmc.support import pulse

LEAST_COVERAGE = 0.25  # of a name, below which it counts as not found
MAX_FINDS_IN_A_ROW = 40
MOST_CHANCE = 0.99


class Found(NamedTuple):
    """Each array has a figure for every name that is found in a row."""

    rows: NDArray[Any]
    names: NDArray[Any]
    coverage: NDArray[Any]
    """The share of the name that the row has."""
    emphasis: NDArray[Any]
    """The weight that the row gives to those terms."""


def find(rows: Block, terms: Block) -> Found:
    """`terms` is [features, names], with the share of each name that a feature makes."""
    parts = []
    n_before = 0
    for part in map(sparse.csr_array, in_parts(rows)):
        pulse.beat()
        # As complex numbers, one product gives both sums.
        both = sparse.csr_array((1 + 1j * part.data, part.indices, part.indptr), part.shape, np.complex64)
        sums = sparse.csr_array(both @ terms)
        found = np.flatnonzero(sums.data.real >= LEAST_COVERAGE)
        in_rows = np.searchsorted(sums.indptr, found, "right") - 1
        found = found[np.lexsort([-sums.data.real[found], in_rows])]
        is_among_best = np.arange(len(found)) - np.searchsorted(in_rows, in_rows) < MAX_FINDS_IN_A_ROW
        values = sums.data[found[is_among_best]]
        parts.append((n_before + in_rows[is_among_best], sums.indices[found[is_among_best]], values.real, values.imag))
        n_before += part.shape[0]
    return Found(*map(np.concatenate, zip(*parts, strict=True)))


def evidence(found: Found, of_names: NDArray[Any]) -> NDArray[np.float32]:
    """[finds, features], which the trees judge. `of_names` has a row for each find."""
    in_its_row = np.bincount(found.rows, found.coverage**4)[found.rows]
    return np.column_stack([found.coverage, found.emphasis, in_its_row, of_names]).astype(np.float32)


class Matches(Stored):
    """Trees give each find its `chances` of being right. `labels` are those of each name, with their ancestors."""

    kind = "names"
    link = "log"

    def __init__(self, arrays: Arrays) -> None:
        super().__init__(arrays)
        self._terms = self._block("terms")
        self._labels = self._block("labels").astype(np.float32)

    def _scores(self, features: Features) -> NDArray[Any]:
        found = find(features.matrix(), self._terms)
        leaves = leaves_of(evidence(found, self.arrays["of_names"][found.names]), self.arrays)
        chances = self.arrays["chances"][leaves].mean(axis=1).clip(max=MOST_CHANCE)
        # A label is missed only if all its names are.
        misses = sparse.csr_array((np.log1p(-chances), found[:2]), (len(features), self._labels.shape[0]))
        of_labels = -np.expm1(sparse.csr_array(misses @ self._labels).toarray())
        return np.asarray(np.log((1 - PRIOR_SHARE) * of_labels + PRIOR_SHARE * self.arrays["prior"]))
