"""Label trees, for many labels (Prabhu et al., Parabel, WWW 2018).

Each node has a linear classifier, which is trained only on the rows that belong below its parent. So the cost grows
with the depth of the tree, and not with the number of labels. A label's probability is the product along its path,
and several trees are averaged. A row's nearest training rows may vote too.
"""

import math
from collections import deque
from itertools import pairwise
from typing import Any

import numpy as np
from pydantic import Field
from scipy import sparse

from tune_hmc.data.dataset import Size
from tune_hmc.data.sparse_rows import unit_rows
from tune_hmc.data.taxonomy import Indices, Taxonomy
from tune_hmc.features.blocks import MAX_DENSE_WIDTH
from tune_hmc.learners.base import SECONDS_PER_OPERATION
from tune_hmc.learners.classic.base import ClassicLearner, in_threads
from tune_hmc.learners.classic.scoring import ROOT, Arrays, Paths, stored
from tune_hmc.learners.classic.solvers import Floats, blocks_of, pruned, side_by_side, solve_sparse
from tune_hmc.learners.examples import Examples
from tune_hmc.spaces.hyperparameters import CommonHyperparameters
from tune_hmc.support import pulse

PASSES = 6
NEGLIGIBLE = 0.08  # a weight, times the square root of `c`; dropping these makes the model many times smaller
# Neighbours are not sought by a feature that is on more rows than both of these. It says little, and costs most.
COMMON_SHARE = 0.02
COMMON_ROWS = 100
CLUSTERED_FEATURES = 40_000
LABELS_AT_ONCE = 2000
ROUNDS = 6
TOO_COMMON = 0.1
NEGLIGIBLE_IN_PROFILE = 0.02  # of its length


class TreeHyperparameters(CommonHyperparameters):
    c: float = Field(default=0.5, gt=0)
    label_trees: int = Field(default=3, ge=1)
    max_children: int = Field(default=128, ge=3)
    use_taxonomy: bool = True
    """Whether the first tree follows it. The others group the labels by their rows alone."""
    neighbour_share: float = Field(default=0.0, ge=0, lt=1)


class LabelTree(ClassicLearner):
    Hyper = TreeHyperparameters
    Model = Paths
    link = "log"
    space = {
        "c": {"values": [0.25, 0.5, 1, 2, 4], "start": [1, 1, 2]},
        "label_trees": {"values": [1, 3], "start": [1, 3, 3]},
        "scaling": "robust",
        "max_terms": 200_000,
    }

    def epoch_seconds(self, hyper: Any, size: Size, *, on_gpu: bool) -> float:
        n_siblings = min(size.labels, 3 * hyper.max_children)  # whose classifiers see one row
        training = hyper.label_trees * 2 * PASSES * size.train * (size.values_per_row + 20) * n_siblings
        return float(SECONDS_PER_OPERATION * training)

    def solve(self, examples: Examples, taxonomy: Taxonomy, hyper: TreeHyperparameters, seed: int) -> Arrays:
        rows = sparse.csr_array(examples.features.matrix())
        scale = 1 / max(1e-6, float(np.sqrt(rows.data @ rows.data / rows.shape[0])))
        parents, nodes = _grow_trees(label_profiles(rows, examples.labels), taxonomy, hyper, seed)
        reached = _reached(examples.labels, parents, nodes).tocsc()

        def solved(siblings: slice) -> tuple[sparse.csc_array, Floats]:
            parent = parents[siblings.start]
            below = np.arange(rows.shape[0]) if parent == ROOT else reached[:, [parent]].indices.astype(np.int64)
            truth = reached[:, siblings].tocsr()[below].toarray()
            used, weights = solve_sparse(
                rows, below, truth, hyper.c, is_logistic=False, passes=PASSES, seed=seed, scale=scale
            )
            return pruned(used, weights[:-1], NEGLIGIBLE * np.sqrt(hyper.c), rows.shape[1]), weights[-1].copy()

        firsts = [0, *np.flatnonzero(np.diff(parents)) + 1, len(parents)]
        blocks = [block for siblings in pairwise(firsts) for block in blocks_of(*siblings)]
        weights, bias = side_by_side(in_threads(solved, blocks))
        arrays: Arrays = {"bias": bias, "parents": parents, "nodes": nodes, "scale": np.array([scale])}
        if hyper.neighbour_share:
            arrays |= stored("training", _by_rare_feature(rows)) | stored("labels", examples.labels)
            arrays["neighbour_share"] = np.array([hyper.neighbour_share])
        return stored("weights", weights) | arrays


def _grow_trees(
    profiles: sparse.csr_array, taxonomy: Taxonomy, hyper: TreeHyperparameters, seed: int
) -> tuple[Indices, Indices]:
    """The parents of all the trees' nodes, and [trees, labels]: each label's node in each tree."""

    def grown(tree: int) -> tuple[Indices, Indices]:
        follows = hyper.use_taxonomy and tree == 0
        return grow(taxonomy, profiles, hyper.max_children, follows_taxonomy=follows, seed=1000 * seed + tree)

    n_trees = hyper.label_trees if len(taxonomy) > hyper.max_children or taxonomy.edges.size else 1
    all_parents = []
    all_nodes = []
    n_nodes = 0
    for parents, nodes in in_threads(grown, range(n_trees)):
        all_parents.append(np.where(parents == ROOT, ROOT, parents + n_nodes))
        all_nodes.append(nodes + n_nodes)
        n_nodes += len(parents)
    return np.concatenate(all_parents), np.stack(all_nodes)


