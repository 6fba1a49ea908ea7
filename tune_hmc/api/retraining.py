"""From a run's record to the rows and the models that `refit` and `review` train."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tune_hmc.api.predicting import own_models
from tune_hmc.data.dataset import Dataset
from tune_hmc.errors import InputError, RunError
from tune_hmc.features.datasets import load_with_features
from tune_hmc.files import format_of
from tune_hmc.learners.base import DivergedError
from tune_hmc.learners.device import default_device, use_allowed_cores
from tune_hmc.learners.parameters import hyperparameters
from tune_hmc.prediction.manifest import Manifest
from tune_hmc.prediction.saving import spec_of
from tune_hmc.readers.spec import DatasetSpec, resolve
from tune_hmc.runs.record_file import read_record
from tune_hmc.runs.shipping import find_predictor
from tune_hmc.training.fitting import Configured
from tune_hmc.training.refitting import Retraining

_FILES = ("name", "train", "valid", "test", "as_format")
_DECLARED_AS = {"number": "number_columns", "category": "category_columns"}
_DECLARED_AS |= dict.fromkeys(["text", "sentence", "text and sentence"], "text_columns")


@contextmanager
def retraining(
    run: Path,
    *,
    data: Path | None = None,
    only_training_rows: bool = False,
    spared: Path | None = None,
    dataset: str | None = None,
    model: str | None = None,
    code: Sequence[str] = (),
    data_dir: Path | None = None,
    quiet: bool = False,
    **table_options: Any,
) -> Iterator[Retraining]:
    """Of the predictor that `predict` would take from this run. `spared` is an output, which no input may be."""
    record = read_record(run)
    model, own = own_models(model, code)
    folder = find_predictor(run, record, dataset, model)
    manifest = Manifest.read(folder)
    members = []
    for member in manifest.members:
        spec = spec_of(member, own, folder)
        members.append(Configured(spec, hyperparameters(spec.learner(), member.hyperparameters, folder), member.seed))
    spec_of_data = _data(record.datasets[manifest.dataset].source, manifest, data, table_options)
    if spared and spared.resolve() in (*spec_of_data.paths.values(), spec_of_data.taxonomy):
        raise InputError(f"{spared}: this would overwrite the data; choose another --out")
    rows = _rows(spec_of_data, data_dir, only_training_rows)

    def say(line: str) -> None:
        if not quiet:
            print(line, file=sys.stderr)

    for note in rows.notes:
        say(f"{rows.name}: {note}")
    for configured in members:
        if configured.spec.learner().needs_taxonomy and not rows.taxonomy.edges.size:
            raise InputError(f"{configured.spec.name} needs a taxonomy, and {rows.name} has none; give --taxonomy")
    use_allowed_cores()
    protocol = record.settings[manifest.dataset, manifest.members[0].model].entry.protocol
    try:
        yield Retraining(rows, members, [member.weight for member in manifest.members], protocol, default_device(), say)
    except DivergedError as error:
        raise RunError(f"on {rows.name}, {manifest.models} {error}; search again on these rows") from error


def _data(source: str | dict[str, Any], manifest: Manifest, data: Path | None, options: dict[str, Any]) -> DatasetSpec:
    """A new file is read with the run's options, and its columns are of the kinds that they were."""
    options = {key: value for key, value in options.items() if value is not None}
    if data is None:
        (spec,) = resolve([source], **options)
        if gone := next((path for path in spec.paths.values() if not path.exists() and "*" not in path.name), None):
            raise InputError(f"{gone}: {spec.name} was read from this file, which is gone; give the rows with --data")
        return spec
    inherited = {key: value for key, value in source.items() if key not in _FILES} if isinstance(source, dict) else {}
    (given,) = resolve([data])
    for column in manifest.columns.columns if inherited and format_of(given.paths["train"]) != ".arff" else ():
        if key := _DECLARED_AS.get(column.kind):
            inherited[key] = [*inherited.get(key, []), column.name]
    own_keys = given.model_dump(exclude_defaults=True)
    return resolve([inherited | own_keys], **options)[0]


def _rows(spec: DatasetSpec, data_dir: Path | None, only_training_rows: bool) -> Dataset:
    if only_training_rows and spec.train:  # all of that file, with the rows that a search held out of it
        return load_with_features(spec.model_copy(update={"valid": None, "test": None}), data_dir).undivided()
    dataset = load_with_features(spec, data_dir)
    return (dataset.without_test() if only_training_rows else dataset).undivided()
