"""Fmax and Smin, as the CAFA challenges define them (Clark and Radivojac, Bioinformatics 2013).

Each is taken at its best threshold, of 0.01, 0.02, ..., 0.99, on the rows that are scored.
"""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from tune_hmc.data.taxonomy import Taxonomy

THRESHOLDS = torch.arange(1, 100, dtype=torch.float64) / 100


def information_accretion(labels: sparse.csr_array, taxonomy: Taxonomy) -> Tensor:
    """[labels]: −log₂ P(label | all its parents) in these rows, with one more row that has every label."""
    parents, children = taxonomy.edges
    n_labels = len(taxonomy)
    children_of = sparse.csr_array((np.ones(len(parents), np.int32), (parents, children)), (n_labels, n_labels))
    n_parents = np.bincount(children, minlength=n_labels)
    n_possible = np.where(n_parents, 0, labels.shape[0])
    step = max(1, 2**24 // n_labels)
    for start in range(0, labels.shape[0], step):
        true_parents = labels[start : start + step].astype(np.int32) @ children_of
        has_all = true_parents.data == n_parents[true_parents.indices]
        n_possible += np.bincount(true_parents.indices[has_all], minlength=n_labels)
    return torch.from_numpy(np.log2((n_possible + 1) / (np.bincount(labels.indices, minlength=n_labels) + 1)))


class CafaSums:
    """Sums over the rows that have a label, for each threshold."""

    def __init__(self, information: Tensor | None) -> None:
        self._information = information
        self._n_rows = 0
        self._n_answered, self._precision, self._recall, self._missed, self._wrong = THRESHOLDS.new_zeros(5, 99)

    def add(self, chances: Tensor, truth: Tensor) -> None:
        """Of coherent probabilities."""
        is_labelled = truth.any(1)
        rows, labels = ((chances >= THRESHOLDS[0].item()) & is_labelled[:, None]).nonzero(as_tuple=True)
        highest_reached = torch.bucketize(chances[rows, labels].cpu().double(), THRESHOLDS, right=True) - 1
        is_true = truth[rows, labels].cpu().double()
        cells = rows.cpu() * len(THRESHOLDS) + highest_reached

        def reaching(weights: Tensor) -> Tensor:
            """[rows, thresholds]: the weight of the labels that reach each."""
            sums = weights.new_zeros(len(truth) * len(THRESHOLDS)).index_add_(0, cells, weights)
            return sums.view(len(truth), -1).flip(1).cumsum(1).flip(1)

        hits = reaching(is_true)
        predicted = reaching(torch.ones_like(is_true))
        self._n_rows += int(is_labelled.sum())
        self._n_answered += (predicted > 0).sum(0)
        self._precision += (hits / predicted.clamp(min=1)).sum(0)
        self._recall += (hits / truth.count_nonzero(1).cpu().clamp(min=1)[:, None]).sum(0)
        if self._information is not None:
            bits = self._information[labels.cpu()]
            self._missed += self._information[truth.nonzero()[:, 1].cpu()].sum() - reaching(bits * is_true).sum(0)
            self._wrong += reaching(bits * (1 - is_true)).sum(0)

    def metrics(self) -> dict[str, float]:
        """Fmax in percent, and Smin in bits. Precision is over the rows that get any label."""
        if not (is_used := self._n_answered > 0).any():
            return {}
        precision = self._precision / self._n_answered
        recall = self._recall / self._n_rows
        metrics = {"fmax": 100 * (2 * precision * recall / (precision + recall))[is_used].nan_to_num().max().item()}
        if self._information is not None:
            metrics["smin"] = self._missed.hypot(self._wrong)[is_used].min().item() / self._n_rows
        return metrics
