"""Datasets from tables."""

from collections.abc import Collection
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tune_hmc.data.dataset import Labelling, Schema, Split
from tune_hmc.errors import InputError
from tune_hmc.readers.columns import infer_schema, near_twins
from tune_hmc.readers.formats import marks_its_labels, read_table
from tune_hmc.readers.formats.arrays import LABEL_PREFIX
from tune_hmc.readers.labels import label_cells, label_taxonomy
from tune_hmc.readers.labels.label_cells import NO_LABEL, LabelSets
from tune_hmc.readers.labels.label_taxonomy import Rows
from tune_hmc.readers.spec import DatasetSpec, Read
from tune_hmc.readers.taxonomies.files import read_graph
from tune_hmc.spaces.space import split_names
from tune_hmc.tables.numbers import MISSING
from tune_hmc.tables.table import LABELS, TEXT, Table, check_for_totals, column_key, is_unnamed
from tune_hmc.tables.typed import typed_features


def read_labelled_tables(spec: DatasetSpec, notes: list[str]) -> Read:
    graph = read_graph(spec.taxonomy) if spec.taxonomy else None
    known = graph.labels if graph else set()
    header_names = (
        [spec.label_column, *split_names(spec.label_column)] if spec.label_column else spec.label_columns or known
    )
    is_marked = marks_its_labels(spec.paths["train"])
    if not header_names and not is_marked:
        raise InputError(f"{spec.train}: say which column holds the labels, with --label-column")
    tables = {split: read_table(path, header_names) for split, path in spec.paths.items()}
    for table in tables.values():
        _check_like(tables["train"], table)
        notes += table.notes
    labelling = _labelling(tables["train"], spec, known, is_marked=is_marked)
    rows = [
        (table, read_label_sets(table, labelling, spec.label_separator or "|", known, notes))
        for table in tables.values()
    ]
    if graph:
        taxonomy, aliases = label_taxonomy.from_graph(rows, graph, spec)
        labelling = labelling.model_copy(update={"aliases": aliases})
    else:
        if labelling.path_separator is None:
            separator = label_taxonomy.path_separator(label_taxonomy.used_names(rows), notes)
            labelling = labelling.model_copy(update={"path_separator": separator})
        taxonomy = label_taxonomy.from_paths(rows, labelling.path_separator or "")
    if len(labelling.columns) == 1 and not graph and not spec.label_separator:
        notes += label_cells.check_joins(
            list(chain.from_iterable(sets for _, sets in rows)),
            set(taxonomy.labels),
            "|",
            labelling.path_separator or "",
            spec.train,
        )
    _check_last_rows(rows)
    notes += near_twins(taxonomy.labels, "labels")
    if is_marked and TEXT in tables["train"].cells:
        spec = spec.model_copy(update={"text_columns": [TEXT]})
    schema = infer_schema(tables["train"], spec, labelling, notes)
    splits = {
        name: Split(typed_features(table, schema), taxonomy.encode(label_sets), ids=row_ids(table, schema))
        for name, (table, label_sets) in zip(tables, rows, strict=True)
    }
    key_columns = {"id": schema.id_column, "group": spec.group_column, "time": spec.time_column}
    keys = {name: _keys(table, key_columns) for name, table in tables.items()}
    return Read(taxonomy, schema, splits, keys)


def read_label_sets(
    table: Table, labelling: Labelling, separator: str, known: Collection[str], notes: list[str]
) -> LabelSets:
    """Names in `known` are labels, however much they look like a missing value."""
    if labelling.indicators:
        return label_cells.from_indicators(table, labelling.indicators)
    if len(labelling.columns) > 1:
        paths = label_cells.from_levels(table, labelling.columns)
        return [[labelling.path_separator.join(path)] if path and labelling.path_separator else path for path in paths]
    label_sets = label_cells.from_column(table, labelling.columns[0], separator, labelling.path_separator, notes)
    written = set(chain.from_iterable(label_sets))
    doubtful = {name for name in written if (name.lower() in MISSING or name in NO_LABEL) and name not in known}
    for name in sorted(doubtful):
        notes.append(
            f"{name!r} is read as {'no label' if name in NO_LABEL else 'a label; leave the cell empty for none'}."
        )
    if nulls := doubtful & NO_LABEL:
        return [[name for name in names if name not in nulls] for names in label_sets]
    return label_sets


def row_ids(table: Table, schema: Schema) -> NDArray[Any]:
    if schema.id_column and table.find(schema.id_column):
        return np.asarray(table.as_written(schema.id_column).to_numpy(object))
    return np.arange(1, len(table.cells) + 1)


def _labelling(table: Table, spec: DatasetSpec, known: set[str], *, is_marked: bool) -> Labelling:
    separator = "" if spec.taxonomy else spec.path_separator
    if name := spec.label_column or (is_marked and not spec.label_columns and table.find(LABELS)):
        columns = [table.require(level) for level in ([name] if table.find(name) else split_names(name) or [name])]
        if len(columns) > 1 and not spec.taxonomy and not separator:
            cells = "".join(cell for column in columns for cell in table.texts(column).unique())
            separator = next((mark for mark in ("/", " > ", " » ") if mark.strip() not in cells), " :: ")
        return Labelling(columns=columns, path_separator=separator)
    arrays = {name: name.removeprefix(LABEL_PREFIX) for name in table.cells if name.startswith(LABEL_PREFIX)}
    in_taxonomy = {found: label for label in sorted(known) if (found := table.find(label))}
    if indicators := {table.require(label): label for label in spec.label_columns} or arrays or in_taxonomy:
        return Labelling(indicators=indicators, path_separator=separator)
    remedy = (
        "they go in an array `y`, or in Y.npz beside a sparse X.npz"
        if is_marked
        else "name their column with --label-column"
    )
    raise InputError(f"{table.source}: it has no labels; {remedy}")


def _keys(table: Table, columns: dict[str, str | None]) -> pd.DataFrame:
    keys = pd.DataFrame(
        {key: table.texts(name) for key, name in columns.items() if name}, table.cells.index, dtype=object
    )
    return keys.mask(keys.isin(NO_LABEL), "").reset_index(drop=True)


def _check_like(first: Table, table: Table) -> None:
    if table.cells.empty:
        raise InputError(f"{table.source}: no rows below the header")
    expected, found = ({column_key(name) for name in t.cells if not is_unnamed(name)} for t in (first, table))
    if differing := sorted(expected ^ found):
        raise InputError(f"{table.source}, header: the columns differ from those of {first.source} in {differing[0]!r}")


def _check_last_rows(rows: Rows) -> None:
    for table, label_sets in rows:
        if not label_sets[-1]:
            check_for_totals(table, table.cells.columns)
