"""Making the splits that a dataset comes without."""

import numpy as np

from tune_hmc.data.dataset import Split
from tune_hmc.errors import InputError

HELD_OUT_SHARE = 0.2


def hold_out(split: Split, n_rows: int, seed: int = 0, *, spare_labels: bool = True) -> tuple[Split, Split]:
    """Split off `n_rows` random rows. With `spare_labels`, a label's only remaining row goes last of all."""
    if not 0 < n_rows < len(split):
        raise InputError(f"{len(split)} rows are too few to split into training and held-out rows")
    remaining = np.asarray(split.labels.sum(axis=0))
    row_labels = np.split(split.labels.indices, split.labels.indptr[1:-1])
    free, needed = [], []
    # RandomState, unlike Generator, promises the same stream in every NumPy.
    for row in np.random.RandomState(seed).permutation(len(split)):
        if not spare_labels or (remaining[row_labels[row]] > 1).all():
            remaining[row_labels[row]] -= 1
            free.append(row)
            if len(free) == n_rows:
                break
        else:
            needed.append(row)
    held = np.sort((free + needed)[:n_rows])
    return split.take(np.setdiff1d(np.arange(len(split)), held)), split.take(held)


def complete(
    splits: dict[str, Split], seed: int = 0, n_valid: int | None = None, *, test_spares_labels: bool = False
) -> dict[str, Split]:
    """Take a missing test and validation split from the training rows, a fifth of them each.

    Test rows are drawn without a look at their labels, so that they hold as many rare ones as new rows will.
    """
    splits = dict(splits)
    share = max(1, round(HELD_OUT_SHARE * len(splits["train"])))
    for name, n_rows, spare_labels in ("test", share, test_spares_labels), ("valid", n_valid or share, True):
        if name not in splits:
            splits["train"], splits[name] = hold_out(splits["train"], n_rows, seed, spare_labels=spare_labels)
    return splits
