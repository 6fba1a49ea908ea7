"""What each column of a training table is: a number, a category, a text, an id, or one of the `business_columns`."""

import re
import statistics
import unicodedata
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tune_hmc.data.dataset import Column, Kind, Labelling, Schema
from tune_hmc.data.sparse_rows import SparseRow
from tune_hmc.data.words import UNSPACED
from tune_hmc.readers.business_columns import MONTH_AND_YEAR, POSTCODE_NAME, as_number, described, recognised, share
from tune_hmc.readers.spec import DatasetSpec
from tune_hmc.support.errors import InputError
from tune_hmc.tables.dates import order_of
from tune_hmc.tables.numbers import MISSING, NUMBER, OTHER_MARK, NumberReader, marked_cells
from tune_hmc.tables.printed_lists import as_vector
from tune_hmc.tables.table import MAX_COLUMNS, Table, as_text, is_saved_index, is_unnamed, listed
from tune_hmc.tables.typed import PANDAS_MISSING

Guess = Kind | Literal["id", "index", "empty", "distinct"]
_NO_FEATURE = {"index": "looks like a saved index", "id": "looks like an id", "empty": "is empty"}
_NO_FEATURE["distinct"] = _NO_FEATURE["id"]
_ID_NAME = re.compile(r"(?i:(^|[\s_.-])(id|uuid|guid|key|sku|index))$|^(?i:id)[\s_.-]|[a-z](Id|ID)$")
_FRACTION = re.compile(r"-?\d*[.,]\d+")
_WORDS = re.compile(rf"\w\W*\s\W*\w|[{UNSPACED}]{{4}}")
_OF_TEXT: dict[str, Kind] = {"tfidf": "text", "sentence": "sentence", "both": "text and sentence"}
MIN_ROWS_TO_GUESS = 10
LONGEST_MISSING = max(map(len, MISSING))
MAX_FEW_VALUES = 20
SAMPLED_CELLS = 30
GUESSED_CELLS = 2000
GUESSED_CHARACTERS = 200


def infer_schema(
    table: Table, spec: DatasetSpec, labelling: Labelling, notes: list[str], known: Schema | None = None
) -> Schema:
    """Take the dataset file's word, and guess the rest. Every guess beyond "a number" goes into `notes`.

    Where a schema is `known`, nothing is guessed: the columns are its own, and those that the dataset file declares.
    """
    declared = {table.require(name): kind for name, kind in spec.declared_kinds.items()}
    id_column = table.require(spec.id_column) if spec.id_column else known.id_column if known else None
    others = [*labelling.columns, *labelling.indicators, *spec.ignore_columns, spec.group_column, spec.time_column]
    left_out = {*map(table.require, filter(None, others)), id_column and table.find(id_column)}
    names = [name for name in table.cells.columns if name not in left_out]
    columns = {table.require(column.name): column for column in (known.columns if known else ())}
    columns = {name: column for name, column in columns.items() if name not in left_out}
    for name in names:
        if name in declared:
            columns[name] = _column(table, name, declared[name], spec, is_guessed=False)
        elif not known:
            guess, column = _guessed(table, name, names, spec)
            if column:
                columns[name] = column
            elif not (guess == "empty" and is_unnamed(name)):
                notes.append(f"{name!r} {_NO_FEATURE[guess]}, so it is not a feature.")
                is_id = guess != "empty" and (guess != "index" or table.cells[name].is_unique)
                id_column = id_column or (name if is_id else None)
    if known and (unused := [name for name in names if name not in columns and not is_unnamed(name)]):
        notes.append(f"Not among the predictor's columns, and so not used: {listed(unused)}.")
    schema = Schema(
        columns=tuple(columns.values()),
        id_column=id_column,
        label_separator=spec.label_separator or "|",
        decimal=spec.decimal,
        knows_thousands=True,
        sentence_model=spec.sentence_model if spec.text_features != "tfidf" else None,
        labelling=labelling,
    )
    schema = _with_spellings(table, schema, spec)
    for column in () if known else schema.columns:
        notes += _notes_on(column, table) if column.name not in declared or column.decimal else []
    return schema


def _guessed(table: Table, name: str, features: list[str], spec: DatasetSpec) -> tuple[Guess, Column | None]:
    if _is_plainly_a_number(table.cells[name], name):
        return "number", Column(name=name)
    guess = _guess(table, name, features)
    may_be_more = guess in ("number", "text", "category", "distinct") or (guess == "vector" and _are_ids(table, name))
    if may_be_more and (column := recognised(table, name)):
        kind = _OF_TEXT[spec.text_features] if column.kind == "text" else column.kind
        return kind, column.model_copy(update={"kind": kind, "na_is_missing": kind not in ("number", "date")})
    if guess == "id" or guess == "index" or guess == "empty" or guess == "distinct":
        return guess, None
    return guess, _column(table, name, guess, spec, is_guessed=True)


def _column(table: Table, name: str, kind: Kind, spec: DatasetSpec, *, is_guessed: bool) -> Column:
    if kind == "number":
        return as_number(table, name)
    width = _usual_width(table.cells[name]) if kind == "vector" else 1
    if width > MAX_COLUMNS:
        raise table.error(0, f"{name!r} has lists of {width:,} numbers; the limit is {MAX_COLUMNS:,}")
    na_is_missing = kind == "text" or (kind == "category" and is_guessed)
    kind = _OF_TEXT[spec.text_features] if kind == "text" else kind
    return Column(name=name, kind=kind, width=width, na_is_missing=na_is_missing)


