"""The label hierarchy: a directed acyclic graph, which may be a tree, a forest, or have no edge at all."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from tune_hmc.support.errors import InputError

MAX_LABELS = 500_000
MAX_DEPTH = 100
MAX_ANCESTOR_PAIRS = 20_000_000

Indices = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Taxonomy:
    """Labels are numbered level by level, so a parent's index is always below its children's."""

    labels: tuple[str, ...]
    edges: Indices
    """[2, edges]: parents and children, in the order of the children."""
    pairs: Indices
    """[2, pairs]: ancestors and descendants, over the whole transitive closure."""
    levels: Indices
    """The length of each label's longest path from a label without parents, which has level 0."""

    @classmethod
    def from_edges(cls, edges: Iterable[tuple[str, str]] = (), labels: Iterable[str] = ()) -> "Taxonomy":
        """Build it from (parent, child) names, and from `labels` that need not be in any edge."""
        edges = list(dict.fromkeys((parent, child) for parent, child in edges))
        names = {*labels, *chain.from_iterable(edges)}
        check_size(len(names))
        alphabetical = sorted(names)
        number = {name: place for place, name in enumerate(alphabetical)}
        links = np.fromiter(map(number.__getitem__, chain.from_iterable(edges)), np.int64).reshape(-1, 2).T
        if (levels := _levels(links, len(names))) is None:
            raise _why_too_deep(edges)
        order = np.argsort(levels, kind="stable")
        parents, children = np.argsort(order)[links]
        parents_of = _matrix(children, parents, (len(names), len(names)))
        ancestors_of = _closure(parents_of, levels[order])
        return cls(
            tuple(alphabetical[place] for place in order), _as_pairs(parents_of), _as_pairs(ancestors_of), levels[order]
        )

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def index(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.labels)}

    @property
    def named_edges(self) -> list[tuple[str, str]]:
        return [(self.labels[parent], self.labels[child]) for parent, child in self.edges.T]

    @cached_property
    def n_descendants(self) -> Indices:
        return np.bincount(self.pairs[0], minlength=len(self))

    def partly_known(self, share: float, seed: int) -> "Taxonomy":
        """With this share of its edges; a smaller share lies within a larger one.

        The labels keep their numbers, so a parent still comes before its children, but they are no longer by level.
        """
        if share == 1:
            return self
        n_edges = self.edges.shape[1]
        edges = self.edges[:, np.random.RandomState(seed).permutation(n_edges) < round(share * n_edges)]
        ancestors_of = _closure(_matrix(edges[1], edges[0], (len(self), len(self))), self.levels)
        levels = _levels(edges, len(self))
        assert levels is not None
        return Taxonomy(self.labels, edges, _as_pairs(ancestors_of), levels)

    def encode(self, label_sets: Sequence[Collection[str]]) -> sparse.csr_array:
        """A boolean rows × labels matrix of these labels and all their ancestors."""
        labels = np.fromiter(map(self.index.__getitem__, chain.from_iterable(label_sets)), np.int64)
        rows = np.repeat(np.arange(len(label_sets)), list(map(len, label_sets)))
        given = _matrix(rows, labels, (len(label_sets), len(self)))
        ancestors = _matrix(self.pairs[1], self.pairs[0], (len(self), len(self)))
        closed = given + given @ ancestors
        closed.sort_indices()
        return closed

    def deepest(self, labels: sparse.csr_array) -> sparse.csr_array:
        """Of each row of such a matrix: the labels that have no child among them."""
        return labels > labels @ _matrix(self.edges[1], self.edges[0], (len(self), len(self)))

    def n_branches(self, labels: sparse.csr_array) -> Indices:
        return np.asarray(np.diff(self.deepest(labels).indptr), np.int64)


def check_size(n_labels: int) -> None:
    if n_labels > MAX_LABELS:
        raise InputError(f"the taxonomy has {n_labels:,} labels or more; the limit is {MAX_LABELS:,}")


def _levels(links: Indices, n_labels: int) -> Indices | None:
    """Push each child below its parents, until nothing moves. None if that takes more than `MAX_DEPTH` levels."""
    levels = np.zeros(n_labels, np.int64)
    parents, children = links
    for level in range(1, MAX_DEPTH + 1):
        if not len(children):
            return levels
        levels[children] = level
        goes_on = levels[parents] == level
        parents = parents[goes_on]
        children = children[goes_on]
    return None


def _why_too_deep(edges: list[tuple[str, str]]) -> InputError:
    import networkx as nx

    graph = nx.DiGraph(edges)
    if nx.is_directed_acyclic_graph(graph):
        return InputError(
            f"the taxonomy is {nx.dag_longest_path_length(graph) + 1:,} levels deep; the limit is {MAX_DEPTH}"
        )
    return CycleError([parent for parent, _ in nx.find_cycle(graph, sorted(graph))])


def _closure(parents_of: sparse.csr_array, levels: Indices) -> sparse.csr_array:
    """[labels, labels]: each label's ancestors, which are its parents and theirs."""
    too_many = InputError(f"the taxonomy has more ancestor pairs than the limit of {MAX_ANCESTOR_PAIRS:,}")
    if levels.sum() > MAX_ANCESTOR_PAIRS:  # a label has at least one ancestor on each level above it
        raise too_many
    found = parents_of[:0]
    for start, end in pairwise(np.r_[0, np.cumsum(np.bincount(levels))]):
        direct = parents_of[start:end]
        found = sparse.vstack([found, direct + direct[:, :start] @ found], format="csr")
        if found.nnz + levels[end:].sum() > MAX_ANCESTOR_PAIRS:
            raise too_many
    return found


def _as_pairs(related: sparse.csr_array) -> Indices:
    """[2, n]: the column and the row of each entry, row by row."""
    related.sort_indices()
    return np.stack([related.indices, np.repeat(np.arange(related.shape[0]), np.diff(related.indptr))]).astype(np.int64)


def _matrix(rows: Indices, columns: Indices, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), shape=shape)


class CycleError(InputError):
    def __init__(self, cycle: list[str]) -> None:
        super().__init__(f"the taxonomy has a cycle: {' -> '.join([*cycle, cycle[0]])}; remove one of its edges")
        self.closing_edge = cycle[-1], cycle[0]


def path_edges(paths: Iterable[str], separator: str = "/") -> list[tuple[str, str]]:
    """The edges that paths imply: `a/b/c` gives a -> a/b and a/b -> a/b/c."""
    edges: list[tuple[str, str]] = []
    for path in paths:
        segments = path.split(separator)
        if len(segments) > MAX_DEPTH:
            raise InputError(f"a label is {len(segments):,} levels deep; the limit is {MAX_DEPTH}")
        prefixes = [separator.join(segments[: depth + 1]) for depth in range(len(segments))]
        edges += pairwise(prefixes)
    return edges
