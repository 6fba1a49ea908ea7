"""The splits of runs in record formats 1 to 4. A dataset's `as_format` asks for these."""

from typing import Any

import numpy as np
import pandas as pd

from tune_hmc.data import leaks
from tune_hmc.data.dataset import Split
from tune_hmc.data.splitting import as_for_benchmarks, fitting_groups
from tune_hmc.data.taxonomy import Indices


def with_one_key(keys: dict[str, Any]) -> dict[str, Any]:
    """Formats 1 and 2 each had a key of their own."""
    today = {key: value for key, value in keys.items() if key not in ("as_format_1", "as_format_2")}
    return today | next(({"as_format": number} for number in (1, 2) if keys.get(f"as_format_{number}")), {})


def group_rows(splits: dict[str, Split], keys: dict[str, pd.DataFrame], version: int) -> dict[str, Split]:
    """Format 1 had no groups. The others knew no near copies, and until format 4 grouped rows that had times."""
    if version == 1:
        return splits
    return leaks.group_rows(splits, keys, [], keeps_to_time=version == 4)


def hold_out(split: Split, n_rows: int, name: str, *, seed: int, version: int) -> Indices:
    if version < 4 and split.times is not None:  # rows of one time could be parted
        rows, starts = split.by_group()
        ranks = np.minimum.reduceat(split.times[rows], starts[:-1]).argsort(kind="stable").argsort()
        steps = np.empty(len(split), np.int64)
        steps[rows] = np.repeat(ranks, np.diff(starts))
        n_from = np.bincount(steps)[::-1].cumsum()[::-1][1:]
        return np.flatnonzero(steps >= max(1, (n_from >= n_rows).sum()))
    name = "valid" if version == 1 else name  # whose test split also spared each label's last row
    if version < 3 and (held := fitting_groups(split, n_rows, seed, spare_labels=name == "valid")[0]):
        return np.sort(held)
    return as_for_benchmarks(split, n_rows, name, seed=seed)
