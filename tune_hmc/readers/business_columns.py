"""Columns that are more than a plain number, category or text: amounts, dates, codes, lists and sequences."""

import re
from collections import Counter
from collections.abc import Callable
from statistics import fmean, mode

from tune_hmc.data.dataset import Column
from tune_hmc.tables import printed_lists
from tune_hmc.tables.dates import share_of_dates
from tune_hmc.tables.numbers import MISSING, NUMBER, is_currency, units_of
from tune_hmc.tables.table import Table
from tune_hmc.tables.typed import values_in

SAMPLED_CELLS = 500
LONGEST_AMOUNT = 80  # in characters; also of a date or a code
MAX_VALUE_LENGTH = 30  # the mean, in a list
MIN_TOKENS = 6  # the mean, in a document
MONTH_AND_YEAR = re.compile(r"(0[1-9]|1[0-2])\.(19|20)\d\d")
POSTCODE_NAME = re.compile(r"(?i)(^|[\W_])(zip|post(al)?|plz)[\W_]?(code)?\d*$")
_POSTCODE = re.compile(r"[A-Z]{1,2}\d[A-Z\d]? ?\d[A-Z]{2}|[A-Z]\d[A-Z] ?\d[A-Z]\d|\d{4} [A-Z]{2}")  # GB, CA and NL
_DIGITS_AND_MARKS = re.compile(r"[+(]?\d[\d\s()./-]*[Xx*]*|[Xx*]+")
_SEQUENCE = re.compile(r"[A-Z*-]{15,}|[acgtun-]{15,}")


def recognised(table: Table, name: str) -> Column | None:
    """By what most of a sample of its cells are. Its other cells must then be alike, or reading them fails."""
    if not (cells := _sample(table, name)):
        return None
    if share(cells, _SEQUENCE.fullmatch) > 0.8 and len(cells) > cells.total() / 2:
        return Column(name=name, kind="sequence")
    if share(cells, _is_short_with_digits) > 0.5:
        if share_of_dates(list(cells.elements())) > 0.5:
            return Column(name=name, kind="date")
        if _is_code(name, cells):
            lengths = [len(cell) for cell in cells.elements() if cell.isdecimal()]
            return Column(name=name, kind="code", width=mode(lengths or [1]))
        if _is_amount(cells):
            return as_number(table, name)
        if share(cells, _DIGITS_AND_MARKS.fullmatch) > 0.8 and share(cells, NUMBER.fullmatch) <= 0.5:
            return Column(name=name, kind="code")  # such as a telephone's number
    if _are_tokens(cells):
        return Column(name=name, kind="text", joins_tokens=True)
    separator = _separator(cells)
    return Column(name=name, kind="list", separator=separator) if separator else None


def as_number(table: Table, name: str) -> Column:
    """With the unit that most of its cells have, of those that have one."""
    cells = _sample(table, name)
    units = Counter(filter(None, units_of(list(cells))))
    unit = max(units, key=units.__getitem__, default="")
    # A letter after some of the numbers, as in 5k, is no unit of the others.
    is_of_all = is_currency(unit) or unit == "%" or units[unit] == len(cells)
    return Column(name=name, unit=unit if is_of_all else "")


def share(cells: Counter[str], holds: Callable[[str], object]) -> float:
    return sum(count for cell, count in cells.items() if holds(cell)) / cells.total()


def described(column: Column) -> str:
    """How it is read, for a note. A plain number needs none."""
    order = {"dmy": ", with the day first", "mdy": ", with the month first", None: ""}[column.date_order]
    thousands = {".": ", with ',' between thousands", ",": ", with '.' between thousands", None: ""}[column.decimal]
    kinds = {
        "number": f"a number{f' in {column.unit}' if column.unit else ''}{thousands}" * bool(column.unit or thousands),
        "sparse": "",
        "date": f"a date{order}",
        "code": "a code, by its first characters",
        "list": "a list of values",
        "sequence": "a sequence, by its k-mers",
    }
    return kinds.get(column.kind, "text" if "sentence" in column.kind else column.kind)


def _sample(table: Table, name: str) -> Counter[str]:
    """Spread over the cells that have a value."""
    codes, distinct = table.distinct(name)
    codes = codes[(distinct != "")[codes]]
    cells = Counter(distinct[codes[:: max(1, len(codes) // SAMPLED_CELLS)]])
    return Counter({cell: count for cell, count in cells.items() if cell.lower() not in MISSING})


def _is_short_with_digits(cell: str) -> bool:
    """As an amount, a date or a code is."""
    return len(cell) <= LONGEST_AMOUNT and any(map(str.isdecimal, cell))


def _is_code(name: str, cells: Counter[str]) -> bool:
    if POSTCODE_NAME.search(name):
        return share(cells, re.compile(r"[\w *-]{3,10}").fullmatch) > 0.5
    if share(cells, _POSTCODE.fullmatch) > 0.5 and len({cell[-2:] for cell in cells}) > 1:
        return True
    is_no_number = re.compile(r"0\d{2,}|\d+[X*]{2,}|\d{5}-\d{4}").fullmatch
    return any(map(is_no_number, cells)) and share(cells, re.compile(r"[\dX*]+(-\d+)?").fullmatch) > 0.8


def _is_amount(cells: Counter[str]) -> bool:
    """Or a plain number. A letter that touches the digits before them, as in A12, makes a name."""
    units = units_of([cell for cell in cells.elements() if not re.match(r"[^\W\d]{1,2}\d|[^\W\d]+-", cell)])
    if all(is_currency(unit) or unit in ("", "%") for unit in set(units)):
        return len(units) > cells.total() / 2
    return len(units) == cells.total() and len(set(units)) == 1


def _are_tokens(cells: Counter[str]) -> bool:
    """Whether the cells are documents, each as a list of its words. Lists of tags are shorter, and repeat none."""
    lists = [items for cell in cells if cell[0] == "[" and (items := printed_lists.items(cell))]
    tokens = [token for items in lists for token in items]
    if len(lists) <= len(cells) / 2 or fmean(" " in token or not token.strip("0123456789") for token in tokens) > 0.2:
        return False
    return len(tokens) >= MIN_TOKENS * len(lists) or fmean(len(set(items)) < len(items) for items in lists) > 0.1


def _separator(cells: Counter[str]) -> str | None:
    """Between the values of a cell that has several. A comma must be told from one within a name or a sentence."""
    if share(cells, lambda cell: cell[0] in "[{" and printed_lists.items(cell) is not None) > 0.5:
        return "|"
    for separator in (mark for mark in "|;," if sum(mark in cell for cell in cells) >= len(cells) / 5):
        lists = [values_in(cell, separator) for cell in cells]
        values = {value for values in lists for value in values}
        do_repeat = len(values) < len(cells) or 3 * len(values) < sum(map(len, lists)) or separator == "|"
        if values and do_repeat and fmean(map(len, values)) <= MAX_VALUE_LENGTH:
            return separator
    return None
