"""Linear classifiers for many labels at once, with liblinear's objectives: ½‖w‖² + C Σ loss, and a bias among the w.

Labels share each pass over the rows, which liblinear makes for every label by itself.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special

from tune_hmc.data.taxonomy import Indices
from tune_hmc.support import pulse
from tune_hmc.support.jit import inline, kernel
from tune_hmc.support.memory import release_memory

Floats = NDArray[np.float32]
LABELS_AT_ONCE = 64  # a feature's weights for these lie side by side, and are worked on as vectors
DENSE_CELLS_AT_ONCE = 2**22


def blocks_of(start: int, stop: int) -> list[slice]:
    """These labels, as many at a time as `solve_sparse` should get."""
    return [slice(first, min(stop, first + LABELS_AT_ONCE)) for first in range(start, stop, LABELS_AT_ONCE)]


def solve_sparse(
    features: sparse.csr_array,
    rows: Indices,
    truth: NDArray[np.bool_],
    c: float,
    *,
    is_logistic: bool,
    passes: int,
    seed: int,
    scale: float = 1.0,
) -> tuple[Indices, Floats]:
    """The features that these rows use, and their weights, with the biases as a last row.

    `truth` is [these rows, labels]. The features count as multiplied by `scale`, and are never copied.
    """
    pulse.beat()
    starts = features.indptr[rows]
    ends = features.indptr[rows + 1]
    used, places = _used(starts, ends, features.indices, features.shape[1])
    entries = starts, ends, features.indices, features.data, np.float32(scale)
    return used, _descend(*entries, places, len(used), truth, np.float32(c), is_logistic, passes, seed)


@kernel
def _used(starts: NDArray[Any], ends: NDArray[Any], indices: NDArray[Any], width: int) -> tuple[Indices, NDArray[Any]]:
    """The features that these rows have, and each feature's place among those."""
    places = np.zeros(width, np.int32)
    for row in range(len(starts)):
        places[indices[starts[row] : ends[row]]] = 1
    used = np.flatnonzero(places)
    places[used] = np.arange(len(used))
    return used, places


@kernel
def _descend(
    starts: NDArray[Any],
    ends: NDArray[Any],
    indices: NDArray[Any],
    values: Floats,
    scale: Any,
    places: NDArray[np.int32],
    width: int,
    truth: NDArray[np.bool_],
    c: Any,
    is_logistic: bool,
    passes: int,
    seed: int,
) -> Floats:
    """Dual coordinate descent (Hsieh et al., ICML 2008): each row in turn gets the pull that is best, given the rest.

    The weights are the sum of the rows, each times its pull on that label.
    """
    n_rows, n_labels = truth.shape
    weights = np.zeros((width + 1, n_labels), np.float32)
    pulls = np.zeros((n_rows, n_labels), np.float32)
    margins = np.empty(n_labels, np.float32)
    steps = np.empty(n_labels, np.float32)
    np.random.seed(seed)  # Numba's own generator, not NumPy's
    for _ in range(passes):
        moved = np.float32(0)
        for row in np.random.permutation(n_rows):
            margins[:] = weights[width]
            length = np.float32(1)
            for entry in range(starts[row], ends[row]):
                of_feature = weights[places[indices[entry]]]
                value = scale * values[entry]
                length += value * value
                for label in range(n_labels):
                    margins[label] += value * of_feature[label]
            largest = np.float32(0)
            for label in range(n_labels):
                sign = np.float32(1 if truth[row, label] else -1)
                margin = sign * margins[label]
                pull = pulls[row, label]
                best = _logistic_pull(margin, pull, length, c) if is_logistic else _hinge_pull(margin, pull, length, c)
                pulls[row, label] = best
                steps[label] = sign * (best - pull)
                largest = max(largest, abs(steps[label]))
            if largest > 0:
                weights[width] += steps
                for entry in range(starts[row], ends[row]):
                    of_feature = weights[places[indices[entry]]]
                    value = scale * values[entry]
                    for label in range(n_labels):
                        of_feature[label] += value * steps[label]
            moved = max(moved, largest * length)
        if moved < 0.05:  # no margin has changed by more
            break
    return weights


@inline
def _hinge_pull(margin: float, pull: float, length: Any, c: float) -> Any:
    return np.float32(max(0, pull - (margin - 1 + pull / (2 * c)) / (length + 1 / (2 * c))))


