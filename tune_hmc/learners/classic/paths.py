"""Each row's path, chosen as a whole, for texts whose labels have few rows each, or none.

Kernel ridge regression predicts every label. A path then has four pieces of evidence: the prediction for its last
label, that for the ancestors, from which a rare leaf borrows, and how like the text is to the last label's name, alone
and with its parent's. A softmax over the paths weighs these. It is fitted on rows that the regression has not seen,
which costs no second fit: leaving out a group of rows has a closed form.
"""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special

from tune_hmc.data.dataset import Size
from tune_hmc.data.sparse_rows import unit_rows
from tune_hmc.data.taxonomy import Indices, Taxonomy
from tune_hmc.learners.base import SECONDS_PER_OPERATION
from tune_hmc.learners.classic.base import ClassicLearner, stored_rows
from tune_hmc.learners.classic.kernel import MAX_EXACT_ROWS, KernelHyperparameters, width_of
from tune_hmc.learners.classic.scoring import Arrays, Gaussian, WholePaths, in_parts, squares, stored
from tune_hmc.learners.examples import Examples

PENALTY = 0.01
LEAST_WEIGHT = 0.01  # so that paths are still ranked where nothing tells
MAX_NAMES = 1500  # that join the regression as rows
MAX_LEFT_OUT_ROWS = 1500
MAX_LEFT_OUT_CELLS = 4_000_000  # rows × paths


