"""Numbers as tables spell them, with or without a currency, a unit and marks between thousands.

Arrow parses a whole column. Single cells are looked at only to choose the decimal mark, and to word an error.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tune_hmc.data.dataset import Column, Decimal, Schema
from tune_hmc.tables.table import STRING, Table

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "--", "–", "—", "<na>", "\\n"})
LARGEST = float(np.finfo(np.float32).max)
NUMBER = re.compile(r"(?i)[+\-−]?(?:(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d+)?|inf(?:inity)?)")
OTHER_MARK: dict[Decimal, Decimal] = {".": ",", ",": "."}
SAMPLED_CELLS = 200
MIN_GROUPED_CELLS = 10  # so many would not all have three decimals by chance

# These are for Arrow, whose \p{Sc} is any currency's sign.
_PARSABLE = r"^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$"
_UNDECIDED = r"^[^\d]*[1-9]\d{0,2}[.,]\d{3}[^\d]*$"  # 1,234 may be thousands or decimals
_GAP = r"[ \x{a0}\x{202f}]"
_UNIT = r"[A-Z]{0,3}\p{Sc}|%|\pL{1,3}\.?"
_AMOUNT = (
    rf"^(?P<opening>[(+\-−]?){_GAP}?(?P<before>{_UNIT})?{_GAP}?(?P<sign>[(\-−]?)"
    rf"(?P<digits>[.,]?\d(?:(?:[.,'’]|{_GAP})?\d)*){_GAP}?(?P<after>{_UNIT})?(?P<closing>[)\-]?)$"
)
_GROUPED = r"^(\d*|[1-9]\d{0,2}(_\d{3})+|[1-9]\d?(_\d\d)+_\d{3})(\.\d+)?$"  # the last as in India


def units_of(texts: Sequence[str]) -> list[str]:
    """Of those that are amounts: what stands beside the digits, or "" if nothing does."""
    parts = pc.extract_regex(pa.array(texts, STRING), _AMOUNT).drop_null().to_pylist()
    return [part["before"] + part["after"] for part in parts if _mark_of(part["digits"]) != "neither"]


def is_currency(unit: str) -> bool:
    return bool(re.fullmatch("[A-Z]{3}", unit)) or any(unicodedata.category(sign) == "Sc" for sign in unit)


def marked_cells(strings: pa.ChunkedArray) -> list[str]:
    """The first cells that have a point or a comma before a digit."""
    marked = [text for text in strings[:SAMPLED_CELLS].to_pylist() if "." in text or "," in text]
    return marked or list(strings.filter(pc.match_substring_regex(strings, r"[.,]\d"))[:SAMPLED_CELLS].to_pylist())


class NumberReader:
    """Of one table. Its columns of numbers tell each other which mark is the decimal one."""

    def __init__(self, table: Table, schema: Schema) -> None:
        self._table = table
        self._schema = schema

    def read(self, column: Column) -> NDArray[np.float64]:
        """With NaN where a value is missing. The others are finite in float32 too."""
        cells = self._table.cells[self._table.require(column.name)]
        if _holds_numbers(cells):
            values = cells.to_numpy(np.float64, na_value=np.nan)
        else:
            values = _parsed(self._table.strings(column.name), self.decimal_mark(column), column.unit)
        if (is_wrong := np.abs(values) > LARGEST).any():
            position = int(is_wrong.argmax())
            unit = f" in {column.unit}" if column.unit else ""
            raise self._table.error(
                position,
                f"{column.name!r} is '{str(cells.iloc[position])[:80]}'; expected a finite number{unit} like the rest, "
                "or an empty cell",
            )
        return np.asarray(values)

    def decimal_mark(self, column: Column) -> Decimal:
        """A column's own numbers decide. Where they cannot (`1,234`), the others' do, and then the training file."""
        schema = self._schema
        table = self._table
        strings = table.strings(column.name)
        if schema.decimal or not (marked := marked_cells(strings)):
            return schema.decimal or "."
        if own := _proven_mark(strings):
            return own
        mark: Decimal = "," if "," in marked[0] else "."
        is_usual = mark == "." and table.delimiter != ";" and not (schema.trained_decimal and table.delimiter)
        is_expected = is_usual or mark == schema.trained_decimal
        if not any(re.search(r"\d[.,]\d", text) for text in marked) or (is_expected and not schema.knows_thousands):
            return mark
        if column.decimal and self._proven <= {column.decimal, schema.trained_decimal}:
            return column.decimal
        if _separates_thousands(strings, marked, column.unit) or self._proven == {OTHER_MARK[mark]}:
            return OTHER_MARK[mark]
        if is_expected or mark in self._proven:
            return mark
        raise table.error(
            pc.index(strings, marked[0]).as_py(),
            f"{column.name!r} is {marked[0]!r}, where {mark!r} may mark decimals or thousands; give --decimal "
            f"'{mark}' for decimals, or --decimal '{OTHER_MARK[mark]}' for thousands",
        )

    @cached_property
    def _proven(self) -> set[Decimal]:
        table = self._table
        names = (table.find(column.name) for column in self._schema.columns if column.kind == "number")
        written = (name for name in names if name and not _holds_numbers(table.cells[name]))
        return set(filter(None, (_proven_mark(table.strings(name)) for name in written)))


def read_numbers(table: Table, name: str) -> NDArray[np.float64]:
    """Of a column that no schema describes."""
    schema = Schema(columns=tuple(Column(name=other) for other in table.cells))
    return NumberReader(table, schema).read(Column(name=name))


def _holds_numbers(cells: pd.Series) -> bool:
    """Rather than their spelling."""
    if cells.dtype == object:
        return pd.api.types.infer_dtype(cells) in ("floating", "mixed-integer-float")
    return bool(pd.api.types.is_numeric_dtype(cells))


def _proven_mark(strings: pa.ChunkedArray) -> Decimal | None:
    """The decimal mark that most cells prove, of those that prove one."""

    def most_proven(texts: list[str]) -> Decimal | None:
        numbers = (
            re.fullmatch(r"(?:[^\W\d]{1,3}\. ?|\D{0,5}[^\d.,])?([\d.,'’\s]*\d)(?:[eE][+-]?\d+)?\D{0,6}", t)
            for t in texts
        )
        marks = Counter(_mark_of(number[1]) for number in numbers if number)
        return None if not (marks["."] or marks[","]) else "," if marks[","] > marks["."] else "."

    if not (marked := marked_cells(strings)):
        return None
    return most_proven(marked) or most_proven(
        marked_cells(strings.filter(pc.invert(pc.match_substring_regex(strings, _UNDECIDED))))
    )


def _mark_of(digits: str) -> str:
    """The decimal mark of these digits: "." or ",", "either", or "neither" if they are no number."""
    if re.fullmatch(r"\d+|[1-9]\d{0,2}(?:[.,]\d{3}|(?:['’\s]\d{3})+)", digits):
        return "either"
    for mark, other in OTHER_MARK.items():
        if re.fullmatch(
            rf"(?:\d*|[1-9]\d{{0,2}}(?:[{other}'’\s]\d\d)*(?:[{other}'’\s]\d{{3}})+)(?:\{mark}\d+)?", digits
        ):
            return mark
    return "neither"


def _separates_thousands(strings: pa.ChunkedArray, marked: list[str], unit: str) -> bool:
    """As in $1,200. Or as in 1.250 beside 850, where decimals would be 850.000, or else sometimes fewer than three."""
    if is_currency(unit) and not marked[0][0].isdigit() and "," in marked[0]:
        return True
    has_whole_numbers = pc.any(pc.match_substring_regex(strings, r"^[^\d]*[1-9]\d\d?[^\d]*$")).as_py()
    return bool(has_whole_numbers) and len(set(marked)) >= MIN_GROUPED_CELLS


def _parsed(written: pa.ChunkedArray, mark: Decimal, unit: str) -> NDArray[np.float64]:
    """What is no number becomes infinite. Each attempt takes more spellings than the last, and more time."""
    strings = written if mark == "." else pa.chunked_array(map(_with_decimal_points, written.chunks), STRING)
    if (values := _cast(strings)) is not None:
        return values
    strings = pc.ascii_lower(strings)
    strings = pc.if_else(pc.is_in(strings, pa.array(MISSING, STRING)), None, strings)
    if (values := _cast(strings)) is not None:
        return values
    for word, digit in {"true": "1", "false": "0"}.items():
        strings = pc.if_else(pc.equal(strings, word), digit, strings)
    strings = pc.replace_substring(strings, "−", "-")
    numbers = pc.if_else(pc.match_substring_regex(strings, _PARSABLE), pc.utf8_ltrim(strings, "+"), "inf")
    values = np.array(numbers.cast(pa.float64()).to_numpy())
    is_left = np.isinf(values)
    amounts = written.filter(is_left).combine_chunks().dictionary_encode()
    values[is_left] = _amounts(amounts.dictionary, mark, unit)[amounts.indices.to_numpy()]
    return values


def _with_decimal_points(strings: pa.Array) -> pa.Array:
    """A point becomes something that is no number. On the bytes, this is ten times as fast as cell by cell."""
    is_valid, starts, text = strings.buffers()
    text = pa.py_buffer(bytes(text or b"").translate(bytes.maketrans(b".,", b"!.")))
    return pa.Array.from_buffers(strings.type, len(strings), [is_valid, starts, text], offset=strings.offset)


def _amounts(strings: pa.Array, mark: Decimal, unit: str) -> NDArray[np.float64]:
    """A percentage becomes a share, as in a spreadsheet. An amount in brackets is negative."""
    opening, before, sign, digits, after, closing = (
        part.fill_null("!") for part in pc.extract_regex(strings, _AMOUNT).flatten()
    )
    digits = pc.replace_substring(pc.replace_substring_regex(digits, rf"[^\d{mark}]", "_"), mark, ".")
    nothing = pa.scalar("", STRING)
    units = pc.binary_join_element_wise(before, after, nothing)
    signs = pc.binary_join_element_wise(opening, sign, closing, nothing)
    is_sound = pc.and_(pc.match_substring_regex(digits, _GROUPED), pc.is_in(units, pa.array(["", unit], STRING)))
    is_sound = pc.and_(is_sound, pc.is_in(signs, pa.array(["", "+", "-", "−", "()"], STRING)))
    values = pc.if_else(is_sound, pc.replace_substring(digits, "_", ""), "inf").cast(pa.float64())
    values = pc.if_else(pc.equal(units, "%"), pc.divide(values, 100), values)
    return np.asarray(pc.if_else(pc.is_in(signs, pa.array(["", "+"], STRING)), values, pc.negate(values)))


def _cast(strings: pa.ChunkedArray) -> NDArray[np.float64] | None:
    try:
        strings[:SAMPLED_CELLS].cast(pa.float64())  # Arrow goes on after a bad cell, and is slow to word each error
        return np.asarray(strings.cast(pa.float64()).to_numpy())
    except pa.ArrowInvalid:
        return None
