"""A further labelled file, read as the training file was."""

import warnings
from collections import Counter
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from tune_hmc.data.dataset import Labelling, Schema, Split
from tune_hmc.data.leaks import merged
from tune_hmc.data.taxonomy import Taxonomy, path_edges
from tune_hmc.errors import InputError
from tune_hmc.files import format_of
from tune_hmc.readers.formats import read_table
from tune_hmc.readers.formats.arff import read_arff
from tune_hmc.readers.labelled_table import read_label_sets, row_ids
from tune_hmc.readers.labels import clus
from tune_hmc.readers.labels.label_cells import LabelSets
from tune_hmc.readers.labels.label_taxonomy import respell_paths
from tune_hmc.spaces.space import split_names
from tune_hmc.tables.table import Table
from tune_hmc.tables.typed import typed_features


def read_labelled_rows(
    path: Path, schema: Schema, taxonomy: Taxonomy, label_column: str | None
) -> tuple[Split, dict[str, int]]:
    """Also gives the labels that the taxonomy lacks, with their numbers of rows."""
    labelling = schema.labelling or Labelling(path_separator="/")
    if label_column:
        labelling = Labelling(columns=[label_column], path_separator=labelling.path_separator)
    names = [*(column.name for column in schema.columns), *labelling.columns]
    table = read_table(path, [*names, *(taxonomy.labels if format_of(path) == ".arff" else ())])
    if table.cells.empty:
        raise InputError(f"{path}: no rows below the header")
    notes = list(table.notes)
    label_sets = _label_sets(path, table, labelling, schema, taxonomy, notes)
    for note in notes:
        warnings.warn(note, stacklevel=1)
    is_kept = np.array([bool(names) or not schema.drops_unlabelled for names in label_sets])
    unknown: Counter[str] = Counter()
    if not taxonomy.index.keys() >= set(chain.from_iterable(label_sets)):
        label_sets, unknown = _known_labels(label_sets, labelling, taxonomy)
    split = Split(typed_features(table, schema), taxonomy.encode(label_sets), ids=row_ids(table, schema))
    if not split.labels.nnz:
        raise InputError(f"{path}: no row has a label that the predictor knows, such as {taxonomy.labels[-1]!r}")
    split = split.take(np.flatnonzero(is_kept))
    if schema.id_column and table.find(schema.id_column):
        split, _ = merged(split, pd.DataFrame({"id": table.texts(schema.id_column).to_numpy()[is_kept]}))
    return split, dict(unknown.most_common())


def _known_labels(label_sets: LabelSets, labelling: Labelling, taxonomy: Taxonomy) -> tuple[LabelSets, Counter[str]]:
    """A label that the taxonomy lacks gives way to those on its path that it has. Also counts such labels' rows."""
    label_sets = [[labelling.aliases.get(name, name) for name in names] for names in label_sets]
    unknown = Counter(name for names in label_sets for name in set(names) if name not in taxonomy.index)
    separator = labelling.path_separator
    above = {name: [parent for parent, _ in path_edges([name], separator)] for name in unknown if separator}
    known = [[n for name in names for n in above.get(name, [name]) if n in taxonomy.index] for names in label_sets]
    return known, unknown


def _label_sets(
    path: Path, table: Table, labelling: Labelling, schema: Schema, taxonomy: Taxonomy, notes: list[str]
) -> LabelSets:
    if not labelling.columns and format_of(path) == ".arff" and clus.is_clus(file := read_arff(path)):
        return clus.read_labels({"train": file})[1]["train"]
    if len(labelling.columns) == 1 and not table.find(labelling.columns[0]):
        labelling = labelling.model_copy(update={"columns": split_names(labelling.columns[0])})
    if not labelling.columns and not labelling.indicators:
        if not (indicators := {found: label for label in taxonomy.labels if (found := table.find(label))}):
            raise InputError(f"{path}: say which column holds the labels, with --label-column")
        labelling = labelling.model_copy(update={"indicators": indicators})
    label_sets = read_label_sets(table, labelling, schema.label_separator, taxonomy.index, notes)
    if labelling.path_separator and schema.labelling:
        respell_paths([(table, label_sets)], labelling.path_separator)
    return label_sets
