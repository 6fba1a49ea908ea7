"""Further labelled rows, read as the training file was."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from tune_hmc.data.dataset import Labelling, Schema, Split
from tune_hmc.data.leaks import group_rows, merged
from tune_hmc.data.taxonomy import Taxonomy, path_edges
from tune_hmc.readers.formats import read_table
from tune_hmc.readers.formats.arff import read_arff
from tune_hmc.readers.labelled_table import row_ids
from tune_hmc.readers.labels import clus, label_taxonomy
from tune_hmc.readers.labels.label_cells import LabelSets
from tune_hmc.readers.labels.labelling import is_blank, read_label_sets
from tune_hmc.readers.times import read_times
from tune_hmc.support.errors import InputError
from tune_hmc.support.files import format_of
from tune_hmc.support.formatting import split_names
from tune_hmc.tables.records import Rows, table_of
from tune_hmc.tables.table import Table

Reader = tuple[Schema, Callable[[Table], pd.DataFrame]]
"""A predictor's columns, and how it makes features of a table."""


def read_labelled_rows(
    source: Path | Rows, readers: Sequence[Reader], taxonomy: Taxonomy, label_column: str | None
) -> tuple[list[Split], Taxonomy]:
    """The same rows with each reader's features. The first reader decides the labels, and which rows count.

    Also gives their taxonomy, which is the given one with any further labels that they have.
    """
    schema = readers[0][0]
    labelling = schema.labelling or Labelling(path_separator="/")
    if label_column:
        labelling = labelling.model_copy(update={"columns": [label_column], "indicators": {}})
    table = _table(source, [schema for schema, _ in readers], labelling, taxonomy)
    notes = list(table.notes)
    labelling, label_sets = _label_sets(source, table, labelling, schema, taxonomy, notes)
    for note in notes:
        warnings.warn(note, stacklevel=1)
    is_kept = np.array([bool(names) or not schema.drops_unlabelled for names in label_sets])
    if schema.drops_blank:
        is_kept &= ~is_blank(table, labelling, label_sets)
    known = taxonomy
    if not taxonomy.index.keys() >= set(chain.from_iterable(label_sets)):
        label_sets, taxonomy = _with_unknown_labels(label_sets, labelling, taxonomy)
    labels = taxonomy.encode(label_sets)
    if known.index.keys().isdisjoint(taxonomy.labels[label] for label in np.unique(labels.indices)):
        raise InputError(f"{table.source}: no row has a label that the predictor knows, such as {known.labels[-1]!r}")
    splits = []
    for columns, features_of in readers:
        times = read_times(table, columns.time, is_kept)
        splits.append(Split(features_of(table), labels, ids=row_ids(table, columns), times=times))
    rows = np.flatnonzero(is_kept)
    first = splits[0].take(rows)
    if schema.id_column and table.find(schema.id_column):
        first, keys = merged(first, pd.DataFrame({"id": table.texts(schema.id_column).to_numpy()[rows], "row": rows}))
        rows = keys["row"].to_numpy()
    first = replace(first, times=None)
    groups = group_rows({"train": first}, {"train": pd.DataFrame(index=range(len(first)))}, [], schema)["train"].groups
    return [replace(split.take(rows), labels=first.labels, groups=groups) for split in splits], taxonomy


def _table(source: Path | Rows, schemas: list[Schema], labelling: Labelling, taxonomy: Taxonomy) -> Table:
    names = list(dict.fromkeys([*(name for schema in schemas for name in schema.names), *labelling.columns]))
    if isinstance(source, Path):
        table = read_table(source, [*names, *(taxonomy.labels if format_of(source) == ".arff" else ())])
    else:
        others = (name for each in schemas for name in (each.id_column, each.time and each.time.name) if name)
        table = table_of(source, [*names, *split_names(",".join(labelling.columns)), *labelling.indicators, *others])
    if table.cells.empty:
        raise InputError(f"{table.source}: no rows below the header")
    return table


def _with_unknown_labels(label_sets: LabelSets, labelling: Labelling, taxonomy: Taxonomy) -> tuple[LabelSets, Taxonomy]:
    separator = labelling.path_separator or ""
    as_written = partial(label_taxonomy.as_written, separator=separator)
    paths = {
        name: name
        if as_written(name) in taxonomy.index
        else label_taxonomy.renamed(labelling.aliases.get(name, name), labelling)
        for name in set(chain.from_iterable(label_sets))
    }
    steps = path_edges(paths.values(), separator) if separator else []
    edges = [
        (as_written(parent), as_written(child)) for parent, child in steps if as_written(child) not in taxonomy.index
    ]
    wider = Taxonomy.from_edges([*taxonomy.named_edges, *edges], [*taxonomy.labels, *map(as_written, paths.values())])
    return [[as_written(paths[name]) for name in names] for names in label_sets], wider


def _label_sets(
    source: Path | Rows, table: Table, labelling: Labelling, schema: Schema, taxonomy: Taxonomy, notes: list[str]
) -> tuple[Labelling, LabelSets]:
    """Also gives where this table has them."""
    is_arff = isinstance(source, Path) and format_of(source) == ".arff"
    if not labelling.columns and is_arff and clus.is_clus(file := read_arff(Path(table.source))):
        return labelling, clus.read_labels({"train": file})[1]["train"]
    if len(labelling.columns) == 1 and not table.find(labelling.columns[0]):
        labelling = labelling.model_copy(update={"columns": split_names(labelling.columns[0])})
    if not labelling.columns and not labelling.indicators:
        if not (indicators := {found: label for label in taxonomy.labels if (found := table.find(label))}):
            raise InputError(f"{table.source}: say which column holds the labels, with --label-column")
        labelling = labelling.model_copy(update={"indicators": indicators})
    label_sets = read_label_sets(table, labelling, schema.label_separator, taxonomy.index, notes)
    if labelling.path_separator and schema.labelling:
        label_taxonomy.respell_paths([(table, label_sets)], labelling.path_separator)
    return labelling, label_sets
