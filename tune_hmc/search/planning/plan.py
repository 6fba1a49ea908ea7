"""The settings that a search will run. Planning needs neither Ray nor the benchmarks' files."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from tune_hmc.data.audit import sizes
from tune_hmc.data.dataset import Dataset, Size
from tune_hmc.errors import InputError
from tune_hmc.features.preparation import n_features
from tune_hmc.learners.parameters import check_space, setting_parameters
from tune_hmc.learners.registry import ModelSpec, resolve_models
from tune_hmc.readers.benchmarks import catalogue
from tune_hmc.readers.benchmarks.catalogue import MissingDataError
from tune_hmc.readers.loading import load
from tune_hmc.readers.spec import DatasetSpec, resolve
from tune_hmc.runs.entries import DatasetEntry, SettingEntry
from tune_hmc.runs.record import Record
from tune_hmc.search.methods.grid import n_points
from tune_hmc.search.planning.planned_setting import Setting
from tune_hmc.search.request import Request
from tune_hmc.spaces.domain import Domain
from tune_hmc.spaces.space import Space, n_starts

MIN_AUTO_TRIALS = 3


@dataclass
class Plan:
    space_name: str
    base_space: Space
    choices: dict[str, Any]
    """The datasets, the models and the budgets that were asked for."""
    settings: list[Setting] = field(default_factory=list)
    datasets: dict[str, Dataset] = field(default_factory=dict)
    dataset_entries: dict[str, DatasetEntry] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)

    @cached_property
    def space(self) -> Space:
        return self.base_space.model_copy(update=self.choices)

    @property
    def n_trials(self) -> int:
        return sum(setting.entry.n_trials for setting in self.settings)

    @property
    def n_finals(self) -> int:
        return sum(setting.entry.n_seeds for setting in self.settings)


def plan_for(request: Request, space_name: str, history: Record, *, dry: bool = False) -> Plan:
    base, choices = request.base_space(space_name, history), request.choices(space_name, history)
    return make_plan(request, space_name, base, choices, history, dry=dry)


def make_plan(
    request: Request,
    space_name: str,
    base: Space,
    choices: dict[str, Any] | None = None,
    history: Record | None = None,
    *,
    dry: bool = False,
) -> Plan:
    """Read and check everything, so that bad input shows before Ray starts."""
    if request.datasets is None and request.table_options:
        raise InputError("--label-column and the other table options need --datasets FILE")
    space = base.model_copy(update=choices)
    history = history or Record()
    given = resolve(request.datasets or space.datasets or ["paper"], **request.table_options)
    specs = [_split_as_recorded(spec, history) for spec in given]
    models = resolve_models(request.models or space.models or ["paper"])
    check_space(space, models, space_name)
    sources: dict[str, Any] = {"datasets": [spec.source for spec in specs], "models": [m.source for m in models]}
    plan = Plan(space_name, base, (choices or {}) | sources)
    _check_setting_names(space, specs, space_name)
    _load_datasets(
        plan, [spec for spec in specs if not dry or spec.train or spec.name not in catalogue.files()], request
    )
    is_bare = request.is_bare_resume(space_name, history)
    for spec in (spec for spec in specs if spec.name not in plan.left_out):
        for model in models:
            recorded = history.settings.get((spec.name, model.name))
            if is_bare and not recorded and spec.name in history.datasets:
                continue  # two commands asked for the dataset and for the model, but none for the pair
            if not request.models and not recorded and not _is_suited(plan, spec.name, model):
                continue
            if is_bare and recorded and (setting := _as_recorded(plan, recorded.entry, model, request)):
                plan.settings.append(setting)
            elif reason := _why_not(plan, spec.name, model):
                plan.left_out[f"{spec.name} / {model.name}"] = reason
            else:
                plan.settings.append(_setting(plan, spec.name, model, recorded.entry if recorded else None))
    if not plan.settings:
        raise InputError("nothing to run: " + "; ".join(f"{name}: {why}" for name, why in plan.left_out.items()))
    return plan


def _split_as_recorded(spec: DatasetSpec, history: Record) -> DatasetSpec:
    source = history.datasets[spec.name].source if spec.name in history.datasets else None
    is_old = isinstance(source, dict) and source.get("as_format_1")
    return spec.model_copy(update={"as_format_1": True}) if is_old else spec


def _as_recorded(plan: Plan, entry: SettingEntry, model: ModelSpec, request: Request) -> Setting | None:
    """With the space and the budget that it was last asked for, unless this command changes them."""
    if request.overrides.keys() - {"seeds"} or entry.model_code != model.code_digest:
        return None
    n_seeds = entry.n_seeds if request.seeds is None else request.seeds
    asked = entry.model_copy(update={"n_trials": entry.n_asked, "n_seeds": n_seeds})
    return Setting(asked, model, _size(plan, entry.dataset))


def _size(plan: Plan, dataset: str) -> Size:
    known = plan.dataset_entries.get(dataset)
    return Size.of(plan.datasets[dataset], known.features) if known else catalogue.approximate_size(dataset)


def _check_setting_names(space: Space, specs: list[DatasetSpec], place: str) -> None:
    listed = resolve(source for source in space.datasets if isinstance(source, dict))
    known = {spec.name for spec in [*specs, *listed]} | set(catalogue.files()) | set(map(str, space.datasets))
    if unknown := sorted(space.per_setting.keys() - known):
        raise InputError(f"{place}: per_setting names {unknown[0]!r}, which is not among the datasets")


def _load_datasets(plan: Plan, specs: list[DatasetSpec], request: Request) -> None:
    missing = []
    for spec in specs:
        try:
            dataset = plan.datasets[spec.name] = load(spec, request.data_dir)
        except MissingDataError as error:
            missing.append(error)
            plan.left_out[spec.name] = "its files are missing and could not be downloaded"
        else:
            entry = DatasetEntry(
                source=spec.source, fingerprint=dataset.fingerprint, **sizes(dataset, n_features(dataset))
            )
            plan.dataset_entries[spec.name] = entry
    if missing and not (request.skip_missing and plan.datasets):
        raise MissingDataError.of_all(missing)


def _is_suited(plan: Plan, dataset: str, model: ModelSpec) -> bool:
    if not (suits := plan.space.suits.get(model.name)):
        return True
    size, columns = _size(plan, dataset), plan.datasets[dataset].schema.columns if dataset in plan.datasets else ()
    return suits(
        size.train, size.labels, is_sparse=any(column.kind.startswith(("text", "sparse")) for column in columns)
    )


def _why_not(plan: Plan, dataset: str, model: ModelSpec) -> str | None:
    if model.learner().needs_taxonomy and dataset in plan.datasets and not plan.dataset_entries[dataset].edges:
        return "the model needs a taxonomy, and the dataset has none"
    if model.learner().trains and not plan.space.covers(dataset, model.name):
        return f"{plan.space_name} has no configuration for it"
    return None


def _setting(plan: Plan, dataset: str, model: ModelSpec, recorded: SettingEntry | None) -> Setting:
    space, place, size = plan.space, plan.space_name, _size(plan, dataset)
    if recorded and recorded.protocol.method == "tpe" and "method" not in space.model_fields_set:
        space = space.model_copy(update={"method": "tpe"})  # the default of format 1
    schema = plan.datasets[dataset].schema if dataset in plan.datasets else None
    parameters = setting_parameters(space, dataset, model, size.train * size.labels, place, schema)
    if space.folds > (n_rows := size.train + size.valid):
        raise InputError(f"{dataset}: its {n_rows} training and validation rows cannot make {space.folds} folds")
    varying = [name for name, domain in parameters.items() if not domain.is_fixed]
    if space.method == "fixed":
        if varying:
            raise InputError(f"{place}: the method is `fixed`, but {varying[0]} has several values")
        if "epochs" in parameters and "max_epochs" in space.model_fields_set:
            parameters["epochs"] = Domain(value=min(int(parameters["epochs"].choices[0]), space.max_epochs))
        n_trials = 0
    elif "epochs" in parameters:
        raise InputError(f"{place}: a search finds `epochs` itself; set `max_epochs`, or use `method: fixed`")
    elif space.method == "grid":
        if not all(domain.choices for domain in parameters.values()):
            raise InputError(f"{place}: a grid needs `values`, not `min` and `max`, for every parameter")
        n_trials = n_points(parameters)
        n_trials = min(n_trials, space.trials) if "trials" in space.model_fields_set else n_trials
    else:
        n_trials = space.trials if varying else 1
        if space.max_work and "trials" not in plan.choices:
            n_least = max(n_starts(parameters), MIN_AUTO_TRIALS if space.method == "auto" else 1)
            n_trials = min(n_trials, max(n_least, int(space.max_work / size.train / size.labels)))
        if space.method == "auto":
            n_trials = min(n_trials, n_points(parameters) or n_trials)
    entry = SettingEntry(
        dataset=dataset,
        model=model.name,
        model_source=model.source,
        model_code=model.code_digest,
        protocol=space.protocol,
        parameters=parameters,
        n_asked=n_trials,
        n_trials=n_trials,
        n_seeds=space.seeds,
    )
    return Setting(entry, model, size)
