"""The column that says when each row arrived."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tune_hmc.data.dataset import Column
from tune_hmc.readers.spec import DatasetSpec
from tune_hmc.tables.dates import order_of, read_dates, share_of_dates
from tune_hmc.tables.table import Table

SAMPLED_CELLS = 200


def time_column(table: Table, spec: DatasetSpec) -> Column | None:
    """Of dates, or else of numbers."""
    if not spec.time_column:
        return None
    name = table.require(spec.time_column)
    cells = table.sample(SAMPLED_CELLS).texts(name)
    are_numbers = pd.to_numeric(cells, errors="coerce").notna().mean() > 0.5
    if are_numbers and share_of_dates(cells.tolist()) < 1:
        return Column(name=name)
    return Column(name=name, kind="date", date_order=spec.date_order or order_of(table, name))


def read_times(
    table: Table, column: Column | None, is_needed: NDArray[np.bool_] | bool = True
) -> NDArray[np.float64] | None:
    """Only the rows for which it `is_needed` must have one."""
    if not column:
        return None
    if column.kind == "date":
        times = read_dates(table, column)
    else:
        times = pd.to_numeric(table.texts(column.name), errors="coerce").to_numpy(np.float64)
    for position in np.flatnonzero(np.isnan(times) & is_needed).tolist():
        cell = table.texts(column.name).iloc[position][:80]
        raise table.error(position, f"{column.name!r} is {cell!r}; --time-column needs a date or a number in every row")
    return np.asarray(times)


def spelt(time: float, column: Column) -> str:
    return str(pd.Timestamp(time, unit="s")).removesuffix(" 00:00:00") if column.kind == "date" else f"{time:.15g}"
