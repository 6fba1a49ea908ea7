"""Predictions in the format that their file's name asks for, whole or not at all."""

import json
import math
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import pandas as pd

from tune_hmc.support.errors import InputError
from tune_hmc.support.files import COMPRESSORS, format_of, write_rows
from tune_hmc.support.outputs import check_spared
from tune_hmc.support.storing import replacing

LIST_COLUMNS = ("labels", "suggested", "probabilities")
UNWRITTEN = (".xlsx", ".xls", ".ods", ".zip", ".json", ".npz", ".arff", ".py", ".yaml", ".yml", ".sqlite")


def check_target(out: Path, needed: Iterable[Path]) -> None:
    check_spared(out, needed)
    if out.is_dir():
        raise InputError(f"--out {out} is a folder; name the file to write, such as {out / 'predictions.csv'}")
    if out.resolve().suffix.lower() in UNWRITTEN:
        raise InputError(f"--out {out}: predictions are written as .csv, .tsv, .jsonl or .parquet")


def write_frames(frames: Iterator[pd.DataFrame], out: Path, label_separator: str, needed: Iterable[Path] = ()) -> int:
    """A link is followed, and a pipe is written into. Gives the number of rows."""
    check_target(out, needed)
    is_parquet = out.suffix.lower() in (".parquet", ".pq")
    try:
        with _into_stream(out) if out.exists() and not out.is_file() else replacing(out.resolve()) as partial:
            return sum(_parquet(frames, partial) if is_parquet else _text(frames, partial, out, label_separator))
    except OSError as error:
        raise InputError(f"{out}: {error.strerror}") from error


@contextmanager
def _into_stream(out: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as scratch:
        yield (partial := Path(scratch, "rows"))
        with partial.open("rb") as source, out.open("wb") as stream:
            shutil.copyfileobj(source, stream)


def _text(frames: Iterator[pd.DataFrame], path: Path, out: Path, label_separator: str) -> Iterator[int]:
    def cell(value: object) -> object:
        if isinstance(value, float):
            return "" if math.isnan(value) else f"{value:.6g}"
        return label_separator.join(map(str, map(cell, value))) if isinstance(value, list) else value

    with COMPRESSORS.get(out.suffix.lower(), open)(path, "wt", encoding="utf-8", newline="") as file:
        delimiter = "\t" if format_of(out) == ".tsv" else ","
        for number, frame in enumerate(frames):
            rows = frame.to_numpy(object).tolist()
            if format_of(out) in (".jsonl", ".ndjson"):
                file.writelines(
                    json.dumps(dict(zip(frame, row, strict=True)), ensure_ascii=False) + "\n" for row in rows
                )
            else:
                write_rows(file, (map(cell, row) for row in ([] if number else [list(frame)]) + rows), delimiter)
            yield len(frame)


def _parquet(frames: Iterator[pd.DataFrame], path: Path) -> Iterator[int]:
    import pyarrow
    from pyarrow import parquet

    first = next(frames)
    # Told, not guessed: the first rows may all be without labels.
    kinds = [pyarrow.from_numpy_dtype(kind) if kind.kind in "ifb" else pyarrow.string() for kind in first.dtypes]
    for place, name in enumerate(first):
        if place and name in LIST_COLUMNS and kinds[place] == pyarrow.string():
            kinds[place] = pyarrow.list_(pyarrow.float64() if name == "probabilities" else pyarrow.string())
    with parquet.ParquetWriter(path, schema := pyarrow.schema(zip(first, kinds, strict=True))) as writer:
        for frame in chain([first], frames):
            writer.write_table(pyarrow.Table.from_arrays([column for _, column in frame.items()], schema=schema))
            yield len(frame)
