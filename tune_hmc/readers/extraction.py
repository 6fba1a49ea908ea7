"""`extract`: from a graph, assignments and texts to a folder that `search` takes as it is. All three are streamed."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path
from urllib.parse import unquote

import networkx as nx

from tune_hmc.data.taxonomy import MAX_LABELS
from tune_hmc.readers.formats.arff import unescaped
from tune_hmc.readers.taxonomies.files import read_graph, read_pairs
from tune_hmc.support.errors import InputError
from tune_hmc.support.files import as_yaml, format_of, open_text, reading, write_rows

FILES = ("dataset.yaml", "items.csv", "taxonomy.csv", "dropped_edges.csv")
Pairs = Iterator[tuple[str, str]]
_TRIPLE = re.compile(
    r"(?:<(?P<subject>[^>]*)>|_:\S+)\s*<(?P<predicate>[^>]*)>\s*"
    r'(?:<(?P<resource>[^>]*)>|_:\S+|"(?P<literal>(?:[^"\\]|\\.)*)"(?:@(?P<language>[\w-]+)|\^\^<[^>]*>)?)\s*\.\s*(?:#.*)?'
)


@dataclass(frozen=True)
class Extraction:
    n_items: int
    n_labels: int
    n_reached: int
    dropped_edges: list[tuple[str, str]]


def extract(
    graph_file: Path,
    assignment_file: Path,
    text_file: Path,
    out: Path,
    *,
    start: str,
    max_hops: int,
    min_items: int,
    language: str = "en",
) -> Extraction:
    """The start node itself is no label, since every item would have it."""
    if taken := [name for name in FILES if (out / name).exists()]:
        raise InputError(f"{out / taken[0]} exists; choose another --out, or delete it")
    start = short_name(start) if "://" in start else start.removeprefix("Category:")
    graph = cut_out(lambda: edges(graph_file), start, max_hops)
    if len(graph) == 1:
        raise InputError(f"{graph_file}: no category has the parent {start!r}; check --start")
    dropped = break_cycles(graph)
    graph.remove_node(start)

    categories = defaultdict(set)
    for item, category in assignments(assignment_file):
        if category in graph:
            categories[item].add(category)
    with_text = {item for item, _ in texts(text_file, language) if item in categories}
    lineage = cache(lambda category: nx.ancestors(graph, category) | {category})
    labels = {item: set().union(*map(lineage, categories[item])) for item in with_text}
    # A parent has at least its child's items, so what is kept stays connected to the start.
    kept = {label for label, n in Counter(label for own in labels.values() for label in own).items() if n >= min_items}
    if not kept:
        raise InputError(
            f"no category below {start!r} has {min_items} items: {len(categories):,} items are assigned to its "
            f"{len(graph):,} categories, and {len(with_text):,} of those have a text"
        )
    labels = {item: own & kept for item, own in labels.items() if own & kept}
    n_items = len(labels)
    separator = next(mark for mark in ("|", ";", "||", "\x1f") if not any(mark in label for label in kept))

    def rows() -> Iterator[tuple[str, str, str]]:
        for item, text in texts(text_file, language):
            if own := labels.pop(item, None):
                specific = sorted(label for label in own if own.isdisjoint(graph.successors(label)))
                yield item, text, separator.join(specific)

    taxonomy = graph.subgraph(kept)
    tops = [("", label) for label in sorted(kept) if not taxonomy.in_degree(label)]
    description = {
        "train": "items.csv",
        "taxonomy": "taxonomy.csv",
        "id_column": "item",
        "label_column": "labels",
        "label_separator": separator,
        "text_columns": ["text"],
    }
    try:
        out.mkdir(parents=True, exist_ok=True)
        _write(out / "items.csv", ["item", "text", "labels"], rows())
        _write(out / "taxonomy.csv", ["parent", "child"], tops + sorted(taxonomy.edges))
        _write(out / "dropped_edges.csv", ["parent", "child"], dropped)
        (out / "dataset.yaml").write_text(as_yaml(description))
    except OSError as error:
        raise InputError(f"{out}: {error.strerror}") from error
    return Extraction(n_items, len(kept), len(graph), dropped)


def _write(path: Path, header: list[str], rows: Iterable[Sequence[str]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        write_rows(file, chain([header], rows))


def cut_out(edges: Callable[[], Pairs], start: str, max_hops: int) -> nx.DiGraph:
    """One pass over the edges per hop, so that only the subgraph is ever in memory. Nodes get their `hop`."""
    graph = nx.DiGraph()
    graph.add_node(start, hop=0)
    for hop in range(max_hops + 1):
        frontier = {node for node, distance in graph.nodes(data="hop") if distance == hop}
        for parent, child in edges() if frontier else ():
            if parent in frontier and child not in graph and hop < max_hops:
                graph.add_node(child, hop=hop + 1)
            if parent in frontier and child in graph:
                graph.add_edge(parent, child)
        if len(graph) > MAX_LABELS:
            raise InputError(f"{hop + 1} hops reach {len(graph):,} categories; the limit is {MAX_LABELS:,}")
    return graph


def break_cycles(graph: nx.DiGraph) -> list[tuple[str, str]]:
    """Drop, of each cycle, the edge that leads furthest back towards the start. Gives the dropped edges.

    Such an edge never leads one hop further out, so every node stays as near to the start as it was.
    """
    hop = dict(graph.nodes(data="hop"))
    dropped = list(nx.selfloop_edges(graph))
    graph.remove_edges_from(dropped)
    for component in [nodes for nodes in nx.strongly_connected_components(graph) if len(nodes) > 1]:
        tangle = nx.DiGraph(sorted(graph.subgraph(component).edges))
        while not nx.is_directed_acyclic_graph(tangle):
            edge = max(nx.find_cycle(tangle), key=lambda edge: (hop[edge[0]] - hop[edge[1]], edge))
            tangle.remove_edge(*edge)
            dropped.append(edge)
    graph.remove_edges_from(dropped)
    return sorted(dropped)


def edges(path: Path) -> Pairs:
    """(parent, child), from skos:broader and skos:narrower, from OBO, or from the columns `parent` and `child`."""
    if _is_triples(path):
        for subject, predicate, other in _triples(path, ("broader", "narrower")):
            yield (other, subject) if predicate == "broader" else (subject, other)
    elif format_of(path) == ".obo":
        yield from read_graph(path).edges
    else:
        yield from _columns(path, "parent", "child")


def assignments(path: Path) -> Pairs:
    """(item, category), from dct:subject or from the columns `item` and `category`."""
    return _statements(path, ("subject",)) if _is_triples(path) else _columns(path, "item", "category")


def texts(path: Path, language: str) -> Pairs:
    """(item, text), from dbo:abstract, rdfs:comment and their like, or from the columns `item` and `text`."""
    predicates = ("abstract", "comment", "description", "definition")
    return _statements(path, predicates, language) if _is_triples(path) else _columns(path, "item", "text")


def short_name(iri: str) -> str:
    """`http://dbpedia.org/resource/Category:Law` is `Law`. DBpedia's names may hold slashes."""
    name = iri.partition("/resource/")[2] or re.split("[/#]", iri.rstrip("/"))[-1]
    return unquote(name).removeprefix("Category:")


