"""A file of rows as a `Table`, a module per format."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import pandas as pd

from tune_hmc.errors import InputError, first_line
from tune_hmc.files import format_of, open_text, reading
from tune_hmc.readers.formats import arff, arrays, delimited, excel, fasttext, json_lines, libsvm, parquet
from tune_hmc.tables.table import MAX_CELL_CHARACTERS, Table

WHOLE = 2**62
Frames = Callable[[Path, int], Iterator[pd.DataFrame]]
_BY_SUFFIX: dict[str, Frames] = {
    **dict.fromkeys([".parquet", ".pq"], parquet.frames),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], json_lines.frames),
    **dict.fromkeys([".svm", ".libsvm", ".svmlight"], libsvm.frames),
    ".npz": arrays.frames,
}


def read_table(path: Path, header_names: Iterable[str]) -> Table:
    return next(read_chunks(path, header_names, WHOLE))


def read_chunks(path: Path, header_names: Iterable[str], n_rows: int, *, keep_empty: bool = False) -> Iterator[Table]:
    """At least one table, of at most `n_rows` each. A sheet's header is the row with most `header_names`."""
    names, suffix = list(header_names), format_of(path)
    with reading(path):
        if suffix == ".arff":
            yield from arff.read_arff(path).tables(names, n_rows)
        elif suffix in excel.SUFFIXES:
            yield from delimited.tables(path, excel.as_lines(path, names), names, n_rows, keep_empty)
        elif read := _frames_of(path, names):
            yield from _tables(path, read(path, n_rows), keep_empty)
        else:
            with open_text(path, newline="") as file:
                yield from delimited.tables(path, file, names, n_rows, keep_empty)


def marks_its_labels(path: Path) -> bool:
    with reading(path):
        return _frames_of(path, []) in (arrays.frames, libsvm.frames, fasttext.frames)


def _frames_of(path: Path, names: list[str]) -> Frames | None:
    """LIBSVM's and fastText's files have no suffix of their own."""
    if (suffix := format_of(path)) in (*_BY_SUFFIX, *excel.SUFFIXES, ".csv", ".tsv", ".arff"):
        return _BY_SUFFIX.get(suffix)
    with open_text(path) as file:
        top = [line for _ in range(5) if (line := file.readline(MAX_CELL_CHARACTERS).strip())]
    return libsvm.frames if libsvm.fits(top) else fasttext.frames if fasttext.fits(top, names) else None


def _tables(path: Path, frames: Iterator[pd.DataFrame], keep_empty: bool) -> Iterator[Table]:
    first_row = 1
    try:
        for frame in frames:
            numbered = frame.set_axis(range(first_row, first_row + len(frame)))
            yield Table.of_frame(numbered if keep_empty else numbered.dropna(how="all"), str(path))
            first_row += len(frame)
    except (InputError, UnicodeDecodeError):
        raise
    except (ValueError, OverflowError) as error:
        raise InputError(f"{path}: {first_line(error)}") from error
