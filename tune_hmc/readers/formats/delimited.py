"""CSV and TSV.

Arrow parses a block of lines in which each line is a whole row. Any other block goes to the csv module, which is
slower, but tells each row's line, and lets a short row be refused.
"""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from tune_hmc.support.errors import InputError
from tune_hmc.support.files import plain_text
from tune_hmc.tables.table import MAX_CELL_CHARACTERS, STRING, TOO_LONG, Table, column_key, column_names, listed

DELIMITERS = ",;\t"
MAX_LINES_ABOVE_HEADER = 50
MAX_HEADER_CHARACTERS = 5_000_000


def tables(path: Path, lines: Iterator[str], header_names: list[str], n_rows: int, keep_empty: bool) -> Iterator[Table]:
    """At least one, of at most `n_rows` rows each."""
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    top = list(islice(lines, MAX_LINES_ABOVE_HEADER + 1))
    n_above, delimiter = _find_header(path, top, header_names)
    lines = chain(top[n_above:], lines)
    _, last_line, header = next(_rows(path, lines, delimiter, n_above + 1, []))
    layout = _Layout(path, delimiter, [plain_text(cell.strip()) for cell in header], keep_empty)
    is_empty = True
    while block := list(islice(lines, n_rows)):
        if table := layout.read_plain(block, last_line + 1):
            last_line += len(block)
        else:
            table, last_line = layout.read_any(chain(block, lines), last_line + 1, last_line + len(block))
        if len(table.cells):
            is_empty = False
            yield table
    if is_empty:
        yield layout.read_any([], 0, 0)[0]


@dataclass(frozen=True)
class _Layout:
    path: Path
    delimiter: str
    header: list[str]
    keep_empty: bool

    def read_plain(self, block: list[str], first_line: int) -> Table | None:
        """None unless each line is a row with as many cells as the header."""
        width = len(self.header)
        if width < 2 or max(map(len, block)) > MAX_CELL_CHARACTERS:
            return None
        # A quotation that is still open at the block's end swallows this further row, and so shows in the count.
        text = "".join([*block, "\n", self.delimiter * (width - 1), "\n"])
        has_quotes = '"' in text
        has_spaces = " " in text
        if has_quotes and ' "' in text and re.search(f'[\n{self.delimiter}] +"', f"\n{text}"):
            return None  # Arrow would not see a quotation that follows a space
        names = list(map(str, range(width)))
        try:
            parsed = arrow_csv.read_csv(
                pa.BufferReader(content := text.encode()),
                arrow_csv.ReadOptions(use_threads=False, block_size=min(len(content) + 1, 2**30), column_names=names),
                arrow_csv.ParseOptions(
                    delimiter=self.delimiter, newlines_in_values=has_quotes, ignore_empty_lines=True
                ),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, STRING), check_utf8=False),
            )
        except pa.ArrowInvalid:
            return None
        if len(parsed) != len(block) + 1:
            return None
        columns = [
            (column.chunk(0) if column.num_chunks == 1 else column.combine_chunks())[:-1] for column in parsed.columns
        ]
        if has_spaces or has_quotes or "'" in text or not text.isascii() or (self.delimiter != "\t" and "\t" in text):
            columns = list(map(_cleaned, columns))
        return self._table(columns, range(first_line, first_line + len(block)), [])

    def read_any(self, lines: Iterable[str], first_line: int, stop_line: int) -> tuple[Table, int]:
        """The rows that begin by `stop_line`, and the line on which the last of them ends."""
        rows = {}
        notes = list[str]()
        last_line = stop_line
        for line, last_line, row in _rows(self.path, lines, self.delimiter, first_line, notes):
            if len(row) == len(self.header):
                rows[line] = row
            elif "".join(row).strip() or len(row) > 1 or len(self.header) == 1:  # else it is a blank line, and no row
                rows[line] = self._fitted(line, row)
            if last_line >= stop_line:
                break
        cells = list(zip(*rows.values(), strict=True)) or [()] * len(self.header)
        return self._table([_cleaned(pa.array(column, STRING)) for column in cells], list(rows), notes), last_line

    def _fitted(self, line: int, row: list[str]) -> list[str]:
        """Empty cells at the end of the header or of a row are what spreadsheets leave behind."""
        width = len(self.header)
        if "".join(row).strip() and (any(self.header[len(row) :]) or "".join(row[width:]).strip()):
            raise InputError(f"{self.path}, line {line}: {len(row)} cells, but the header has {width}")
        return row[:width] + [""] * (width - len(row))

    def _table(self, columns: list[pa.Array], lines: Iterable[int], notes: list[str]) -> Table:
        numbers = np.fromiter(lines, np.int64)
        for row in _rows_equal_to(columns, self.header):
            raise InputError(f"{self.path}, line {numbers[row]}: the header is repeated here; delete this line")
        if not self.keep_empty and len(empty := _rows_equal_to(columns, [""] * len(columns))):
            kept = np.delete(np.arange(len(numbers)), empty)
            columns = [column.take(kept) for column in columns]
            numbers = numbers[kept]
        names = column_names(str(self.path), self.header)
        return Table.of_strings(str(self.path), dict(zip(names, columns, strict=True)), numbers, self.delimiter, notes)


