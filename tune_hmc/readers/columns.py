"""What each column of a training table is: a number, a category, a text, an id."""

import re
import statistics
import unicodedata
from collections.abc import Iterable
from typing import Literal

import numpy as np
import pandas as pd

from tune_hmc.data.dataset import Column, Kind, Labelling, Schema
from tune_hmc.data.scripts import UNSPACED
from tune_hmc.data.sparse_rows import SparseRow
from tune_hmc.readers.spec import DatasetSpec
from tune_hmc.tables.numbers import (
    MISSING,
    NUMBER,
    decimal_mark,
    is_missing,
    looks_dressed,
    looks_numeric,
    marked_cells,
)
from tune_hmc.tables.table import Table, as_text, is_saved_index, is_unnamed
from tune_hmc.tables.vectors import as_vector

_ID_NAME = re.compile(r"(?i:(^|[\s_.-])(id|uuid|guid|key|sku|index))$|^(?i:id)[\s_.-]|[a-z](Id|ID)$")
_WORDS = re.compile(rf"\w\W*\s\W*\w|[{UNSPACED}]{{4}}")
_OF_TEXT: dict[str, Kind] = {"tfidf": "text", "sentence": "sentence", "both": "text and sentence"}
MIN_ROWS_TO_GUESS = 10
MAX_FEW_VALUES = 20
SAMPLED_CELLS = 30
GUESSED_CELLS = 2000
GUESSED_CHARACTERS = 200


def infer_schema(table: Table, spec: DatasetSpec, labelling: Labelling, notes: list[str]) -> Schema:
    """Take the dataset file's word, and guess the rest. Every guess beyond "a number" goes into `notes`."""
    declared = {table.require(name): kind for name, kind in spec.declared_kinds.items()}
    id_column = table.require(spec.id_column) if spec.id_column else None
    others = filter(
        None, [*labelling.columns, *labelling.indicators, *spec.ignore_columns, spec.group_column, spec.time_column]
    )
    left_out = {*map(table.require, others), id_column}
    names = [name for name in table.cells.columns if name not in left_out]
    columns = []
    for name in names:
        kind = declared.get(name) or _guess(table, name, names)
        if kind == "index":
            notes.append(f"{name!r} looks like a saved index, so it is not a feature.")
            id_column = id_column or (name if table.cells[name].is_unique else None)
        elif kind == "id":
            notes.append(f"{name!r} looks like an id, so it is not a feature.")
            id_column = id_column or name
        elif kind == "empty":
            notes += [] if is_unnamed(name) else [f"{name!r} is empty, so it is not a feature."]
        else:
            notes += [] if kind in ("number", "sparse") or name in declared else [f"{name!r} is read as {kind}."]
            notes += near_twins(table.texts(name).unique(), f"values of {name!r}") if kind == "category" else []
            width = _usual_width(table.cells[name]) if kind == "vector" else 1
            columns.append(
                Column(name=name, kind=_OF_TEXT[spec.text_features] if kind == "text" else kind, width=width)
            )
    numbers = (column.name for column in columns if column.kind == "number" and table.delimiter)
    marked = next((name for name in numbers if marked_cells(table.strings(name))), None)
    return Schema(
        columns=tuple(columns),
        id_column=id_column,
        label_separator=spec.label_separator or "|",
        decimal=spec.decimal,
        trained_decimal=decimal_mark(table, marked, spec.decimal) if marked else None,
        sentence_model=spec.sentence_model if spec.text_features != "tfidf" else None,
        labelling=labelling,
    )


def near_twins(names: Iterable[str], what: str) -> list[str]:
    """A note on the first two names that differ only in letter case or a final full stop."""
    seen: dict[str, str] = {}
    for name in names:
        if (twin := seen.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)) != name:
            return [f"{twin!r} and {name!r} are taken as two different {what}."]
    return []


