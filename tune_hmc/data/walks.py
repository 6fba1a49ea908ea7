"""Scores passed up and down a taxonomy, a level at a time, with NumPy alone.

Training has its own, `metrics.coherence.Hierarchy`, which gives gradients and runs on a GPU.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tune_hmc.data.taxonomy import Indices, Taxonomy


class _Step(NamedTuple):
    """Some edges, in groups that have one target each."""

    targets: Indices
    sources: Indices
    starts: Indices

    @classmethod
    def of(cls, targets: Indices, sources: Indices) -> "_Step":
        order = np.argsort(targets, kind="stable")
        distinct, starts = np.unique(targets[order], return_index=True)
        return cls(distinct, sources[order], starts)


class Walks:
    """Each method takes and gives [rows, labels]."""

    def __init__(self, taxonomy: Taxonomy) -> None:
        parents, children = taxonomy.edges
        by_level = np.split(taxonomy.edges, np.flatnonzero(np.diff(taxonomy.levels[children])) + 1, axis=1)
        by_level = by_level if len(children) else []
        self._downwards = [_Step.of(children, parents) for parents, children in by_level]
        self._upwards = [_Step.of(parents, children) for parents, children in reversed(by_level)]
        self._to_parents = _Step.of(parents, children)

    def min_of_ancestors(self, scores: NDArray[Any]) -> NDArray[Any]:
        return _walk(scores, self._downwards, np.minimum)

    def max_of_descendants(self, scores: NDArray[Any]) -> NDArray[Any]:
        """Of boolean label sets, this adds the ancestors."""
        return _walk(scores, self._upwards, np.maximum)

    def deepest(self, chosen: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Of label sets: the labels that have no child in their set."""
        deepest = chosen.copy()
        step = self._to_parents
        deepest[:, step.targets] &= ~_offered(chosen, step, np.maximum)
        return deepest


def _walk(scores: NDArray[Any], steps: list[_Step], combine: np.ufunc) -> NDArray[Any]:
    scores = scores.copy() if steps else scores
    for step in steps:
        scores[:, step.targets] = combine(scores.take(step.targets, axis=1), _offered(scores, step, combine))
    return scores


def _offered(scores: NDArray[Any], step: _Step, combine: np.ufunc) -> NDArray[Any]:
    """[rows, targets]: what each target's sources come to."""
    values = scores.take(step.sources, axis=1)
    return values if len(step.sources) == len(step.targets) else combine.reduceat(values, step.starts, axis=1)
