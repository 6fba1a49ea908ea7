"""A predictor applied to a file, a chunk at a time."""

import csv
import os
from collections.abc import Iterator
from pathlib import Path

from tune_hmc.errors import InputError
from tune_hmc.files import short_name, spreadsheet_text
from tune_hmc.learners.examples import chunk_rows
from tune_hmc.prediction.predictor import Predictor
from tune_hmc.readers.formats import read_chunks
from tune_hmc.readers.table import Table


def predict_file(
    predictor: Predictor,
    source: Path,
    out: Path,
    *,
    scores: bool = False,
    coherent: bool = True,
    threshold: float | None = None,
) -> int:
    """Write a CSV file, whole or not at all, and give its number of rows."""
    if out.is_dir():
        raise InputError(f"--out {out} is a folder; name the file to write, such as {out / 'predictions.csv'}")
    if out.resolve() == source.resolve():
        raise InputError(f"{out}: the predictions would overwrite the input; choose another --out")
    schema, n_rows = predictor.manifest.columns, 0
    prefix = "" if predictor.gives_probabilities else "score:"
    header = [prefix + label for label in predictor.taxonomy.labels] if scores else ["labels"]
    partial = out.with_name(short_name(f".{out.name}.{os.getpid()}"))
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, delimiter="\t" if out.suffix.lower() == ".tsv" else ",", lineterminator="\n")
            for table in _tables(predictor, source):
                id_column = schema.id_column and table.find(schema.id_column)
                ids = table.as_written(id_column) if id_column else range(n_rows + 1, n_rows + 1 + len(table.cells))
                if not n_rows:
                    writer.writerow(map(spreadsheet_text, [schema.id_column if id_column else "row", *header]))
                if scores:
                    cells = [
                        [f"{value:.6g}" for value in row]
                        for row in predictor.scores(table, coherent=coherent).to_numpy()
                    ]
                else:
                    label_sets = predictor.predict(table, threshold=threshold, coherent=coherent)
                    cells = [[spreadsheet_text(schema.label_separator.join(labels))] for labels in label_sets]
                writer.writerows([spreadsheet_text(name), *row] for name, row in zip(ids, cells, strict=True))
                n_rows += len(table.cells)
        partial.replace(out)
    except OSError as error:
        raise InputError(f"{out}: {error.strerror}") from error
    finally:
        if partial.exists():
            partial.unlink()
    return n_rows


def _tables(predictor: Predictor, source: Path) -> Iterator[Table]:
    names, step = [column.name for column in predictor.manifest.columns.columns], chunk_rows(len(predictor.taxonomy))
    return read_chunks(source, names, step, keep_empty=True)
