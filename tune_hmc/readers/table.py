"""Tables as people save them: CSV, TSV, Parquet and NumPy's .npz."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from tune_hmc.errors import InputError
from tune_hmc.files import ENCODING, plain_text, reading

DELIMITERS = ",;\t"
MAX_LINES_ABOVE_HEADER, MAX_COLUMNS, MAX_CELL_CHARACTERS = 50, 100_000, 10_000_000
WHOLE = 2**62
NPZ_LABEL_PREFIX = "label:"


def column_key(name: object) -> str:
    """Columns match whatever their letter case and spacing."""
    return " ".join(_normalised(str(name)).split()).casefold()


def _normalised(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFC", text).replace("\xa0", " ")


@dataclass(frozen=True)
class Table:
    source: str
    cells: pd.DataFrame
    """From a text file, every cell is a stripped string, and the index holds the line numbers."""
    delimiter: str | None = None

    @classmethod
    def of_frame(cls, frame: pd.DataFrame, source: str = "the DataFrame") -> "Table":
        return cls(source, frame.set_axis(_column_names(source, list(map(str, frame.columns))), axis=1))

    @cached_property
    def _names(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self.cells.columns:
            names.setdefault(column_key(name), []).append(name)
        return names

    def find(self, name: str) -> str | None:
        """This table's spelling of a column's name."""
        matches = self._names.get(column_key(name), [])
        return name if name in matches else matches[0] if len(matches) == 1 else None

    def require(self, name: str) -> str:
        if (found := self.find(name)) is None:
            raise InputError(f"{self.source}: no column {name!r}; it has {_listed(self.cells.columns)}")
        return found

    def texts(self, name: str) -> pd.Series:
        """Like `as_written`, but strings that look the same are the same."""
        return self.as_written(name).map(_normalised).astype(object)

    def as_written(self, name: str) -> pd.Series:
        """A column as strings, with "" where a value is missing."""
        column = self.cells[self.require(name)]
        return column if self.delimiter else column.astype(object).map(_as_text).astype(object)

    def error(self, position: int, problem: str) -> InputError:
        place = f"line {self.cells.index[position]}" if self.delimiter else f"row {self.cells.index[position]}"
        return InputError(f"{self.source}, {place}: {problem}")


def read_table(path: Path, header_names: Iterable[str]) -> Table:
    return next(read_chunks(path, header_names, WHOLE))


def read_chunks(path: Path, header_names: Iterable[str], n_rows: int) -> Iterator[Table]:
    """At least one table, of at most `n_rows` each. A text file's header is the row with most `header_names`."""
    with reading(path):
        if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
            raise InputError(f"{path}: save the sheet as CSV in UTF-8")
        if (read := _BINARY_READERS.get(path.suffix.lower())) is None:
            yield from _text_chunks(path, list(header_names), n_rows)
            return
        first_row = 1
        try:
            for frame in read(path, n_rows):
                yield Table.of_frame(frame.set_axis(range(first_row, first_row + len(frame))), str(path))
                first_row += len(frame)
        except (ValueError, BadZipFile) as error:
            raise error if isinstance(error, InputError) else InputError(f"{path}: {error}") from None


def _text_chunks(path: Path, header_names: list[str], n_rows: int) -> Iterator[Table]:
    # The csv module, not pandas: that pads a short row in silence, and cannot tell a row's line.
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    with path.open(encoding=ENCODING, newline="") as file:
        top = list(islice(file, MAX_LINES_ABOVE_HEADER + 1))
        n_above, delimiter = _find_header(path, top, header_names)
        rows = _rows(path, chain(top[n_above:], file), delimiter, n_above)
        _, header = next(rows)
        names = _column_names(str(path), header)
        checked = (_fitted(path, line, row, header) for line, row in rows)
        chunk = dict(islice(checked, n_rows))
        while True:
            cells = np.array(list(chunk.values()), dtype=object).reshape(len(chunk), len(names))
            yield Table(str(path), pd.DataFrame(cells, index=list(chunk), columns=names, dtype=object), delimiter)
            if not (chunk := dict(islice(checked, n_rows))):
                return


