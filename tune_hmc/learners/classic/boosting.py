"""Boosted trees for many labels, after SketchBoost (Iosipoi and Vakhrushev, NeurIPS 2022).

Each round projects the gradients of all labels onto a few random directions, and grows one extremely randomised tree on
those. Each of its leaves then takes a Newton step for every label.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from tune_hmc.data.dataset import Size
from tune_hmc.data.taxonomy import Taxonomy
from tune_hmc.learners.base import SECONDS_PER_OPERATION
from tune_hmc.learners.classic.base import ClassicLearner, GrownTrees, commonest_labels, for_trees
from tune_hmc.learners.classic.scoring import Arrays, Steps
from tune_hmc.learners.examples import Examples
from tune_hmc.spaces.hyperparameters import CommonHyperparameters
from tune_hmc.support import pulse
from tune_hmc.support.jit import kernel

N_DIRECTIONS = 6
MAX_LABELS = 1000  # the rarer ones keep their frequency, since every leaf holds a number for each of these
MAX_LOGIT = 30


class BoostingHyperparameters(CommonHyperparameters):
    trees: int = Field(default=200, ge=1)
    step: float = Field(default=0.05, gt=0)
    l2: float = Field(default=3.0, gt=0)
    depth: int = Field(default=7, ge=1)
    min_leaf: int = Field(default=3, ge=1)
    feature_share: float = Field(default=0.3, gt=0, le=1)


class Boosting(ClassicLearner):
    Hyper = BoostingHyperparameters
    Model = Steps
    cost_depends_on = ("trees", "feature_share")
    space = {
        "trees": {"values": [150, 300], "start": 300},
        "step": {"values": [0.03, 0.05, 0.08, 0.15], "start": [0.05, 0.15, 0.08]},
        "l2": {"values": [0.5, 1, 3, 10], "start": [3, 0.5, 10]},
        "depth": {"values": [5, 7, 9], "start": 7},
        "min_leaf": {"values": [5, 10, 20], "start": 10},
        "feature_share": {"values": [0.1, 0.3, 1], "start": [0.3, 0.3, 1]},
        "scaling": "quantile",
        "char_ngrams": 0,
        "max_terms": 4096,
    }

    def epoch_seconds(self, hyper: Any, size: Size, *, on_gpu: bool) -> float:
        splitting = 100 * hyper.depth * (5 + hyper.feature_share * size.values_per_row)
        per_tree = size.train * (splitting + 25 * min(size.labels, MAX_LABELS)) + 1.5e7
        return float(SECONDS_PER_OPERATION * hyper.trees * per_tree)

    def memory_bytes(self, hyper: Any, size: Size) -> float:
        n_leaves = min(2**hyper.depth, size.train / hyper.min_leaf)
        return float(min(size.labels, MAX_LABELS) * (9 * size.train + 8 * hyper.trees * n_leaves))

    def solve(self, examples: Examples, taxonomy: Taxonomy, hyper: BoostingHyperparameters, seed: int) -> Arrays:
        from sklearn.tree import ExtraTreeRegressor

        features = for_trees(examples.features)
        labels = commonest_labels(examples, MAX_LABELS)
        truth = examples.labels[:, labels].toarray()
        bias = examples.label_frequencies().logit().numpy()
        logits = np.tile(bias[labels], (len(truth), 1))
        chances = np.empty_like(logits)
        random = np.random.RandomState(seed)
        tree = ExtraTreeRegressor(
            max_depth=hyper.depth,
            min_samples_leaf=hyper.min_leaf,
            max_features=hyper.feature_share,
            random_state=random,
        )
        grown = GrownTrees()
        steps = []
        for _ in range(hyper.trees):
            pulse.beat()
            np.exp(logits, out=chances)  # NumPy's is vectorised, and Numba's is not
            directions = random.standard_normal((N_DIRECTIONS, len(labels))).astype(np.float32)
            grown.add(tree.fit(features, _projected_errors(chances, truth, directions)).tree_)
            # Every leaf has rows, so the leaves get their numbers in the order of the tree's nodes.
            leaves = np.unique(tree.apply(features), return_inverse=True)[1]
            steps.append((hyper.step * _newton_steps(chances, truth, leaves, hyper.l2)).astype(np.float16))
            _take_steps(logits, steps[-1].astype(np.float32), leaves)
        return grown.arrays() | {"steps": np.concatenate(steps), "boosted": labels, "bias": bias}


@kernel
def _projected_errors(odds: NDArray[Any], truth: NDArray[Any], directions: NDArray[Any]) -> NDArray[Any]:
    """[rows, directions]. It also turns the odds into chances."""
    projected = np.empty((len(odds), len(directions)))
    errors = np.empty(odds.shape[1], np.float32)
    for row in range(len(odds)):
        for label in range(len(errors)):
            odds[row, label] /= np.float32(1) + odds[row, label]
            errors[label] = np.float32(truth[row, label]) - odds[row, label]
        for number in range(len(directions)):
            total = np.float32(0)
            for label in range(len(errors)):
                total += errors[label] * directions[number, label]
            projected[row, number] = total
    return projected


@kernel
def _newton_steps(chances: NDArray[Any], truth: NDArray[Any], leaves: NDArray[Any], l2: float) -> NDArray[Any]:
    """[leaves, labels]."""
    slopes = np.zeros((leaves.max() + 1, chances.shape[1]), np.float32)
    curvatures = np.full_like(slopes, l2)
    for row in range(len(chances)):
        slope = slopes[leaves[row]]
        curvature = curvatures[leaves[row]]
        for label in range(len(slope)):
            chance = chances[row, label]
            slope[label] += np.float32(truth[row, label]) - chance
            curvature[label] += chance * (np.float32(1) - chance)
    return slopes / curvatures


@kernel
def _take_steps(logits: NDArray[Any], steps: NDArray[Any], leaves: NDArray[Any]) -> None:
    limit = np.float32(MAX_LOGIT)
    for row in range(len(logits)):
        step = steps[leaves[row]]
        for label in range(len(step)):
            logits[row, label] = min(limit, max(-limit, logits[row, label] + step[label]))
