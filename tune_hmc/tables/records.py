"""Rows that come as objects, from a JSON file, a request or Python. A nested key is the column `outer.inner`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import islice
from typing import Any, TypeAlias

import pandas as pd

from tune_hmc.support.errors import InputError
from tune_hmc.support.files import reading
from tune_hmc.tables.table import MAX_COLUMNS, N_LISTED, Table, column_key

Record = Mapping[str, Any]
Rows: TypeAlias = pd.DataFrame | Sequence[Record]
MAX_NESTING = 100
MAX_EMPTY_CELLS = 200_000_000


def flattened(records: Iterable[Record], names: Iterable[str]) -> Iterator[dict[str, Any]]:
    """An object that is one of `names` stays whole. A null stands for all the `names` within it."""
    key_of = cache(column_key)
    asked = set(map(key_of, names))
    within: dict[str, list[str]] = {}
    for name in asked:
        for place in (place for place, character in enumerate(name) if character == "."):
            within.setdefault(name[:place], []).append(name[place:])

    def cells(record: Record, prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
        if depth > MAX_NESTING:
            raise ValueError(f"the objects under {prefix[:80]!r} are nested deeper than the limit of {MAX_NESTING}")
        for key, value in record.items():
            name = f"{prefix}{key}"
            if isinstance(value, dict) and key_of(name) not in asked:
                yield from cells(value, f"{name}.", depth + 1)
            elif value is None and within and key_of(name) not in asked and key_of(name) in within:
                yield from ((name + inner, None) for inner in within[key_of(name)])
            else:
                yield name, value

    return (dict(cells(record, "", 1)) for record in records)


def frame_of(rows: list[dict[str, Any]]) -> pd.DataFrame:
    """Cells keep their type, so that a long id loses no digit."""
    n_keys = len({key for row in rows for key in row})
    if n_keys > MAX_COLUMNS or n_keys * len(rows) - sum(map(len, rows)) > MAX_EMPTY_CELLS:
        raise ValueError(
            f"{len(rows):,} rows have {n_keys:,} different keys; the limits are {MAX_COLUMNS:,} columns and "
            f"{MAX_EMPTY_CELLS:,} missing keys in all. Give values that vary as values, and not as keys"
        )
    return pd.DataFrame(rows, dtype=object)


def table_of(rows: Rows, names: Sequence[str], source: str = "the DataFrame") -> Table:
    """A DataFrame keeps its index and all its columns. Of dicts, only `names` are taken, whatever else they have."""
    is_frame = isinstance(rows, pd.DataFrame)
    if not (is_frame or (isinstance(rows, Sequence) and all(isinstance(row, Mapping) for row in rows))):
        raise InputError(f"the rows must be a DataFrame or a list of dicts, and are a {type(rows).__name__}")
    with reading(source):
        frame = _without_nested_columns(rows, names) if is_frame else frame_of(named_cells(rows, names))
    return Table.of_frame(frame, source)


def named_cells(records: Sequence[Record], names: Sequence[str]) -> list[dict[str, Any]]:
    """Those of `names`, in their spelling. The first row keeps a few others, by which an error says what it has."""
    by_key = {column_key(name): name for name in names}
    exact = set(names)
    name_of = cache(lambda key: key if key in exact else by_key.get(column_key(key)))
    rows: list[dict[str, Any]] = []
    for row in flattened(records, names):
        others = {} if rows else dict(islice((cell for cell in row.items() if not name_of(cell[0])), N_LISTED))
        rows.append({name: value for key, value in row.items() if (name := name_of(key))} | others)
    return rows


def _without_nested_columns(frame: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    places = (place for place, kind in enumerate(frame.dtypes) if kind == "object")
    nested = [place for place in places if any(isinstance(cell, dict) for cell in frame.iloc[:, place].dropna()[:1])]
    if not nested:
        return frame
    objects = frame.iloc[:, nested]
    inner = frame_of(list(flattened(objects.where(objects.notna(), None).to_dict("records"), names)))
    return pd.concat([frame.drop(columns=objects.columns), inner.set_axis(frame.index)], axis=1)
