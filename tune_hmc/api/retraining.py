"""From a saved predictor to the rows and the models that `refit` and `review` train."""

import filecmp
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tune_hmc.api.predicting import own_models
from tune_hmc.data.dataset import Dataset, Labelling
from tune_hmc.features.datasets import load_with_features
from tune_hmc.learners.base import DivergedError
from tune_hmc.learners.device import default_device, use_allowed_cores
from tune_hmc.learners.parameters import hyperparameters
from tune_hmc.prediction.manifest import MANIFEST, Manifest
from tune_hmc.prediction.saving import files_of, spec_of
from tune_hmc.readers.labels.renaming import likely_renamed
from tune_hmc.readers.spec import DatasetSpec, Known, as_file, resolve
from tune_hmc.runs.artefacts import INDEX
from tune_hmc.runs.record_file import read_record, record_so_far
from tune_hmc.runs.served import find_predictor
from tune_hmc.spaces.space import Protocol
from tune_hmc.support.errors import InputError, RunError
from tune_hmc.support.formatting import counted
from tune_hmc.support.storing import new_folder, with_home, write_files
from tune_hmc.tables.table import listed
from tune_hmc.training.fitting import Configured
from tune_hmc.training.refitting import Retraining

_OF_FILES = ("name", "train", "valid", "test", "added", "encoding")
# The predictor's own columns and labels hold what these keys said.
_SETTLED = ("as_format", "rename_labels", "number_columns", "category_columns", "text_columns", "keep_columns")
_TEXT_FEATURES = {"sentence": "sentence", "text and sentence": "both"}


def refit(source: Path, out: Path, data: Any, add: Sequence[Any], options: dict[str, Any]) -> None:
    with new_folder(out) as draft:
        rows = None if data is None else Path(as_file(data, draft))
        with retraining(source, data=rows, add=[Path(as_file(each, draft)) for each in add], **options) as work:
            predictor = work.refit()
        if isinstance(keys := predictor.manifest.source, dict):
            predictor.manifest.source = with_home(keys, draft)
        write_files(draft, files_of(predictor))


@contextmanager
def retraining(
    source: Path,
    *,
    data: Path | None = None,
    add: Sequence[Path] = (),
    allow_lost_labels: bool = False,
    only_training_rows: bool = False,
    dataset: str | None = None,
    model: str | None = None,
    code: Sequence[str] = (),
    data_dir: Path | None = None,
    quiet: bool = False,
    **table_options: Any,
) -> Iterator[Retraining]:
    """Of the predictor that `predict` would take from this source."""
    model, own = own_models(model, code)
    folder, manifest, protocol = _predictor(source, dataset, model)
    members = []
    for member in manifest.members:
        spec = spec_of(member, own, folder)
        members.append(Configured(spec, hyperparameters(spec.learner(), member.hyperparameters, folder), member.seed))
    added = [file.expanduser().resolve() for file in add]
    spec_of_data = _data(manifest, data, added, {k: value for k, value in table_options.items() if value is not None})
    if added and not data:
        earlier = spec_of_data.model_copy(update={"added": spec_of_data.added[: -len(added)]})
        _check_files(earlier, _rows(earlier, manifest, data_dir, False), added, manifest)
    rows = _rows(spec_of_data, manifest, data_dir, only_training_rows)
    if spec_of_data.train and not (added or data or only_training_rows):
        _check_files(spec_of_data, rows, [], manifest)

    def say(line: str) -> None:
        if not quiet:
            print(line, file=sys.stderr)

    for note in rows.notes:
        say(f"{rows.name}: {note}")
    for line in () if only_training_rows else _news(manifest, rows):
        say(line)
    if not only_training_rows and (lost := _lost_labels(manifest, rows)):
        problem = f"{rows.name} has no row for {counted(len(lost), 'label')} of {manifest.name}: {listed(lost)}"
        if not allow_lost_labels:
            raise InputError(
                f"{problem}. Keep the earlier rows too, with --add in place of --data; give new names with "
                "--rename-labels; or do without these labels, with --allow-lost-labels"
            )
        say(f"{problem}. The new predictor will never give them.")
    for configured in members:
        if configured.spec.learner().needs_taxonomy and not rows.taxonomy.edges.size:
            raise InputError(f"{configured.spec.name} needs a taxonomy, and {rows.name} has none; give --taxonomy")
    use_allowed_cores()
    try:
        yield Retraining(rows, members, [member.weight for member in manifest.members], protocol, default_device(), say)
    except DivergedError as error:
        raise RunError(f"on {rows.name}, {manifest.models} {error}; search again on these rows") from error


def _predictor(source: Path, dataset: str | None, model: str | None) -> tuple[Path, Manifest, Protocol]:
    """Its folder, its manifest, and what its thresholds are chosen for. A run knows these also of an older one."""
    if (source / MANIFEST).is_file():
        manifest = Manifest.read(source)
        if (source / INDEX).exists():  # one of a run's models
            entry = record_so_far(source.resolve().parents[2]).datasets.get(
                manifest.dataset
            )  # which has followed its files
            manifest.source = entry.source if entry else manifest.source
        decisions = manifest.decisions
        return (
            source,
            manifest,
            Protocol(objective=decisions.objective, favour_rare_labels=decisions.may_favour_rare_labels),
        )
    record = read_record(source).by_name()
    folder = find_predictor(source, record, dataset, model)
    manifest = Manifest.read(folder)
    protocol = record.settings[manifest.dataset, manifest.members[0].model].entry.protocol
    return folder, manifest.model_copy(update={"source": record.datasets[manifest.dataset].source}), protocol


