"""The fitted models of the classic learners: plain arrays, and how they score rows.

They need neither torch nor Numba, so an export runs this same code.
"""

from abc import ABC, abstractmethod
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special

from tune_hmc.features.blocks import Block, Features, compact
from tune_hmc.models.links import Link
from tune_hmc.support import pulse

Arrays = dict[str, NDArray[Any]]
COMMON_SHARE = 0.08  # of the rows
ROWS_AT_ONCE = 2000
CELLS_AT_ONCE = 2**22
PRIOR_SHARE = 0.02  # of the scores of neighbours and of a forest, so that labels which no near row has are ranked
ROOT = -1  # the parent of a label tree's top nodes
N_NEIGHBOURS = 40
LEAST_CHANCE = 1e-12
LOWEST_SCORE = -80.0  # about the logarithm of float32's smallest number


class Stored(ABC):
    kind: str
    """What an export calls it."""
    link: Link = "logit"

    def __init__(self, arrays: Arrays) -> None:
        self.arrays = arrays

    def scores(self, features: Features) -> NDArray[np.float32]:
        return np.asarray(self._scores(features), np.float32)

    @abstractmethod
    def _scores(self, features: Features) -> NDArray[Any]: ...

    def _block(self, name: str) -> Block:
        if name in self.arrays:
            return self.arrays[name]
        *parts, shape = (self.arrays[f"{name}.{part}"] for part in ("data", "indices", "indptr", "shape"))
        return sparse.csr_array(tuple(parts), shape=tuple(shape))


def stored(name: str, block: Block) -> Arrays:
    if isinstance(block, np.ndarray):
        return {name: block}
    return {f"{name}.{part}": np.asarray(getattr(block, part)) for part in ("data", "indices", "indptr", "shape")}


def for_scikit_learn(block: Block) -> Block:
    """Its solvers take only 32-bit indices."""
    return block if isinstance(block, np.ndarray) else sparse.csr_array(compact(block)).sorted_indices()


class Weights(Stored):
    kind = "linear"

    def __init__(self, arrays: Arrays) -> None:
        super().__init__(arrays)
        self._weights = self._block("weights")

    def _scores(self, features: Features) -> NDArray[Any]:
        product = for_scikit_learn(features.matrix()) @ self._weights  # or else SciPy widens all the weights' indices
        return np.asarray((product if isinstance(product, np.ndarray) else product.toarray()) + self.arrays["bias"])


def squares(block: Block) -> NDArray[Any]:
    return np.asarray((block * block).sum(axis=1))


class Gaussian:
    """Of sparse features, the common ones make nearly all the products, and a dense product is far faster for those."""

    def __init__(self, landmarks: Block, gamma: float) -> None:
        self._squares = squares(landmarks)
        self._gamma = np.float32(gamma)
        self._rare = None
        if isinstance(landmarks, np.ndarray):
            self._common = landmarks.T
            return
        by_feature = landmarks.T.tocsr()
        is_common = np.diff(by_feature.indptr) > COMMON_SHARE * landmarks.shape[0]
        self._common_features = np.flatnonzero(is_common)
        self._common = by_feature[self._common_features].toarray()
        self._rare = sparse.diags_array(~is_common, dtype=by_feature.dtype) @ by_feature

    def __call__(self, rows: Block) -> NDArray[Any]:
        """[rows, landmarks]."""
        pulse.beat()
        if self._rare is None:
            products = rows @ self._common
        else:
            stored = sparse.csr_array(rows)
            products = stored[:, self._common_features].toarray() @ self._common
            products += (stored @ self._rare).toarray()
        # In place, since making a new array takes longer than any of these steps.
        distances = squares(rows)[:, None] + self._squares
        products *= 2
        distances -= products
        distances.clip(min=0, out=distances)
        distances *= -self._gamma
        return np.asarray(np.exp(distances, out=distances))


def in_parts(block: Block) -> list[Any]:
    return [block[start : start + ROWS_AT_ONCE] for start in range(0, max(1, block.shape[0]), ROWS_AT_ONCE)]


class Expansion(Stored):
    kind = "kernel"
    link: Link = "none"

    def __init__(self, arrays: Arrays) -> None:
        super().__init__(arrays)
        self._kernel = Gaussian(self._block("landmarks"), arrays["gamma"].item())

    def _scores(self, features: Features) -> NDArray[Any]:
        weights = self.arrays["weights"]
        mean = self.arrays["mean"]
        return np.concatenate([self._kernel(part) @ weights + mean for part in in_parts(features.matrix())])


class WholePaths(Expansion):
    """A softmax over the `paths`, from the regression's labels and from the names. A label has its paths' chances."""

    kind = "paths"
    link = "log"

    def __init__(self, arrays: Arrays) -> None:
        super().__init__(arrays)
        self._of_labels = self._block("of_labels")
        self._of_names = self._block("of_names")
        self._paths = self._block("paths").astype(np.float32)

    def _scores(self, features: Features) -> NDArray[Any]:
        by_names = sparse.csr_array(sparse.csr_array(features.matrix()) @ self._of_names).toarray()
        chances = special.softmax(super()._scores(features) @ self._of_labels + by_names, axis=1)
        return np.asarray(np.log((chances @ self._paths).clip(LEAST_CHANCE, 1)))


