"""The fitted models in which stored rows vote. Like `scoring`, they need neither torch nor Numba."""

from abc import abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tune_hmc.data.dataset import Size
from tune_hmc.features.blocks import Features
from tune_hmc.learners.classic.scoring import CELLS_AT_ONCE, PRIOR_SHARE, ROWS_AT_ONCE, Arrays, Stored, squares
from tune_hmc.support import pulse

MAX_STORED_ROWS = 20_000
LEAST_EXPONENT = -60.0  # smaller votes would be denormal numbers, which slow some CPUs severalfold


class Voting(Stored):
    """`rows` are points, and `labels` are theirs. Each votes by the softmax of its closeness to a new row."""

    link = "log"

    def __init__(self, arrays: Arrays) -> None:
        super().__init__(arrays)
        labels = self._block("labels").astype(np.float32)
        self._by_label = labels.T.tocsr()  # type: ignore[union-attr]
        self._prior = ((labels.sum(axis=0) + 0.5) / (labels.shape[0] + 1)).astype(np.float32)

    @abstractmethod
    def _closeness(self, points: NDArray[Any]) -> NDArray[Any]:
        """[stored rows, points]."""

    def _scores(self, features: Features) -> NDArray[Any]:
        points = embedded(features, self.arrays)
        scores = np.empty((len(points), len(self._prior)), np.float32)
        step = max(1, CELLS_AT_ONCE // len(self.arrays["rows"]))
        for start in range(0, len(points), step):
            pulse.beat()
            closeness = self._closeness(points[start : start + step])
            votes = np.exp((closeness - closeness.max(axis=0)).clip(min=LEAST_EXPONENT))
            scores[start : start + step] = (self._by_label @ votes / votes.sum(axis=0)).T
        return np.asarray(np.log((1 - PRIOR_SHARE) * scores + PRIOR_SHARE * self._prior))


class ByDistance(Voting):
    kind = "neighbours"

    def __init__(self, arrays: Arrays) -> None:
        super().__init__(arrays)
        self._squares = squares(arrays["rows"])[:, None]

    def _closeness(self, points: NDArray[Any]) -> NDArray[Any]:
        squared = self._squares + squares(points) - 2 * (self.arrays["rows"] @ points.T)
        return np.asarray(-np.sqrt(squared.clip(min=0)))


class ByCosine(Voting):
    """The length of `rows` is one over the temperature."""

    kind = "whitened"

    def _closeness(self, points: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(self.arrays["rows"] @ unit_length(points).T)


def embedded(features: Features, arrays: Arrays) -> NDArray[np.float32]:
    """By a linear map, plus a layer of GELUs if the arrays have one."""
    parts = []
    for start in range(0, max(1, len(features)), ROWS_AT_ONCE):
        rows = features[start : start + ROWS_AT_ONCE].dense()
        points = rows @ arrays["linear"] + arrays["bias"]
        if "hidden" in arrays:
            hidden = rows @ arrays["hidden"] + arrays["hidden_bias"]
            points += _gelu(hidden) @ arrays["output"]
        parts.append(points)
    return np.concatenate(parts)


def _gelu(values: NDArray[Any]) -> NDArray[Any]:
    """As torch approximates it with `tanh`, which NumPy has vectorised."""
    return np.asarray(values / 2 * (1 + np.tanh(values * (0.7978846 + 0.03567741 * values * values))))


def unit_length(points: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(points / np.linalg.norm(points, axis=1, keepdims=True).clip(min=1e-12))


def voting_operations(size: Size, width: int) -> float:
    """To score the validation rows, in the units of a learner's estimate."""
    return size.valid * (min(size.train, MAX_STORED_ROWS) * (width / 4 + 100) + 50 * size.labels)
