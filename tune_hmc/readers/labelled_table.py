"""Datasets from tables."""

from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tune_hmc.data import leaks
from tune_hmc.data.dataset import Labelling, Schema, Split
from tune_hmc.data.taxonomy import Taxonomy
from tune_hmc.readers.columns import infer_schema, near_twins
from tune_hmc.readers.formats import marks_its_labels, read_table
from tune_hmc.readers.labels import label_cells, label_taxonomy
from tune_hmc.readers.labels.label_cells import NO_LABEL
from tune_hmc.readers.labels.label_taxonomy import Rows
from tune_hmc.readers.labels.labelling import find_labels, free_separator, is_blank, lists_levels, read_label_sets
from tune_hmc.readers.labels.renaming import check_old_names, read_renaming
from tune_hmc.readers.spec import DatasetSpec, Known, Read
from tune_hmc.readers.taxonomies.files import read_graph
from tune_hmc.readers.taxonomies.graph import Graph
from tune_hmc.readers.times import read_times, time_column
from tune_hmc.support.errors import InputError, naming, together
from tune_hmc.support.files import encoded_as
from tune_hmc.support.formatting import counted, split_names
from tune_hmc.tables.records import table_of
from tune_hmc.tables.table import TEXT, Table, check_for_totals, column_key, is_unnamed
from tune_hmc.tables.typed import typed_features

REMEDY = "Correct the cells, or name a column in --category-columns, --text-columns or --ignore-columns."


def read_labelled_tables(
    spec: DatasetSpec, notes: list[str], frame: pd.DataFrame | None = None, known: Known | None = None
) -> Read:
    """A `frame` takes the place of the training file. What is `known` fixes the columns and the labels' spelling."""
    graph = _graph(spec, known)
    in_graph = graph.labels if graph else set()
    with encoded_as(spec.encoding):
        is_marked = frame is None and marks_its_labels(spec.paths["train"])
    tables = _tables(spec, frame, in_graph, is_marked=is_marked)
    for table in tables.values():
        _check_like(table if known else tables["train"], table)
        notes += table.notes
    labelling = find_labels(tables["train"], spec, in_graph, is_marked=is_marked)
    if known and known.schema.labelling and not graph and spec.path_separator is None:
        kept = known.schema.labelling.model_dump(include={"path_separator", "lists_levels"})
        labelling = labelling.model_copy(update=kept)
    labelling, rows = _label_sets(list(tables.values()), spec, labelling, in_graph, notes)
    labelling, taxonomy, graph = _taxonomy(rows, spec, labelling, graph, known, notes)
    _check_last_rows(rows)
    notes += near_twins(taxonomy.labels, "labels")
    if is_marked and TEXT in tables["train"].cells:
        spec = spec.model_copy(update={"text_columns": [TEXT]})
    schema = infer_schema(tables["train"], spec, labelling, notes, known and known.schema)
    drops_blank = spec.unlabelled is None and not is_marked
    schema = schema.model_copy(update={"drops_blank": drops_blank})
    read = _read(dict(zip(tables, rows, strict=True)), spec, schema, taxonomy, notes, is_refit=bool(known))
    return read._replace(graph=graph)


def row_ids(table: Table, schema: Schema) -> NDArray[Any]:
    if schema.id_column and table.find(schema.id_column):
        return np.asarray(table.as_written(schema.id_column).to_numpy(object))
    return np.arange(1, len(table.cells) + 1)


def _graph(spec: DatasetSpec, known: Known | None) -> Graph | None:
    """Without its file, a predictor's own taxonomy stands in for it."""
    if spec.taxonomy:
        return read_graph(spec.taxonomy)
    labelling = known and known.schema.labelling
    if known and labelling and not labelling.path_separator and known.taxonomy.edges.size:
        return Graph(set(known.taxonomy.labels), dict.fromkeys(known.taxonomy.named_edges), aliases=labelling.aliases)
    return None


def _tables(spec: DatasetSpec, frame: pd.DataFrame | None, in_graph: set[str], *, is_marked: bool) -> dict[str, Table]:
    """By split. The added files come last, under their numbers."""
    names = [spec.label_column, *split_names(spec.label_column)] if spec.label_column else spec.label_columns
    if not (names or in_graph or is_marked):
        raise InputError(f"{spec.train}: say which column holds the labels, with --label-column")
    files = {split: (path, spec.encoding) for split, path in spec.paths.items()}
    tables = {}
    for name, (path, encoding) in (files | {str(number): file for number, file in enumerate(spec.added)}).items():
        with encoded_as(encoding):
            is_given = frame is not None and name == "train"
            tables[name] = table_of(frame, names) if is_given else read_table(path, names or in_graph)
    return tables


