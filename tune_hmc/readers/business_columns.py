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
MONTH_AND_YEAR = re.compile(r"(0[1-9]|1[0-2])\.(19|20)\d\d")
POSTCODE_NAME = re.compile(r"(?i)(^|[\W_])(zip|post(al)?|plz)[\W_]?(code)?\d*$")
_POSTCODE = re.compile(r"[A-Z]{1,2}\d[A-Z\d]? ?\d[A-Z]{2}|[A-Z]\d[A-Z] ?\d[A-Z]\d|\d{4} [A-Z]{2}")  # GB, CA and NL
_DIGITS_AND_MARKS = re.compile(r"[+(]?\d[\d\s()./-]*[Xx*]*|[Xx*]+")
_SEQUENCE = re.compile(r"[A-Z*-]{15,}|[acgtun-]{15,}")


def recognised(table: Table, name: str) -> Column | None:
    """By what most of a sample of its cells are. Its other cells must then be alike, or reading them fails."""
    cells = _sample(table, name)
    short = [cell for cell in cells if len(cell) <= LONGEST_AMOUNT]
    if not cells:
        return None
    if _share(cells, _SEQUENCE.fullmatch) > 0.8 and len(set(cells)) > len(cells) / 2:
        return Column(name=name, kind="sequence")
    if len(short) > len(cells) / 2:
        if share_of_dates(short) > 0.5:
            return Column(name=name, kind="date")
        if _is_code(name, short):
            lengths = [len(cell) for cell in short if cell.isdecimal()]
            return Column(name=name, kind="code", width=mode(lengths or [1]))
        if _is_amount(short):
            return as_number(table, name)
        if _share(short, _DIGITS_AND_MARKS.fullmatch) > 0.8 and _share(short, NUMBER.fullmatch) <= 0.5:
            return Column(name=name, kind="code")  # such as a telephone's number
    separator = _separator(cells)
    return Column(name=name, kind="list", separator=separator) if separator else None


def as_number(table: Table, name: str) -> Column:
    """With the unit that most of its cells have, of those that have one."""
    units = Counter(filter(None, units_of(_sample(table, name))))
    unit = max(units, key=units.__getitem__, default="")
    # A letter after some of the numbers, as in 5k, is no unit of the others.
    is_of_all = is_currency(unit) or unit == "%" or units[unit] == len(_sample(table, name))
    return Column(name=name, unit=unit if is_of_all else "")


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


def _sample(table: Table, name: str) -> list[str]:
    """Spread over the cells that have a value."""
    cells = table.sample(SAMPLED_CELLS).texts(name).tolist()
    if sum(map(bool, cells)) < len(cells) / 10:
        filled = list(filter(None, table.texts(name)))
        cells = filled[:: max(1, len(filled) // SAMPLED_CELLS)]
    return [cell for cell in cells if cell.lower() not in MISSING]


def _share(cells: list[str], holds: Callable[[str], object]) -> float:
    return fmean(bool(holds(cell)) for cell in cells)


def _is_code(name: str, cells: list[str]) -> bool:
    if POSTCODE_NAME.search(name):
        return _share(cells, re.compile(r"(?=.*\d)[\w *-]{3,10}").fullmatch) > 0.5
    if _share(cells, _POSTCODE.fullmatch) > 0.5 and len({cell[-2:] for cell in cells}) > 1:
        return True
    is_no_number = re.compile(r"0\d{2,}|\d+[X*]{2,}|\d{5}-\d{4}").fullmatch
    return any(map(is_no_number, cells)) and _share(cells, re.compile(r"[\dX*]+(-\d+)?").fullmatch) > 0.8


def _is_amount(cells: list[str]) -> bool:
    """Or a plain number. A letter that touches the digits before them, as in A12, makes a name."""
    units = units_of([cell for cell in cells if not re.match(r"[^\W\d]{1,2}\d|[^\W\d]+-", cell)])
    is_money = all(is_currency(unit) or unit in ("", "%") for unit in units)
    return (len(units) > len(cells) / 2 and is_money) or (len(units) == len(cells) and len(set(units)) == 1)


def _separator(cells: list[str]) -> str | None:
    """Between the values of a cell that has several. A comma must be told from one within a name or a sentence."""
    if _share(cells, lambda cell: cell[0] in "[{" and printed_lists.items(cell) is not None) > 0.5:
        return "|"
    distinct = set(cells)
    for separator in "|;,":
        lists = [values_in(cell, separator) for cell in distinct]
        values = {value for values in lists for value in values}
        if not values or _share(list(distinct), lambda cell, mark=separator: mark in cell) < 0.2:  # type: ignore[misc]
            continue
        n_uses = sum(map(len, lists))
        do_repeat = len(values) < len(distinct) or 3 * len(values) < n_uses or separator == "|"
        if do_repeat and fmean(map(len, values)) <= MAX_VALUE_LENGTH:
            return separator
    return None