def _data(manifest: Manifest, data: Path | None, added: list[Path], options: dict[str, Any]) -> DatasetSpec:
    """New files are read as the predictor's own were, but for their encoding."""
    source = manifest.source or {}
    if not data and (isinstance(source, str) or "split_seed" in source) and "train" not in source:
        if added:
            raise InputError(f"{manifest.dataset} is no table of yours, so rows cannot be added; give all with --data")
        return resolve([source], **options)[0]
    keys = _reading_keys(manifest) | (source if isinstance(source, dict) else {})
    keys = {key: value for key, value in keys.items() if key not in (*_SETTLED, "ignore_columns")}
    encoding = options.get("encoding")
    if data:
        keys = {key: value for key, value in keys.items() if key not in _OF_FILES}
        keys |= resolve([data])[0].model_dump(exclude_defaults=True)
    elif "train" not in keys:
        raise InputError(f"{manifest.name} does not name the files that it was trained on; give the rows with --data")
    elif added:
        options = options | {"encoding": None}
    if "taxonomy" in keys and not Path(keys["taxonomy"]).exists():
        del keys["taxonomy"]  # the predictor has its own
    (spec,) = resolve([keys], **options)
    files = [*spec.paths.values(), *(file for file, _ in spec.added)]
    if gone := next((path for path in files if not path.exists() and "*" not in path.name), None):
        raise InputError(f"{gone}: {spec.name} was read from this file, which is gone; give the rows with --data")
    return spec.model_copy(update={"added": [*spec.added, *((file, encoding) for file in added)]})


def _check_files(spec: DatasetSpec, rows: Dataset, added: list[Path], manifest: Manifest) -> None:
    """The earlier files, which `spec` names, must still hold the earlier rows. An added one must be new."""
    files = [*spec.paths.values(), *(file for file, _ in spec.added)]
    if n_missing := manifest.n_missing_from(rows.train):
        raise InputError(
            f"{', '.join(map(str, files))}: {counted(n_missing, 'row')} that {manifest.name} was trained on are no "
            "longer there. Restore the file, and --add new rows under another name; or give --data to train on a file "
            "as it is now"
        )
    for file in added:
        if any(earlier.exists() and filecmp.cmp(file, earlier, shallow=False) for earlier in files):
            raise InputError(f"{file}: its rows are among those of {manifest.name} already; leave out this --add")
        files.append(file)


def _news(manifest: Manifest, rows: Dataset) -> Iterator[str]:
    """What the new predictor is trained on, and the old one was not."""
    is_new = ~manifest.has_seen(rows.train)
    news = f", {is_new.sum():,} of them new to the predictor" if manifest.seen_rows else ""
    yield f"Training on {counted(len(rows.train), 'row')}{news}."
    known = set(_new_names(manifest, rows))
    if not (new := [name for name in rows.taxonomy.labels if name not in known]):
        return
    yield f"{counted(len(new), 'new label')}: {listed(new)}."
    has_new_label = rows.train.labels @ np.isin(rows.taxonomy.labels, new)
    in_use = {rows.taxonomy.labels[label] for label in np.unique(rows.train.labels[has_new_label.argmax() :].indices)}
    if likely := likely_renamed(sorted(known - in_use), new, (rows.schema.labelling or Labelling()).path_separator):
        pairs = ", ".join(f"{old!r} as {name!r}" for old, name in list(likely.items())[:5])
        yield f"Some labels seem to have been renamed: {pairs}. If so, give --rename-labels a table of old,new names."


def _new_names(manifest: Manifest, rows: Dataset) -> list[str]:
    since = len((manifest.columns.labelling or Labelling()).renamings)
    return [(rows.schema.labelling or Labelling()).renamed(name, since) for name in manifest.taxonomy.labels]


def _reading_keys(manifest: Manifest) -> dict[str, Any]:
    """What its columns tell of how its rows were read."""
    schema = manifest.columns
    labelling = schema.labelling or Labelling()
    keys: dict[str, Any] = {"label_column": labelling.columns, "decimal": schema.decimal}
    keys |= {"label_separator": schema.label_separator != "|" and schema.label_separator}
    keys |= {"unlabelled": schema.drops_unlabelled and "drop", "sentence_model": schema.sentence_model}
    keys["text_features"] = next((_TEXT_FEATURES[c.kind] for c in schema.columns if c.kind in _TEXT_FEATURES), None)
    if not manifest.source:
        keys["label_columns"] = [name for name, label in labelling.indicators.items() if name == label]
    return {key: value for key, value in keys.items() if value}


def _rows(spec: DatasetSpec, manifest: Manifest, data_dir: Path | None, only_training_rows: bool) -> Dataset:
    known = Known(manifest.columns, manifest.taxonomy) if spec.train else None
    if not only_training_rows:
        return load_with_features(spec, data_dir, known=known).undivided()
    # All of the training file, with the rows that a search held out of it. Each must be scored, so folds are random.
    spec = spec.model_copy(update={"valid": None, "test": None})
    dataset = load_with_features(spec, data_dir, known=known).without_test().undivided()
    return replace(dataset, train=replace(dataset.train, times=None))


def _lost_labels(manifest: Manifest, rows: Dataset) -> list[str]:
    """A parent is not missed if labels below it were moved away."""
    old = manifest.taxonomy.labels
    new = _new_names(manifest, rows)
    emptied = {above for above, below in manifest.taxonomy.pairs.T.tolist() if new[below] != old[below]}
    return [name for label, name in enumerate(old) if new[label] not in rows.taxonomy.index and label not in emptied]
