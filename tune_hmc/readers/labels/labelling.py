"""Where a table has its labels, and each row's names as it spells them."""

from collections.abc import Collection
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from tune_hmc.data.dataset import Labelling
from tune_hmc.readers.formats.arrays import LABEL_PREFIX
from tune_hmc.readers.labels import label_cells, label_taxonomy
from tune_hmc.readers.labels.label_cells import NO_LABEL, LabelSets
from tune_hmc.readers.spec import DatasetSpec
from tune_hmc.support.errors import InputError
from tune_hmc.support.formatting import split_names
from tune_hmc.tables.numbers import MISSING
from tune_hmc.tables.table import LABELS, Table, as_text


def find_labels(table: Table, spec: DatasetSpec, known: set[str], *, is_marked: bool) -> Labelling:
    """`known` are the taxonomy's labels. A format that `is_marked` says itself where the labels are."""
    separator = "" if known else spec.path_separator
    if name := spec.label_column or (is_marked and not spec.label_columns and table.find(LABELS)):
        columns = [table.require(level) for level in ([name] if table.find(name) else split_names(name) or [name])]
        if len(columns) > 1 and not known and not separator:
            separator = free_separator({cell for column in columns for cell in table.distinct(column)[1]})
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


def free_separator(names: set[str]) -> str:
    """One that none of these names of levels holds."""
    joined = "".join(names)
    return next((mark for mark in ("/", " > ", " » ") if mark.strip() not in joined), " :: ")


def lists_levels(table: Table, labelling: Labelling, label_sets: LabelSets) -> bool:
    """Whether the cells are lists, such as ["Sport", "Outdoor", "Tents"], of which each is one path."""
    if len(labelling.columns) != 1 or not label_cells.look_like_levels(label_sets):
        return False
    first = next(position for position, names in enumerate(label_sets) if len(names) > 1)
    return as_text(table.cells[labelling.columns[0]].iloc[first]).startswith(("[", "(", "{"))


def read_label_sets(
    table: Table, labelling: Labelling, separator: str, known: Collection[str], notes: list[str]
) -> LabelSets:
    """Names in `known` are labels, however much they look like a missing value."""
    if labelling.indicators:
        return label_cells.from_indicators(table, labelling.indicators)
    if len(labelling.columns) > 1:
        return _as_paths(label_cells.from_levels(table, labelling.columns), labelling)
    label_sets = label_cells.from_column(table, labelling.columns[0], separator, labelling.path_separator, notes)
    written = set(chain.from_iterable(label_sets))
    doubtful = {name for name in written if (name.lower() in MISSING or name in NO_LABEL) and name not in known}
    for name in sorted(doubtful):
        notes.append(
            f"{name!r} is read as {'no label' if name in NO_LABEL else 'a label; leave the cell empty for none'}."
        )
    if nulls := doubtful & NO_LABEL:
        label_sets = [[name for name in names if name not in nulls] for names in label_sets]
    return _as_paths(label_sets, labelling) if labelling.lists_levels else label_sets


def is_blank(table: Table, labelling: Labelling, label_sets: LabelSets) -> NDArray[np.bool_]:
    """Whether nobody has labelled a row. An empty list, or a 0 for every label, says that it has none."""
    blank = np.array([not names for names in label_sets], bool)
    unlabelled = table.rows(blank)
    for name in [*labelling.columns, *labelling.indicators] if blank.any() else ():
        cells = unlabelled.texts(name)
        blank[blank] = is_empty = cells.isin({"", *NO_LABEL}).to_numpy()
        unlabelled = unlabelled.rows(is_empty)
    return blank


def _as_paths(levels: LabelSets, labelling: Labelling) -> LabelSets:
    if not (separator := labelling.path_separator):
        return levels
    paths = {names: [label_taxonomy.as_path(list(names), separator)] for names in set(map(tuple, levels)) if names}
    return [paths.get(tuple(names), []) for names in levels]