def _guess(table: Table, name: str, features: list[str]) -> Kind | Literal["id", "index", "empty"]:
    cells = table.cells[name]
    if isinstance(cells.iloc[0], SparseRow):
        return "sparse"
    if _is_plainly_a_number(cells, name):
        return "number"
    if pd.api.types.is_float_dtype(cells) and (cells % 1 > 0).any():
        return "number"
    if _usual_width(cells) > 1:
        return "vector"
    texts = table.texts(name)
    known = texts[~is_missing(texts)]
    if known.empty:
        return "empty"
    distinct_share = known.nunique() / len(known)
    is_varied = known.nunique() > MAX_FEW_VALUES or (distinct_share > 0.5 and len(known) >= MIN_ROWS_TO_GUESS)
    every_known = known
    known = known.iloc[:: max(1, len(known) // GUESSED_CELLS)].str[:GUESSED_CHARACTERS]
    if is_saved_index(name) and known.str.fullmatch(r"\d+").all():
        return "index"
    is_named_id = (_ID_NAME.search(name) or is_unnamed(name)) and not _has_fractions(known)
    if is_named_id and (distinct_share > 0.5 or (is_varied and _repeats_with_its_row(table, name, features))):
        return "id"
    if (looks_numeric(known) | known.str.lower().isin(["true", "false"])).mean() > 0.5:
        return "id" if _counts_rows(every_known) else "number"
    is_amount = known.str.contains("[%$€£¥]").all()
    if (is_varied or is_amount) and looks_dressed(known).mean() > 0.5:
        texts = texts.str[:GUESSED_CHARACTERS]
        raise table.error(
            position := int((looks_dressed(texts) & ~looks_numeric(texts)).argmax()),
            f"{name!r} is {texts.iloc[position]!r}, which is not a plain number. Save it as one, leave it out with "
            "--ignore-columns, name it with --id-column or --time-column, or list it under `category_columns` in a "
            "dataset file",
        )
    if is_varied and known.str.contains(_WORDS).mean() > 0.5 and (distinct_share > 0.2 or known.str.len().mean() > 40):
        return "text"
    return "id" if is_varied and distinct_share > 0.9 else "category"


def _is_plainly_a_number(cells: pd.Series, name: str) -> bool:
    """Most columns are, and a few of their cells tell so."""
    sample = map(as_text, cells.array[:: max(1, len(cells) // SAMPLED_CELLS)].tolist())
    known = [text for text in sample if text.lower() not in MISSING]
    if len(known) < MIN_ROWS_TO_GUESS or not all(map(NUMBER.fullmatch, known)):
        return False
    if any(re.fullmatch(r"-?\d*[.,]\d+", text) for text in known):
        return True
    if _ID_NAME.search(name) or is_unnamed(name) or is_saved_index(name):
        return False
    if len(set(known)) < len(known) or not all(map(str.isdecimal, known)):
        return True
    numbers = list(map(int, known))  # they may count the rows
    return numbers != sorted(numbers) and max(numbers) - min(numbers) >= 2 * len(cells)


def _has_fractions(texts: pd.Series) -> bool:
    return bool(texts.str.fullmatch(r"-?\d*[.,]\d+").any())


def _counts_rows(texts: pd.Series) -> bool:
    """Whole numbers, all different, that rise down the table or leave hardly a gap."""
    if len(texts) < MIN_ROWS_TO_GUESS or not texts.is_unique or not texts.str.fullmatch(r"[0-9]{1,18}").all():
        return False
    numbers = texts.astype(np.int64)
    return bool(numbers.is_monotonic_increasing or numbers.max() - numbers.min() < 2 * len(numbers))


def _usual_width(cells: pd.Series) -> int:
    """Of the lists of numbers that most of the first cells are; 0 if they are none."""
    widths = [-1 if vector is None else len(vector) for vector in map(as_vector, cells.dropna().iloc[:SAMPLED_CELLS])]
    return max(0, statistics.mode([width for width in widths if width] or [0]))


def _repeats_with_its_row(table: Table, name: str, features: list[str]) -> bool:
    """As an id does where an item has a row for each of its labels."""
    rows = pd.DataFrame({feature: table.texts(feature) for feature in features})
    return len(features) > 1 and len(rows.drop_duplicates()) == rows[name].nunique() < 2 * len(
        rows.drop(columns=name).drop_duplicates()
    )