def _reached(truth: sparse.csr_array, parents: Indices, nodes: Indices) -> sparse.csr_array:
    """[rows, nodes]: whether the row has a label at the node or below it."""
    labels = np.tile(np.arange(nodes.shape[1]), len(nodes))
    nodes = nodes.ravel()
    steps = []
    while len(nodes):
        steps.append((labels, nodes))
        goes_on = parents[nodes] != ROOT
        labels = labels[goes_on]
        nodes = parents[nodes[goes_on]]
    places = tuple(map(np.concatenate, zip(*steps, strict=True)))
    return truth @ sparse.csr_array((np.ones(len(places[0]), bool), places), (truth.shape[1], len(parents)))


def _by_rare_feature(rows: sparse.csr_array) -> sparse.csr_array:
    """[features, rows], without the values of common features. What is left of each row has unit length."""
    is_rare = np.bincount(rows.indices, minlength=rows.shape[1]) <= max(COMMON_SHARE * rows.shape[0], COMMON_ROWS)
    return unit_rows(rows @ sparse.diags_array(is_rare, dtype=np.float32)).T.tocsr()


def label_profiles(features: sparse.csr_array, truth: sparse.csr_array) -> sparse.csr_array:
    """[labels, features]: the direction of the mean row of each label, in the commonest features.

    A sparse feature that very many rows have, such as their language, would outweigh what the labels are about.
    """
    n_rows = np.bincount(features.indices, minlength=features.shape[1])
    if features.shape[1] > MAX_DENSE_WIDTH:
        n_rows[n_rows > TOO_COMMON * features.shape[0]] = 0
    commonest = np.argsort(-n_rows, kind="stable")[: np.count_nonzero(n_rows)]
    rows = features[:, np.sort(commonest[:CLUSTERED_FEATURES])]
    by_label = truth.T.tocsr().astype(np.float32)
    parts = []
    for start in range(0, by_label.shape[0], LABELS_AT_ONCE):
        pulse.beat()
        part = unit_rows(by_label[start : start + LABELS_AT_ONCE] @ rows)
        part.data[np.abs(part.data) < NEGLIGIBLE_IN_PROFILE] = 0
        part.eliminate_zeros()
        parts.append(part.copy())
    return sparse.vstack(parts, format="csr")


def grow(
    taxonomy: Taxonomy, profiles: sparse.csr_array, max_children: int, *, follows_taxonomy: bool, seed: int
) -> tuple[Indices, Indices]:
    """Each node's parent, and each label's node. Parents come before their children, and siblings lie together."""
    n_labels = len(taxonomy)
    random = np.random.RandomState(seed)
    above = np.full(n_labels, ROOT)
    if follows_taxonomy:
        above[taxonomy.edges[1]] = taxonomy.edges[0]  # of several parents, the deepest
    order = np.argsort(above, kind="stable")
    tops, *below = np.split(order, np.searchsorted(above[order], np.arange(n_labels)))
    is_inner = taxonomy.n_descendants[tops] > 0
    # Away from the taxonomy, a general label would draw all its descendants' rows into its cluster.
    groups = [tops] if follows_taxonomy else [tops[is_inner], tops[~is_inner]]
    parents = list[int]()
    nodes = np.empty(n_labels, np.int64)
    waiting = deque((ROOT, labels) for labels in groups)
    while waiting:
        parent, labels = waiting.popleft()
        if len(labels) > max_children:
            n_clusters = min(max_children, math.ceil(2 * len(labels) / max_children))
            for cluster in _clusters(profiles[labels], n_clusters, random):
                waiting.append((len(parents), labels[cluster]))
                parents.append(parent)
            continue
        for label in labels:
            nodes[label] = len(parents)
            waiting.append((len(parents), below[label]))
            parents.append(parent)
    return np.array(parents), nodes


def _clusters(profiles: sparse.csr_array, n_clusters: int, random: np.random.RandomState) -> list[Indices]:
    """Spherical k-means. Clusters may differ in size, as in Bonsai (Khandagale et al., 2020)."""
    n_labels = profiles.shape[0]
    profiles = profiles[:, np.unique(profiles.indices)]
    at_random = random.permutation(n_labels) % n_clusters
    centres = profiles[random.permutation(n_labels)[:n_clusters]]
    for _ in range(ROUNDS):
        pulse.beat()
        similarities = profiles @ unit_rows(centres).T.toarray(order="C")
        nearest = np.where(similarities.any(axis=1), similarities.argmax(axis=1), at_random)
        members = sparse.csr_array(
            (np.ones(n_labels, np.float32), (nearest, np.arange(n_labels))), (n_clusters, n_labels)
        )
        centres = members @ profiles
    if np.bincount(nearest).max() > 0.9 * n_labels:  # they are all alike, and the tree must still end
        nearest = at_random
    return [np.flatnonzero(nearest == cluster) for cluster in np.unique(nearest)]
