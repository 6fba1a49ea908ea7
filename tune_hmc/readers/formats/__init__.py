"""A file of rows as a `Table`, a module per format."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import pandas as pd

from tune_hmc.readers.formats import arff, arrays, delimited, excel, json_lines, libsvm, parquet, text_lines
from tune_hmc.support.errors import InputError
from tune_hmc.support.files import format_of, lines_of, open_text, reading, with_progress
from tune_hmc.tables.table import MAX_CELL_CHARACTERS, Table, check_rows

ROWS_AT_ONCE = 50_000
# Takes the file, and the names of the columns that are looked for. Gives the rows, in one part or several.
Frames = Callable[[Path, list[str]], Iterable[pd.DataFrame]]
_BY_SUFFIX: dict[str, Frames] = {
    **dict.fromkeys([".parquet", ".pq"], parquet.frames),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], json_lines.frames),
    **dict.fromkeys([".svm", ".libsvm", ".svmlight"], libsvm.frames),
    ".npz": arrays.frames,
}


def read_table(path: Path, header_names: Iterable[str]) -> Table:
    """A name with `*` in it stands for the shards of one table."""
    names = list(header_names)
    parts = []
    n_rows = 0
    for part in (part for shard in shards(path) for part in read_chunks(shard, names, ROWS_AT_ONCE)):
        check_rows(path, n_rows := n_rows + len(part.cells))
        parts.append(part)
    return Table.joined(parts)


def shards(path: Path) -> list[Path]:
    found = [path] if path.exists() or "*" not in path.name else sorted(path.parent.glob(path.name))
    n_promised = int(match[1]) if (match := re.search(r"\*-of-(\d+)", path.name)) else len(found)
    if not found or len(found) != n_promised:
        raise InputError(f"{path}: {len(found)} files have such a name, where {n_promised or 'some'} were expected")
    return found


def read_chunks(path: Path, header_names: Iterable[str], n_rows: int, *, keep_empty: bool = False) -> Iterator[Table]:
    """At least one table, of at most `n_rows` each. A sheet's header is the row with most `header_names`."""
    names = list(header_names)
    suffix = format_of(path)
    with reading(path):  # around all that any format does, so that none can end in a traceback
        if suffix == ".arff":
            yield from arff.read_arff(path).tables(names, n_rows)
        elif suffix in excel.SUFFIXES:
            yield from delimited.tables(path, excel.as_lines(path, names), names, n_rows, keep_empty)
        elif read := _frames_of(path, names):
            yield from _tables(path, read(path, names), n_rows, keep_empty)
        else:
            with open_text(path, newline="") as file:
                yield from delimited.tables(path, with_progress(lines_of(file), path), names, n_rows, keep_empty)


def marks_its_labels(path: Path) -> bool:
    """Whether the format itself says where the labels are."""
    with reading(path):
        return _frames_of(shards(path)[0], []) in (
            arrays.frames,
            libsvm.frames,
            text_lines.fasttext_frames,
            text_lines.annif_frames,
        )


def _frames_of(path: Path, names: list[str]) -> Frames | None:
    """LIBSVM's, fastText's and Annif's files have no suffix of their own."""
    if (suffix := format_of(path)) in (*_BY_SUFFIX, *excel.SUFFIXES, ".csv", ".arff"):
        return _BY_SUFFIX.get(suffix)
    with open_text(path) as file:
        top = [line for _ in range(5) if (line := file.readline(MAX_CELL_CHARACTERS).strip())]
    if text_lines.is_annif(top):
        return text_lines.annif_frames
    if suffix != ".tsv" and libsvm.fits(top):
        return libsvm.frames
    return text_lines.fasttext_frames if suffix != ".tsv" and text_lines.is_fasttext(top, names) else None


def _tables(path: Path, frames: Iterable[pd.DataFrame], n_rows: int, keep_empty: bool) -> Iterator[Table]:
    first_row = 1
    for frame in frames:
        for start in range(0, max(1, len(frame)), n_rows):
            part = frame.iloc[start : start + n_rows]
            numbered = part.set_axis(range(first_row, first_row + len(part)))
            yield Table.of_frame(numbered if keep_empty else numbered.dropna(how="all"), str(path))
            first_row += len(part)
