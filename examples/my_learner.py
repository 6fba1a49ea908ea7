"""A learner that is no network: `tune-hmc search --models mlp,examples/my_learner.py:Boosted`."""

import numpy as np
import torch
from pydantic import Field
from scipy.special import expit
from sklearn.tree import DecisionTreeRegressor

from tune_hmc import CommonHyperparameters, Fitted, Learner

TREES_PER_EPOCH = 5


class Trees(Fitted):
    """A tree is a tensor with a row per node: its feature, its threshold, its two children, and its logits."""

    def __init__(self, trees):
        self.trees = trees

    def score(self, inputs):
        features = torch.from_numpy(inputs.features.dense())
        return sum(logits_of(tree, features) for tree in self.trees.values())

    def state(self):
        return self.trees


def logits_of(tree, features):
    nodes = tree[torch.zeros(len(features), dtype=torch.long)]
    while (is_inner := nodes[:, 0] >= 0).any():
        inner = nodes[is_inner]
        goes_left = features[is_inner, inner[:, 0].long()] <= inner[:, 1]
        nodes[is_inner] = tree[inner[:, 2].where(goes_left, inner[:, 3]).long()]
    return nodes[:, 4:]


class Boosted(Learner):
    """Gradient boosting, in which each tree fits the errors of all the labels at once."""

    class Hyper(CommonHyperparameters):
        step: float = Field(default=2.0, gt=0)
        depth: int = Field(default=6, ge=1)

    space = {"step": {"min": 0.5, "max": 4, "start": 2}, "depth": {"values": [4, 6, 8], "start": 6}}
    joins_ensemble = True

    def fit(self, examples, taxonomy, hyper, seed):
        features, truth = examples.features.dense(), examples.labels.toarray()
        trees = {"prior": torch.cat([-torch.ones(4), examples.label_frequencies().logit()])[None]}
        logits = logits_of(trees["prior"], torch.from_numpy(features))
        grower = DecisionTreeRegressor(
            max_depth=hyper.depth, max_features=0.3, random_state=np.random.RandomState(seed)
        )
        while True:
            for _ in range(TREES_PER_EPOCH):
                grown = grower.fit(features, truth - expit(logits.numpy())).tree_
                columns = grown.feature, grown.threshold, grown.children_left, grown.children_right
                tree = torch.tensor(np.column_stack([*columns, hyper.step * grown.value[:, :, 0]])).float()
                trees[str(len(trees))] = tree
                logits += logits_of(tree, torch.from_numpy(features))
            yield Trees(dict(trees))

    def restore(self, state, task, hyper, seed, device):
        return Trees(state)