def _columns(path: Path, first: str, second: str) -> Pairs:
    return ((a, b) for _, a, b in read_pairs(path, first, second) if a and b)


def _statements(path: Path, predicates: tuple[str, ...], language: str = "") -> Pairs:
    return ((subject, other) for subject, _, other in _triples(path, predicates, language))


def _is_triples(path: Path) -> bool:
    return format_of(path) in (".nt", ".ttl")  # DBpedia's .ttl is N-Triples


def _triples(path: Path, predicates: tuple[str, ...], language: str = "") -> Iterator[tuple[str, str, str]]:
    with reading(path), open_text(path) as file:
        for number, line in enumerate(map(str.strip, file), start=1):
            if not line or line.startswith("#"):
                continue
            if not (triple := _TRIPLE.fullmatch(line)):
                raise InputError(f"{path}, line {number}: expected N-Triples, `<subject> <predicate> object .`")
            predicate = triple["predicate"].rpartition("/")[2].rpartition("#")[2]
            is_in_language = (triple["language"] or language).partition("-")[0] == language
            if predicate in predicates and triple["subject"] and is_in_language:
                other = (
                    unescaped(triple["literal"] or "") if language else short_name(unescaped(triple["resource"] or ""))
                )
                yield from [(short_name(unescaped(triple["subject"])), predicate, other)] if other else []
