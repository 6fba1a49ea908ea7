"""Seeded splits for data that come without a validation or a test split."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from tune_hmc.data.dataset import Dataset, Split
from tune_hmc.data.taxonomy import Indices
from tune_hmc.errors import InputError

HELD_OUT_SHARE = 0.2
SPLITS = ("train", "valid", "test")


def hold_out(
    split: Split,
    n_rows: int,
    seed: int = 0,
    *,
    spare_labels: bool = True,
    may_exceed: bool = True,
    whole_times: bool = True,
) -> tuple[Split, Split]:
    """Split off about `n_rows` rows in whole groups: random ones, or the latest if the rows have times.

    With `spare_labels`, a label's last rows are taken only if the others do not suffice. With `may_exceed`, a group
    that is too large is taken if the others make up less than half of `n_rows`. With `whole_times`, the rows of one
    time stay together.
    """
    if not 0 < n_rows < len(split):
        raise InputError("there are too few rows to train on some and score on the others")
    if split.n_groups < 2:
        raise InputError("its rows are all of one group, which cannot be split")
    if split.times is not None:
        return _hold_out_latest(split, n_rows, whole_times)
    remaining = np.bincount(split.labels.indices, minlength=split.labels.shape[1]).tolist()
    indices = split.labels.indices.tolist() if spare_labels else []
    ends = split.labels.indptr.tolist()
    held: list[int] = []
    needed = list[list[int]]()
    too_large = list[list[int]]()
    for rows in _shuffled_groups(split, seed):
        if len(held) + len(rows) > n_rows:
            too_large.append(rows)
        elif not spare_labels or _take(
            remaining, [label for row in rows for label in indices[ends[row] : ends[row + 1]]]
        ):
            held += rows
        else:
            needed.append(rows)
        if len(held) == n_rows:
            break
    for rows in needed:
        if len(held) + len(rows) <= n_rows:
            held += rows
    leaves_rows = len(too_large) > 1  # the last large group stays to be trained on
    if not held or (may_exceed and leaves_rows and len(held) < n_rows / 2):
        held.extend(sorted(too_large, key=len)[0])
    taken = np.sort(held)
    return split.take(np.delete(np.arange(len(split)), taken)), split.take(taken)


def _hold_out_latest(split: Split, n_rows: int, whole_times: bool) -> tuple[Split, Split]:
    steps = _steps_in_time(split, whole_times=whole_times)
    n_from = np.bincount(steps)[::-1].cumsum()[::-1][1:]  # the rows from the second step on, the third, and so on
    if not len(n_from):
        raise InputError("too many of its rows have the same time to hold out later ones; leave out --time-column")
    nearest = 1 + int(np.abs(n_from - n_rows).argmin())
    first = nearest if whole_times else max(1, int((n_from >= n_rows).sum()))
    return split.take(np.flatnonzero(steps < first)), split.take(np.flatnonzero(steps >= first))


def _steps_in_time(split: Split, *, whole_times: bool = True) -> Indices:
    """Each row's rank by time. A group is as old as its first row, so that training has seen no held-out item."""
    assert split.times is not None
    rows, starts = split.by_group()
    times = np.minimum.reduceat(split.times[rows], starts[:-1])
    ranks = np.unique(times, return_inverse=True)[1] if whole_times else times.argsort(kind="stable").argsort()
    steps = np.empty(len(split), np.int64)
    steps[rows] = np.repeat(ranks, np.diff(starts))
    return steps


def _shuffled_groups(split: Split, seed: int) -> Iterator[list[int]]:
    rows, starts = (array.tolist() for array in split.by_group())
    # RandomState, unlike Generator, promises the same stream in every NumPy.
    for group in np.random.RandomState(seed).permutation(len(starts) - 1).tolist():
        yield rows[starts[group] : starts[group + 1]]


def _take(remaining: list[int], labels: list[int]) -> bool:
    """Count these uses of labels off, unless that would leave one with no row."""
    for label in labels:
        remaining[label] -= 1
    if all(map(remaining.__getitem__, labels)):
        return True
    for label in labels:
        remaining[label] += 1
    return False


def draw_splits(
    given: dict[str, Split],
    seed: int = 0,
    n_valid: int | None = None,
    *,
    test_spares_labels: bool = False,
    may_exceed: bool = True,
    whole_times: bool = True,
) -> Indices:
    """For each training row, the place of its split in `SPLITS`. A missing split takes a fifth of those rows.

    Test rows are chosen without looking at their labels. Rare labels are then as common there as in new data.
    """
    drawn = np.zeros(len(given["train"]), np.int64)
    left = replace(given["train"], features=pd.DataFrame({"row": np.arange(len(drawn))}))
    share = max(1, round(HELD_OUT_SHARE * len(drawn)))
    for name, n_rows, spare_labels in ("test", share, test_spares_labels), ("valid", n_valid or share, True):
        if name not in given:
            rules = {"spare_labels": spare_labels, "may_exceed": may_exceed, "whole_times": whole_times}
            left, held = hold_out(left, n_rows, seed, **rules)
            drawn[held.features["row"]] = SPLITS.index(name)
    return drawn


def divided(given: dict[str, Split], drawn: Indices) -> dict[str, Split]:
    places = np.unique(drawn) if drawn.any() else ()
    return given | {SPLITS[place]: given["train"].take(np.flatnonzero(drawn == place)) for place in places}


def complete(given: dict[str, Split], seed: int = 0) -> dict[str, Split]:
    return divided(given, draw_splits(given, seed))


def folds_of(dataset: Dataset, n_folds: int) -> Indices:
    """The fold of each training and validation row."""
    return dataset.folds[n_folds] if n_folds in dataset.folds else fold_numbers(dataset.train + dataset.valid, n_folds)


def fold_numbers(split: Split, n_folds: int) -> Indices:
    """Each row's fold. The largest groups are placed first, each in the fold that has the fewest rows.

    Rows with times make successive folds. The earliest rows are in none, and get the number `n_folds`.
    """
    if split.times is not None:
        steps = _steps_in_time(split)
        sizes = np.bincount(steps)
        periods = (sizes.cumsum() - sizes) * (n_folds + 1) // len(split)
        if len(set(periods)) <= n_folds:
            raise InputError(f"too many of its rows have the same time to make {n_folds} folds that follow each other")
        return np.asarray((periods[steps] - 1) % (n_folds + 1), np.int64)
    folds = np.empty(len(split), np.int64)
    sizes = np.zeros(n_folds, np.int64)
    for rows in sorted(_shuffled_groups(split, seed=0), key=len, reverse=True):
        folds[rows] = fold = sizes.argmin()
        sizes[fold] += len(rows)
    return folds
