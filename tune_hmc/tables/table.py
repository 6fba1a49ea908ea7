"""Rows and named columns, from a file of any format."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from tune_hmc.errors import InputError

MAX_COLUMNS, MAX_CELL_CHARACTERS = 100_000, 10_000_000
TOO_LONG = f"a cell has more than the limit of {MAX_CELL_CHARACTERS:,} characters"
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
    """From a text file, every cell is a stripped string, and the index holds the line numbers."""
    delimiter: str | None = None
    notes: tuple[str, ...] = ()

    @classmethod
    def of_frame(cls, frame: pd.DataFrame, source: str = "the DataFrame") -> "Table":
        return cls(source, frame.set_axis(column_names(source, list(map(str, frame.columns))), axis=1))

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

    def texts(self, name: str) -> pd.Series:
        """Like `as_written`, but strings that look the same are the same."""
        return self.as_written(name).map(normalised).astype(object)

    def as_written(self, name: str) -> pd.Series:
        """A column as strings, with "" where a value is missing."""
        column = self.cells[self.require(name)]
        if self.delimiter:
            return column
        texts = [as_text(cell) for cell in column.tolist()]
        if len(longest := max(texts, key=len, default="")) > MAX_CELL_CHARACTERS:
            raise self.error(texts.index(longest), TOO_LONG)
        return pd.Series(texts, column.index, object)

    def error(self, position: int, problem: str) -> InputError:
        place = f"line {self.cells.index[position]}" if self.delimiter else f"row {self.cells.index[position]}"
        return InputError(f"{self.source}, {place}: {problem}")


def column_names(source: str, header: list[str]) -> list[str]:
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{source}: {len(header):,} columns; the limit is {MAX_COLUMNS:,}")
    names = [name.strip() or f"Unnamed: {position}" for position, name in enumerate(header)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{source}: two columns are named {repeated[0]!r}")
    return names


def is_unnamed(name: str) -> bool:
    return bool(re.fullmatch(r"Unnamed: \d+", name))


def as_text(value: object) -> str:
    if isinstance(value, np.ndarray):  # which would print only the ends of a long one
        value = value.tolist()
    if isinstance(value, float) and value.is_integer():  # pandas turns whole numbers with gaps into floats
        return str(int(value))
    return "" if pd.isna(value) is True else str(value).strip()


def listed(names: Sequence[str]) -> str:
    names = list(dict.fromkeys(names))
    return ", ".join(map(repr, names[:12])) + (", ..." if len(names) > 12 else "")
