"""CSV and TSV, by the csv module: pandas pads a short row in silence, and cannot tell a row's line."""

import csv
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pandas as pd

from tune_hmc.errors import InputError
from tune_hmc.files import plain_text
from tune_hmc.tables.table import MAX_CELL_CHARACTERS, TOO_LONG, Table, column_key, column_names, listed

DELIMITERS = ",;\t"
MAX_LINES_ABOVE_HEADER, MAX_HEADER_CHARACTERS = 50, 5_000_000


def tables(path: Path, lines: Iterator[str], header_names: list[str], n_rows: int, keep_empty: bool) -> Iterator[Table]:
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    top, notes = list(islice(lines, MAX_LINES_ABOVE_HEADER + 1)), list[str]()
    n_above, delimiter = _find_header(path, top, header_names)
    rows = _rows(path, chain(top[n_above:], lines), delimiter, n_above, notes)
    _, header = next(rows)
    names = column_names(str(path), header)
    # A blank line is a row only where a row has no delimiter.
    kept = ((line, row) for line, row in rows if any(row) or (keep_empty and (len(row) > 1 or len(header) == 1)))
    checked = (_fitted(path, line, row, header) for line, row in kept)
    chunk = dict(islice(checked, n_rows))
    while True:
        cells = np.array(list(chunk.values()), dtype=object).reshape(len(chunk), len(names))
        yield Table(str(path), pd.DataFrame(cells, list(chunk), names, dtype=object), delimiter, tuple(notes[:3]))
        notes.clear()
        if not (chunk := dict(islice(checked, n_rows))):
            return


def _find_header(path: Path, lines: list[str], names: list[str]) -> tuple[int, str]:
    wanted = set(map(column_key, names))
    candidates = [
        (len(wanted.intersection(map(column_key, cells))), sum(map(bool, cells)) > 1, -number, len(cells), delimiter)
        for number, line in enumerate(lines)
        for delimiter in reversed(DELIMITERS)
        for cells in csv.reader([line[:MAX_HEADER_CHARACTERS]], delimiter=delimiter, skipinitialspace=True)
    ]
    n_found, _, minus_number, _, delimiter = max(candidates, key=lambda c: c[:4], default=(0, False, 0, 0, ""))
    if not n_found:
        first = next((line.strip() for line in lines if line.strip()), "")
        raise InputError(f"{path}: no header row names {listed(names)}; the file starts with {first[:200]!r}")
    return -minus_number, delimiter


def _rows(
    path: Path, lines: Iterable[str], delimiter: str, n_above: int, notes: list[str]
) -> Iterator[tuple[int, list[str]]]:
    has_ended, spanned = False, list[str]()

    def watched() -> Iterator[str]:
        nonlocal has_ended
        for text in lines:
            spanned.append(text)
            yield text
        has_ended = True

    line = n_above + 1
    try:
        for row in csv.reader(watched(), delimiter=delimiter, skipinitialspace=True):
            if has_ended:  # the reader ran off the end of the file to complete this row
                raise csv.Error("a quotation mark is never closed")
            if len(spanned) > 1 and _look_like_rows(spanned, delimiter, len(row)):
                notes.append(
                    f"{path.name}: lines {line} to {line + len(spanned) - 1} are read as one row, but each looks like "
                    "a row of its own. Is the quotation mark in the first a stray one?"
                )
            yield line, [plain_text(cell.strip()) for cell in row]
            line += len(spanned)
            spanned.clear()
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {TOO_LONG if 'field limit' in str(error) else error}") from error


def _look_like_rows(lines: list[str], delimiter: str, n_cells: int) -> bool:
    """In a cell that really has several lines, few of them would have as many delimiters as a row."""
    counts = [line.count(delimiter) + 1 for line in lines if line.strip()]
    return n_cells > 1 and min(counts) >= n_cells and counts.count(n_cells) > len(counts) / 2


def _fitted(path: Path, line: int, row: list[str], header: list[str]) -> tuple[int, list[str]]:
    """Empty cells at the end of the header or of a row are what spreadsheets leave behind."""
    if any(row) and (any(header[len(row) :]) or any(row[len(header) :])):
        raise InputError(f"{path}, line {line}: {len(row)} cells, but the header has {len(header)}")
    if row == header:
        raise InputError(f"{path}, line {line}: the header is repeated here; delete this line")
    return line, row[: len(header)] + [""] * (len(header) - len(row))