class PathLearner(ClassicLearner):
    Hyper = KernelHyperparameters
    Model = WholePaths
    link = "log"
    space = {
        "alpha": {"values": [0.01, 0.03, 0.1, 0.3, 1], "start": [0.1, 0.3, 0.03]},
        "gamma": {"values": [0.25, 0.5, 1, 2], "start": [0.5, 1, 0.25]},
        "scaling": "robust",
        "max_terms": 200_000,
    }

    def epoch_seconds(self, hyper: Any, size: Size, *, on_gpu: bool) -> float:
        n_rows = min(size.train, MAX_EXACT_ROWS)
        return SECONDS_PER_OPERATION * n_rows**2 * (n_rows / 20 + min(size.labels, n_rows) + 1000)

    def solve(self, examples: Examples, taxonomy: Taxonomy, hyper: KernelHyperparameters, seed: int) -> Arrays:
        from scipy import linalg

        rows = stored_rows(examples.without_names, seed, MAX_EXACT_ROWS)
        features = sparse.csr_array(rows.features.matrix())
        last_labels = taxonomy.deepest(rows.labels)
        own_names, with_parents = _names(examples, taxonomy, length=np.sqrt(squares(features).mean()))
        is_named_leaf = (np.diff(own_names.indptr) > 0) & (taxonomy.n_descendants == 0)
        ends = np.flatnonzero(is_named_leaf | (last_labels.sum(axis=0) > 0))
        paths = taxonomy.encode([[taxonomy.labels[end]] for end in ends])

        named = np.flatnonzero(np.diff(own_names.indptr)[ends])
        named = named if len(named) <= MAX_NAMES else named[:0]
        landmarks = sparse.vstack([features, with_parents[ends[named]]], format="csr")
        targets = sparse.vstack([rows.labels, paths[named]], format="csr")
        learnt = np.flatnonzero(targets.sum(axis=0))
        targets = targets[:, learnt].toarray().astype(np.float32)
        mean = targets.mean(axis=0)
        gamma = hyper.gamma / width_of(features)
        system = np.concatenate(list(map(Gaussian(landmarks, gamma), in_parts(landmarks))))
        system.flat[:: len(system) + 1] += hyper.alpha
        factors = linalg.cho_factor(system.T, overwrite_a=True)
        weights = linalg.cho_solve(factors, targets - mean)

        groups = _some_groups(rows, min(MAX_LEFT_OUT_ROWS, max(100, MAX_LEFT_OUT_CELLS // len(ends))), seed)
        chosen = np.concatenate(groups)
        inverse = linalg.cho_solve(factors, (np.arange(len(targets))[:, None] == chosen).astype(np.float32))
        places = np.split(np.arange(len(chosen)), np.cumsum(list(map(len, groups)))[:-1])
        errors = [
            np.linalg.solve(inverse[np.ix_(group, own)], weights[group])
            for group, own in zip(groups, places, strict=True)
        ]
        unseen = targets[chosen] - np.concatenate(errors)

        last = taxonomy.deepest(paths).astype(np.float32)
        above = unit_rows(paths.astype(np.float32) - last)
        of_labels = [each[:, learnt].T for each in (last, above)]
        of_names = [each[ends].T / squares(features).mean() for each in (own_names, with_parents)]
        evidence = [*(unseen @ each for each in of_labels), *((features[chosen] @ each).toarray() for each in of_names)]
        shares = _softmax_weights(np.stack(evidence, axis=2), last_labels[chosen][:, ends], rows.truth.weights[chosen])
        return (
            {"weights": np.ascontiguousarray(weights, np.float32), "mean": mean, "gamma": np.array([gamma])}
            | stored("landmarks", landmarks)
            | stored(
                "of_labels", sparse.csr_array(shares[0] * of_labels[0] + shares[1] * of_labels[1], dtype=np.float32)
            )
            | stored("of_names", sparse.csr_array(shares[2] * of_names[0] + shares[3] * of_names[1], dtype=np.float32))
            | stored("paths", paths)
        )


def _names(examples: Examples, taxonomy: Taxonomy, length: float) -> tuple[sparse.csr_array, sparse.csr_array]:
    """[labels, features], of this length: each label's names, and those together with its parents'."""
    if not examples.names:
        return (sparse.csr_array((len(taxonomy), examples.features.width), dtype=np.float32),) * 2
    names = sparse.csr_array(examples.names.features.matrix())
    is_blank = np.bincount(names.indices, minlength=names.shape[1]) == names.shape[0]  # all have those of a blank cell
    names = unit_rows(names @ sparse.diags_array(~is_blank, dtype=np.float32))
    own = unit_rows(sparse.csr_array(taxonomy.deepest(examples.names.labels).T @ names))
    parents, children = taxonomy.edges
    parents_of = sparse.csr_array((np.ones(len(parents), np.float32), (children, parents)), (len(taxonomy),) * 2)
    return length * own, length * unit_rows(own + unit_rows(parents_of @ own))


def _some_groups(rows: Examples, n_rows: int, seed: int) -> list[Indices]:
    """Whole groups, drawn at random until they have so many rows."""
    numbers = rows.truth.group_numbers
    turns = np.random.RandomState(seed).permutation(numbers.max() + 1)[numbers]
    order = np.argsort(turns, kind="stable")
    starts = np.flatnonzero(np.diff(turns[order], prepend=-1, append=-1))
    return [order[start:end] for start, end in pairwise(starts) if start < n_rows]


def _softmax_weights(evidence: NDArray[Any], truth: sparse.csr_array, row_weights: NDArray[Any]) -> NDArray[Any]:
    """Of each kind of `evidence`, which is [rows, paths, kinds]. None is negative."""
    from scipy.optimize import minimize

    counts = (truth.toarray() * row_weights[:, None]).astype(np.float32)
    kinds = evidence.reshape(-1, evidence.shape[2]).astype(np.float32)

    def loss(weights: NDArray[Any]) -> tuple[float, NDArray[Any]]:
        log_chances = special.log_softmax((kinds @ weights.astype(np.float32)).reshape(counts.shape), axis=1)
        errors = np.exp(log_chances) * counts.sum(axis=1, keepdims=True) - counts
        surprise = -(counts * log_chances).sum(dtype=np.float64)
        return surprise + PENALTY * weights @ weights, errors.ravel() @ kinds + 2 * PENALTY * weights

    start = np.full(kinds.shape[1], 3.0)
    return np.asarray(minimize(loss, start, jac=True, bounds=[(LEAST_WEIGHT, None)] * len(start), tol=1e-4).x)
