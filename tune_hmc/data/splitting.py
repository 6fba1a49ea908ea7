"""Seeded splits for data that come without a validation or a test split."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from tune_hmc.data.dataset import Dataset, Split
from tune_hmc.data.taxonomy import Indices
from tune_hmc.support.errors import InputError

HELD_OUT_SHARE = 0.2
SPLITS = ("train", "valid", "test")


def held_out_rows(split: Split, n_rows: int, *, seed: int, spare_labels: bool = False) -> Indices:
    """About `n_rows` rows, in whole groups: random ones, or the latest if they have times.

    They are chosen without looking at their labels, so rare and unknown labels are as common there as in new data.
    """
    if not 0 < n_rows < len(split):
        raise InputError("there are too few rows to train on some and score on the others")
    if split.n_groups < 2:
        raise InputError("its rows are all of one group, which cannot be split")
    if split.times is not None:
        return _latest_rows(split, n_rows)
    held, too_large = fitting_groups(split, n_rows, seed, spare_labels=spare_labels)
    leaves_rows = len(too_large) > 1  # the last large group stays to be trained on
    if not held or (leaves_rows and len(held) < n_rows / 2):
        held += sorted(too_large, key=len)[0]
    return np.sort(held)


def as_for_benchmarks(split: Split, n_rows: int, name: str, *, seed: int) -> Indices:
    """Their published results rest on validation rows that leave each label a training row."""
    return held_out_rows(split, n_rows, seed=seed, spare_labels=name == "valid")


def fitting_groups(split: Split, n_rows: int, seed: int, *, spare_labels: bool) -> tuple[list[int], list[list[int]]]:
    """The rows of random groups, `n_rows` at most, and the groups that were too large.

    With `spare_labels`, a label's last rows are taken only if the others do not suffice.
    """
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
    return held, too_large


def _latest_rows(split: Split, n_rows: int) -> Indices:
    steps = _steps_in_time(split)
    n_from = np.bincount(steps)[::-1].cumsum()[::-1][1:]  # the rows from the second step on, the third, and so on
    if not len(n_from):
        raise InputError("too many of its rows have the same time to hold out later ones; leave out --time-column")
    return np.flatnonzero(steps > np.abs(n_from - n_rows).argmin())


def _steps_in_time(split: Split) -> Indices:
    """Each row's rank by time. A group is as old as its first row, so that training has seen no held-out item."""
    assert split.times is not None
    rows, starts = split.by_group()
    times = np.minimum.reduceat(split.times[rows], starts[:-1])
    ranks = np.unique(times, return_inverse=True)[1]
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
    given: dict[str, Split], hold_out: Callable[[Split, int, str], Indices], n_valid: int | None = None
) -> Indices:
    """For each training row, the place of its split in `SPLITS`. A missing split takes a fifth of those rows."""
    drawn = np.zeros(len(given["train"]), np.int64)
    rows = replace(given["train"], features=pd.DataFrame(index=range(len(drawn))))
    share = max(1, round(HELD_OUT_SHARE * len(drawn)))
    for name, n_rows in ("test", share), ("valid", n_valid or share):
        if name not in given:
            left = np.flatnonzero(drawn == 0)
            drawn[left[hold_out(rows.take(left), n_rows, name)]] = SPLITS.index(name)
    return drawn


def divided(given: dict[str, Split], drawn: Indices) -> dict[str, Split]:
    places = np.unique(drawn) if drawn.any() else ()
    return given | {SPLITS[place]: given["train"].take(np.flatnonzero(drawn == place)) for place in places}


def complete(given: dict[str, Split], seed: int = 0) -> dict[str, Split]:
    """The splits of a built-in dataset."""
    return divided(given, draw_splits(given, partial(as_for_benchmarks, seed=seed)))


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
