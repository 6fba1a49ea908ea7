"""The taxonomy of a table's labels: from their paths, or from a file. Both respell the label sets in place."""

import re
from collections.abc import Callable, Collection
from difflib import get_close_matches
from functools import partial
from itertools import chain

from tune_hmc.data.dataset import Labelling
from tune_hmc.data.taxonomy import MAX_DEPTH, Taxonomy, check_size, path_edges
from tune_hmc.readers.labels.label_cells import LabelSets
from tune_hmc.readers.spec import DatasetSpec
from tune_hmc.readers.taxonomies.graph import ARROW, Graph
from tune_hmc.support.errors import InputError, naming
from tune_hmc.tables.table import Table

Rows = list[tuple[Table, LabelSets]]
WITHIN_A_LEVEL = "\x1e"
_MARKS = " >> ", " => ", " › ", " → ", " \\ ", ">>", "»", "›", "→", " > ", " -> ", " » ", "->", "::", ">"


def used_names(rows: Rows) -> set[str]:
    return set().union(*(chain.from_iterable(label_sets) for _, label_sets in rows))


def path_separator(names: set[str], notes: list[str]) -> str:
    """Where none is given."""
    if any("://" in name for name in names):
        notes.append("The labels are URIs, so they are not split at '/'. Give their taxonomy with --taxonomy.")
        return ""
    slashed = sorted(name for name in names if "/" in name)
    paths = {}  # by mark: the names in which it stands between two levels, and not in one such as `age > 60`
    for mark in _MARKS:
        between = re.compile(rf"\S{mark}[^\s\d=]|[^\d\s]{mark}\d")
        paths[mark] = [name for name in names if mark in name and between.search(name)]
    mark = max(paths, key=lambda mark: len(paths[mark]))
    if paths[mark] and len(paths[mark]) >= len(slashed):
        notes.append(f"Labels are paths split at {mark!r}, as in {min(paths[mark])!r}; --path-separator changes that.")
        return mark
    if paths[mark]:
        notes.append(
            f"Labels are split at '/', and not at the rarer {mark!r} of {min(paths[mark])!r}; see --path-separator."
        )
    tops = [name.partition("/")[0].strip() for name in slashed]
    if slashed and len(set(tops)) == len(tops) and names.isdisjoint(tops) and len(slashed) < len(names) / 2:
        notes.append(f"{slashed[0]!r} is read as a path. If it is one name, give --path-separator ''.")
    for mark in () if slashed else (".", ":", "\\", " - ", "--", ";", "__", "~"):
        tops = [name.partition(mark)[0] for name in names if mark in name]
        if len(tops) > len(names) / 2 and 1 < len(set(tops)) < len(tops):
            notes.append(f"The labels look like paths split at {mark!r}. If they are, give --path-separator {mark!r}.")
    return "/"


def respell_paths(rows: Rows, separator: str) -> None:
    """So that `a / b` and `a/b` are one."""

    def respelt(name: str) -> str:
        segments = [segment.strip() for segment in name.split(separator.strip() or separator)]
        if len(segments) > MAX_DEPTH:
            raise InputError(f"a label is {len(segments)} levels deep; the limit is {MAX_DEPTH}")
        return separator.join(filter(None, segments)) or name

    rename(rows, respelt)


def from_paths(rows: Rows, separator: str) -> Taxonomy:
    if separator:
        respell_paths(rows, separator)
    paths = used_names(rows)
    with naming(rows[0][0].source):
        check_size(len(paths))
        edges = path_edges(paths - {separator}, separator) if separator else []
        if any(WITHIN_A_LEVEL in path for path in paths):
            spelt = partial(as_written, separator=separator)
            rename(rows, spelt)
            return Taxonomy.from_edges([(spelt(parent), spelt(child)) for parent, child in edges], map(spelt, paths))
        return Taxonomy.from_edges(edges, paths)


def as_path(levels: list[str], separator: str) -> str:
    """A level's own name may hold the separator. `as_written` puts that back, once the path has been split."""
    return separator.join(level.replace(separator.strip() or separator, WITHIN_A_LEVEL) for level in levels)


def as_written(path: str, separator: str) -> str:
    return path.replace(WITHIN_A_LEVEL, separator.strip() or separator)


def renamed(path: str, labelling: Labelling) -> str:
    for spelt in path, as_written(path, labelling.path_separator or ""):
        if (new := labelling.renamed(spelt)) != spelt:
            return new
    return path


def from_graph(
    rows: Rows, graph: Graph, spec: DatasetSpec, labelling: Labelling, known: Collection[str] = ()
) -> tuple[Taxonomy, Graph]:
    """The labels that rows have and their ancestors, as an ontology is often far larger. Also gives the whole graph.

    They are spelt like the `known` ones, or else as the rows spell them.
    """
    written = used_names(rows)
    graph = graph.as_spelt(known or written | {name.removesuffix(".0").rpartition(ARROW)[2] for name in written})
    graph = graph.renamed(labelling.renamed) if labelling.renamings else graph
    given = graph.taxonomy(spec.taxonomy)

    def in_taxonomy(name: str) -> str:
        for spelt in labelling.renamed(name), name.removesuffix(".0"), name.rpartition(ARROW)[2]:
            if (label := spelt if spelt in given.index else graph.aliases.get(spelt)) in given.index:
                return str(label)
        if spec.partial_taxonomy:
            return labelling.renamed(name)
        hint = "".join(f" (is it {close!r}?)" for close in get_close_matches(name, given.labels, n=1))
        raise InputError(
            f"the label {name!r} is not in {spec.taxonomy or 'the taxonomy'}{hint}. Correct it, check "
            "--label-separator and --taxonomy, or give --partial-taxonomy if the taxonomy covers only some labels"
        )

    rename(rows, in_taxonomy)
    used = used_names(rows)
    kept = used | {given.labels[label] for label in given.encode([used & given.index.keys()]).indices}
    return Taxonomy.from_edges((edge for edge in given.named_edges if edge[1] in kept), kept), graph


def rename(rows: Rows, new_name: Callable[[str], str]) -> None:
    """Each name is worked out once. An error names the first row that has it."""
    for table, label_sets in rows:
        changes = {}
        for name in dict.fromkeys(chain.from_iterable(label_sets)):
            try:
                if (new := new_name(name)) != name:
                    changes[name] = new
            except InputError as error:
                position = next(position for position, names in enumerate(label_sets) if name in names)
                raise table.error(position, str(error)) from error
        if changes:
            label_sets[:] = [[changes.get(name, name) for name in names] for names in label_sets]
