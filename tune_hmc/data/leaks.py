"""Ways in which held-out rows are not new to a model: several rows of one item, copies, and near copies."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from tune_hmc.data.dataset import Schema, Split
from tune_hmc.data.near_copies import near_copies
from tune_hmc.data.taxonomy import Indices, Taxonomy
from tune_hmc.data.telltales import item_columns
from tune_hmc.support.errors import InputError
from tune_hmc.support.formatting import counted

MIN_DISTINCT_ROWS, MIN_DISTINCT_SHARE = 20, 0.1  # with fewer, equal features are chance, and no copies
HASHED_ROWS = 8192  # at once. As Python's strings, long texts take several times their size
FEW_CORRECTIONS = 0.25  # of the items


def group_rows(
    splits: dict[str, Split],
    keys: dict[str, pd.DataFrame],
    notes: list[str],
    schema: Schema | None = None,
    *,
    keeps_to_time: bool = True,
) -> dict[str, Split]:
    """Make an item's rows one, and group the rows that must stay together. Near copies do if the `schema` is given.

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
    time_decides = keeps_to_time and splits["train"].times is not None
    if _repeat_by_chance(ties["features"]) or time_decides:
        ties["features"] = ""
    if schema and not time_decides:
        ties["near"] = _variants(list(splits.values()), schema)
    notes += _overlaps(ties)
    # An id ties rows within a file only, as each file may count from 1.
    if "id" in ties:
        ties["id"] = (ties.index.get_level_values(0) + ":" + ties["id"]).where(ties["id"] != "", "")
    groups = pd.Series(_components(len(ties), [_links(column) for _, column in ties.items()]), ties.index)
    return {name: replace(split, groups=groups.loc[name].to_numpy()) for name, split in splits.items()}


def _variants(splits: list[Split], schema: Schema) -> Indices:
    """A number that near copies share, and so do the rows of one item."""
    n_rows = sum(map(len, splits))

    def whole(name: str) -> pd.Series:
        return pd.concat([split.features[name] for split in splits], ignore_index=True)

    links = [_links(whole(name)) for name in item_columns(splits[0])]
    texts = {column.name: whole(column.name) for column in schema.columns if re.match("text|sentence", column.kind)}
    if texts := {name: cells for name, cells in texts.items() if not _repeat_by_chance(cells[cells != ""])}:
        links.append(near_copies(pd.DataFrame(texts)))
    return _components(n_rows, links)


def _repeat_by_chance(contents: pd.Series) -> bool:
    return bool(contents.nunique() < max(MIN_DISTINCT_ROWS, MIN_DISTINCT_SHARE * len(contents)))


def row_digests(split: Split, schema: Schema) -> NDArray[np.int64]:
    """Of each row's features and time. They are the same on any machine, however the row's file was spelt."""
    if len(split) > HASHED_ROWS:
        parts = np.array_split(np.arange(len(split)), math.ceil(len(split) / HASHED_ROWS))
        return np.concatenate([row_digests(split.take(rows), schema) for rows in parts])
    columns = {} if split.times is None else {"": pd.Series(split.times)}
    known = set(schema.names)  # a refit may have more
    names = (name for name in split.features.columns if name in known or name.rpartition("[")[0] in known)
    for name, column in schema.columns_of(names).items():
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


def id_digests(split: Split) -> NDArray[np.int64]:
    """There are none unless each id names one row."""
    ids = pd.Series(split.ids if split.ids is not None and split.ids.dtype == object else [], dtype=str).str.strip()
    digests = np.asarray(pd.util.hash_pandas_object(ids, index=False)).view(np.int64)
    return np.where(ids == "", 0, digests) if ids[ids != ""].is_unique else digests[:0]


def are_row_numbers(ids: Any) -> bool:
    """Each month's export may count its rows from 0 or 1 again."""
    numbers = pd.to_numeric(pd.Series(ids), errors="coerce")
    return bool(numbers.notna().all() and numbers.min() <= 1 and numbers.max() < 2 * len(numbers))


def add_rows(splits: dict[str, Split], keys: dict[str, pd.DataFrame], added: Split, added_keys: pd.DataFrame) -> int:
    """To the training split. An item that comes again replaces its earlier rows, whose number is given.

    An item is known by its id, or by its id and its features where the ids alone do not tell.
    """
    n_rows = sum(map(len, splits.values()))
    for name in [name for name in splits if "id" in keys[name] and "id" in added_keys]:
        earlier = pd.DataFrame({"id": keys[name]["id"], "content": _contents(splits[name])})
        later = pd.DataFrame({"id": added_keys["id"], "content": _contents(added)})
        if earlier[earlier["id"] != ""].drop_duplicates()["id"].is_unique and not are_row_numbers(later["id"]):
            is_again = earlier["id"].isin(later["id"]).to_numpy()
        else:
            is_again = pd.MultiIndex.from_frame(earlier).isin(pd.MultiIndex.from_frame(later))
        is_kept = ~is_again | (earlier["id"] == "").to_numpy()
        splits[name] = splits[name].take(np.flatnonzero(is_kept))
        keys[name] = keys[name][is_kept].reset_index(drop=True)
    n_replaced = n_rows - sum(map(len, splits.values()))
    splits["train"] += added
    keys["train"] = pd.concat([keys["train"], added_keys], ignore_index=True).fillna("")
    return n_replaced


