"""The label hierarchy: a directed acyclic graph, which may be a tree, a forest, or have no edge at all."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import networkx as nx
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from tune_hmc.errors import InputError

MAX_LABELS, MAX_DEPTH, MAX_ANCESTOR_PAIRS = 500_000, 100, 20_000_000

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
        graph = nx.DiGraph()
        graph.add_nodes_from(labels)
        graph.add_edges_from(edges)
        if len(graph) > MAX_LABELS:
            raise InputError(f"the taxonomy has {len(graph):,} labels; the limit is {MAX_LABELS:,}")
        generations = _generations(graph)
        names = [name for generation in generations for name in generation]
        index = {name: number for number, name in enumerate(names)}
        parents = [sorted(index[parent] for parent in graph.predecessors(name)) for name in names]
        levels = np.repeat(np.arange(len(generations)), [len(generation) for generation in generations])
        return cls(tuple(names), _as_pairs(parents), _as_pairs(_ancestors(parents)), levels)

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def index(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.labels)}

    @property
    def named_edges(self) -> list[tuple[str, str]]:
        return [(self.labels[parent], self.labels[child]) for parent, child in self.edges.T]

    @property
    def n_descendants(self) -> Indices:
        return np.bincount(self.pairs[0], minlength=len(self))

    def encode(self, label_sets: Sequence[Iterable[str]]) -> sparse.csr_array:
        """A boolean rows × labels matrix of these labels and all their ancestors."""
        labels, rows = _as_pairs([[self.index[name] for name in names] for names in label_sets])
        given = _matrix(rows, labels, (len(label_sets), len(self)))
        ancestors = _matrix(self.pairs[1], self.pairs[0], (len(self), len(self)))
        closed = given + given @ ancestors
        closed.sort_indices()
        return closed


def _generations(graph: nx.DiGraph) -> list[list[str]]:
    try:
        generations = [sorted(generation) for generation in nx.topological_generations(graph)]
    except nx.NetworkXUnfeasible:
        raise CycleError([parent for parent, _ in nx.find_cycle(graph, sorted(graph))]) from None
    if len(generations) > MAX_DEPTH:
        raise InputError(f"the taxonomy is {len(generations):,} levels deep; the limit is {MAX_DEPTH}")
    return generations


def _ancestors(parents: list[list[int]]) -> list[list[int]]:
    ancestors: list[list[int]] = []
    n_pairs = 0
    for direct in parents:
        ancestors.append(sorted(set(direct).union(*(ancestors[parent] for parent in direct))))
        n_pairs += len(ancestors[-1])
        if n_pairs > MAX_ANCESTOR_PAIRS:
            raise InputError(f"the taxonomy has more ancestor pairs than the limit of {MAX_ANCESTOR_PAIRS:,}")
    return ancestors


def _as_pairs(lists: list[list[int]]) -> Indices:
    """[2, n]: every item of every list, over the position of its list."""
    items = np.fromiter((item for items in lists for item in items), np.int64)
    return np.stack([items, np.repeat(np.arange(len(lists)), [len(items) for items in lists])])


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
