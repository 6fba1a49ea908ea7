"""Datasets from tables, whose labels are in one column or in a 0/1 column each."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

import numpy as np

from tune_hmc.data.dataset import Schema, Split
from tune_hmc.data.taxonomy import MAX_DEPTH, Taxonomy, path_edges
from tune_hmc.errors import InputError
from tune_hmc.readers.columns import infer_schema, near_twins, typed_features
from tune_hmc.readers.spec import DatasetSpec
from tune_hmc.readers.table import NPZ_LABEL_PREFIX, Table, column_key, is_unnamed, read_table
from tune_hmc.readers.taxonomy_files import read_taxonomy

LabelSets = list[list[str]]
_TRUE, _FALSE = ("1", "1.0", "1,0", "true", "yes"), ("0", "0.0", "0,0", "false", "no", "")


def read_labelled_tables(spec: DatasetSpec, notes: list[str]) -> tuple[Taxonomy, Schema, dict[str, Split]]:
    given = read_taxonomy(spec.taxonomy) if spec.taxonomy else None
    header_names = [spec.label_column] if spec.label_column else spec.label_columns or (given.labels if given else ())
    if not header_names and spec.paths["train"].suffix.lower() != ".npz":
        raise InputError(f"{spec.train}: say which column holds the labels, with --label-column")
    tables = {split: read_table(path, header_names) for split, path in spec.paths.items()}
    for table in tables.values():
        _check_like(tables["train"], table)
    if spec.label_column:
        columns = {tables["train"].require(spec.label_column): ""}
        label_sets = {split: _split_cells(table, spec.label_column, spec) for split, table in tables.items()}
    else:
        columns = _indicator_columns(tables["train"], spec, given)
        label_sets = {split: _indicated(table, columns) for split, table in tables.items()}
    if given is None and spec.path_separator:
        taxonomy = _from_paths(tables, label_sets, spec.path_separator)
    else:
        taxonomy = _from_names(tables, label_sets, given, spec)
    if spec.label_column and taxonomy.labels and (joined := _other_separator(taxonomy.labels, label_sets)):
        raise InputError(
            f"{spec.train}: the label {joined[1]!r} looks like several joined by {joined[0]!r}, and no cell has "
            f"{spec.label_separator!r}; give --label-separator"
        )
    for split, table in tables.items():
        is_total = table.cells.iloc[-1].astype(str).str.fullmatch(r"(?i)(grand )?totals?:?|sum").any()
        if is_total and not label_sets[split][-1]:
            raise table.error(len(table.cells) - 1, "this looks like a row of totals; delete it")
    notes += near_twins(taxonomy.labels, "labels")
    schema = infer_schema(tables["train"], spec, columns, notes)
    splits = {name: Split(typed_features(tables[name], schema), taxonomy.encode(label_sets[name])) for name in tables}
    return taxonomy, schema, splits


def _check_like(first: Table, table: Table) -> None:
    if table.cells.empty:
        raise InputError(f"{table.source}: no rows below the header")
    expected, found = ({column_key(name) for name in t.cells if not is_unnamed(name)} for t in (first, table))
    if differing := sorted(expected ^ found):
        raise InputError(f"{table.source}, header: the columns differ from those of {first.source} in {differing[0]!r}")


def _split_cells(table: Table, column: str, spec: DatasetSpec) -> LabelSets:
    label_sets = []
    cells = zip(table.cells[table.require(column)], table.texts(column), strict=True)
    for position, (cell, text) in enumerate(cells):
        is_list = isinstance(cell, list | np.ndarray)  # Parquet has lists
        if not is_list and re.fullmatch(r"""\[\s*(['"]).*\1\s*]""", text):
            raise table.error(position, f"{text!r} is a printed list; join the labels with {spec.label_separator!r}")
        names = map(str, cell) if is_list else text.split(spec.label_separator)
        label_sets.append([name.strip() for name in names if name.strip()])
    return label_sets


def _other_separator(labels: Iterable[str], label_sets: dict[str, LabelSets]) -> tuple[str, str] | None:
    """If no cell was split, a mark that splits some label into other labels, and that label."""
    if any(len(names) > 1 for sets in label_sets.values() for names in sets):
        return None
    known = set(labels)
    for label in sorted({names[0] for sets in label_sets.values() for names in sets if names}):
        for mark in ",;|@":
            if mark in label and all(part.strip() in known for part in label.split(mark)):
                return mark, label
    return None


def _indicator_columns(table: Table, spec: DatasetSpec, given: Taxonomy | None) -> dict[str, str]:
    """Column -> label."""
    arrays = {name: name.removeprefix(NPZ_LABEL_PREFIX) for name in table.cells if name.startswith(NPZ_LABEL_PREFIX)}
    in_taxonomy = {found: label for label in (given.labels if given else ()) if (found := table.find(label))}
    if not (columns := {table.require(label): label for label in spec.label_columns} or arrays or in_taxonomy):
        raise InputError(f"{table.source}: say which column holds the labels, with --label-column")
    return columns


def _indicated(table: Table, columns: dict[str, str]) -> LabelSets:
    label_sets: LabelSets = [[] for _ in range(len(table.cells))]
    for column, label in columns.items():
        texts = table.texts(column).str.lower()
        for position in np.flatnonzero(~texts.isin(_TRUE + _FALSE)).tolist():
            raise table.error(position, f"the label {column!r} is {texts.iloc[position]!r}; expected 0 or 1")
        for position in np.flatnonzero(texts.isin(_TRUE)).tolist():
            label_sets[position].append(label)
    return label_sets


def _from_paths(tables: dict[str, Table], label_sets: dict[str, LabelSets], separator: str) -> Taxonomy:
    """Also respells the labels, so that `a / b` and `a/b` are one."""
    for split, sets in label_sets.items():
        for position, names in enumerate(sets):
            for number, name in enumerate(names):
                segments = [segment.strip() for segment in name.split(separator.strip() or separator)]
                if len(segments) > MAX_DEPTH:
                    raise tables[split].error(
                        position, f"a label is {len(segments)} levels deep; the limit is {MAX_DEPTH}"
                    )
                names[number] = separator.join(filter(None, segments)) or name
    paths = {name for sets in label_sets.values() for names in sets for name in names}
    return Taxonomy.from_edges(path_edges(paths - {separator}, separator), paths)


def _from_names(
    tables: dict[str, Table], label_sets: dict[str, LabelSets], given: Taxonomy | None, spec: DatasetSpec
) -> Taxonomy:
    """The labels that rows have, and their ancestors: an ontology is often far larger than the part in use."""
    used = {name for sets in label_sets.values() for names in sets for name in names}
    if given is None:
        return Taxonomy.from_edges(labels=used)
    if not spec.partial_taxonomy:
        for split, sets in label_sets.items():
            for position, names in enumerate(sets):
                for name in (name for name in names if name not in given.index):
                    hint = "".join(f" (is it {close!r}?)" for close in get_close_matches(name, given.labels, n=1))
                    raise tables[split].error(
                        position,
                        f"the label {name!r} is not in {spec.taxonomy}{hint}. Correct it, check --label-separator, "
                        "or give --partial-taxonomy if the taxonomy covers only some labels",
                    )
    kept = used | {given.labels[label] for label in given.encode([used & given.index.keys()]).indices}
    return Taxonomy.from_edges((edge for edge in given.named_edges if edge[1] in kept), kept)