@inline
def _logistic_pull(margin: float, pull: float, length: Any, c: float) -> Any:
    """C σ(t), where t + length · (C σ(t) − pull) + margin = 0. By Newton's method, within a bracket."""
    high = length * pull - margin
    low = high - length * c
    t = -margin
    best = pull
    for _ in range(20):
        t = t if low <= t <= high else (low + high) / 2
        best = c / (1 + np.exp(-t))
        excess = t + length * (best - pull) + margin
        if abs(excess) < 0.01:
            break
        low, high = (low, t) if excess > 0 else (t, high)
        t -= excess / (1 + length * best * (1 - best / c))
    return np.float32(best)


def solve_dense(features: Floats, truth: sparse.csr_array, c: float, *, is_logistic: bool) -> Floats:
    """[features + 1, labels], with the biases last. Few dense features suit Newton's method, as matrix products."""
    rows = np.column_stack([features, np.ones(len(features), np.float32)])
    step = max(1, DENSE_CELLS_AT_ONCE // len(rows))
    by_label = truth.tocsc()
    signs = (
        2 * by_label[:, start : start + step].toarray(order="C").astype(np.float32) - 1
        for start in range(0, truth.shape[1], step)
    )
    return np.hstack([_newton(rows, block, c, is_logistic) for block in signs])


def _newton(rows: Floats, signs: Floats, c: float, is_logistic: bool) -> Floats:
    def objective(weights: Floats, margins: Floats) -> Any:
        losses = np.logaddexp(0, -margins) if is_logistic else np.square(np.maximum(0, 1 - margins))
        return np.square(weights).sum(0) / 2 + c * losses.sum(0, dtype=np.float64)

    solved = np.zeros((rows.shape[1], signs.shape[1]), np.float32)
    labels = np.arange(signs.shape[1])
    weights = solved.copy()
    margins = np.zeros_like(signs)
    goal = None
    for _ in range(50):
        pulse.beat()
        pulls = special.expit(-margins) if is_logistic else 2 * np.maximum(0, 1 - margins)
        gradient = weights - c * rows.T @ (signs * pulls)
        size = np.linalg.norm(gradient, axis=0)
        if goal is None:  # as liblinear's, it is stricter for a rare label
            goal = 1e-3 * size * np.maximum(1, np.minimum((signs > 0).sum(0), (signs < 0).sum(0))) / len(rows)
        if not (is_open := size > goal[labels]).any():
            break
        labels = labels[is_open]
        weights, margins, signs, pulls, gradient = (
            array[:, is_open] for array in (weights, margins, signs, pulls, gradient)
        )
        curvature = c * pulls * (1 - pulls) if is_logistic else np.float32(2 * c) * (pulls > 0)
        direction = _conjugate_gradients(rows, curvature, -gradient)
        change = signs * (rows @ direction)
        before = objective(weights, margins)
        length = np.ones(len(labels), np.float32)
        for _ in range(12):
            if not (is_worse := objective(weights + length * direction, margins + length * change) > before).any():
                break
            length[is_worse] /= 2
        weights = weights + length * direction
        margins = margins + length * change
        solved[:, labels] = weights
    return solved


def _conjugate_gradients(rows: Floats, curvature: Floats, target: Floats) -> Floats:
    """Roughly solve (I + rowsᵀ diag(curvature) rows) x = target, for each column by itself."""
    solution = np.zeros_like(target)
    residual = target.copy()
    direction = target.copy()
    size = np.square(residual).sum(0)
    goal = 0.01 * size
    for _ in range(30):
        product = direction + rows.T @ (curvature * (rows @ direction))
        length = np.where(size > goal, size / np.maximum((direction * product).sum(0), 1e-30), 0)
        solution += length * direction
        residual -= length * product
        size, last_size = np.square(residual).sum(0), size
        if (size <= goal).all():
            break
        direction = residual + size / np.maximum(last_size, 1e-30) * direction
    return solution


def pruned(used: Indices, weights: Floats, least: Any, n_features: int) -> sparse.csc_array:
    """[features, labels], without the weights that are smaller than `least`."""
    places, labels = np.nonzero((weights > least) | (weights < -least))
    entries = weights[places, labels], (used[places].astype(np.int32), labels.astype(np.int32))
    return sparse.csc_array(entries, shape=(n_features, weights.shape[1]))


def side_by_side(solved: Iterable[tuple[sparse.csc_array, Floats]]) -> tuple[sparse.csr_array, Floats]:
    """The weights and biases of blocks of labels, as those of all."""
    weights, biases = zip(*solved, strict=True)
    weights = sparse.hstack(weights, format="csc")
    release_memory()  # of the blocks, before the next copy is made
    return weights.tocsr(), np.concatenate(biases)
