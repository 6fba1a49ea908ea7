"""Label trees, for many labels (Prabhu et al., Parabel, WWW 2018).

Each node has a linear classifier, which is trained only on the rows that belong below its parent. So the cost grows
with the depth of the tree, and not with the number of labels. A label's probability is the product along its path,
and several trees are averaged.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from pydantic import Field
from scipy import sparse

from tune_hmc.data.dataset import Size
from tune_hmc.data.taxonomy import Indices, Taxonomy
from tune_hmc.learners.base import SECONDS_PER_OPERATION
from tune_hmc.learners.classic import clustering
from tune_hmc.learners.classic.base import ClassicHyperparameters, ClassicLearner
from tune_hmc.learners.classic.scoring import ROOT, Arrays, Paths, stored, unit_rows
from tune_hmc.learners.classic.solvers import Floats, pruned, solve_sparse
from tune_hmc.learners.examples import Examples

PASSES = 6
NEGLIGIBLE = 0.05  # a weight, times the square root of `c`; dropping these makes the model several times smaller


class TreeHyperparameters(ClassicHyperparameters):
    c: float = Field(default=0.5, gt=0)
    label_trees: int = Field(default=3, ge=1)
    max_children: int = Field(default=128, ge=3)
    use_taxonomy: bool = True
    """Whether the first tree follows it. The others group the labels by their rows alone."""


class LabelTree(ClassicLearner):
    Hyper, Model, link = TreeHyperparameters, Paths, "log"
    space = {
        "c": {"values": [0.125, 0.25, 0.5, 1, 2], "start": [0.5, 0.5, 1]},
        "label_trees": {"values": [1, 3], "start": [1, 3]},
        "scaling": "robust",
        "max_terms": 200_000,
    }

    def epoch_seconds(self, hyper: Any, size: Size, *, on_gpu: bool) -> float:
        n_siblings = min(size.labels, 3 * hyper.max_children)  # whose classifiers see one row
        training = hyper.label_trees * 2 * PASSES * size.train * (size.values_per_row + 20) * n_siblings
        return float(SECONDS_PER_OPERATION * training)

    def solve(self, examples: Examples, taxonomy: Taxonomy, hyper: TreeHyperparameters, seed: int) -> Arrays:
        whole = sparse.csr_array(examples.features.matrix())
        scale = 1 / max(1e-6, float(np.sqrt(whole.data @ whole.data / whole.shape[0])))
        rows, truth = unit_rows(examples.features, scale), examples.labels
        profiles = clustering.label_profiles(rows, truth)
        n_trees = hyper.label_trees if len(taxonomy) > hyper.max_children or taxonomy.edges.size else 1
        weights, biases, all_parents, all_nodes, n_nodes = [], [], [], [], 0
        for tree in range(n_trees):
            rules = {"follows_taxonomy": hyper.use_taxonomy and tree == 0, "seed": 1000 * seed + tree}
            parents, nodes = clustering.grow(taxonomy, profiles, hyper.max_children, **rules)  # type: ignore[arg-type]
            for of_children, bias in _classifiers(rows, _reached(truth, parents, nodes), parents, hyper.c, seed):
                weights.append(of_children)
                biases.append(bias)
            all_parents.append(np.where(parents == ROOT, ROOT, parents + n_nodes))
            all_nodes.append(nodes + n_nodes)
            n_nodes += len(parents)
        shape = {"parents": np.concatenate(all_parents), "nodes": np.stack(all_nodes), "scale": np.array([scale])}
        return (
            stored("weights", sparse.hstack(weights, format="csc").tocsr()) | {"bias": np.concatenate(biases)} | shape
        )


def _reached(truth: sparse.csr_array, parents: Indices, nodes: Indices) -> sparse.csr_array:
    """[rows, nodes]: whether the row has a label at the node or below it."""
    labels, steps = np.arange(len(nodes)), []
    while len(nodes):
        steps.append((labels, nodes))
        goes_on = parents[nodes] != ROOT
        labels, nodes = labels[goes_on], parents[nodes[goes_on]]
    places = tuple(map(np.concatenate, zip(*steps, strict=True)))
    return truth @ sparse.csr_array((np.ones(len(places[0]), bool), places), (truth.shape[1], len(parents)))


def _classifiers(
    rows: sparse.csr_array, reached: sparse.csr_array, parents: Indices, c: float, seed: int
) -> Iterator[tuple[sparse.csc_array, Floats]]:
    """The weights and biases of all the nodes, in their order, some siblings at a time."""
    by_node = reached.tocsc()
    for children in np.split(np.arange(len(parents)), np.flatnonzero(np.diff(parents)) + 1):
        parent, truth = parents[children[0]], by_node[:, children[0] : children[-1] + 1].tocsr()
        features = rows
        if parent != ROOT:
            below = by_node.indices[by_node.indptr[parent] : by_node.indptr[parent + 1]]
            features, truth = rows[below], truth[below]
        for used, weights in solve_sparse(features, truth, c, is_logistic=False, passes=PASSES, seed=seed):
            yield pruned(used, weights[:-1], NEGLIGIBLE * np.sqrt(c), rows.shape[1]), weights[-1].copy()
