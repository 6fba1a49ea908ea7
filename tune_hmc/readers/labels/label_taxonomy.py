"""The taxonomy of a table's labels: from their paths, or from a file. Both respell the label sets in place."""

import re
from collections.abc import Iterator
from difflib import get_close_matches

from tune_hmc.data.taxonomy import MAX_DEPTH, Taxonomy, path_edges
from tune_hmc.readers.labels.label_cells import LabelSets
from tune_hmc.readers.spec import DatasetSpec
from tune_hmc.readers.taxonomies.graph import Graph
from tune_hmc.tables.table import Table

Rows = list[tuple[Table, LabelSets]]


def used_names(rows: Rows) -> set[str]:
    return {name for _, label_sets in rows for names in label_sets for name in names}


def path_separator(names: set[str], notes: list[str]) -> str:
    """Where none is given."""
    if any("://" in name for name in names):
        notes.append("The labels are URIs, so they are not split at '/'. Give their taxonomy with --taxonomy.")
        return ""
    for mark in " > ", " -> ", " » ", "->", "::", ">":
        if example := min(
            (name for name in names if re.search(rf"\S{mark}[^\s\d=]|[^\d\s]{mark}\d", name)), default=None
        ):
            notes.append(f"Labels are paths split at {mark!r}, as in {example!r}; --path-separator changes that.")
            return mark
    slashed = sorted(name for name in names if "/" in name)
    tops = [name.partition("/")[0].strip() for name in slashed]
    if slashed and len(set(tops)) == len(tops) and names.isdisjoint(tops) and len(slashed) < len(names) / 2:
        notes.append(f"{slashed[0]!r} is read as a path. If it is one name, give --path-separator ''.")
    for mark in () if slashed else (".", ":", "\\", " - ", "--", ";", "__"):
        tops = [name.partition(mark)[0] for name in names if mark in name]
        if len(tops) > len(names) / 2 and 1 < len(set(tops)) < len(tops):
            notes.append(f"The labels look like paths split at {mark!r}. If they are, give --path-separator {mark!r}.")
    return "/"


def respell_paths(rows: Rows, separator: str) -> None:
    """So that `a / b` and `a/b` are one."""
    for table, position, names in _each(rows):
        for number, name in enumerate(names):
            segments = [segment.strip() for segment in name.split(separator.strip() or separator)]
            if len(segments) > MAX_DEPTH:
                raise table.error(position, f"a label is {len(segments)} levels deep; the limit is {MAX_DEPTH}")
            names[number] = separator.join(filter(None, segments)) or name


def from_paths(rows: Rows, separator: str) -> Taxonomy:
    if not separator:
        return Taxonomy.from_edges(labels=used_names(rows))
    respell_paths(rows, separator)
    paths = used_names(rows)
    return Taxonomy.from_edges(path_edges(paths - {separator}, separator), paths)


def from_graph(rows: Rows, graph: Graph, spec: DatasetSpec) -> tuple[Taxonomy, dict[str, str]]:
    """The labels that rows have and their ancestors, as an ontology is often far larger. Also gives their aliases."""
    graph = graph.as_spelt({name.removesuffix(".0") for name in used_names(rows)} | used_names(rows))
    given = graph.taxonomy(spec.taxonomy)
    for table, position, names in _each(rows):
        for number, name in ((number, name) for number, name in enumerate(names) if name not in given.index):
            spellings = (graph.aliases.get(spelt, spelt) for spelt in (name, name.removesuffix(".0")))
            names[number] = next((spelt for spelt in spellings if spelt in given.index), name)
            if names[number] not in given.index and not spec.partial_taxonomy:
                hint = "".join(f" (is it {close!r}?)" for close in get_close_matches(name, given.labels, n=1))
                raise table.error(
                    position,
                    f"the label {name!r} is not in {spec.taxonomy}{hint}. Correct it, check --label-separator, "
                    "or give --partial-taxonomy if the taxonomy covers only some labels",
                )
    used = used_names(rows)
    kept = used | {given.labels[label] for label in given.encode([used & given.index.keys()]).indices}
    aliases = {alias: label for alias, label in graph.aliases.items() if label in kept}
    return Taxonomy.from_edges((edge for edge in given.named_edges if edge[1] in kept), kept), aliases


def _each(rows: Rows) -> Iterator[tuple[Table, int, list[str]]]:
    return ((table, position, names) for table, label_sets in rows for position, names in enumerate(label_sets))
