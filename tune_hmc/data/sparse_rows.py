"""A sparse matrix as one column of a DataFrame, so that its rows are split and joined like any others."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

MAX_WIDTH = 2**31 - 1


@dataclass(frozen=True, slots=True)
class SparseRow:
    indices: bytes
    values: bytes


def as_column(matrix: sparse.sparray) -> NDArray[np.object_]:
    rows = sparse.csr_array(matrix)
    rows.sum_duplicates()
    indices = rows.indices.astype("<i4")
    values = rows.data.astype("<f4")
    cells = (SparseRow(indices[a:b].tobytes(), values[a:b].tobytes()) for a, b in pairwise(rows.indptr))
    return np.fromiter(cells, object, rows.shape[0])


def as_matrix(rows: Collection[SparseRow]) -> sparse.csr_array:
    indices = np.frombuffer(b"".join(row.indices for row in rows), "<i4")
    values = np.frombuffer(b"".join(row.values for row in rows), "<f4")
    ends = np.cumsum([0, *(len(row.indices) // 4 for row in rows)])
    return sparse.csr_array((values, indices, ends), shape=(len(rows), MAX_WIDTH))


def unit_rows(matrix: sparse.csr_array) -> sparse.csr_array:
    lengths = np.sqrt((matrix * matrix).sum(axis=1)).clip(min=1e-12)
    return sparse.csr_array(
        (matrix.data / np.repeat(lengths, np.diff(matrix.indptr)), matrix.indices, matrix.indptr), matrix.shape
    )