class Trees(Stored):
    kind = "forest"
    link = "log"

    def __init__(self, arrays: Arrays) -> None:
        super().__init__(arrays)
        self._labels = self._block("labels").astype(np.float32)
        members = marked(arrays["leaves"], len(arrays["splits"])).T.tocsr()
        self._shares = sparse.diags_array(1 / (len(arrays["roots"]) * np.diff(members.indptr).clip(min=1))) @ members
        self._prior = (self._labels.sum(axis=0) + 0.5) / (self._labels.shape[0] + 1)

    def _scores(self, features: Features) -> NDArray[Any]:
        step = max(1, CELLS_AT_ONCE // max(features.width, self._labels.shape[0]))
        parts = []
        for start in range(0, max(1, len(features)), step):
            leaves = leaves_of(features[start : start + step].dense(), self.arrays)
            neighbours = marked(leaves, len(self.arrays["splits"])) @ self._shares
            parts.append(neighbours.toarray().astype(np.float32) @ self._labels)
        return np.asarray(np.log((1 - PRIOR_SHARE) * np.concatenate(parts) + PRIOR_SHARE * self._prior))


class Steps(Stored):
    """Boosted trees. `steps` has a row for each leaf, and a column for each of the `boosted` labels."""

    kind = "boosting"

    def __init__(self, arrays: Arrays) -> None:
        super().__init__(arrays)
        self._steps = arrays["steps"].astype(np.float32)
        self._leaf_numbers = np.cumsum(arrays["splits"][:, 0] < 0) - 1

    def _scores(self, features: Features) -> NDArray[Any]:
        scores = np.tile(self.arrays["bias"], (len(features), 1))
        step = max(1, CELLS_AT_ONCE // max(features.width, len(self.arrays["roots"])))
        for rows in (slice(start, start + step) for start in range(0, len(features), step)):
            leaves = self._leaf_numbers[leaves_of(features[rows].dense(), self.arrays)]
            scores[rows, self.arrays["boosted"]] += marked(leaves, len(self._steps)) @ self._steps
        return scores


def marked(places: NDArray[Any], width: int) -> sparse.csr_array:
    """[rows, width], with a 1 at each of a row's places."""
    parts = np.ones(places.size, np.float32), places.ravel(), np.arange(len(places) + 1) * places.shape[1]
    return sparse.csr_array(parts, shape=(len(places), width))


def leaves_of(rows: NDArray[Any], trees: Arrays) -> NDArray[Any]:
    """[rows, trees]. All go down together. `splits` has each node's feature and its two children."""
    roots, splits, thresholds = (trees[name] for name in ("roots", "splits", "thresholds"))
    nodes = np.tile(roots, len(rows))
    walking = np.arange(len(nodes))
    while len(walking := walking[splits[nodes[walking], 0] >= 0]):
        at = nodes[walking]
        goes_right = rows[walking // len(roots), splits[at, 0]] > thresholds[at]
        nodes[walking] = splits[at, 1 + goes_right]
    return nodes.reshape(len(rows), len(roots))


class SparseNeighbours(Stored):
    """The share of a row's nearest training rows that have each label. Each counts by its squared cosine.

    `training` is [features, training rows], where each row has unit length.
    """

    link = "none"

    def __init__(self, arrays: Arrays) -> None:
        super().__init__(arrays)
        self._training = self._block("training")
        self._labels = self._block("labels").astype(np.float32)

    def _scores(self, features: Features) -> NDArray[Any]:
        rows = sparse.csr_array(features.matrix())
        scores = np.empty((rows.shape[0], self._labels.shape[1]), np.float32)
        for row, (start, end) in enumerate(pairwise(rows.indptr)):
            similarities = self._training[rows.indices[start:end]].T @ rows.data[start:end]
            nearest = np.flatnonzero(similarities > 0)
            if len(nearest) > N_NEIGHBOURS:
                nearest = nearest[np.argpartition(similarities[nearest], -N_NEIGHBOURS)[-N_NEIGHBOURS:]]
            votes = np.square(similarities[nearest], dtype=np.float64)
            scores[row] = self._labels[nearest].T @ (votes / votes.sum()).astype(np.float32)
        return scores


class Paths(Stored):
    """Label trees. `parents` are those of all their nodes, and `nodes` has each label's node in each tree.

    `scale` gives the training rows a length of 1 on average, so that one `c` suits any features.
    """

    kind = "label-tree"
    link = "log"

    def __init__(self, arrays: Arrays) -> None:
        super().__init__(arrays)
        self._weights = self._block("weights")
        parents = arrays["parents"]
        self._levels = []
        level = np.flatnonzero(parents == ROOT)
        while len(level := np.flatnonzero(np.isin(parents, level))):
            self._levels.append((level, parents[level]))
        self._neighbours = SparseNeighbours(arrays) if "neighbour_share" in arrays else None

    def _scores(self, features: Features) -> NDArray[Any]:
        rows = sparse.csr_array(features.matrix())
        nodes = self.arrays["nodes"]
        values = rows.data * np.float32(self.arrays["scale"].item())
        scores = np.empty((rows.shape[0], nodes.shape[1]), np.float32)
        for row, (start, end) in enumerate(pairwise(rows.indptr)):  # one row's nodes stay in the processor's cache
            margins = self._weights[rows.indices[start:end]].T @ values[start:end] + self.arrays["bias"]
            paths = -np.square(np.maximum(0, 1 - margins))  # a node's log-probability is minus its squared hinge loss
            for level, parents in self._levels:
                paths[level] += paths[parents]
            scores[row] = np.exp(paths.take(nodes).clip(min=LOWEST_SCORE)).mean(axis=0)
        if self._neighbours:
            share = self.arrays["neighbour_share"].item()
            scores = (1 - share) * scores + share * self._neighbours.scores(features)
        return np.asarray(np.log(scores))
