"""Excel's and OpenDocument's workbooks. A sheet is read as the CSV file that it would be saved as."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path

from tune_hmc.readers.formats import xlsx
from tune_hmc.readers.formats.delimited import MAX_LINES_ABOVE_HEADER
from tune_hmc.support.errors import InputError
from tune_hmc.support.files import format_of, open_bytes
from tune_hmc.tables.table import as_text, column_key

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def as_lines(path: Path, header_names: list[str]) -> Iterator[str]:
    """Of the one sheet that has most of these names near its top."""
    from python_calamine import CalamineError, CalamineWorkbook

    shown = xlsx.shown_otherwise(path) if format_of(path) in (".xlsx", ".xlsm") else {}
    try:
        with open_bytes(path) as file:
            book = CalamineWorkbook.from_filelike(file)
        sheets = {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in book.sheet_names}
    except CalamineError as error:
        raise InputError(f"{path}: not a workbook, a damaged one, or one past the limit of cells ({error})") from error
    wanted = set(map(column_key, header_names))
    fits = {
        name: max((len(wanted.intersection(map(column_key, row))) for row in rows[:MAX_LINES_ABOVE_HEADER]), default=0)
        for name, rows in sheets.items()
    }
    first, *others = (name for name, fit in fits.items() if fit == max(fits.values()))
    if others and fits[first]:
        raise InputError(f"{path}: the sheets {first!r} and {others[0]!r} both have the columns; save each by itself")
    rows = sheets[first]
    for (row_number, column), text in shown.get(first, {}).items():
        rows[row_number][column] = text
    # Cells that are merged down a column say that their value holds for each of those rows.
    for (top, column), (bottom, _) in book.get_sheet_by_name(first).merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            row[column : column + 1] = rows[top][column : column + 1]
    lines = io.StringIO(newline="")
    csv.writer(lines).writerows(map(as_text, row) for row in rows)
    lines.seek(0)
    return lines
