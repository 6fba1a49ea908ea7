"""Extremely randomised trees for all labels at once, the relatives of Clus's ensembles.

The trees are grown on the labels' first principal components. A leaf keeps its rows, not its labels' means, so neither
time nor size grows with nodes × labels.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from scipy import sparse

from tune_hmc import pulse
from tune_hmc.data.dataset import Size
from tune_hmc.data.taxonomy import Taxonomy
from tune_hmc.features.blocks import Features
from tune_hmc.jit import kernel
from tune_hmc.learners.base import SECONDS_PER_OPERATION
from tune_hmc.learners.classic.base import (
    Arrays,
    ClassicHyperparameters,
    ClassicLearner,
    Stored,
    for_scikit_learn,
    stored,
)
from tune_hmc.learners.examples import Examples

N_COMPONENTS, CELLS_AT_ONCE = 48, 2**22
PRIOR_SHARE = 0.02  # so that labels which no leaf has are still ranked


class ForestHyperparameters(ClassicHyperparameters):
    trees: int = Field(default=200, ge=1)
    min_leaf: int = Field(default=3, ge=1)
    feature_share: float = Field(default=0.3, gt=0, le=1)


@kernel
def _leaves(rows: NDArray[Any], roots: NDArray[Any], splits: NDArray[Any], thresholds: NDArray[Any]) -> NDArray[Any]:
    """[rows, trees]. `splits` has each node's feature and two children."""
    leaves = np.empty((len(rows), len(roots)), np.int32)
    for tree, root in enumerate(roots):
        for row in range(len(rows)):
            node = root
            while splits[node, 0] >= 0:
                node = splits[node, 1 if rows[row, splits[node, 0]] <= thresholds[node] else 2]
            leaves[row, tree] = node
    return leaves


class Trees(Stored):
    link = "log"

    def __init__(self, arrays: Arrays) -> None:
        super().__init__(arrays)
        self._labels, members = self._block("labels").astype(np.float32), self._marked(arrays["leaves"]).T.tocsr()
        self._shares = sparse.diags_array(1 / (len(arrays["roots"]) * np.diff(members.indptr).clip(min=1))) @ members
        self._prior = (self._labels.sum(axis=0) + 0.5) / (self._labels.shape[0] + 1)

    def scores(self, features: Features) -> NDArray[Any]:
        step, parts = max(1, CELLS_AT_ONCE // max(features.width, self._labels.shape[0])), []
        for start in range(0, max(1, len(features)), step):
            trees = (self._arrays[name] for name in ("roots", "splits", "thresholds"))
            neighbours = self._marked(_leaves(features[start : start + step].dense(), *trees)) @ self._shares
            parts.append(neighbours.toarray().astype(np.float32) @ self._labels)
        return np.asarray(np.log((1 - PRIOR_SHARE) * np.concatenate(parts) + PRIOR_SHARE * self._prior))

    def _marked(self, leaves: NDArray[Any]) -> sparse.csr_array:
        """[rows, nodes]."""
        parts = np.ones(leaves.size, np.float32), leaves.ravel(), np.arange(len(leaves) + 1) * leaves.shape[1]
        return sparse.csr_array(parts, shape=(len(leaves), len(self._arrays["splits"])))


class Forest(ClassicLearner):
    Hyper, Model, link = ForestHyperparameters, Trees, "log"
    space = {
        "min_leaf": {"values": [1, 2, 3, 5, 10, 20], "start": [3, 10, 1]},
        "feature_share": {"values": [0.03, 0.1, 0.3, 1], "start": [0.3, 1, 0.3]},
        "scaling": "standard",
        "char_ngrams": 0,
        "max_terms": 4096,
    }

    def epoch_seconds(self, hyper: Any, size: Size, *, on_gpu: bool) -> float:
        return SECONDS_PER_OPERATION * 2e5 * size.train * min(size.values_per_row, 200)

    def solve(self, examples: Examples, taxonomy: Taxonomy, hyper: ForestHyperparameters, seed: int) -> Arrays:
        from sklearn.decomposition import TruncatedSVD
        from sklearn.tree import ExtraTreeRegressor

        features, labels = for_scikit_learn(examples.features.matrix()), examples.labels.astype(np.float64)
        is_wide = min(labels.shape) > N_COMPONENTS
        targets = TruncatedSVD(N_COMPONENTS, random_state=seed).fit_transform(labels) if is_wide else labels.toarray()
        random, root = np.random.RandomState(seed), 0
        tree = ExtraTreeRegressor(
            min_samples_leaf=hyper.min_leaf, max_features=hyper.feature_share, random_state=random
        )
        roots, splits, thresholds, leaves = [], [], [], []
        for _ in range(hyper.trees):
            pulse.beat()
            nodes = tree.fit(features, targets).tree_
            roots.append(root)
            splits.append(np.column_stack([nodes.feature, root + nodes.children_left, root + nodes.children_right]))
            thresholds.append(nodes.threshold.copy())
            leaves.append(root + tree.apply(features))
            root += nodes.node_count
        whole = {"roots": np.array(roots), "splits": np.concatenate(splits), "leaves": np.column_stack(leaves)}
        arrays = {name: array.astype(np.int32) for name, array in whole.items()}
        return arrays | {"thresholds": np.concatenate(thresholds)} | stored("labels", examples.labels)
