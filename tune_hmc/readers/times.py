"""The column that says when each row arrived."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tune_hmc.errors import InputError


def read_times(cells: pd.Series, name: str | None) -> NDArray[np.float64]:
    """Numbers or ISO dates. In other dates, the day and the month cannot be told apart for sure."""
    numbers = pd.to_numeric(cells, errors="coerce")
    dates = pd.to_datetime(cells.astype(str), format="ISO8601", errors="coerce", utc=True)
    times = max(numbers, (dates - dates.min()).dt.total_seconds(), key=pd.Series.count)
    if times.isna().any():
        row = int(times.isna().argmax())
        raise InputError(
            f"row {row + 1}: {name!r} is {cells.iloc[row]!r}; --time-column needs a number, or a date written like "
            "2026-01-31 or 2026-01-31 14:30, in every row"
        )
    return np.asarray(times, np.float64)
