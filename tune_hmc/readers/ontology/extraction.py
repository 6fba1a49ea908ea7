"""From a graph, assignments and texts to a folder that `search` takes as it is."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path

import networkx as nx
import yaml

from tune_hmc.errors import InputError
from tune_hmc.files import write_rows
from tune_hmc.readers.ontology import sources
from tune_hmc.readers.ontology.subgraph import break_cycles, cut_out

FILES = ("dataset.yaml", "items.csv", "taxonomy.csv", "dropped_edges.csv")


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
    start = sources.short_name(start) if "://" in start else start.removeprefix("Category:")
    graph = cut_out(lambda: sources.edges(graph_file), start, max_hops)
    if len(graph) == 1:
        raise InputError(f"{graph_file}: no category has the parent {start!r}; check --start")
    dropped = break_cycles(graph)
    graph.remove_node(start)

    categories = defaultdict(set)
    for item, category in sources.assignments(assignment_file):
        if category in graph:
            categories[item].add(category)
    with_text = {item for item, _ in sources.texts(text_file, language) if item in categories}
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
        for item, text in sources.texts(text_file, language):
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
        (out / "dataset.yaml").write_text(yaml.safe_dump(description, sort_keys=False))
    except OSError as error:
        raise InputError(f"{out}: {error.strerror}") from error
    return Extraction(n_items, len(kept), len(graph), dropped)


def _write(path: Path, header: list[str], rows: Iterable[Sequence[str]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        write_rows(file, chain([header], rows))
