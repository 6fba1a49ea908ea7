"""The two counts that precision is made of, each in the way that suits the device."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tune_hmc.jit import kernel

_CHUNK_ELEMENTS = 2**24


@kernel
def _count(matrix: NDArray[np.float32], rows: NDArray[np.int64], thresholds: NDArray[np.float32]) -> NDArray[np.int64]:
    counts = np.empty(len(rows), np.int64)
    for query in range(len(rows)):
        row = matrix[rows[query]]
        threshold = thresholds[query]
        count = 0
        for column in range(len(row)):
            count += row[column] >= threshold
        counts[query] = count
    return counts


def count_in_rows(matrix: Tensor, rows: Tensor, thresholds: Tensor) -> Tensor:
    """For each query, how many entries of `matrix[row]` reach its threshold. Nothing is sorted."""
    if matrix.is_cpu:
        return torch.from_numpy(_count(*(tensor.contiguous().numpy() for tensor in (matrix, rows, thresholds))))
    step = max(1, _CHUNK_ELEMENTS // max(1, matrix.shape[1]))
    queries = zip(rows.split(step), thresholds.split(step), strict=True)
    return torch.cat([(matrix[row] >= threshold[:, None]).sum(1) for row, threshold in queries])


def count_overall(values: Tensor, thresholds: Tensor) -> Tensor:
    """For each threshold, how many of all the values reach it."""
    flat = values.flatten()
    # NumPy's sort is vectorised; torch's, on a CPU, is not.
    ordered = torch.from_numpy(np.sort(flat.numpy())) if flat.is_cpu else flat.sort().values
    return len(ordered) - torch.searchsorted(ordered, thresholds)


def count_in_groups(values: Tensor, groups: Tensor) -> Tensor:
    """For each value, how many values of its own group reach it."""
    distinct, rank = values.unique(return_inverse=True)
    keys = groups * len(distinct) + rank
    ordered = keys.sort().values
    return torch.searchsorted(ordered, (groups + 1) * len(distinct)) - torch.searchsorted(ordered, keys)
