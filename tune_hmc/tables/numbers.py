"""Numbers as tables spell them. Arrow parses a whole column; single cells are looked at only to word an error."""

import re
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tune_hmc.tables.table import STRING, Table

Decimal = Literal[".", ","]
MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "--", "–", "—", "<na>", "\\n"})
LARGEST = float(np.finfo(np.float32).max)
NUMBER = re.compile(r"(?i)[+\-−]?(?:(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d+)?|inf(?:inity)?)")
# Amounts, percentages, grouped digits, dates and times: neither plain numbers nor useful categories.
_DRESSED_NUMBER = r"(?i)[(+\-−'$€£¥ ]*\d[\d.,'’/:\-\sT+Z]*\s?(?:[%$€£¥)]|eur|usd|gbp)?"
_THOUSANDS = r"[+\-−]?[1-9]\d{0,2}[.,]\d{3}"  # or decimals: 1,234
_PARSABLE = r"^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$"
SAMPLED_CELLS = 200


def is_missing(texts: pd.Series) -> pd.Series:
    return texts.str.lower().isin(MISSING)


def looks_numeric(texts: pd.Series) -> pd.Series:
    return texts.str.fullmatch(NUMBER.pattern).astype(bool)


def looks_dressed(texts: pd.Series) -> pd.Series:
    return texts.str.fullmatch(_DRESSED_NUMBER).astype(bool)


def marked_cells(strings: pa.ChunkedArray) -> list[str]:
    """The first cells that have a point or a comma."""
    marked = [text for text in strings[:SAMPLED_CELLS].to_pylist() if "." in text or "," in text]
    return marked or list(strings.filter(_has_mark(strings))[:SAMPLED_CELLS].to_pylist())


def decimal_mark(table: Table, name: str, given: Decimal | None, trained: Decimal | None = None) -> Decimal:
    """A column's own numbers decide. Where they cannot (`1,234`), the training file's do, or the other columns'."""
    strings = table.strings(name)
    if given or not (marked := marked_cells(strings)):
        return given or "."
    mark: Decimal = "," if sum("," in text for text in marked) > len(marked) / 2 else "."
    is_usual = mark == "." and table.delimiter != ";" and (not trained or not table.delimiter)
    if mark == trained or is_usual or not all(re.fullmatch(_THOUSANDS, text) for text in marked):
        return mark
    if any(_proves_decimals(table.strings(other), mark) for other in [name, *table.cells.columns]):
        return mark
    raise table.error(
        pc.index(strings, marked[0]).as_py(),
        f"{name!r} is {marked[0]!r}, where {mark!r} may mark decimals or thousands; "
        f"save numbers without a thousands mark, or put `decimal: '{mark}'` in a dataset file",
    )


def read_numbers(
    table: Table, name: str, decimal: Decimal | None = None, trained: Decimal | None = None
) -> NDArray[np.float64]:
    """With NaN where a value is missing. The others are finite in float32 too."""
    cells = table.cells[table.require(name)]
    if pd.api.types.is_numeric_dtype(cells):
        values = cells.to_numpy(np.float64, na_value=np.nan)
    else:
        values = _parsed(table.strings(name), decimal_mark(table, name, decimal, trained))
    if (is_wrong := np.abs(values) > LARGEST).any():
        position = int(is_wrong.argmax())
        raise table.error(
            position, f"{name!r} is '{cells.iloc[position]}'; expected a finite number like the rest, or an empty cell"
        )
    return np.asarray(values)


def _parsed(strings: pa.ChunkedArray, mark: Decimal) -> NDArray[np.float64]:
    """What is no number becomes infinite. Each attempt takes more spellings than the last, and more time."""
    if mark == ",":  # a point then becomes something that is no number
        strings = pc.replace_substring(pc.replace_substring(strings, ".", "!"), ",", ".")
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
    return np.asarray(numbers.cast(pa.float64()).to_numpy())


def _cast(strings: pa.ChunkedArray) -> NDArray[np.float64] | None:
    try:
        strings[:SAMPLED_CELLS].cast(pa.float64())  # Arrow goes on after a bad cell, and is slow to word each error
        return np.asarray(strings.cast(pa.float64()).to_numpy())
    except pa.ArrowInvalid:
        return None


def _has_mark(strings: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.match_substring_regex(strings, "[.,]")


def _proves_decimals(strings: pa.ChunkedArray, mark: Decimal) -> bool:
    """Whether some number has this mark where it cannot separate thousands."""
    has_it = pc.match_substring_regex(strings, rf"(?i)^[+\-−]?\d*\{mark}\d*(e[+-]?\d+)?$")
    numbers = strings.filter(pc.and_(has_it, pc.match_substring_regex(strings, r"\d")))
    return len(numbers) > 0 and not pc.all(pc.match_substring_regex(numbers, f"^{_THOUSANDS}$")).as_py()
