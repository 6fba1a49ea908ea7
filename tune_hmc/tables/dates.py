"""Dates and times in their usual spellings. pandas parses them, once no day can be taken for a month."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pandas.tseries.api import guess_datetime_format

from tune_hmc.data.dataset import Column, DateOrder
from tune_hmc.tables.numbers import MISSING
from tune_hmc.tables.table import STRING, Table

DAY = 86_400
CYCLES = {"year": 365.2425 * DAY, "week": 7 * DAY, "day": DAY}

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = r"\d\d?(st|nd|rd|th|\.)?"
_TIME = r"\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)?"
_ZONE = r" ?(z|[a-z]{3,4})? ?([+-]\d\d(:?\d\d)?)?( \([^)]*\))?"
_DATES = [
    r"\d{4}[/.-]\d\d?[/.-]\d\d?",
    r"\d\d?[/.-]\d\d?[/.-]\d{4}|\d\d?[/-]\d\d?[/-]\d\d|\d\d\.\d\d\.\d\d",
    r"(19|20)\d\d[/-]\d\d|((0[1-9]|1[0-2])[/.-]|[1-9]/)(19|20)\d\d",
    rf"{_DAY}[ /-]?{_MONTH}[ ,/-]*(\d{{4}}|\d\d)|{_MONTH}[ -]+({_DAY},?[ -])?({_TIME}{_ZONE} )?\d{{4}}",
]
_DATE = (
    rf"(?i)^(((mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?({'|'.join(_DATES)})((t|,? +|,? at ){_TIME}{_ZONE})?|{_TIME})$"
)
_YEAR_LAST = r"^(\d\d?)[/.-](\d\d?)[/.-]"
_BEFORE_YEAR = r"(?i)^((?:[a-z]+,? )?(?:\d\d?[/.-]\d\d?[/.-]|\d\d?(?:st|nd|rd|th|\.)?[ /-]?[a-z]{3,9}\.?[ ,/-]*))"
# Towards ISO 8601. Each is made only where its pattern is found.
_REWRITES = [
    (r" \([^)]*\)$", ""),
    (r"(?:GMT|UTC) ?([+-]\d)", r"\1"),
    (r"(\d|[AP]M) [A-Z]{3,4}$", r"\1"),
    (r"(?i)(:\d\d(?: ?[ap]m)?) [a-z]{3,4} (\d{4})$", r"\1 \2"),
    (r"(:\d\d),(\d)", r"\1.\2"),
    (rf"{_BEFORE_YEAR}([0-6]\d)($|[^\d:])", r"\120\2\3"),
    (rf"{_BEFORE_YEAR}([7-9]\d)($|[^\d:])", r"\119\2\3"),
    (r"^(\d\d?)[/.-](\d{4})$", r"\2-\1-1"),
    (r"^(\d{4})[/.](\d\d?)[/.](\d\d?)", r"\1-\2-\3"),
    (r"^(\d\d?:)", r"1970-01-01 \1"),
    (r"(?i)(\d)([ap]m)", r"\1 \2"),
    (r"(\d),? (?:at )? *(\d\d?:)", r"\1 \2"),
]


def share_of_dates(texts: Sequence[str]) -> float:
    strings = pa.array(texts, STRING)
    if not pc.any(pc.match_substring_regex(strings, _DATE)).as_py():
        return 0.0
    orders: list[DateOrder] = ["dmy", "mdy"]
    return max(float(np.isfinite(_seconds(strings, order)).mean()) for order in orders)


def order_of(table: Table, name: str) -> DateOrder | None:
    """Whether the day or the month comes first, where both are numbers. None if no date raises the question."""
    strings = table.strings(name)
    distinct = strings.unique()
    doubtful = distinct.filter(pc.match_substring_regex(distinct, _YEAR_LAST))
    if not len(doubtful):
        return None
    numbers = pc.extract_regex(doubtful, r"^(?P<first>\d+)\D(?P<second>\d+)").flatten()
    first, second = (part.cast(pa.int8()).to_numpy() for part in numbers)
    if max(first.max(), second.max()) > 12:
        return "dmy" if (first > 12).sum() >= (second > 12).sum() else "mdy"
    if "." in doubtful[0].as_py()[:3] or (first == second).all():  # with points, the day always comes first
        return "dmy"
    example = doubtful[int((first != second).argmax())].as_py()
    raise table.error(
        pc.index(strings, example).as_py(),
        f"{name!r} is {example!r}, where the day or the month may come first; give --date-order dmy or mdy",
    )


def read_dates(table: Table, column: Column) -> NDArray[np.float64]:
    """In seconds since 1970, or NaN where missing. A time without a zone counts as UTC."""
    order = column.date_order or order_of(table, column.name) or "dmy"
    strings = table.strings(column.name).combine_chunks().dictionary_encode()
    codes = strings.indices.to_numpy()
    seconds = _seconds(strings.dictionary, order)
    is_missing = pc.is_in(pc.ascii_lower(strings.dictionary), pa.array([*MISSING, "nat"], STRING))
    if (is_wrong := np.isnan(seconds) & ~is_missing.to_numpy(zero_copy_only=False)).any():
        position = int(is_wrong[codes].argmax())
        cell = strings[position].as_py()[:80]
        raise table.error(position, f"{column.name!r} is {cell!r}; expected a date like the rest, or an empty cell")
    return np.asarray(seconds[codes])


def date_features(name: str, seconds: NDArray[np.float64]) -> dict[str, NDArray[np.float64]]:
    """The days since 1970, and the places in the year, the week and the day as points on a circle."""
    features = {f"{name}[days]": seconds / DAY}
    for cycle, length in CYCLES.items():
        angles = 2 * np.pi * (seconds % length) / length
        features |= {f"{name}[{cycle} sine]": np.sin(angles), f"{name}[{cycle} cosine]": np.cos(angles)}
    return features


def _seconds(strings: pa.Array, order: DateOrder) -> NDArray[np.float64]:
    seconds = np.full(len(strings), np.nan)
    places = np.flatnonzero(pc.match_substring_regex(strings, _DATE))
    strings = strings.take(places)
    year_first = _YEAR_LAST + r"(\d{4})", r"\3-\2-\1" if order == "dmy" else r"\3-\1-\2"
    if not pc.all(pc.match_substring_regex(strings, r"^\d{4}-\d\d-\d\d([T ][\d:.+Z-]+)?$")).as_py():
        for pattern, replacement in *_REWRITES, year_first:
            if pc.any(pc.match_substring_regex(strings, pattern)).as_py():
                strings = pc.replace_substring_regex(strings, pattern, replacement)
    texts = pd.Series(strings.to_pylist(), places, object)
    names_its_month = np.asarray(pc.match_substring_regex(strings, f"(?i){_MONTH}"), bool)
    with warnings.catch_warnings(action="ignore"):
        # pandas' lenient parser is slow, and would swap a month of 13 with the day. So it gets only named months.
        guessed = filter(None, map(guess_datetime_format, texts[names_its_month].iloc[:1]))
        for left, forms in (
            (
                texts[~names_its_month],
                ["ISO8601", "%Y-%m-%d %I:%M %p", "%Y-%m-%d %I:%M:%S %p", "%Y-%m-%d %I:%M:%S.%f %p"],
            ),
            (texts[names_its_month], [*guessed, "mixed"]),
        ):
            for form in forms:
                dates = pd.to_datetime(left, format=form, errors="coerce", utc=True)
                seconds[left.index] = (dates - pd.Timestamp(0, unit="s", tz="UTC")).dt.total_seconds()
                left = left[dates.isna()]
    return seconds
