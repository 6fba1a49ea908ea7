"""What new rows must be like, and what a user should hear of before trusting their labels."""

import re
import warnings

import numpy as np
import pandas as pd

from tune_hmc.data.dataset import Schema
from tune_hmc.data.sparse_rows import SparseRow
from tune_hmc.features.preparation import Preparation
from tune_hmc.features.transforms import Category
from tune_hmc.support.formatting import counted
from tune_hmc.tables.table import Table, check_for_totals, column_key, listed

MIN_ROWS_FOR_BLANK_COLUMN = 2  # in a single row, an empty cell is an ordinary missing value


def known_categories(preparation: Preparation) -> dict[str, list[str]]:
    return {name: step.categories for name, step in preparation.steps.items() if isinstance(step, Category)}


def spelt_as_known(values: pd.Series, known: list[str]) -> pd.Series:
    """`Red` is `red`, and `7` is `007`, where the model knows just one of the two."""

    def key_of(value: str) -> str:
        return repr(float(value)) if re.fullmatch(r"-?\d{1,15}(\.\d+)?", value) else column_key(value)

    if not (unknown := set(values.unique()).difference(known, [""])):
        return values
    keys = pd.Series(known, list(map(key_of, known)))
    unambiguous = keys[~keys.index.duplicated(keep=False)].to_dict()
    changes = {new: unambiguous[key] for new in unknown if (key := key_of(new)) in unambiguous}
    return values.replace(changes) if changes else values


class RowChecks:
    """Looks at one input, which may come in several parts, and warns once at its end."""

    def __init__(self, schema: Schema, preparation: Preparation) -> None:
        self._schema = schema
        self._categories = known_categories(preparation)
        self._unseen: dict[str, set[str]] = {name: set() for name in self._categories}
        self._filled_columns: set[str] = set()
        self._blank_rows: list[str] = []
        self._n_rows = 0

    def look_at(self, table: Table, features: pd.DataFrame) -> None:
        """`features` are the table's typed ones."""
        self._n_rows += len(features)
        numbers = features.select_dtypes("number")
        is_filled = ~np.isnan(numbers.to_numpy())
        has_features = is_filled.any(axis=1)
        self._filled_columns.update(numbers.columns[is_filled.any(axis=0)])
        for name in features.columns.difference(numbers.columns):
            cells = features[name].to_numpy(object)
            filled = np.array([bool(cell.indices if isinstance(cell, SparseRow) else cell) for cell in cells], bool)
            has_features |= filled
            self._filled_columns.update([name] if filled.any() else [])
        self._blank_rows += [table.place(position) for position in np.flatnonzero(~has_features).tolist()]
        for name, known in self._categories.items():
            self._unseen[name] |= set(features[name].unique()) - {"", *known}

    def check_last_row(self, table: Table) -> None:
        """A total is no item. Its word may also be a text, or a category that the model knows."""
        texts = {
            table.find(column.name) for column in self._schema.columns if column.kind not in ("number", "category")
        }
        knowing = {table.find(name) for name, known in self._categories.items() if "total" in map(column_key, known)}
        spared = knowing if self._schema.has_numbers else texts | knowing
        check_for_totals(table, [name for name in table.cells if name not in spared])

    def findings(self, source: str) -> list[str]:
        found = [
            f"{name!r} has values that the model has not seen, and reads as missing: {listed(sorted(unseen))}"
            for name, unseen in self._unseen.items()
            if unseen
        ]
        filled = {name.rpartition("[")[0] for name in self._filled_columns} | self._filled_columns
        blank = [column.name for column in self._schema.columns if column.name not in filled]
        if blank and self._n_rows >= MIN_ROWS_FOR_BLANK_COLUMN:
            found.append(f"{source}: no row has a value in {listed(blank)}, which the model was trained with.")
        if self._blank_rows:
            found.append(
                f"{source}: {counted(len(self._blank_rows), 'row')} without any feature, first at "
                f"{self._blank_rows[0]}. The labels of such a row are only a guess."
            )
        return found

    def warn(self, source: str) -> None:
        for finding in self.findings(source):
            warnings.warn(finding, stacklevel=4)
