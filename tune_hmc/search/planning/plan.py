"""The settings that a search will run. Planning needs neither Ray nor the benchmarks' files."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product

import numpy as np

from tune_hmc.data.audit import sizes
from tune_hmc.data.dataset import Dataset, Size
from tune_hmc.data.splitting import folds_of
from tune_hmc.data.telltales import telltale_note
from tune_hmc.features import hub
from tune_hmc.features.datasets import load_with_features
from tune_hmc.features.preparation import measure
from tune_hmc.learners.parameters import check_space, swept
from tune_hmc.learners.registry import ModelSpec, resolve_models
from tune_hmc.readers.benchmarks import catalogue
from tune_hmc.readers.benchmarks.catalogue import MissingDataError
from tune_hmc.readers.spec import DatasetSpec, resolve
from tune_hmc.runs.entries import Asked, DatasetEntry, MetricEntry, SettingEntry
from tune_hmc.runs.packing import WHOLE_NUMBERS, packed
from tune_hmc.runs.record import Record, SettingRecord
from tune_hmc.search.planning import resuming
from tune_hmc.search.planning.definition import asked_metrics, define_setting
from tune_hmc.search.planning.planned_setting import PlannedSetting
from tune_hmc.search.request import Request
from tune_hmc.spaces.hyperparameters import MUCH_TEXT
from tune_hmc.spaces.space import SET_ASIDE_BY, Space, Suits, parse_space
from tune_hmc.support.errors import InputError, naming
from tune_hmc.support.formatting import counted, quoted
from tune_hmc.training.own_metrics import OwnMetric


@dataclass
class Plan:
    asked: Asked
    settings: list[PlannedSetting] = field(default_factory=list)
    earlier_settings: list[PlannedSetting] = field(default_factory=list)
    """Of these datasets, from other searches of the run."""
    datasets: dict[str, Dataset] = field(default_factory=dict)
    dataset_entries: dict[str, DatasetEntry] = field(default_factory=dict)
    sizes: dict[str, Size] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    changed_versions: list[SettingEntry] = field(default_factory=list)
    """Those that an edit has superseded, or that its undoing has brought back."""
    metrics: dict[str, MetricEntry] = field(default_factory=dict)
    own_metrics: list[OwnMetric] = field(default_factory=list)

    @cached_property
    def space(self) -> Space:
        choices = self.asked.choices.model_dump(exclude_none=True)
        choices |= {SET_ASIDE_BY[key]: None for key in choices if key in SET_ASIDE_BY}  # a flag holds on every dataset
        return parse_space(self.asked.space, self.space_name).model_copy(update=choices)

    @property
    def space_name(self) -> str:
        return self.asked.space_name

    @property
    def all_settings(self) -> list[PlannedSetting]:
        return self.settings + self.earlier_settings

    @property
    def n_trials(self) -> int:
        return sum(setting.entry.n_trials for setting in self.settings)

    @property
    def n_finals(self) -> int:
        return sum(setting.entry.n_seeds for setting in self.settings)

    @property
    def has_much_text(self) -> bool:
        return all(size.characters > MUCH_TEXT for size in self.sizes.values())

    def summary(self) -> str:
        settings = counted(len(self.settings), "setting")
        trials = counted(self.n_trials, "search run")
        return f"{self.space_name}: {settings}, {trials}, {counted(self.n_finals, 'final run')}"

    def notes(self) -> list[str]:
        notes = [f"{name}: {note}" for name, dataset in self.datasets.items() for note in dataset.notes]
        notes += dict.fromkeys(self.warnings)
        return notes + [f"Left out {name}: {reason}." for name, reason in self.left_out.items()]


def make_plan(request: Request, space_name: str, record: Record, *, dry: bool = False) -> Plan:
    """Read and check everything, so that bad input shows before Ray starts. A dry plan fetches no benchmark."""
    if request.datasets is None and request.table_options:
        raise InputError("--label-column and the other table options need --datasets FILE")
    asked = resuming.asked_of(request, space_name, record)
    space = Plan(asked).space
    given = resolve(request.datasets or space.datasets or ["paper"], **request.table_options)
    if not request.datasets and not request.space_name:
        _check_recorded_files(given, request)
    specs = [resuming.split_as_recorded(spec, record) for spec in given]
    recorded_bases = {setting.entry.plain_name: setting.entry.base for setting in record.settings.values()}
    bases = {name: base for name, base in recorded_bases.items() if base} | space.bases
    models = resolve_models(request.models or space.models or [*space.bases.values(), *space.bases] or ["paper"], bases)
    if asked.space != record.run.asked.space:
        check_space(space, models, space_name)
    if not resuming.is_bare_resume(request, record):  # else they are the recorded ones, with their values
        models = swept(models, space, space_name)
    _check_setting_names(space, specs, space_name)
    sources = {"datasets": [spec.source for spec in specs]}
    plan = Plan(asked.model_copy(update={"choices": asked.choices.model_copy(update=sources)}))
    plan.changed_versions = resuming.mark_superseded(models, record)
    edited = (each for each in plan.changed_versions if record.settings[each.dataset, each.model].has_success)
    for name, kept_as in {each.class_name: each.class_version for each in edited if each.is_superseded}.items():
        plan.warnings.append(f"{name} has been edited. Its results so far are kept as {kept_as}.")
    plan.metrics, plan.own_metrics = asked_metrics(request, space, record, plan.warnings)
    unread = [spec for spec in specs if dry and not spec.train and spec.name in catalogue.files()]
    plan.sizes = {spec.name: catalogue.approximate_size(spec.name) for spec in unread}
    _load_datasets(plan, [spec for spec in specs if spec not in unread], request, record)
    for metric, loaded in product(plan.own_metrics, plan.datasets.values()):
        metric.try_on(loaded)
    for dataset in (spec.name for spec in specs if spec.name not in plan.left_out):
        for model in models:
            recorded = resuming.recorded_setting(model, dataset, record)
            if entry := _entry(plan, dataset, model, request, record, recorded):
                entry.version = resuming.version_of(model, record)
                if recorded or (dataset, entry.model) in record.settings:
                    entry.model = recorded.entry.model if recorded else entry.versioned_name
                _settle_folds(plan, entry)
                plan.settings.append(PlannedSetting(entry, model, plan.sizes[dataset]))
    planned = {setting.model.name for setting in plan.settings}  # only the record can resolve a sweep's names
    plan.asked.choices.models = [model.source for model in models if model.name in planned or not model.point]
    plan.earlier_settings = list(_earlier_settings(plan, record))
    for encoder in () if dry else _encoders(plan, record):
        hub.fetch(encoder)
    if not plan.settings:
        raise InputError("nothing to run: " + "; ".join(f"{name}: {why}" for name, why in plan.left_out.items()))
    return plan


def _entry(
    plan: Plan, dataset: str, model: ModelSpec, request: Request, record: Record, recorded: SettingRecord | None
) -> SettingEntry | None:
    """None if this dataset and this model make no setting of the search."""
    if resuming.is_bare_resume(request, record):
        asked_for = (setting.entry.plain_name for setting in record.settings_of(dataset))
        if dataset in record.datasets and model.name not in asked_for:
            return None  # one command asked for the dataset and another for the model, but none for the pair
        if recorded and (entry := resuming.unchanged_entry(request, recorded, model)):
            return entry
    if not recorded and {model.name, model.unswept_name}.isdisjoint([model.class_name, *plan.space.variants]):
        plan.left_out[f"{dataset} / {model.name}"] = "it is a variant of another space file; give that with --space"
        return None
    suits = plan.space.suits.get(model.name) or plan.space.suits.get(model.parent or "")
    if not request.models and not recorded and suits and not _is_suited(plan, dataset, suits):
        return None
    if reason := _why_not(plan, dataset, model):
        plan.left_out[f"{dataset} / {model.name}"] = reason
        return None
    loaded = plan.datasets.get(dataset)
    space = plan.space
    if space.folds_suit and not _suits_folds(plan, dataset, space.folds_suit):
        space = space.model_copy(update={"folds": 1})
    if space.objective_for_one_path and loaded and loaded.schema.labelling and loaded.is_single_path:
        space = space.model_copy(update={"objective": space.objective_for_one_path})
    if metric := plan.metrics.get(name := space.objective.partition(".py:")[2]):
        space = space.model_copy(update={"objective": "-" * metric.lower_is_better + name})
    if recorded and not recorded.has_success and record.run.asked.space_name != plan.space_name:
        recorded = None  # nothing ties it to the space that it was first planned in
    return define_setting(space, plan.space_name, dataset, model, plan.sizes[dataset], loaded, recorded, plan.warnings)


def _encoders(plan: Plan, record: Record) -> set[str]:
    """The pretrained models that the work which is left may fine-tune."""
    domains = [
        setting.entry.parameters.get("pretrained")
        for setting in plan.settings
        if any(setting.work_left(record.settings.get(setting.key)))
    ]
    return {str(choice) for domain in domains if domain for choice in domain.choices if choice}


def _check_recorded_files(specs: list[DatasetSpec], request: Request) -> None:
    """A run names its tables by their paths, and does not hold them."""
    for spec in specs:
        for path in filter(None, [*spec.paths.values(), spec.taxonomy, spec.label_names, spec.rename_labels]):
            if not (path.exists() or "*" in path.name):
                keys = json.dumps(spec.source, ensure_ascii=False)
                raise InputError(
                    f"{path}: {spec.name} was read from this file, which is gone. If it has moved, put these keys "
                    f"into a dataset file, with the new path, and resume with `--out {quoted(request.out)} --datasets "
                    f"FILE.yaml`: {keys}"
                )


def _earlier_settings(plan: Plan, record: Record) -> Iterator[PlannedSetting]:
    planned = {setting.key for setting in plan.settings}
    for (dataset, name), setting in record.settings.items():
        if dataset not in plan.datasets or (dataset, name) in planned or not setting.results:
            continue
        if (entry := setting.entry).is_superseded:
            continue
        model = None
        with suppress(InputError):  # the file of a user's model may be gone
            (model,) = resolve_models([entry.model_source], {entry.plain_name: entry.base} if entry.base else {})
        if model and model.has_code(entry.model_code):
            yield PlannedSetting(entry, model, plan.sizes[dataset], is_asked_for=False)
        elif (selection := record.last_selection(dataset)) and name in dict(selection.offered):
            source = entry.base or entry.model_source
            plan.warnings.append(f"Warning: {source} has changed or is gone, so it joins no new ensemble of {dataset}.")


def _check_setting_names(space: Space, specs: list[DatasetSpec], place: str) -> None:
    listed = resolve(source for source in space.datasets if isinstance(source, dict))
    known = {spec.name for spec in [*specs, *listed]} | set(catalogue.files()) | set(map(str, space.datasets))
    if unknown := sorted(space.per_setting.keys() - known):
        raise InputError(f"{place}: per_setting names {unknown[0]!r}, which is not among the datasets")


def _load_datasets(plan: Plan, specs: list[DatasetSpec], request: Request, record: Record) -> None:
    missing = []
    for spec in specs:
        try:
            drawn = resuming.recorded_splits(spec, record)
            dataset = load_with_features(spec, request.data_dir, device="cpu", drawn=drawn)  # the GPUs are the trials'
        except MissingDataError as error:
            missing.append(error)
            plan.left_out[spec.name] = "its files are missing and could not be downloaded"
            continue
        if dataset.telltales and not record.has_results(spec.name):
            raise InputError(f"{spec.name}: {telltale_note(dataset.telltales)}")
        dataset.folds.update(resuming.recorded_folds(spec.name, record))
        plan.datasets[spec.name] = dataset
        plan.sizes[spec.name] = measure(dataset)
        plan.dataset_entries[spec.name] = DatasetEntry(
            source=spec.source,
            fingerprint=dataset.fingerprint,
            splits=None if dataset.drawn is None else packed(dataset.drawn, WHOLE_NUMBERS),
            **sizes(dataset, plan.sizes[spec.name].features),
        )
    if missing and not (request.skip_missing and plan.datasets):
        raise MissingDataError.of_all(missing)


def _suits_folds(plan: Plan, name: str, suits: Suits) -> bool:
    """Each needs a group of rows. Along time, most would train on too few rows to choose by."""
    dataset = plan.datasets.get(name)
    if dataset and (dataset.train.times is not None or dataset.train.n_groups < plan.space.folds):
        return False
    size = plan.sizes[name]
    n_labels = len(np.unique(dataset.train.labels.indices)) if dataset and dataset.label_names else size.labels
    return suits(
        size.train, n_labels, size.characters, is_sparse=_is_sparse(dataset)
    )  # labels without rows cost little


def _is_suited(plan: Plan, dataset: str, suits: Suits) -> bool:
    size = plan.sizes[dataset]
    loaded = plan.datasets.get(dataset)
    if suits.label_names and not (loaded and loaded.label_names):
        return False
    return suits(size.train, size.labels, size.characters, is_sparse=_is_sparse(loaded))


def _is_sparse(dataset: Dataset | None) -> bool:
    return any(column.kind.startswith(("text", "sparse")) for column in (dataset.schema.columns if dataset else ()))


def _why_not(plan: Plan, dataset: str, model: ModelSpec) -> str | None:
    if model.learner().needs_taxonomy and dataset in plan.datasets and not plan.dataset_entries[dataset].edges:
        return "the model needs a taxonomy, and the dataset has none"
    if model.learner().needs_label_names and not (dataset in plan.datasets and plan.datasets[dataset].label_names):
        return "the model needs the labels' names, which --label-names gives"
    if model.learner().trains and not plan.space.covers(dataset, model.name, model.parent):
        return f"{plan.space_name} has no configuration for it"
    return None


def _settle_folds(plan: Plan, entry: SettingEntry) -> None:
    if entry.protocol.folds == 1:
        return
    size = plan.sizes[entry.dataset]
    dataset = plan.datasets.get(entry.dataset)
    n_rows = size.train + size.valid
    n_groups = (dataset.train + dataset.valid).n_groups if dataset else n_rows
    if entry.protocol.folds > n_groups:
        groups = f", which lie in {counted(n_groups, 'group')}," if n_groups < n_rows else ""
        raise InputError(
            f"{entry.dataset}: its {n_rows} training and validation rows{groups} cannot make {entry.protocol.folds} "
            "folds; lower --folds"
        )
    if dataset:
        with naming(entry.dataset):
            dataset.folds[entry.protocol.folds] = folds_of(dataset, entry.protocol.folds)
        stored = {n_folds: packed(folds, WHOLE_NUMBERS) for n_folds, folds in dataset.folds.items()}
        plan.dataset_entries[entry.dataset].folds = stored