def _find_header(path: Path, lines: list[str], names: list[str]) -> tuple[int, str]:
    wanted = set(map(column_key, names))
    candidates = [
        (len(wanted.intersection(map(column_key, cells))), sum(map(bool, cells)) > 1, -number, len(cells), delimiter)
        for number, line in enumerate(lines)
        for delimiter in reversed(DELIMITERS)
        for cells in csv.reader([line], delimiter=delimiter, skipinitialspace=True)
    ]
    n_found, _, minus_number, _, delimiter = max(candidates, key=lambda c: c[:4], default=(0, False, 0, 0, ""))
    if not n_found:
        first = next((line.strip() for line in lines if line.strip()), "")
        raise InputError(f"{path}: no header row names {_listed(names)}; the file starts with {first[:200]!r}")
    return -minus_number, delimiter


def _rows(path: Path, lines: Iterable[str], delimiter: str, n_above: int) -> Iterator[tuple[int, list[str]]]:
    has_ended = False

    def watched() -> Iterator[str]:
        nonlocal has_ended
        yield from lines
        has_ended = True

    reader = csv.reader(watched(), delimiter=delimiter, skipinitialspace=True)
    line = n_above + 1
    try:
        for row in reader:
            if has_ended:  # the reader ran off the end of the file to complete this row
                raise csv.Error("a quotation mark is never closed")
            if any(cells := [plain_text(cell.strip()) for cell in row]):
                yield line, cells
            line = n_above + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}") from error


def _fitted(path: Path, line: int, row: list[str], header: list[str]) -> tuple[int, list[str]]:
    """Empty cells at the end of the header or of a row are what spreadsheets leave behind."""
    if any(header[len(row) :]) or any(row[len(header) :]):
        raise InputError(f"{path}, line {line}: {len(row)} cells, but the header has {len(header)}")
    if row == header:
        raise InputError(f"{path}, line {line}: the header is repeated here; delete this line")
    return line, row[: len(header)] + [""] * (len(header) - len(row))


def _column_names(source: str, header: list[str]) -> list[str]:
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{source}: {len(header):,} columns; the limit is {MAX_COLUMNS:,}")
    names = [name.strip() or f"Unnamed: {position}" for position, name in enumerate(header)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{source}: two columns are named {repeated[0]!r}")
    return names


def is_unnamed(name: str) -> bool:
    return bool(re.fullmatch(r"Unnamed: \d+", name))


def _parquet_frames(path: Path, n_rows: int) -> Iterator[pd.DataFrame]:
    from pyarrow import parquet

    file = parquet.ParquetFile(path)
    is_small = file.metadata.num_rows <= n_rows
    for batch in [file.read()] if is_small else file.iter_batches(n_rows):
        frame = batch.to_pandas(integer_object_nulls=True)
        yield frame.reset_index(drop=not any(frame.index.names))


def _npz_frames(path: Path, n_rows: int) -> Iterator[pd.DataFrame]:
    """A 1-D array is a column, and a matrix `x` the columns x0, x1, ... or `feature_names`.

    A matrix `y` is the labels y0, y1, ... or `label_names`.
    """
    with np.load(path, allow_pickle=False) as archive:
        arrays = {name: archive[name] for name in archive.files}
    titles = {"x": arrays.pop("feature_names", None), "y": arrays.pop("label_names", None)}
    parts = []
    for name, array in arrays.items():
        if array.ndim not in (1, 2) or len(array) != len(next(iter(arrays.values()))):
            raise ValueError(f"the array {name!r} has the shape {array.shape}; each needs one row per example")
        names = [name] if array.ndim == 1 else titles.get(name.lower())
        names = [f"{name.lower()}{column}" for column in range(array.shape[1])] if names is None else names
        prefix = NPZ_LABEL_PREFIX if array.ndim == 2 and name.lower() == "y" else ""
        parts.append(pd.DataFrame(array, columns=[f"{prefix}{column}" for column in names]))
    frame = pd.concat(parts, axis=1)
    return (frame.iloc[start : start + n_rows] for start in range(0, max(1, len(frame)), n_rows))


_BINARY_READERS: dict[str, Callable[[Path, int], Iterator[pd.DataFrame]]] = {
    ".parquet": _parquet_frames,
    ".pq": _parquet_frames,
    ".npz": _npz_frames,
}


def _as_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():  # pandas turns whole numbers with gaps into floats
        return str(int(value))
    return "" if pd.isna(value) is True else str(value).strip()


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:12])) + (", ..." if len(names) > 12 else "")
