"""Average precision by row, by label and over all cells. Tied scores share a threshold, as in scikit-learn.

Average precision is the mean, over the true cells, of the precision at that cell's score. So it needs only
two counts per true cell: of the true cells, and of all cells, that score at least as high.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad

from tune_hmc.support.jit import kernel

_CHUNK_ELEMENTS = 2**24
NEVER = torch.finfo(torch.float32).min  # the score of a label that a predictor does not know. It is never found
Chunks = Iterable[tuple[Tensor, Tensor]]
"""Scores and boolean truth, a few rows at a time. It must be possible to iterate more than once."""


@dataclass(frozen=True)
class Mapped:
    """Chunks with a function applied to their scores."""

    function: Callable[[Tensor], Tensor]
    chunks: Chunks

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        return ((self.function(scores), truth) for scores, truth in self.chunks)

    @classmethod
    def in_numpy(cls, function: Callable[[NDArray[Any]], NDArray[Any]], chunks: Chunks) -> "Mapped":
        return cls(lambda scores: torch.from_numpy(function(scores.cpu().numpy())).to(scores.device), chunks)


def _group_means(values: Tensor, groups: Tensor, n_groups: int) -> Tensor:
    return values.new_zeros(n_groups).index_add_(0, groups, values) / groups.bincount(minlength=n_groups)


def row_average_precision(scores: Tensor, truth: Tensor) -> Tensor:
    """[rows, labels] -> [rows]. A row without a true label has 0, as in the paper."""
    return (_by_counting if scores.is_cpu else _by_sorting)(scores, truth).nan_to_num()


def _by_counting(scores: Tensor, truth: Tensor) -> Tensor:
    rows, labels = truth.nonzero(as_tuple=True)
    true_scores = scores[rows, labels]
    precision = count_in_groups(true_scores, rows).double() / count_in_rows(scores, rows, true_scores)
    return _group_means(precision * (true_scores > NEVER), rows, len(scores))


def _by_sorting(scores: Tensor, truth: Tensor) -> Tensor:
    """More work, but in shapes that are known beforehand, so that a GPU is never asked for a count."""
    ordered, order = (-scores).contiguous().sort(1)
    is_true = truth.gather(1, order)
    reached = torch.searchsorted(ordered, ordered, right=True)
    hits = is_true.cumsum(1, dtype=torch.int32)
    return ((hits.gather(1, reached - 1) * is_true).double() / reached).sum(1) / hits[:, -1]


def mean_average_precision(chunks: Chunks) -> float:
    """MAP, in percent."""
    return 100 * torch.cat([row_average_precision(*chunk) for chunk in chunks]).mean().item()


def label_average_precision(chunks: Chunks) -> Tensor:
    """[labels]: how well each label ranks the rows; NaN for a label without a true row."""
    found = [(scores[truth], truth.nonzero()[:, 1], truth.shape[1]) for scores, truth in chunks]
    labels, order = torch.cat([labels for _, labels, _ in found]).sort()
    true_scores = torch.cat([scores for scores, _, _ in found])[order]
    reached = sum(count_in_rows(scores.T, labels, true_scores) for scores, _ in chunks)
    return _group_means(
        count_in_groups(true_scores, labels).double() / reached * (true_scores > NEVER), labels, found[0][2]
    )


@dataclass(frozen=True)
class PrecisionRecall:
    """The curve over all (row, label) cells together, with a point at each true cell's score."""

    thresholds: Tensor
    hits: Tensor
    predicted: Tensor

    @classmethod
    def of(cls, chunks: Chunks) -> "PrecisionRecall":
        thresholds = torch.cat([scores[truth] for scores, truth in chunks]).sort().values
        predicted = torch.zeros_like(thresholds, dtype=torch.float64)
        for scores, _ in chunks:
            predicted += count_overall(scores, thresholds)
        return cls(thresholds, count_overall(thresholds, thresholds), predicted)

    @property
    def area(self) -> float:
        """AU(PRC), in percent."""
        return 100 * (self.hits / self.predicted * (self.thresholds > NEVER)).mean().nan_to_num().item()

    def area_by_row(self, chunks: Chunks) -> Tensor:
        """[rows], with the area as their mean. To first order, each is what its row adds to the area.

        A cell is predicted at every threshold up to its own score, and is a hit there if it is true.
        """
        precision = self.hits / self.predicted
        of_hit, of_prediction = (pad((each / self.predicted).cumsum(0), (1, 0)) for each in (1, precision))
        parts = []
        for scores, truth in chunks:
            reached = torch.searchsorted(self.thresholds, scores.contiguous(), right=True)
            own = precision[reached[truth] - 1] - self.area / 100 + of_hit[reached[truth]]
            parts.append((-of_prediction[reached].sum(1)).index_add_(0, truth.nonzero()[:, 0], own))
        gains = torch.cat(parts)
        return self.area + 100 * gains * len(gains) / max(1, len(self.thresholds))

    @property
    def best_threshold(self) -> float | None:
        """The score from which on predicting a label gives the highest micro-averaged F1."""
        if not len(self.thresholds):
            return None
        return self.thresholds[(self.hits / (self.predicted + len(self.thresholds))).argmax()].item()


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
