"""Making the splits that a dataset comes without."""

import numpy as np

from tune_hmc.data.dataset import Split
from tune_hmc.errors import InputError

HELD_OUT_SHARE = 0.2


def hold_out(split: Split, n_rows: int, seed: int = 0) -> tuple[Split, Split]:
    """Split off `n_rows` random rows, last of all a label's only remaining row."""
    if not 0 < n_rows < len(split):
        raise InputError(f"{len(split)} rows are too few to split into training and held-out rows")
    remaining = np.asarray(split.labels.sum(axis=0))
    row_labels = np.split(split.labels.indices, split.labels.indptr[1:-1])
    free, needed = [], []
    # RandomState, unlike Generator, promises the same stream in every NumPy.
    for row in np.random.RandomState(seed).permutation(len(split)):
        if (remaining[row_labels[row]] > 1).all():
            remaining[row_labels[row]] -= 1
            free.append(row)
            if len(free) == n_rows:
                break
        else:
            needed.append(row)
    held = np.sort((free + needed)[:n_rows])
    return split.take(np.setdiff1d(np.arange(len(split)), held)), split.take(held)


def complete(splits: dict[str, Split], seed: int = 0, n_valid: int | None = None) -> dict[str, Split]:
    """Take a missing test and validation split from the training rows, a fifth of them each."""
    splits = dict(splits)
    share = max(1, round(HELD_OUT_SHARE * len(splits["train"])))
    for name, n_rows in ("test", share), ("valid", n_valid or share):
        if name not in splits:
            splits["train"], splits[name] = hold_out(splits["train"], n_rows, seed)
    return splits
