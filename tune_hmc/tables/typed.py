"""A table's cells as the numbers, strings and vectors that a schema says they are."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tune_hmc.data.dataset import Schema
from tune_hmc.data.sparse_rows import SparseRow, as_matrix
from tune_hmc.errors import InputError
from tune_hmc.tables.numbers import LARGEST, read_numbers
from tune_hmc.tables.table import Table
from tune_hmc.tables.vectors import read_vectors


def typed_features(table: Table, schema: Schema) -> pd.DataFrame:
    if (numbers := _as_they_are(table, schema)) is not None:
        return numbers
    features: dict[str, Any] = {}
    for column in schema.columns:
        name = column.name
        if column.kind == "number":
            features[name] = read_numbers(table, name, schema.decimal, schema.trained_decimal)
        elif column.kind == "sparse":
            features[name] = _sparse_rows(table, name)
        elif column.kind == "vector":
            vectors = read_vectors(table, name, column.width)
            features |= {f"{name}[{index}]": values for index, values in enumerate(vectors.T)}
        else:
            features[name] = table.texts(name).to_numpy()
    return pd.DataFrame(features, index=range(len(table.cells)), copy=False)


def _as_they_are(table: Table, schema: Schema) -> pd.DataFrame | None:
    """A frame of numbers alone needs no look at each column, which would be most of the time for one row."""
    names = [column.name for column in schema.columns if column.kind == "number"]
    if (
        table.delimiter
        or len(names) < len(schema.columns)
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
