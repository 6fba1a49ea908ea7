"""What each column of a table is, and the typed features that follow from that."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from functools import cache
from typing import Any, Literal

import numpy as np
import pandas as pd

from tune_hmc.data.dataset import Column, Kind, Schema
from tune_hmc.errors import InputError
from tune_hmc.readers.numbers import is_missing, looks_dressed, looks_numeric, read_numbers
from tune_hmc.readers.spec import DatasetSpec
from tune_hmc.readers.table import Table, is_unnamed

_ID_NAME = re.compile(r"(?i:(^|[\s_.-])(id|uuid|guid|key|sku|index))$|^(?i:id)[\s_.-]|[a-z](Id|ID)$")
MIN_ROWS_TO_GUESS, MAX_FEW_VALUES = 10, 20


def infer_schema(table: Table, spec: DatasetSpec, label_columns: Collection[str], notes: list[str]) -> Schema:
    """Take the dataset file's word, and guess the rest. Every guess beyond "a number" goes into `notes`."""
    listed = {"number": spec.number_columns, "category": spec.category_columns, "text": spec.text_columns}
    declared: dict[str, Any] = {table.require(name): kind for kind, names in listed.items() for name in names}
    id_column = table.require(spec.id_column) if spec.id_column else None
    left_out = {*label_columns, *map(table.require, spec.ignore_columns), id_column}
    columns = []
    for name in (name for name in table.cells.columns if name not in left_out):
        kind = declared.get(name) or _guess(table, name)
        if kind == "id":
            notes.append(f"{name!r} looks like an id, so it is not a feature.")
            id_column = id_column or name
        elif kind == "empty":
            notes += [] if is_unnamed(name) else [f"{name!r} is empty, so it is not a feature."]
        else:
            notes += [] if kind == "number" or name in declared else [f"{name!r} is read as {kind}."]
            notes += near_twins(table.texts(name).unique(), f"values of {name!r}") if kind == "category" else []
            is_embedded = kind == "text" and spec.text_features == "sentence"
            columns.append(Column(name=name, kind="sentence" if is_embedded else kind))
    return Schema(
        columns=tuple(columns),
        id_column=id_column,
        label_separator=spec.label_separator,
        decimal=spec.decimal,
        sentence_model=spec.sentence_model if spec.text_features == "sentence" else None,
    )


def near_twins(names: Iterable[str], what: str) -> list[str]:
    """A note on the first two names that differ only in letter case or a final full stop."""
    seen: dict[str, str] = {}
    for name in names:
        if (twin := seen.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)) != name:
            return [f"{twin!r} and {name!r} are taken as two different {what}."]
    return []


def _guess(table: Table, name: str) -> Kind | Literal["id", "empty"]:
    if pd.api.types.is_float_dtype(cells := table.cells[name]) and (cells % 1 > 0).any():
        return "number"
    texts = table.texts(name)
    known = texts[~is_missing(texts)]
    if known.empty:
        return "empty"
    distinct_share = known.nunique() / len(known)
    is_varied = known.nunique() > MAX_FEW_VALUES or (distinct_share > 0.5 and len(known) >= MIN_ROWS_TO_GUESS)
    if (_ID_NAME.search(name) or is_unnamed(name)) and distinct_share > 0.5 and not _has_fractions(known):
        return "id"
    if (looks_numeric(known) | known.str.lower().isin(["true", "false"])).mean() > 0.5:
        return "id" if _counts_rows(known) else "number"
    is_amount = known.str.contains("[%$€£¥]").all()
    if (is_varied or is_amount) and (dressed := looks_dressed(texts)).sum() > len(known) / 2:
        raise table.error(
            position := int((dressed & ~looks_numeric(texts)).argmax()),
            f"{name!r} is {texts.iloc[position]!r}, which is not a plain number. Save it as one, name the column with "
            "--id-column, or list it under `category_columns` or `ignore_columns` in a dataset file",
        )
    if is_varied and known.str.contains(r"\w\W*\s\W*\w").mean() > 0.5 and distinct_share > 0.2:
        return "text"
    return "id" if is_varied and distinct_share > 0.9 else "category"


def _has_fractions(texts: pd.Series) -> bool:
    return bool(texts.str.fullmatch(r"-?\d*[.,]\d+").any())


def _counts_rows(texts: pd.Series) -> bool:
    """Whole numbers, all different, that rise down the table or leave hardly a gap."""
    if len(texts) < MIN_ROWS_TO_GUESS or not texts.is_unique or not texts.str.fullmatch(r"[0-9]{1,18}").all():
        return False
    numbers = texts.astype(np.int64)
    return bool(numbers.is_monotonic_increasing or numbers.max() - numbers.min() < 2 * len(numbers))


def typed_features(table: Table, schema: Schema) -> pd.DataFrame:
    features = {}
    for column in schema.columns:
        if column.kind == "number":
            features[column.name] = read_numbers(table, column.name, schema.decimal).to_numpy(np.float32)
        elif column.kind == "sentence":
            vectors = _sentence_encoder(schema.sentence_model).encode(table.texts(column.name).tolist() or [""])
            coordinates = vectors[: len(table.cells)].astype(np.float32).T
            features |= {f"{column.name}[{index}]": values for index, values in enumerate(coordinates)}
        else:
            features[column.name] = table.texts(column.name).to_numpy()
    return pd.DataFrame(features, index=range(len(table.cells)))


@cache
def _sentence_encoder(model: str) -> Any:
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError as error:
        raise InputError('sentence embeddings need the `text` extra: pip install ".[text]" in the checkout') from error
    try:
        return SentenceTransformer(model)
    except OSError as error:
        raise InputError(f"the sentence model {model!r} could not be loaded: {error}") from error
