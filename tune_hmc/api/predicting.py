"""Loading a predictor, and applying it to files. With an export, nothing here loads torch until `evaluate` does."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from tune_hmc.data.dataset import Split
from tune_hmc.errors import InputError
from tune_hmc.features.blocks import chunk_rows
from tune_hmc.features.sentences import with_embeddings
from tune_hmc.prediction.manifest import MANIFEST
from tune_hmc.prediction.predictor import Predictor
from tune_hmc.prediction.rules import Wanted
from tune_hmc.prediction.writing import write_frames
from tune_hmc.serving import exported

if TYPE_CHECKING:
    from tune_hmc.learners.registry import ModelSpec
    from tune_hmc.prediction.comparison import Comparison
    from tune_hmc.prediction.evaluation import Evaluation


_DTYPES = {"labels": object, "confidence": float}


class FilePredictor(Predictor):
    """What `load_predictor` gives: a predictor that can also read a labelled file."""

    def evaluate(self, path: str | Path, *, label_column: str | None = None) -> "Evaluation":
        """On a labelled file, read as the training file was, or on a benchmark's split such as `enron:test`."""
        from tune_hmc.prediction.evaluation import evaluate

        return evaluate(self, *self._labelled(Path(path), label_column))

    def compare(self, other: "FilePredictor", path: str | Path, *, label_column: str | None = None) -> "Comparison":
        from tune_hmc.prediction.comparison import compare

        ours, theirs = (predictor._labelled(Path(path), label_column)[0] for predictor in (self, other))
        return compare(self, other, (ours, theirs))

    def _labelled(self, path: Path, label_column: str | None) -> tuple[Split, dict[str, int]]:
        from tune_hmc.readers.labelled_rows import read_labelled_rows

        if split := _named_split(path, self):
            return split, {}
        schema = self.manifest.columns
        split, unknown = read_labelled_rows(path, schema, self.taxonomy, label_column)
        return replace(split, features=with_embeddings(split.features, schema)), unknown


def load(path: Path, dataset: str | None, model: str | None, code: Sequence[str]) -> FilePredictor:
    if exported.is_export(path):
        loaded = exported.load(path)
    else:
        from tune_hmc.prediction import saving
        from tune_hmc.runs.record_file import read_record
        from tune_hmc.runs.shipping import find_predictor

        model, own = own_models(model, code)
        folder = path if (path / MANIFEST).is_file() else find_predictor(path, read_record(path), dataset, model)
        loaded = saving.load(folder, own)
    return FilePredictor(loaded.manifest, loaded.members)


def own_models(model: str | None, code: Sequence[str]) -> "tuple[str | None, list[ModelSpec]]":
    """The name of the model that is meant, and the classes that the caller has named by their files."""
    from tune_hmc.learners.registry import resolve_models

    if model and ".py:" in model:
        specs = resolve_models([model, *code])
        return specs[0].name, specs
    return model, resolve_models(code)


def predict_file(
    predictor: Predictor, source: Path, out: Path, *, scores: bool = False, confidence: bool = False, **options: Any
) -> int:
    """One row out for each row in, a chunk at a time. Gives the number of rows.

    `options` are those of `Predictor.predict`.
    """
    if out.resolve() == source.resolve():
        raise InputError(f"{out}: the predictions would overwrite the input; choose another --out")
    schema = predictor.manifest.columns
    wanted = Wanted(**options)
    prefix = "" if predictor.gives_probabilities else "score:"

    def frames() -> Iterator[pd.DataFrame]:
        first = 1
        for features, ids in _parts(predictor, source, scores):
            if scores:
                frame = predictor.score_table(features, coherent=wanted.coherent).add_prefix(prefix)
            else:
                columns = predictor.answers(features, wanted, confidence=confidence).items()
                frame = pd.DataFrame({name: pd.Series(cells, dtype=_DTYPES[name]) for name, cells in columns})
            if ids is None:
                frame.insert(0, "row", range(first, first + len(frame)), allow_duplicates=True)
            else:
                frame.insert(0, schema.id_column, ids.to_numpy(), allow_duplicates=True)
            first += len(frame)
            yield frame

    return write_frames(frames(), out, schema.label_separator)


def _parts(predictor: Predictor, source: Path, for_scores: bool) -> Iterator[tuple[pd.DataFrame, pd.Series | None]]:
    """Features, each with its rows' ids if the input has any."""
    from tune_hmc.readers.formats import ROWS_AT_ONCE, read_chunks

    schema = predictor.manifest.columns
    n_rows = chunk_rows(len(predictor.taxonomy)) if for_scores else ROWS_AT_ONCE
    if split := _named_split(source, predictor):
        yield from ((split.features[start : start + n_rows], None) for start in range(0, len(split), n_rows))
        return
    checks = predictor.new_checks()
    for table in read_chunks(source, [column.name for column in schema.columns], n_rows, keep_empty=True):
        for note in table.notes:
            warnings.warn(note, stacklevel=1)
        id_column = schema.id_column and table.find(schema.id_column)
        yield predictor.features(table, checks), table.as_written(id_column) if id_column else None
    checks.check_last_row(table)
    checks.warn(str(source))


def _named_split(path: Path, predictor: Predictor) -> Split | None:
    """A benchmark or a built-in dataset has no file to name, so `NAME:test` stands for its split."""
    name, _, split = str(path).partition(":")
    if path.exists() or split not in ("train", "valid", "test"):
        return None
    from tune_hmc.features.datasets import load_with_features
    from tune_hmc.readers.spec import resolve

    (spec, *others) = resolve([name])
    dataset = load_with_features(spec)
    is_alike = dataset.schema.columns == predictor.manifest.columns.columns
    if others or not is_alike or dataset.taxonomy.labels != predictor.taxonomy.labels:
        raise InputError(f"{path}: its columns or its labels are not those of {predictor.manifest.name}")
    return dataset.splits[split]
