"""Each row's label names, from one column, from a column per level, or from a 0/1 column per label."""

import re
from collections import Counter

import numpy as np

from tune_hmc.errors import InputError
from tune_hmc.tables import printed_lists
from tune_hmc.tables.numbers import MISSING
from tune_hmc.tables.table import Table, as_text, normalised

LabelSets = list[list[str]]
NO_LABEL = {"nan", "NaN", "NAN", "null", "NULL", "\\N", "#N/A", "<NA>"}  # `NA` and `none` may well be labels
_TRUE, _FALSE = ("1", "1.0", "1,0", "true", "yes"), ("0", "0.0", "0,0", "false", "no", "")


def from_column(table: Table, column: str, separator: str) -> LabelSets:
    cells, texts = table.cells[table.require(column)].tolist(), table.texts(column).tolist()
    printed = {text: printed_lists.items(text) for text in set(texts)}
    # `[removed]` among plain labels is a label. A list has its like in every row, or has quotes.
    are_lists = all(items is not None for text, items in printed.items() if text.lower() not in MISSING)
    label_sets = []
    for position, (cell, text) in enumerate(zip(cells, texts, strict=True)):
        names = printed[text]
        if re.match(r"\[\s*[\[{]", text) or (names and "..." in names):
            raise table.error(position, f"{text[:80]!r} is a nested or shortened list; give a plain list of labels")
        if isinstance(cell, list | np.ndarray):
            names = [normalised(as_text(name)) for name in cell]
        elif names is None or not (are_lists or re.match(r"""\W\s*['"]|\[]""", text)):
            names = text.split(separator)
        elif len(names) == 1 and not re.search("""['"]""", text):
            names = names[0].split(separator)
        label_sets.append([name.strip() for name in names if name.strip()])
    return label_sets


def from_levels(table: Table, columns: list[str]) -> LabelSets:
    """Each row's names, from the top level down."""
    paths = []
    for position, cells in enumerate(zip(*map(table.texts, columns), strict=True)):
        names = ["" if name in NO_LABEL else name for name in cells]
        paths.append(list(filter(None, names)))
        if names[: len(paths[-1])] != paths[-1]:
            raise table.error(position, f"{columns[names.index('')]!r} is empty, but a level below it is not")
    return paths


def from_indicators(table: Table, columns: dict[str, str]) -> LabelSets:
    """`columns` gives each column's label."""
    label_sets: LabelSets = [[] for _ in range(len(table.cells))]
    for column, label in columns.items():
        texts = table.texts(column).str.lower()
        for position in np.flatnonzero(~texts.isin(_TRUE + _FALSE)).tolist():
            raise table.error(position, f"the label {column!r} is {texts.iloc[position]!r}; expected 0 or 1")
        for position in np.flatnonzero(texts.isin(_TRUE)).tolist():
            label_sets[position].append(label)
    return label_sets


def check_joins(label_sets: LabelSets, labels: set[str], separator: str, place: object) -> list[str]:
    """If no cell was split, is that because another mark joins the labels? An error where it must be, else a note."""
    if any(len(names) > 1 for names in label_sets):
        return []
    cells = sorted({names[0] for names in label_sets if names})
    for mark in ",;|@\n\t+ ":
        joined = {cell: parts for cell in cells if len(parts := [part.strip() for part in cell.split(mark)]) > 1}
        n_cells = Counter(part for parts in joined.values() for part in set(parts))
        sure = [cell for cell, parts in joined.items() if labels.issuperset(parts)]
        likely = [cell for cell, parts in joined.items() if all(part in labels or n_cells[part] > 1 for part in parts)]
        if sure or (mark in ",;@" and len(likely) > len(cells) / 4):
            spelt = "a space" if mark == " " else repr(mark)
            finding = (
                f"the label {(sure or likely)[0]!r} looks like several joined by {spelt}, "
                f"and no cell has {separator!r}; if so, give --label-separator"
            )
            if sure and (mark in ",;|@" or sure[0].count("/") > 1 or len(sure) > len(cells) / 4):
                raise InputError(f"{place}: {finding}. If not, give --label-separator {separator!r}")
            return [f"{finding[0].upper()}{finding[1:]}."]
    return []
