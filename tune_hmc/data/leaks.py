"""Ways in which held-out rows are not new to a model: several rows of one item, copies, and telltale features."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from tune_hmc.data.dataset import Schema, Split
from tune_hmc.data.taxonomy import Indices
from tune_hmc.support.formatting import counted

MIN_DISTINCT_ROWS, MIN_DISTINCT_SHARE = 20, 0.1  # with fewer, equal features are chance, and no copies
SAMPLED_ROWS = 5000
HASHED_ROWS = 8192  # at once. As Python's strings, long texts take several times their size
MIN_TELLING_ROWS = 10
MAX_TELLING_VALUES = 0.8  # per row; a column with more can neither decide the labels nor follow from them
NEARLY_ALWAYS = 0.98
MAX_BY_CHANCE = 0.9


def group_rows(
    splits: dict[str, Split], keys: dict[str, pd.DataFrame], notes: list[str], *, keeps_to_time: bool = True
) -> dict[str, Split]:
    """Make an item's rows one, and group the rows that must stay together.

    `keys` has, for each split, the columns `id` and `group` where the data have them; "" is no value.
    """
    splits = dict(splits)
    keys = dict(keys)
    for name in [name for name in splits if "id" in keys[name]]:
        n_rows = len(splits[name])
        splits[name], keys[name] = merged(splits[name], keys[name])
        if len(splits[name]) < n_rows:
            notes.append(
                f"{name}: rows with the same id and features are one item; {n_rows:,} make {len(splits[name]):,}."
            )
    ties = pd.concat([keys[name].assign(features=_contents(splits[name])) for name in splits], keys=splits)
    # What comes again at a later time will also come again in use, so it is fair to test on.
    if _repeat_by_chance(ties["features"]) or (keeps_to_time and splits["train"].times is not None):
        ties["features"] = ""
    notes += _overlaps(ties)
    # An id ties rows within a file only, as each file may count from 1.
    if "id" in ties:
        ties["id"] = (ties.index.get_level_values(0) + ":" + ties["id"]).where(ties["id"] != "", "")
    groups = pd.Series(_components(ties), ties.index)
    return {name: replace(split, groups=groups.loc[name].to_numpy()) for name, split in splits.items()}


def _repeat_by_chance(contents: pd.Series) -> bool:
    return bool(contents.nunique() < max(MIN_DISTINCT_ROWS, MIN_DISTINCT_SHARE * len(contents)))


def row_digests(split: Split, schema: Schema) -> NDArray[np.int64]:
    """Of each row's features and time. They are the same on any machine, however the row's file was spelt."""
    if len(split) > HASHED_ROWS:
        parts = np.array_split(np.arange(len(split)), math.ceil(len(split) / HASHED_ROWS))
        return np.concatenate([row_digests(split.take(rows), schema) for rows in parts])
    columns = {} if split.times is None else {"": pd.Series(split.times)}
    for name, column in schema.columns_of(split.features.columns).items():
        values = split.features[name].reset_index(drop=True)
        if column.kind == "sparse":
            columns[name] = values.map(lambda row: row.indices + row.values)
        elif values.dtype.kind != "f":
            columns[name] = values.astype(object)
        elif "sentence" not in column.kind:  # the last bits of an embedding vary
            columns[name] = values.astype(np.float32).fillna(np.inf) + np.float32(0)  # which makes -0 into 0
    frame = pd.DataFrame(columns, range(len(split)))
    return np.asarray(pd.util.hash_pandas_object(frame, index=False) if columns else [], np.uint64).view(np.int64)


def telling_digests(split: Split, schema: Schema) -> NDArray[np.int64]:
    """The distinct ones. There are none where so many rows are equal that a new row may well equal one of them."""
    digests = row_digests(split, schema)
    return digests[:0] if _repeat_by_chance(pd.Series(digests)) else np.unique(digests)


def add_rows(splits: dict[str, Split], keys: dict[str, pd.DataFrame], added: Split, added_keys: pd.DataFrame) -> None:
    """To the training split. An item that comes again, by its id and its features, has only its later labels."""
    if "id" in added_keys:
        again = pd.MultiIndex.from_arrays([added_keys["id"], _contents(added)])
        for name in [name for name in splits if "id" in keys[name]]:
            ids = keys[name]["id"]
            is_kept = ~pd.MultiIndex.from_arrays([ids, _contents(splits[name])]).isin(again) | (ids == "").to_numpy()
            splits[name] = splits[name].take(np.flatnonzero(is_kept))
            keys[name] = keys[name][is_kept].reset_index(drop=True)
    splits["train"] += added
    keys["train"] = pd.concat([keys["train"], added_keys], ignore_index=True).fillna("")


def _contents(split: Split) -> Indices:
    """A number that equal rows of features share."""
    hashed = {}
    for name, column in split.features.select_dtypes(exclude="number").items():
        codes, distinct = pd.factorize(column)
        hashed[name] = np.fromiter(map(hash, distinct.to_numpy(object)), np.int64)[codes]
    return np.asarray(pd.util.hash_pandas_object(split.features.assign(**hashed), index=False)).astype(np.int64)


def merged(split: Split, keys: pd.DataFrame) -> tuple[Split, pd.DataFrame]:
    """Rows with the same id and features become one, with the labels of all."""
    rows = np.arange(len(split))
    if keys["id"].is_unique:
        return split, keys
    items = pd.MultiIndex.from_arrays([keys["id"], _contents(split), np.where(keys["id"] == "", rows, -1)]).factorize()[
        0
    ]
    firsts = np.unique(items, return_index=True)[1]
    labels = sparse.csr_array((np.ones(len(rows), bool), (items, rows))) @ split.labels
    labels.sort_indices()
    return replace(split.take(firsts), labels=labels), keys.iloc[firsts].reset_index(drop=True)


def _overlaps(ties: pd.DataFrame) -> Iterator[str]:
    names = list(ties.index.unique(0))
    for column, what in {"features": "identical features", "id": "the same id", "group": "the same group"}.items():
        known = {name: ties.loc[name, column].pipe(lambda keys: keys[keys != ""]) for name in names if column in ties}
        if known and column != "group" and len(names) < 3 and (n_copies := int(known["train"].duplicated().sum())):
            remedy = " If they are one item's labels, name its id with --id-column." if "id" not in ties else ""
            yield f"Training rows with {what} as an earlier one: {n_copies:,}. They stay in its split.{remedy}"
        for first, second in combinations(known if column != "id" else (), 2):
            if n_shared := int(known[second].isin(known[first]).sum()):
                yield (
                    f"The splits overlap: {counted(n_shared, 'row')} of {second} and some of {first} have {what}, "
                    "which flatters the scores."
                )


def _components(ties: pd.DataFrame) -> Indices:
    """Rows that share any key, directly or through others, get one number."""
    rows = np.arange(len(ties))
    links = []
    for _, column in ties.items():
        codes = pd.factorize(column)[0]
        firsts = np.unique(codes, return_index=True)[1]
        links.append(np.where(column == "", rows, firsts[codes]))
    graph = sparse.coo_array(
        (np.ones(len(rows) * len(links)), (np.tile(rows, len(links)), np.concatenate(links))), shape=(len(rows),) * 2
    )
    return np.asarray(connected_components(graph, directed=False)[1], np.int64)


def telltales(split: Split) -> list[str]:
    """The features that follow from a row's labels, or from which these follow."""
    rows, starts = split.by_group()
    firsts = rows[starts[:-1]]
    sample = split.take(np.random.RandomState(0).permutation(firsts)[:SAMPLED_ROWS])
    label_sets = np.split(sample.labels.indices, sample.labels.indptr[1:-1])
    labels = pd.factorize(np.array([labels.tobytes() for labels in label_sets], object))[0]
    columns = ((name, pd.factorize(column, use_na_sentinel=False)[0]) for name, column in sample.features.items())
    repeating = ((name, codes) for name, codes in columns if codes.max() < MAX_TELLING_VALUES * len(codes))
    return [name for name, codes in repeating if _decides(codes, labels) or _decides(labels, codes)]


def telltale_note(columns: Sequence[str]) -> str:
    found = ", ".join(map(repr, columns[:5])) + ", ..." * (len(columns) > 5)
    return (
        f"The labels are given away by {found}. If new rows will not have such a column, name it in --ignore-columns, "
        "or as a level in --label-column. If they will, name it in --keep-columns."
    )


def _decides(causes: Indices, effects: Indices) -> bool:
    """Whether two rows with one cause nearly always have one effect, and any two rows do not."""

    def n_pairs(codes: Indices) -> int:
        counts = np.bincount(pd.factorize(codes)[0])
        return int(counts @ (counts - 1))

    if np.count_nonzero(np.bincount(causes)[causes] > 1) < max(MIN_TELLING_ROWS, len(causes) / 2):
        return False
    is_varied = n_pairs(effects) <= MAX_BY_CHANCE * len(effects) * (len(effects) - 1)
    return is_varied and n_pairs(causes * len(effects) + effects) >= NEARLY_ALWAYS * n_pairs(causes)
