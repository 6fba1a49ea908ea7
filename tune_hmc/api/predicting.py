"""A predictor applied to files."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from tune_hmc.errors import InputError
from tune_hmc.features.sentences import with_embeddings
from tune_hmc.learners.examples import chunk_rows
from tune_hmc.prediction.evaluation import Evaluation, evaluate
from tune_hmc.prediction.predictor import Predictor
from tune_hmc.prediction.writing import write_frames
from tune_hmc.readers.formats import ROWS_AT_ONCE, read_chunks
from tune_hmc.readers.labelled_rows import read_labelled_rows


class FilePredictor(Predictor):
    """What `load_predictor` gives: a predictor that can also read a labelled file."""

    def evaluate(self, path: str | Path, *, label_column: str | None = None) -> Evaluation:
        """On a labelled file, which is read as the training file was."""
        schema = self.manifest.columns
        split, unknown = read_labelled_rows(Path(path), schema, self.taxonomy, label_column)
        return evaluate(self, replace(split, features=with_embeddings(split.features, schema)), unknown)


def predict_file(
    predictor: Predictor, source: Path, out: Path, *, scores: bool = False, coherent: bool = True, **rules: Any
) -> int:
    """One row out for each row in, a chunk at a time. Gives the number of rows.

    `rules` are those of `Predictor.predict`.
    """
    if out.resolve() == source.resolve():
        raise InputError(f"{out}: the predictions would overwrite the input; choose another --out")
    schema, prefix = predictor.manifest.columns, "" if predictor.gives_probabilities else "score:"

    def frames() -> Iterator[pd.DataFrame]:
        names, first, checks = [column.name for column in schema.columns], 1, predictor.new_checks()
        n_rows = chunk_rows(len(predictor.taxonomy)) if scores else ROWS_AT_ONCE
        for table in read_chunks(source, names, n_rows, keep_empty=True):
            for note in table.notes:
                warnings.warn(note, stacklevel=1)
            features = predictor.features(table, checks)
            if scores:
                frame = predictor.score_table(features, coherent=coherent).add_prefix(prefix)
            else:
                frame = pd.DataFrame(
                    {"labels": pd.Series(predictor.label_sets(features, coherent=coherent, **rules), dtype=object)}
                )
            if schema.id_column and table.find(schema.id_column):
                frame.insert(0, schema.id_column, table.as_written(schema.id_column).to_numpy(), allow_duplicates=True)
            else:
                frame.insert(0, "row", range(first, first + len(frame)), allow_duplicates=True)
            first += len(frame)
            yield frame
        checks.check_last_row(table)
        checks.warn(str(source))

    return write_frames(frames(), out, schema.label_separator)