def _with_spellings(table: Table, schema: Schema, spec: DatasetSpec) -> Schema:
    """What the whole table tells and a few new rows may not: the decimal mark, and the order of day and month."""
    reader = NumberReader(table, schema)
    trained_decimal = None
    columns = []
    for column in schema.columns:
        with suppress(InputError):  # reading the columns raises it again, together with all the others
            if column.kind == "date":
                order = spec.date_order or column.date_order or order_of(table, column.name)
                column = column.model_copy(update={"date_order": order})
            elif column.kind == "number" and table.delimiter and (marked := marked_cells(table.strings(column.name))):
                mark = reader.decimal_mark(column)
                trained_decimal = trained_decimal or mark
                if re.search(rf"\d\{OTHER_MARK[mark]}\d", " ".join(marked)):
                    column = column.model_copy(update={"decimal": mark})
        columns.append(column)
    return schema.model_copy(update={"columns": tuple(columns), "trained_decimal": trained_decimal})


def _notes_on(column: Column, table: Table) -> list[str]:
    name = column.name
    notes = [f"{name!r} is read as {how}."] if (how := described(column)) else []
    if column.kind == "category":
        _, values = table.distinct(name)
        notes += near_twins(values, f"values of {name!r}")
        blanks = sorted({"", *PANDAS_MISSING}.intersection(values))
        if column.na_is_missing and len(blanks) > 1:
            notes.append(f"In {name!r}, {listed(blanks)} all count as missing. --category-columns keeps them apart.")
    return notes


def near_twins(names: Iterable[str], what: str) -> list[str]:
    """A note on the first two names that differ only in letter case or a final full stop."""
    seen: dict[str, str] = {}
    for name in names:
        if (twin := seen.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)) != name:
            return [f"{twin!r} and {name!r} are taken as two different {what}."]
    return []


def _guess(table: Table, name: str, features: list[str]) -> Guess:
    cells = table.cells[name]
    if isinstance(cells.iloc[0], SparseRow):
        return "sparse"
    if pd.api.types.is_float_dtype(cells) and (cells % 1 > 0).any():
        return "number"
    if _usual_width(cells) > 1:
        return "vector"
    codes, distinct = table.distinct(name)
    is_known = np.array([len(text) > LONGEST_MISSING or text.lower() not in MISSING for text in distinct])
    if not len(codes := codes[is_known[codes]]):
        return "empty"
    n_distinct = np.count_nonzero(is_known)
    distinct_share = n_distinct / len(codes)
    is_varied = n_distinct > MAX_FEW_VALUES or (distinct_share > 0.5 and len(codes) >= MIN_ROWS_TO_GUESS)
    sample = Counter(text[:GUESSED_CHARACTERS] for text in distinct[codes[:: max(1, len(codes) // GUESSED_CELLS)]])
    if is_saved_index(name) and all(map(str.isdecimal, sample)):
        return "index"
    is_named_id = (_ID_NAME.search(name) or is_unnamed(name)) and not any(map(_FRACTION.fullmatch, sample))
    if is_named_id and (distinct_share > 0.5 or (is_varied and _repeats_with_its_row(table, name, features))):
        return "id"
    if share(sample, lambda text: NUMBER.fullmatch(text) or text.lower() in ("true", "false")) > 0.5:
        return "id" if distinct_share == 1 and _counts_rows(distinct[codes]) else "number"
    is_long = statistics.fmean(map(len, sample), sample.values()) > 40
    # A product's variants follow each other, under one title.
    are_titles = distinct_share > 0.05 and n_distinct > 0.8 * np.count_nonzero(np.diff(codes))
    if is_varied and (distinct_share > 0.2 or is_long or are_titles) and share(sample, _WORDS.search) > 0.5:
        return "text"
    return "distinct" if is_varied and distinct_share > 0.9 else "category"


def _is_plainly_a_number(cells: pd.Series, name: str) -> bool:
    """Most columns are, and a few of their cells tell so."""
    sample = map(as_text, cells.array[:: max(1, len(cells) // SAMPLED_CELLS)].tolist())
    known = [text for text in sample if text.lower() not in MISSING]
    if len(known) < MIN_ROWS_TO_GUESS or not all(map(NUMBER.fullmatch, known)):
        return False
    if any(map(_FRACTION.fullmatch, known)):
        return not all(map(MONTH_AND_YEAR.fullmatch, known))
    if _ID_NAME.search(name) or is_unnamed(name) or is_saved_index(name):
        return False
    if POSTCODE_NAME.search(name) or min(map(len, known)) > 2:
        return False
    if len(set(known)) < len(known) or not all(map(str.isdecimal, known)):
        return True
    numbers = list(map(int, known))  # they may count the rows
    return numbers != sorted(numbers) and max(numbers) - min(numbers) >= 2 * len(cells)


def _are_ids(table: Table, name: str) -> bool:
    """Lists of whole numbers, of many lengths, are no vectors."""
    vectors = [
        vector for vector in map(as_vector, table.cells[name].dropna().iloc[:SAMPLED_CELLS]) if vector is not None
    ]
    lengths = [len(vector) for vector in vectors if len(vector)]
    is_uneven = lengths.count(statistics.mode(lengths)) < 0.8 * len(lengths)
    return is_uneven and not (np.concatenate(vectors) % 1).any()


def _counts_rows(texts: NDArray[np.object_]) -> bool:
    """Of different cells: whether they are whole numbers that rise down the table, or leave hardly a gap."""
    if len(texts) < MIN_ROWS_TO_GUESS or not all(map(re.compile(r"[0-9]{1,18}").fullmatch, texts)):
        return False
    numbers = texts.astype(np.int64)
    return bool((np.diff(numbers) >= 0).all() or np.ptp(numbers) < 2 * len(numbers))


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
