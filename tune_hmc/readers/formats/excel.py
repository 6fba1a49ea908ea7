"""Excel's and OpenDocument's workbooks. A sheet is read as the CSV file that it would be saved as."""

import csv
import io
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tune_hmc.errors import InputError
from tune_hmc.files import format_of, open_bytes
from tune_hmc.readers.formats.delimited import MAX_LINES_ABOVE_HEADER
from tune_hmc.tables.table import as_text, column_key

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def as_lines(path: Path, header_names: list[str]) -> Iterator[str]:
    """Of the one sheet that has most of these names near its top."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with open_bytes(path) as file:
            book = CalamineWorkbook.from_filelike(file)
        sheets = {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in book.sheet_names}
    except CalamineError as error:
        raise InputError(f"{path}: not a workbook, or a damaged one ({error})") from error
    wanted = set(map(column_key, header_names))
    fits = {
        name: max((len(wanted.intersection(map(column_key, row))) for row in rows[:MAX_LINES_ABOVE_HEADER]), default=0)
        for name, rows in sheets.items()
    }
    first, *others = (name for name, fit in fits.items() if fit == max(fits.values()))
    if others and fits[first]:
        raise InputError(f"{path}: the sheets {first!r} and {others[0]!r} both have the columns; save each by itself")
    rows = sheets[first]
    if format_of(path) in (".xlsx", ".xlsm"):
        _show_as_excel_does(rows, path, first)
    # Cells that are merged down a column say that their value holds for each of those rows.
    for (top, column), (bottom, _) in book.get_sheet_by_name(first).merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            row[column : column + 1] = rows[top][column : column + 1]
    text = io.StringIO(newline="")
    csv.writer(text).writerows(map(as_text, row) for row in rows)
    text.seek(0)
    return text


def _show_as_excel_does(rows: list[list[Any]], path: Path, sheet: str) -> None:
    """Put back what calamine leaves out: errors such as #N/A, and the zeros of codes such as 00504 and 1.10."""
    from openpyxl import load_workbook

    with open_bytes(path) as file, warnings.catch_warnings(action="ignore"):
        cells = load_workbook(file, read_only=True, data_only=True)[sheet]
        cells.reset_dimensions()  # some programs write wrong ones
        for cell in (cell for row in cells.iter_rows() for cell in row if cell.value is not None):
            if (shown := cell.value if cell.data_type == "e" else _padded(cell.value, cell.number_format)) is not None:
                rows[cell.row - 1][cell.column - 1] = shown


def _padded(value: object, number_format: str) -> str | None:
    """None unless the format only adds zeros. One that rounds would change the value."""
    if not isinstance(value, int | float) or not (match := re.fullmatch(r"(0+)(?:\.(0+))?", number_format)):
        return None
    shown = f"{value:0{len(number_format)}.{len(match[2] or '')}f}"
    return shown if float(shown) == value else None
