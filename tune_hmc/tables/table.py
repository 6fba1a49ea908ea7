"""Rows and named columns, from a file of any format."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from tune_hmc.data.taxonomy import Indices
from tune_hmc.support.errors import InputError

MAX_ROWS = 50_000_000
MAX_COLUMNS = 100_000
MAX_CELL_CHARACTERS = 10_000_000
TOO_LONG = f"a cell has more than the limit of {MAX_CELL_CHARACTERS:,} characters"
STRING = pa.large_string()
MAX_NOTES = 3
N_LISTED = 12
# Stands between a cell's labels where a format has its own way of telling them apart.
LABEL_BREAK = "\x1f"
LABELS, FEATURES, TEXT = "labels", "features", "text"  # the columns of formats that name none


def column_key(name: object) -> str:
    """Columns match whatever their letter case and spacing."""
    return " ".join(normalised(str(name)).split()).casefold()


def normalised(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFC", text).replace("\xa0", " ")


@dataclass(frozen=True)
class Table:
    source: str
    cells: pd.DataFrame
    """From a text file, every column is of stripped strings in Arrow's memory, and the index holds the line numbers."""
    delimiter: str | None = None
    notes: tuple[str, ...] = ()

    @classmethod
    def of_frame(cls, frame: pd.DataFrame, source: str = "the DataFrame") -> "Table":
        return cls(source, frame.set_axis(column_names(source, list(map(str, frame.columns))), axis=1))

    @classmethod
    def of_strings(
        cls, source: str, columns: dict[str, pa.Array], lines: Indices, delimiter: str, notes: Sequence[str] = ()
    ) -> "Table":
        cells = {name: pd.arrays.ArrowExtensionArray(column) for name, column in columns.items()}
        return cls(source, pd.DataFrame(cells, lines, copy=False), delimiter, tuple(notes))

    @classmethod
    def joined(cls, parts: Sequence["Table"]) -> "Table":
        notes = dict.fromkeys(note for part in parts for note in part.notes)
        cells = pd.concat([part.cells for part in parts]) if len(parts) > 1 else parts[0].cells
        return replace(parts[0], cells=cells, notes=tuple(notes)[:MAX_NOTES])

    def rows(self, positions: slice | NDArray[Any]) -> "Table":
        return replace(self, cells=self.cells.iloc[positions])

    def sample(self, n_rows: int) -> "Table":
        """About so many rows, spread evenly over the table."""
        return self.rows(slice(None, None, max(1, len(self.cells) // n_rows)))

    @cached_property
    def _names(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self.cells.columns:
            names.setdefault(column_key(name), []).append(name)
        return names

    def find(self, name: str) -> str | None:
        """This table's spelling of a column's name."""
        matches = self._names.get(column_key(name), [])
        return name if name in matches else matches[0] if len(matches) == 1 else None

    def require(self, name: str) -> str:
        if (found := self.find(name)) is None:
            raise InputError(f"{self.source}: no column {name!r}; it has {listed(self.cells.columns)}")
        return found

    def strings(self, name: str) -> pa.ChunkedArray:
        """A column as it is written, for Arrow's functions, which take no time per cell in Python."""
        column = self.cells[self.require(name)]
        if self.delimiter and isinstance(column.dtype, pd.ArrowDtype):
            return column.array.__arrow_array__()
        return pa.chunked_array([pa.array(self.as_written(name), STRING)])

    def texts(self, name: str) -> pd.Series:
        """Like `as_written`, but strings that look the same are the same."""
        codes, distinct = self.distinct(name)
        return pd.Series(distinct[codes], self.cells.index, object)

    def distinct(self, name: str) -> tuple[Indices, NDArray[np.object_]]:
        """Each row's place among the column's distinct `texts`, and those. Cells repeat, so this saves most work."""
        if name not in self._distinct:
            codes, written = pd.factorize(self.cells[self.require(name)] if self.delimiter else self.as_written(name))
            places, texts = pd.factorize(np.array([*map(normalised, written.to_numpy(object))], object))
            self._distinct[name] = places[codes], texts
        return self._distinct[name]

    @cached_property
    def _distinct(self) -> dict[str, tuple[Indices, NDArray[np.object_]]]:
        return {}

    def as_written(self, name: str) -> pd.Series:
        """A column as strings, with "" where a value is missing."""
        column = self.cells[self.require(name)]
        if self.delimiter:
            return pd.Series(column.to_numpy(object), column.index, object)
        texts = [as_text(cell) for cell in column.tolist()]
        if len(longest := max(texts, key=len, default="")) > MAX_CELL_CHARACTERS:
            raise self.error(texts.index(longest), TOO_LONG)
        return pd.Series(texts, column.index, object)

    def place(self, position: int) -> str:
        return f"{'line' if self.delimiter else 'row'} {self.cells.index[position]}"

    def error(self, position: int, problem: str) -> InputError:
        return InputError(f"{self.source}, {self.place(position)}: {problem}")


def check_rows(source: object, n_rows: int) -> None:
    if n_rows > MAX_ROWS:
        raise InputError(f"{source}: {n_rows:,} rows or more; the limit is {MAX_ROWS:,}")


def column_names(source: str, header: list[str]) -> list[str]:
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{source}: {len(header):,} columns; the limit is {MAX_COLUMNS:,}")
    names = [name.strip() or f"Unnamed: {position}" for position, name in enumerate(header)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{source}: two columns are named {repeated[0]!r}")
    return names


def is_unnamed(name: str) -> bool:
    return bool(re.fullmatch(r"Unnamed: \d+", name))


def is_saved_index(name: str) -> bool:
    """As pandas names an index that has no name, when it is saved or reset."""
    return bool(re.fullmatch(r"Unnamed: 0(\.\d+)*|__index_level_\d+__|level_0", name))


def as_text(value: object) -> str:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace").strip()
    if isinstance(value, np.ndarray):  # which would print only the ends of a long one
        value = value.tolist()
    if isinstance(value, float) and value.is_integer():  # pandas turns whole numbers with gaps into floats
        return str(int(value))
    return "" if pd.isna(value) is True else str(value).strip()


def listed(names: Sequence[str]) -> str:
    names = list(dict.fromkeys(names))
    return ", ".join(map(repr, names[:N_LISTED])) + (", ..." if len(names) > N_LISTED else "")


def check_for_totals(table: Table, columns: Iterable[str]) -> None:
    """Refuse a last row that calls itself a total in one of these columns."""
    cells = table.cells.iloc[-1:][[table.require(name) for name in columns]].to_numpy(object).ravel()
    if any(re.fullmatch(r"(?i)(grand )?totals?:?|sum:?", cell) for cell in cells if isinstance(cell, str)):
        raise table.error(len(table.cells) - 1, "this looks like a row of totals; delete it")
