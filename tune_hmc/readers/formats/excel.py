"""Excel's and OpenDocument's workbooks. A sheet is read as the CSV file that it would be saved as.

calamine leaves out errors such as #N/A, and the zeros of codes such as 00504 and 1.10. Those are read from an .xlsx
file's XML, whose tags are matched in any namespace, since Strict Open XML has its own.
"""

import csv
import io
import re
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from typing import IO
from xml.etree import ElementTree
from zipfile import ZipFile, is_zipfile

from tune_hmc.readers.formats.delimited import MAX_LINES_ABOVE_HEADER
from tune_hmc.support.errors import InputError
from tune_hmc.support.files import format_of, open_bytes
from tune_hmc.tables.table import as_text, column_key

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
Place = tuple[int, int]
MAX_CELLS = 50_000_000  # from A1 to the furthest one, all of which calamine holds
MAX_UNPACKED_BYTES = 2 * 10**9
BUILT_IN_FORMATS = {"1": "0", "2": "0.00"}  # those that can add zeros


def as_lines(path: Path, header_names: list[str]) -> Iterator[str]:
    """Of the one sheet that has most of these names near its top."""
    from python_calamine import CalamineError, CalamineWorkbook

    shown = shown_otherwise(path) if format_of(path) in (".xlsx", ".xlsm") else {}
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


def shown_otherwise(path: Path) -> dict[str, dict[Place, str]]:
    """By sheet, and by the row and the column from 0. It also refuses a workbook that is past the limits."""
    with open_bytes(path) as file:
        if not is_zipfile(file):
            return {}  # calamine says what it is not
        archive = ZipFile(file)
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise ValueError(f"unpacked, it is larger than the limit of {MAX_UNPACKED_BYTES:,} bytes; save it as CSV")
        if "xl/workbook.xml" not in archive.namelist():
            return {}
        formats = _number_formats(archive)
        return {name: _of_sheet(archive.open(member), name, formats) for name, member in _sheets(archive)}


def _sheets(archive: ZipFile) -> Iterator[tuple[str, str]]:
    """Each one's name, and its file."""
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.attrib["Id"]: link.attrib["Target"] for link in links}
    for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
        target = next(targets[value] for key, value in sheet.items() if key.endswith("}id"))
        yield sheet.attrib["name"], target[1:] if target.startswith("/") else f"xl/{target}"


def _number_formats(archive: ZipFile) -> dict[str, str]:
    """By the number of a cell's style: the formats that are only zeros."""
    if "xl/styles.xml" not in archive.namelist():
        return {}
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    own = {each.get("numFmtId"): each.get("formatCode", "") for each in styles.iterfind("{*}numFmts/{*}numFmt")}
    codes = ((BUILT_IN_FORMATS | own).get(style.get("numFmtId"), "") for style in styles.iterfind("{*}cellXfs/{*}xf"))
    return {str(number): code for number, code in enumerate(codes) if re.fullmatch(r"0+(\.0+)?", code)}


def _of_sheet(file: IO[bytes], name: str, formats: dict[str, str]) -> dict[Place, str]:
    shown = {}
    row = last_column = -1
    for _, element in ElementTree.iterparse(file):
        if not element.tag.endswith("}row"):
            continue
        row = int(element.get("r", row + 2)) - 1
        column = -1
        for cell in element:
            letters = cell.get("r", "").rstrip("0123456789")
            column = (
                reduce(lambda number, letter: 26 * number + ord(letter) - 64, letters, 0) - 1 if letters else column + 1
            )
            if not len(cell):
                continue
            last_column = max(last_column, column)
            if (row + 1) * (last_column + 1) > MAX_CELLS:
                raise ValueError(
                    f"the sheet {name!r} reaches {letters}{row + 1}, past the limit of {MAX_CELLS:,} cells"
                )
            if (cell.get("t") == "e" or cell.get("s") in formats) and (text := _shown(cell, formats)):
                shown[row, column] = text
        element.clear()
    return shown


def _shown(cell: ElementTree.Element, formats: dict[str, str]) -> str | None:
    """None unless it is an error, or its format only adds zeros. One that rounds would change the value."""
    value = cell.findtext("{*}v")
    if not value or cell.get("t", "n") != "n":
        return value if cell.get("t") == "e" else None
    code = formats[cell.attrib["s"]]
    padded = f"{float(value):0{len(code)}.{len(code.partition('.')[2])}f}"
    return padded if float(padded) == float(value) else None
