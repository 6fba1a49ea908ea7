"""Extremely randomised trees for all labels at once, the relatives of Clus's ensembles.

The trees are grown on the labels' first principal components. A leaf keeps its rows, not its labels' means, so neither
time nor size grows with nodes × labels.
"""

from typing import Any

import numpy as np
from pydantic import Field

from tune_hmc.data.dataset import Size
from tune_hmc.data.taxonomy import Taxonomy
from tune_hmc.learners.base import SECONDS_PER_OPERATION
from tune_hmc.learners.classic.base import ClassicLearner, GrownTrees, for_trees
from tune_hmc.learners.classic.scoring import Arrays, Trees, stored
from tune_hmc.learners.examples import Examples
from tune_hmc.spaces.hyperparameters import CommonHyperparameters
from tune_hmc.support import pulse

N_COMPONENTS = 48


class ForestHyperparameters(CommonHyperparameters):
    trees: int = Field(default=200, ge=1)
    min_leaf: int = Field(default=3, ge=1)
    feature_share: float = Field(default=0.3, gt=0, le=1)


class Forest(ClassicLearner):
    Hyper = ForestHyperparameters
    Model = Trees
    link = "log"
    cost_depends_on = ("feature_share",)
    space = {
        "min_leaf": {"values": [1, 2, 3, 5, 10, 20], "start": [3, 10, 1]},
        "feature_share": {"values": [0.03, 0.1, 0.3, 1], "start": [0.3, 1, 0.3]},
        "scaling": "standard",
        "char_ngrams": 0,
        "max_terms": 4096,
    }

    def epoch_seconds(self, hyper: Any, size: Size, *, on_gpu: bool) -> float:
        per_row = 100 * min(size.labels, N_COMPONENTS) * (6 + hyper.feature_share * size.values_per_row / 2)
        return float(SECONDS_PER_OPERATION * hyper.trees * (size.train * per_row + 5e6))

    def solve(self, examples: Examples, taxonomy: Taxonomy, hyper: ForestHyperparameters, seed: int) -> Arrays:
        from sklearn.decomposition import TruncatedSVD
        from sklearn.tree import ExtraTreeRegressor

        features = for_trees(examples.features)
        labels = examples.labels.astype(np.float64)
        is_wide = min(labels.shape) > N_COMPONENTS
        targets = TruncatedSVD(N_COMPONENTS, random_state=seed).fit_transform(labels) if is_wide else labels.toarray()
        random = np.random.RandomState(seed)
        tree = ExtraTreeRegressor(
            min_samples_leaf=hyper.min_leaf, max_features=hyper.feature_share, random_state=random
        )
        grown = GrownTrees()
        leaves = []
        for _ in range(hyper.trees):
            pulse.beat()
            leaves.append(grown.n_nodes + tree.fit(features, targets).apply(features))
            grown.add(tree.tree_)
        return grown.arrays() | {"leaves": np.column_stack(leaves).astype(np.int32)} | stored("labels", examples.labels)
