"""Numbers as tables spell them."""

from typing import Literal

import numpy as np
import pandas as pd

from tune_hmc.tables.table import Table

Decimal = Literal[".", ","]
MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "--", "–", "—", "<na>", "\\n"})
LARGEST = float(np.finfo(np.float32).max)
_NUMBER = r"(?i)[+\-−]?(?:(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d+)?|inf(?:inity)?)"
# Amounts, percentages, grouped digits, dates and times: neither plain numbers nor useful categories.
_DRESSED_NUMBER = r"(?i)[(+\-−'$€£¥ ]*\d[\d.,'’/:\-\sT+Z]*\s?(?:[%$€£¥)]|eur|usd|gbp)?"


def is_missing(texts: pd.Series) -> pd.Series:
    return texts.str.lower().isin(MISSING)


def looks_numeric(texts: pd.Series) -> pd.Series:
    return texts.str.fullmatch(_NUMBER).astype(bool)


def looks_dressed(texts: pd.Series) -> pd.Series:
    return texts.str.fullmatch(_DRESSED_NUMBER).astype(bool)


def decimal_mark(table: Table, name: str, given: Decimal | None, trained: Decimal | None = None) -> Decimal:
    """A column's own numbers decide. Where they cannot (`1,234`), the training file's do, or the other columns'."""
    texts = table.texts(name)
    marked = texts[texts.str.contains("[.,]")]
    if given or marked.empty:
        return given or "."
    mark: Decimal = "," if marked.str.contains(",").mean() > 0.5 else "."
    if not _could_be_thousands(marked).all() or mark == trained:
        return mark
    if mark == "." and table.delimiter != ";" and (not trained or not table.delimiter):
        return mark
    for other in table.cells.columns:
        others = table.texts(other)
        if (looks_numeric(others) & others.str.contains(mark, regex=False) & ~_could_be_thousands(others)).any():
            return mark
    raise table.error(
        int(texts.eq(marked.iloc[0]).argmax()),
        f"{name!r} is {marked.iloc[0]!r}, where {mark!r} may mark decimals or thousands; "
        f"save numbers without a thousands mark, or put `decimal: '{mark}'` in a dataset file",
    )


def _could_be_thousands(texts: pd.Series) -> pd.Series:
    return texts.str.fullmatch(r"[+\-−]?[1-9]\d{0,2}[.,]\d{3}").astype(bool)


def read_numbers(table: Table, name: str, decimal: Decimal | None = None, trained: Decimal | None = None) -> pd.Series:
    """With NaN where a value is missing. The others are finite in float32 too."""
    cells = table.cells[table.require(name)]
    if pd.api.types.is_numeric_dtype(cells):
        values, missing = cells.astype(np.float64), cells.isna()
    else:
        texts, mark = table.texts(name), decimal_mark(table, name, decimal, trained)
        # The other mark becomes something that is no number.
        spelling = str.maketrans({"−": "-", ",": "!", ".": "!"} | {mark: "."})
        plain = texts.str.lower().replace({"true": "1", "false": "0"}).str.translate(spelling)
        values, missing = pd.to_numeric(plain, errors="coerce").astype(np.float64), is_missing(texts)
    if (wrong := ~(values.abs() <= LARGEST) & ~missing).any():
        position = int(wrong.argmax())
        raise table.error(
            position,
            f"{name!r} is '{cells.iloc[position]}'; expected a finite number like the rest, or an empty cell",
        )
    return values
