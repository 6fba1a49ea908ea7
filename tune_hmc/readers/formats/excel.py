"""Excel's and OpenDocument's workbooks. A sheet is read as the CSV file that it would be saved as."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path

from tune_hmc.errors import InputError
from tune_hmc.files import open_bytes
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
    text = io.StringIO(newline="")
    csv.writer(text).writerows(map(as_text, row) for row in sheets[first])
    text.seek(0)
    return text
