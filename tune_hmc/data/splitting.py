"""Seeded splits for data that come without a validation or a test split."""

import numpy as np

from tune_hmc.data.dataset import Split
from tune_hmc.data.taxonomy import Indices
from tune_hmc.errors import InputError

HELD_OUT_SHARE = 0.2


def hold_out(
    split: Split, n_rows: int, seed: int = 0, *, spare_labels: bool = True, may_exceed: bool = True
) -> tuple[Split, Split]:
    """Split off about `n_rows` random rows, in whole groups.

    With `spare_labels`, a label's last rows are taken only if the others do not suffice. With `may_exceed`, a group
    that is too large is taken if the others make up less than half of `n_rows`.
    """
    if not 0 < n_rows < len(split):
        raise InputError(f"{len(split)} rows are too few to split into training and held-out rows")
    members = split.members()
    if len(members) < 2:
        raise InputError("its rows are all of one group, which cannot be split")
    remaining = np.asarray(split.labels.sum(axis=0))
    row_labels = np.split(split.labels.indices, split.labels.indptr[1:-1])
    held: list[int] = []
    needed, too_large = list[Indices](), list[Indices]()
    # RandomState, unlike Generator, promises the same stream in every NumPy.
    for rows in map(members.__getitem__, np.random.RandomState(seed).permutation(len(members))):
        labels, counts = np.unique(np.concatenate([row_labels[row] for row in rows]), return_counts=True)
        if len(held) + len(rows) > n_rows:
            too_large.append(rows)
        elif spare_labels and (remaining[labels] <= counts).any():
            needed.append(rows)
        else:
            remaining[labels] -= counts
            held += rows.tolist()
        if len(held) == n_rows:
            break
    for rows in needed:
        if len(held) + len(rows) <= n_rows:
            held += rows.tolist()
    leaves_rows = len(too_large) > 1  # the last large group stays to be trained on
    if not held or (may_exceed and leaves_rows and len(held) < n_rows / 2):
        held += min(too_large, key=len).tolist()
    taken = np.sort(held)
    return split.take(np.setdiff1d(np.arange(len(split)), taken)), split.take(taken)


def complete(
    splits: dict[str, Split],
    seed: int = 0,
    n_valid: int | None = None,
    *,
    test_spares_labels: bool = False,
    may_exceed: bool = True,
) -> dict[str, Split]:
    """Take a missing test and validation split from the training rows, a fifth of them each.

    Test rows are chosen without looking at their labels. Rare labels are then as common there as in new data.
    """
    splits = dict(splits)
    share = max(1, round(HELD_OUT_SHARE * len(splits["train"])))
    for name, n_rows, spare_labels in ("test", share, test_spares_labels), ("valid", n_valid or share, True):
        if name not in splits:
            splits["train"], splits[name] = hold_out(
                splits["train"], n_rows, seed, spare_labels=spare_labels, may_exceed=may_exceed
            )
    return splits


def fold_numbers(split: Split, n_folds: int) -> Indices:
    """Each row's fold. The largest groups are placed first, each in the fold that has the fewest rows."""
    members, folds, sizes = split.members(), np.empty(len(split), np.int64), np.zeros(n_folds, np.int64)
    shuffled = map(members.__getitem__, np.random.RandomState(0).permutation(len(members)))
    for rows in sorted(shuffled, key=len, reverse=True):
        folds[rows] = fold = sizes.argmin()
        sizes[fold] += len(rows)
    return folds
