"""Parquet. A named index is a column, and a struct's field is the column `outer.inner`."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from tune_hmc.support.files import open_bytes, reading
from tune_hmc.tables.table import as_text, check_rows, column_key

ROWS_AT_ONCE = 50_000


def frames(path: Path, names: list[str]) -> Iterator[pd.DataFrame]:
    from pyarrow import parquet

    with open_bytes(path) as source:
        file = parquet.ParquetFile(source)
        check_rows(path, file.metadata.num_rows)
        class_names = _class_names(file.schema_arrow)
        for batch in file.iter_batches(ROWS_AT_ONCE) if file.metadata.num_rows else [file.read()]:
            frame = _flat(pa.table(batch), set(map(column_key, names))).to_pandas(integer_object_nulls=True)
            frame = frame.reset_index(drop=not any(frame.index.names))
            for column, classes in class_names.items():
                frame[column] = frame[column].astype(object).map(partial(_named, classes), na_action="ignore")
            yield frame


def _flat(table: pa.Table, kept_whole: set[str]) -> pa.Table:
    """A struct that is asked for by its name holds labels."""
    for place, field in enumerate(table.schema):
        if pa.types.is_struct(field.type) and column_key(field.name) not in kept_whole:
            parts = table.select([place]).flatten()
            table = table.remove_column(place)
            for offset, name in enumerate(parts.column_names):
                table = table.add_column(place + offset, name, parts[offset])
            return _flat(table, kept_whole)
    return table


def _class_names(schema: pa.Schema) -> dict[str, list[str]]:
    """Hugging Face stores a ClassLabel column as numbers, and their names in the file's metadata."""
    described = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features") or {}
    found = {}
    for column, feature in described.items():
        inner = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        if column in schema.names and isinstance(inner, dict) and inner.get("_type") == "ClassLabel":
            found[column] = inner["names"]
    return found


def _named(classes: list[str], cell: Any) -> Any:
    """The number -1 stands for no label."""
    if isinstance(cell, np.ndarray | list):
        return [classes[int(number)] for number in cell if number >= 0]
    return classes[int(cell)] if cell >= 0 else None


def as_bytes(frame: pd.DataFrame) -> bytes:
    """A column of objects, which may be of mixed types, is stored as text. Lists and dicts stay what they are."""
    frame = frame.rename(columns=str)
    for place, (_, cells) in enumerate(frame.items()):
        if cells.dtype == object and not all(map(pd.api.types.is_list_like, cells.dropna())):
            frame.isetitem(place, cells.map(as_text, na_action="ignore"))
    with reading("the DataFrame"):
        return bytes(frame.to_parquet(index=False))
