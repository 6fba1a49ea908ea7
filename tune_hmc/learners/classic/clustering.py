"""The shape of a label tree: the taxonomy where it is used, and clusters of similar labels where it is too wide."""

import math
from collections import deque

import numpy as np
from scipy import sparse

from tune_hmc.data.sparse_rows import unit_rows
from tune_hmc.data.taxonomy import Indices, Taxonomy
from tune_hmc.features.blocks import MAX_DENSE_WIDTH
from tune_hmc.learners.classic.scoring import ROOT
from tune_hmc.support import pulse

CLUSTERED_FEATURES = 40_000
LABELS_AT_ONCE = 2000
ROUNDS = 6
TOO_COMMON = 0.1
NEGLIGIBLE = 0.02  # of a profile's length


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
        part.data[np.abs(part.data) < NEGLIGIBLE] = 0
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