def _rows_equal_to(columns: list[pa.Array], cells: list[str]) -> np.ndarray:
    rows = np.arange(len(columns[0]))
    for column, cell in zip(columns, cells, strict=True):
        if not len(rows):
            break
        rows = rows[pc.equal(column.take(rows), cell).to_numpy(zero_copy_only=False)]
    return rows


def _cleaned(column: pa.Array) -> pa.Array:
    """Without spaces around a cell, or the apostrophe that keeps a spreadsheet from running it as a formula."""
    column = pc.utf8_trim_whitespace(column)
    if pc.any(pc.starts_with(column, "'")).as_py():
        return pa.array(map(plain_text, column.to_pylist()), STRING)
    return column


def _find_header(path: Path, lines: list[str], names: list[str]) -> tuple[int, str]:
    """The number of lines above the header, and its delimiter. It is the line that has most of these names."""
    wanted = set(map(column_key, names))
    best = (0, "")
    best_merit = (0, False, 0, 0)
    for number in range(len(lines)):
        for delimiter in reversed(DELIMITERS):
            cells = _first_row(lines[number:], delimiter)
            n_found = len(wanted.intersection(map(column_key, cells)))
            has_several = sum(map(bool, cells)) > 1
            if n_found and (merit := (n_found, has_several, -number, len(cells))) > best_merit:
                best = (number, delimiter)
                best_merit = merit
        if best_merit[:2] == (len(wanted), True):
            break
    if not best[1]:
        first = next((line.strip() for line in lines if line.strip()), "")
        raise InputError(f"{path}: no header row names {listed(names)}; the file starts with {first[:200]!r}")
    return best


def _first_row(lines: list[str], delimiter: str) -> list[str]:
    """A quoted cell may go on for several lines, unless the quotation is a stray one."""
    starts = [line[:MAX_HEADER_CHARACTERS] for line in lines]
    with suppress(csv.Error):
        return next(csv.reader(starts, delimiter=delimiter, skipinitialspace=True, strict=True))
    return next(csv.reader(starts[:1], delimiter=delimiter, skipinitialspace=True), [])


def _rows(
    path: Path, lines: Iterable[str], delimiter: str, line: int, notes: list[str]
) -> Iterator[tuple[int, int, list[str]]]:
    """Each row's first line, its last line, and its cells. No line is read ahead."""
    has_ended = False
    spanned = list[str]()

    def watched() -> Iterator[str]:
        nonlocal has_ended
        for text in lines:
            spanned.append(text)
            yield text
        has_ended = True

    try:
        for row in csv.reader(watched(), delimiter=delimiter, skipinitialspace=True):
            if has_ended:  # the reader ran off the end of the file to complete this row
                raise csv.Error("a quotation mark is never closed")
            last_line = line + len(spanned) - 1
            if last_line > line and _look_like_rows(spanned, delimiter, len(row)):
                notes.append(
                    f"{path.name}: lines {line} to {last_line} are read as one row, but each looks like a row of its "
                    "own. Is the quotation mark in the first a stray one?"
                )
            yield line, last_line, row
            line = last_line + 1
            spanned.clear()
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {TOO_LONG if 'field limit' in str(error) else error}") from error


def _look_like_rows(lines: list[str], delimiter: str, n_cells: int) -> bool:
    """In a cell that really has several lines, few of them would have as many delimiters as a row."""
    counts = [line.count(delimiter) + 1 for line in lines if line.strip()]
    return n_cells > 1 and min(counts) >= n_cells and counts.count(n_cells) > len(counts) / 2