def _contents(split: Split) -> Indices:
    """A number that equal rows of features share."""
    hashed = {}
    for name, column in split.features.select_dtypes(exclude="number").items():
        codes, distinct = pd.factorize(column)
        hashed[name] = np.fromiter(map(hash, distinct.to_numpy(object)), np.int64)[codes]
    return np.asarray(pd.util.hash_pandas_object(split.features.assign(**hashed), index=False)).astype(np.int64)


def merged(split: Split, keys: pd.DataFrame) -> tuple[Split, pd.DataFrame]:
    """Rows with the same id and features become one, with the labels of all."""
    if keys["id"].is_unique:
        return split, keys
    items = _items(split, keys["id"])
    firsts = np.unique(items, return_index=True)[1]
    labels = sparse.csr_array((np.ones(len(split), bool), (items, np.arange(len(split))))) @ split.labels
    labels.sort_indices()
    return replace(split.take(firsts), labels=labels), keys.iloc[firsts].reset_index(drop=True)


def _items(split: Split, ids: pd.Series) -> Indices:
    without_id = np.where(ids == "", np.arange(len(split)), -1)
    return np.asarray(pd.MultiIndex.from_arrays([ids, _contents(split), without_id]).factorize()[0])


def check_corrections(split: Split, keys: pd.DataFrame, taxonomy: Taxonomy) -> None:
    """A few items that come again at the end, with another label, may be corrections or may have two labels."""
    if "id" not in keys or keys["id"].is_unique or taxonomy.n_branches(split.labels).max() > 1:
        return
    items = _items(split, keys["id"])
    repeats = np.flatnonzero(pd.Series(items).duplicated())
    firsts = np.unique(items, return_index=True)[1][items[repeats]]
    differs = np.diff((split.labels[repeats] != split.labels[firsts]).indptr) > 0
    if 0 < differs.sum() < FEW_CORRECTIONS * items.max() and np.median((repeats - firsts)[differs]) > 1:
        raise InputError(
            f"{counted(int(differs.sum()), 'row')} come again with other labels, first the id "
            f"{keys['id'].iloc[repeats[differs][0]]!r}, while all other items have one path. If these are corrections, "
            "delete the earlier rows, or give the later ones to `refit --add`. If an item has both labels, sort the "
            "file by its ids"
        )


def _overlaps(ties: pd.DataFrame) -> Iterator[str]:
    names = list(ties.index.unique(0))
    if "near" in ties:  # the identical ones are counted apart
        ties = ties.assign(near=ties["near"].where(~ties["features"].duplicated() | (ties["features"] == ""), ""))
    kinds = {"features": "identical features", "near": "nearly the same text", "id": "the same id"}
    for column, what in (kinds | {"group": "the same group"}).items():
        known = {name: ties.loc[name, column].pipe(lambda keys: keys[keys != ""]) for name in names if column in ties}
        if known and column != "group" and len(names) < 3 and (n_copies := int(known["train"].duplicated().sum())):
            may_be_items = column == "features" and "id" not in ties
            remedy = " If they are one item's labels, name its id with --id-column." if may_be_items else ""
            yield f"Training rows with {what} as an earlier one: {n_copies:,}. They stay in its split.{remedy}"
        for first, second in combinations(known if column != "id" else (), 2):
            if n_shared := int(known[second].isin(known[first]).sum()):
                yield (
                    f"The splits overlap: {counted(n_shared, 'row')} of {second} and some of {first} have {what}, "
                    "which flatters the scores."
                )


def _links(keys: pd.Series) -> Indices:
    """[2, pairs]: each row that has a key, and the first row with that key."""
    codes = pd.factorize(keys)[0]
    rows = np.flatnonzero(keys != "")
    return np.stack([rows, np.unique(codes, return_index=True)[1][codes[rows]]])


def _components(n_rows: int, links: list[Indices]) -> Indices:
    """Rows that are linked, directly or through others, get one number."""
    pairs = np.concatenate([np.zeros((2, 0), np.int64), *links], axis=1)
    graph = sparse.coo_array((np.ones(pairs.shape[1]), pairs), shape=(n_rows, n_rows))
    return np.asarray(connected_components(graph, directed=False)[1], np.int64)
