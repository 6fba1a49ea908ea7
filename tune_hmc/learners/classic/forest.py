"""Extremely randomised trees for all labels at once, the relatives of Clus's ensembles.

The trees are grown on the labels' first principal components. A leaf keeps its rows, not its labels' means, so neither
time nor size grows with nodes × labels.
"""

from typing import Any

import numpy as np
from pydantic import Field

from tune_hmc import pulse
from tune_hmc.data.dataset import Size
from tune_hmc.data.taxonomy import Taxonomy
from tune_hmc.learners.base import SECONDS_PER_OPERATION
from tune_hmc.learners.classic.base import ClassicLearner
from tune_hmc.learners.classic.scoring import Arrays, Trees, for_scikit_learn, stored
from tune_hmc.learners.examples import Examples
from tune_hmc.spaces.hyperparameters import CommonHyperparameters

N_COMPONENTS = 48


class ForestHyperparameters(CommonHyperparameters):
    trees: int = Field(default=200, ge=1)
    min_leaf: int = Field(default=3, ge=1)
    feature_share: float = Field(default=0.3, gt=0, le=1)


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
