"""A table's cells as the numbers, strings and vectors that a schema says they are."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tune_hmc.data.dataset import VALUE_BREAK, Column, Schema
from tune_hmc.data.sparse_rows import SparseRow, as_matrix
from tune_hmc.support.errors import InputError, together
from tune_hmc.tables import printed_lists
from tune_hmc.tables.dates import date_features, read_dates
from tune_hmc.tables.numbers import LARGEST, NumberReader
from tune_hmc.tables.printed_lists import read_vectors
from tune_hmc.tables.table import Table, listed

# What `pandas.read_csv` turns into NaN. A file can only be answered like its DataFrame if these are missing in both.
PANDAS_MISSING = frozenset(
    {"NA", "N/A", "n/a", "#NA", "#N/A", "#N/A N/A", "<NA>", "NULL", "null", "None", "NaN", "nan", "-NaN", "-nan"}
)


def typed_features(table: Table, schema: Schema, remedy: str = "") -> pd.DataFrame:
    """One error names every column that cannot be read, and ends with `remedy`."""
    if (numbers := _as_they_are(table, schema)) is not None:
        return numbers
    reader = NumberReader(table, schema)
    features: dict[str, Any] = {}
    problems = []
    for column in schema.columns:
        try:
            features |= _features_of(column, table, reader)
        except InputError as error:
            problems.append(error)
    if problems:
        raise together(problems, remedy)
    return pd.DataFrame(features, index=range(len(table.cells)), copy=False)


def values_in(text: str, separator: str) -> list[str]:
    """Of a cell with several, as a printed list or joined by the separator."""
    items = printed_lists.items(text)
    return list(filter(None, map(str.strip, text.split(separator) if items is None else items)))


def _features_of(column: Column, table: Table, reader: NumberReader) -> dict[str, Any]:
    name = column.name
    match column.kind:
        case "number":
            return {name: reader.read(column)}
        case "date":
            return date_features(name, read_dates(table, column))
        case "sparse":
            return {name: _sparse_rows(table, name)}
        case "vector":
            vectors = read_vectors(table, name, column.width)
            return {f"{name}[{index}]": values for index, values in enumerate(vectors.T)}
    if not table.delimiter:
        _check_for_objects(table, name)
    codes, distinct = table.distinct(name)
    return {name: np.array([_tidied(text, column) for text in distinct], object)[codes]}


def _check_for_objects(table: Table, name: str) -> None:
    for position, cell in enumerate(table.cells[table.require(name)].tolist()):
        if isinstance(cell, dict) and cell:
            raise table.error(position, f"{name!r} is an object, with the keys {listed(list(cell))}; expected a value")


def _tidied(text: str, column: Column) -> str:
    if column.na_is_missing and text in PANDAS_MISSING:
        return ""
    if column.joins_tokens and (tokens := printed_lists.items(text)) is not None:
        return " ".join(tokens)
    if column.kind == "list":
        return VALUE_BREAK.join(values_in(text, column.separator))
    # Spreadsheets and pandas take the leading zeros off a code.
    return text.zfill(column.width) if column.kind == "code" and text.isdecimal() else text


def _as_they_are(table: Table, schema: Schema) -> pd.DataFrame | None:
    """A frame of numbers alone needs no look at each column, which would be most of the time for one row."""
    names = [column.name for column in schema.columns if column.kind == "number"]
    if (
        table.delimiter
        or not 0 < len(names) == len(schema.columns)
        or (places := table.cells.columns.get_indexer(names)).min() < 0
    ):
        return None
    values = table.cells.take(places, axis=1).to_numpy()
    if values.dtype.kind not in "fiub" or (np.abs(values := values.astype(np.float64)) > LARGEST).any():
        return None
    return pd.DataFrame(values, columns=table.cells.columns[places])


def _sparse_rows(table: Table, name: str) -> NDArray[np.object_]:
    rows: NDArray[np.object_] = table.cells[table.require(name)].to_numpy()
    if not all(isinstance(row, SparseRow) for row in rows):
        raise InputError(f"{table.source}: expected sparse rows, as in a LIBSVM, .npz or sparse ARFF file")
    matrix = as_matrix(rows)
    for entry in np.flatnonzero(~np.isfinite(matrix.data)):
        raise table.error(int(np.searchsorted(matrix.indptr, entry, "right")) - 1, "a value is not a finite number")
    return rows