def _label_sets(
    tables: list[Table], spec: DatasetSpec, labelling: Labelling, in_graph: set[str], notes: list[str]
) -> tuple[Labelling, Rows]:
    """Also settles how paths are written, where that is still open."""

    def read(labelling: Labelling) -> Rows:
        separator = spec.label_separator or "|"
        return [(table, read_label_sets(table, labelling, separator, in_graph, notes)) for table in tables]

    rows = read(labelling)
    if spec.path_separator and len(labelling.columns) > 1:  # a separator that was asked for splits every cell
        label_taxonomy.rename(rows, lambda path: label_taxonomy.as_written(path, str(spec.path_separator)))
    if labelling.path_separator is not None:
        return labelling, rows
    names = label_taxonomy.used_names(rows)
    remarks: list[str] = []
    separator = label_taxonomy.path_separator(names, remarks)
    are_paths = not separator or sum(separator in name for name in names) > len(names) / 4
    if not are_paths and lists_levels(tables[0], labelling, rows[0][1]):
        notes.append(
            "Each list of labels is read as the levels of one path; --path-separator '' takes them as several."
        )
        labelling = labelling.model_copy(update={"path_separator": free_separator(names), "lists_levels": True})
        return labelling, read(labelling)
    notes += remarks
    return labelling.model_copy(update={"path_separator": separator}), rows


def _taxonomy(
    rows: Rows, spec: DatasetSpec, labelling: Labelling, graph: Graph | None, known: Known | None, notes: list[str]
) -> tuple[Labelling, Taxonomy, Graph | None]:
    separator = labelling.path_separator or ""
    known_labels = known.taxonomy.labels if known else ()
    if separator:
        label_taxonomy.respell_paths(rows, separator)
    renamings = known.schema.labelling.renamings if known and known.schema.labelling else []
    renamings = [*renamings, read_renaming(spec.rename_labels, separator)] if spec.rename_labels else renamings
    labelling = labelling.model_copy(update={"renamings": renamings})
    if spec.rename_labels:
        in_use = {label_taxonomy.as_written(name, separator) for name in label_taxonomy.used_names(rows)}
        check_old_names(spec.rename_labels, labelling, {*in_use, *known_labels, *(graph.labels if graph else ())})
    if graph:
        taxonomy, graph = label_taxonomy.from_graph(rows, graph, spec, labelling, known_labels)
        return labelling.model_copy(update={"aliases": graph.aliases}), taxonomy, graph
    if renamings:
        label_taxonomy.rename(rows, lambda path: label_taxonomy.renamed(path, labelling))
    taxonomy = label_taxonomy.from_paths(rows, separator)
    if len(labelling.columns) == 1 and not spec.label_separator and not labelling.lists_levels:
        label_sets = list(chain.from_iterable(sets for _, sets in rows))
        notes += label_cells.check_joins(label_sets, set(taxonomy.labels), "|", separator, spec.train)
    return labelling, taxonomy, None


def _read(
    rows: dict[str, tuple[Table, label_cells.LabelSets]],
    spec: DatasetSpec,
    schema: Schema,
    taxonomy: Taxonomy,
    notes: list[str],
    *,
    is_refit: bool,
) -> Read:
    assert schema.labelling is not None
    labelling = schema.labelling
    splits = {}
    keys = {}
    for name, (table, label_sets) in rows.items():
        is_kept = ~is_blank(table, labelling, label_sets) if schema.drops_blank else np.ones(len(label_sets), bool)
        problems = []
        try:
            schema = schema.model_copy(update={"time": schema.time or time_column(table, spec)})
            times = read_times(table, schema.time, is_kept)
        except InputError as error:
            problems.append(error)
        try:
            features = typed_features(table, schema, REMEDY)
        except InputError as error:
            problems.append(error)
        if problems:
            raise together(problems)
        splits[name] = Split(features, taxonomy.encode(label_sets), ids=row_ids(table, schema), times=times)
        keys[name] = _keys(table, {"id": schema.id_column and table.find(schema.id_column), "group": spec.group_column})
        if not is_kept.all():
            notes.append(
                f"{table.source}: left out {counted(int((~is_kept).sum()), 'row')} whose labels are blank. If such a "
                "row truly has none, give --unlabelled keep."
            )
            splits[name] = splits[name].take(np.flatnonzero(is_kept))
            keys[name] = keys[name][is_kept].reset_index(drop=True)
        with naming(table.source):
            leaks.check_corrections(splits[name], keys[name], taxonomy)
        if name == "test" and not is_kept.any():  # rows that wait for their labels. A test split is then drawn
            del splits[name], keys[name]
    counts = {name: f"{rows[name][0].source}: {counted(len(split), 'row')}" for name, split in splits.items()}
    for name in map(str, range(len(spec.added))):
        if n_replaced := leaks.add_rows(splits, keys, splits.pop(name), keys.pop(name)):
            counts[name] += f", which replace {n_replaced:,} earlier ones of the same ids"
    notes += [f"{count}." for count in counts.values() if is_refit]
    return Read(taxonomy, schema, splits, keys)


def _keys(table: Table, columns: dict[str, str | None]) -> pd.DataFrame:
    keys = pd.DataFrame({key: table.texts(name).to_numpy() for key, name in columns.items() if name}, dtype=object)
    return keys.mask(keys.isin(NO_LABEL), "").reindex(range(len(table.cells)))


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
