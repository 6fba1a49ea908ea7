"""Columns whose cells are lists of numbers."""

import numpy as np
from numpy.typing import NDArray

from tune_hmc.tables import printed_lists
from tune_hmc.tables.numbers import MISSING
from tune_hmc.tables.table import Table, as_text


def as_vector(cell: object) -> NDArray[np.float32] | None:
    """None if it is no list of numbers. A missing one is empty."""
    if not isinstance(cell, list | np.ndarray):
        text = as_text(cell)
        if (cell := [] if text.lower() in MISSING else printed_lists.items(text)) is None:
            return None
        cell = ["nan" if item.lower() in MISSING else item for item in cell]
    try:
        with np.errstate(over="ignore"):
            vector = np.asarray(cell, np.float32)
    except (ValueError, TypeError):
        return None
    return vector if vector.ndim == 1 and not np.isinf(vector).any() else None


def read_vectors(table: Table, name: str, width: int) -> NDArray[np.float32]:
    matrix = np.full((len(table.cells), width), np.nan, np.float32)
    for position, vector in enumerate(map(as_vector, table.cells[table.require(name)])):
        if vector is None or len(vector) not in (0, width):
            found = "no list of finite numbers" if vector is None else f"a list of {len(vector):,} numbers"
            raise table.error(
                position, f"{name!r} is {found}, where others have {width:,}; lists of ids go under `text_columns`"
            )
        matrix[position, : len(vector)] = vector
    return matrix
