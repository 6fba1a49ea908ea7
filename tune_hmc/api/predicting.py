"""Loading a predictor, and applying it to files. With an export, nothing here loads torch until `evaluate` does."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from tune_hmc.data.dataset import Split
from tune_hmc.data.taxonomy import Taxonomy
from tune_hmc.features.blocks import chunk_rows
from tune_hmc.prediction.manifest import MANIFEST, Manifest
from tune_hmc.prediction.predictor import Predictor
from tune_hmc.prediction.rules import Wanted
from tune_hmc.prediction.writing import write_frames
from tune_hmc.serving import exported
from tune_hmc.support.errors import InputError
from tune_hmc.support.files import encoded_as
from tune_hmc.support.storing import paths_in
from tune_hmc.tables.records import Rows

if TYPE_CHECKING:
    from tune_hmc.learners.registry import ModelSpec
    from tune_hmc.prediction.evaluation import Comparison, Evaluation


Labelled: TypeAlias = str | Path | Rows
_DTYPES = {"labels": object, "probabilities": object, "confidence": float, "needs_review": bool}


class FilePredictor(Predictor):
    """What `load_predictor` gives: a predictor that can also be judged on labelled rows."""

    def evaluate(self, path: Labelled, *, include_seen: bool = False, **options: Any) -> "Evaluation":
        """On a DataFrame or a file like the training one, or on a benchmark's split such as `enron:test`.

        The rows that it was trained on are left out, unless `include_seen`. It takes `label_column` and `encoding`.
        """
        from tune_hmc.prediction.evaluation import evaluate

        (split,), taxonomy, n_seen = _unseen([self], path, include_seen, **options)
        return evaluate(self, split, taxonomy, n_seen)

    def compare(
        self, other: "FilePredictor", path: Labelled, *, include_seen: bool = False, **options: Any
    ) -> "Comparison":
        """On the rows that neither was trained on."""
        from tune_hmc.prediction.evaluation import compare, newer_of

        order = 1 if newer_of(self, other) is self else -1
        splits, taxonomy, _ = _unseen([self, other][::order], path, include_seen, **options)
        return compare(self, other, splits[::order], taxonomy)


def _unseen(
    predictors: Sequence[Predictor],
    rows: Labelled,
    include_seen: bool,
    label_column: str | None = None,
    encoding: str | None = None,
) -> tuple[list[Split], Taxonomy, int]:
    """The rows as each predictor reads them, their taxonomy, and the number of rows left out."""
    from tune_hmc.readers.labelled_rows import read_labelled_rows

    source = Path(rows) if isinstance(rows, str | Path) else rows
    taxonomy = predictors[0].taxonomy
    if isinstance(source, Path) and (splits := list(filter(None, (_named_split(source, p) for p in predictors)))):
        include_seen |= source.name.endswith(":test")  # as published, even where a row has a twin in training
    else:
        readers = [(each.manifest.columns, partial(each.features, checks=each.new_checks())) for each in predictors]
        with encoded_as(encoding):
            splits, taxonomy = read_labelled_rows(source, readers, taxonomy, label_column)
    if include_seen:
        return splits, taxonomy, 0
    is_seen = np.any([each.manifest.has_seen(split) for each, split in zip(predictors, splits, strict=True)], axis=0)
    for each in (each for each in predictors if not each.manifest.seen_rows):
        warnings.warn(
            f"{each.manifest.name} cannot tell the rows that it was trained on. Any such flatter it.", stacklevel=3
        )
    unseen = [split.take(np.flatnonzero(~is_seen)) for split in splits]
    if not unseen[0].labels.nnz:
        raise InputError(
            f"{'a' if len(predictors) > 1 else 'the'} predictor was trained on all of these labelled rows, so they "
            "cannot tell how good it is. Give newer rows, or --include-seen to score these anyway"
        )
    return unseen, taxonomy, int(is_seen.sum())


def load(path: Path, dataset: str | None, model: str | None, code: Sequence[str], seed: int | None) -> FilePredictor:
    if seed is not None:
        from tune_hmc.api.single_run import predictor_of_seed

        loaded = predictor_of_seed(path, dataset, *own_models(model, code), seed)
    elif exported.is_export(path):
        loaded = exported.load(path)
    else:
        from tune_hmc.prediction import saving
        from tune_hmc.runs.record_file import read_record
        from tune_hmc.runs.served import find_predictor

        model, own = own_models(model, code)
        is_run = not (path / MANIFEST).is_file()
        folder = find_predictor(path, read_record(path).by_name(), dataset, model) if is_run else path
        loaded = saving.load(folder, own)
    return FilePredictor(loaded.manifest, loaded.members)


def files_behind(path: Path) -> Iterator[Path]:
    """Of a run or a predictor: its own files, and the data and the code that it names."""
    from tune_hmc.runs.record import Record
    from tune_hmc.runs.record_file import FILE_NAME, record_so_far

    for folder in path, *path.resolve().parents[2:3]:  # it may be one of a run's models
        record = Record()
        with suppress(InputError):  # a predictor does without a damaged record
            record = record_so_far(folder)
        entries = [record.run, *record.datasets.values(), *(setting.entry for setting in record.settings.values())]
        yield from paths_in([entry.model_dump() for entry in entries])
        yield from (
            file
            for name in (FILE_NAME, "artefacts/**/*", "models/**/*", "code/**/*")
            for file in folder.glob(name)
            if record.settings
        )
    if (path / MANIFEST).is_file():
        yield from paths_in(Manifest.read(path).source)
        yield from (
            file for name in ("*.json", "*.safetensors", "*.onnx*", "requirements.txt") for file in path.glob(name)
        )


def own_models(model: str | None, code: Sequence[str]) -> "tuple[str | None, list[ModelSpec]]":
    """The name of the model that is meant, and the classes that the caller has named by their files."""
    from tune_hmc.learners.registry import resolve_models

    if model and ".py:" in model:
        specs = resolve_models([model, *code])
        return specs[0].name, specs
    return model, resolve_models(code)


def predict_file(
    predictor: Predictor,
    source: Path,
    out: Path,
    *,
    needed: Iterable[Path] = (),
    scores: bool = False,
    confidence: bool = False,
    **options: Any,
) -> int:
    """One row out for each row in, a chunk at a time. Gives the number of rows.

    `options` are those of `Predictor.predict`.
    """
    schema = predictor.manifest.columns
    wanted = Wanted(**options)
    confidence = confidence or (wanted.min_confidence is not None and predictor.rules.has_confidence(wanted))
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

    return write_frames(frames(), out, schema.label_separator, chain([source], needed))


def _parts(predictor: Predictor, source: Path, for_scores: bool) -> Iterator[tuple[pd.DataFrame, pd.Series | None]]:
    """Features, each with its rows' ids if the input has any."""
    from tune_hmc.readers.formats import ROWS_AT_ONCE, read_chunks

    schema = predictor.manifest.columns
    n_rows = chunk_rows(len(predictor.taxonomy)) if for_scores else ROWS_AT_ONCE
    if split := _named_split(source, predictor):
        yield from ((split.features[start : start + n_rows], None) for start in range(0, len(split), n_rows))
        return
    checks = predictor.new_checks()
    for table in read_chunks(source, schema.names, n_rows, keep_empty=True):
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
