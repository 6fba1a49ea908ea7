"""The settings that a search will run. Planning needs neither Ray nor the benchmarks' files."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from statistics import fmean
from typing import Any

from tune_hmc.data import catalogue
from tune_hmc.data.audit import sizes
from tune_hmc.data.catalogue import MissingDataError, Size
from tune_hmc.data.dataset import Dataset
from tune_hmc.data.loading import load
from tune_hmc.data.spec import DatasetSpec, resolve
from tune_hmc.errors import InputError
from tune_hmc.models.parameters import check_space, n_starts, setting_parameters, start_configuration
from tune_hmc.models.registry import ModelSpec, resolve_models
from tune_hmc.runs.entries import DatasetEntry, SettingEntry
from tune_hmc.runs.history import History
from tune_hmc.search import cost
from tune_hmc.search.request import Request
from tune_hmc.spaces.domain import Domain
from tune_hmc.spaces.hyperparameters import Hyperparameters
from tune_hmc.spaces.space import Space

TYPICAL_EPOCHS = 40  # at which the authors' runs stopped, give or take
SIZING = ("hidden_dim", "layers", "batch_size")


@dataclass(frozen=True)
class Setting:
    entry: SettingEntry
    model: ModelSpec
    size: Size

    def seconds(self, speed: cost.Speed = cost.CPU_CORE) -> tuple[float, float]:
        """Of a typical search trial, and of a final run."""
        model, protocol = self.model.load(), self.entry.protocol
        if not model.trains:
            return speed.step, speed.step
        epoch = fmean(cost.epoch_seconds(model, hyper, self.size, speed) for hyper in self._shapes)
        epochs = self._shapes[0].epochs if protocol.method == "fixed" else min(protocol.max_epochs, TYPICAL_EPOCHS)
        return epoch * epochs * (0.6 if protocol.rungs else 1), epoch * epochs * 1.2

    def total_seconds(self, speed: cost.Speed = cost.CPU_CORE) -> float:
        trial, final = self.seconds(speed)
        return self.entry.n_trials * trial + self.entry.n_seeds * final

    @cached_property
    def peak_bytes(self) -> float:
        """Of the largest configuration in its space."""
        sizing = (name for name in SIZING if name in self.entry.parameters)
        largest = {name: max(self.entry.parameters[name].extremes) for name in sizing}
        return cost.peak_bytes(self.model.load(), self.model.load().Hyper.model_validate(largest), self.size)

    @cached_property
    def _shapes(self) -> list[Hyperparameters]:
        """Configurations of the sizes that its trials will have: its starts, or with further trials every choice."""
        parameters, n_trials = self.entry.parameters, self.entry.n_trials
        configurations = [
            start_configuration(parameters, trial) for trial in range(max(1, n_trials))[: n_starts(parameters)]
        ]
        if n_trials > len(configurations):
            choices = {
                name: parameters[name].choices for name in SIZING if name in parameters and parameters[name].choices
            }
            configurations = [
                configurations[0] | dict(zip(choices, sizes, strict=True)) for sizes in product(*choices.values())
            ]
        return [self.model.load().Hyper.model_validate(configuration) for configuration in configurations]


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


def plan_for(request: Request, space_name: str, history: History, *, dry: bool = False) -> Plan:
    base, choices = request.base_space(space_name, history), request.choices(space_name, history)
    return make_plan(request, space_name, base, choices, dry=dry)


def make_plan(
    request: Request, space_name: str, base: Space, choices: dict[str, Any] | None = None, *, dry: bool = False
) -> Plan:
    """Read and check everything, so that bad input shows before Ray starts."""
    if request.datasets is None and any(value is not None for value in request.table_options.values()):
        raise InputError("--label-column and the other table options need --datasets FILE")
    space = base.model_copy(update=choices)
    specs = resolve(request.datasets or space.datasets or ["paper"], **request.table_options)
    models = resolve_models(request.models or space.models or ["paper"])
    check_space(space, models, space_name)
    sources: dict[str, Any] = {"datasets": [spec.source for spec in specs], "models": [m.source for m in models]}
    plan = Plan(space_name, base, (choices or {}) | sources)
    _check_setting_names(space, specs, space_name)
    _load_datasets(
        plan, [spec for spec in specs if not dry or spec.train or spec.name not in catalogue.files()], request
    )
    for spec in (spec for spec in specs if spec.name not in plan.left_out):
        for model in models:
            if reason := _why_not(plan, spec.name, model):
                plan.left_out[f"{spec.name} / {model.name}"] = reason
            else:
                plan.settings.append(_setting(plan, spec.name, model))
    if not plan.settings:
        raise InputError("nothing to run: " + "; ".join(f"{name}: {why}" for name, why in plan.left_out.items()))
    return plan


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
            entry = DatasetEntry(source=spec.source, fingerprint=dataset.fingerprint, **sizes(dataset))
            plan.dataset_entries[spec.name] = entry
    if missing and not (request.skip_missing and plan.datasets):
        raise MissingDataError.of_all(missing)


def _why_not(plan: Plan, dataset: str, model: ModelSpec) -> str | None:
    if model.load().needs_taxonomy and dataset in plan.datasets and not plan.dataset_entries[dataset].edges:
        return "the model needs a taxonomy, and the dataset has none"
    if model.load().trains and not plan.space.covers(dataset, model.name):
        return f"{plan.space_name} has no configuration for it"
    return None


def _setting(plan: Plan, dataset: str, model: ModelSpec) -> Setting:
    space, place = plan.space, plan.space_name
    if known := plan.dataset_entries.get(dataset):
        size = Size.of(plan.datasets[dataset], known.features)
    else:
        size = catalogue.approximate_size(dataset)
    parameters = setting_parameters(space, dataset, model, size.train * size.labels, place)
    varying = [name for name, domain in parameters.items() if not domain.is_fixed]
    n_points = math.prod(len(domain.choices) for domain in parameters.values())  # 0 with a range
    if space.method == "fixed":
        if varying:
            raise InputError(f"{place}: the method is `fixed`, but {varying[0]} has several values")
        if "epochs" in parameters and "max_epochs" in space.model_fields_set:
            parameters["epochs"] = Domain(value=min(int(parameters["epochs"].choices[0]), space.max_epochs))
        n_trials = 0
    elif "epochs" in parameters:
        raise InputError(f"{place}: a search finds `epochs` itself; set `max_epochs`, or use `method: fixed`")
    elif space.method == "grid":
        if not n_points:
            raise InputError(f"{place}: a grid needs `values`, not `min` and `max`, for every parameter")
        n_trials = min(n_points, space.trials) if "trials" in space.model_fields_set else n_points
    else:
        n_trials = space.trials if varying else 1
        if space.max_work and "trials" not in plan.choices:
            n_trials = min(n_trials, max(n_starts(parameters), int(space.max_work / size.train / size.labels)))
    entry = SettingEntry(
        dataset=dataset,
        model=model.name,
        model_source=model.source,
        model_code=model.code_digest,
        protocol=space.protocol,
        parameters=parameters,
        n_trials=n_trials,
        n_seeds=space.seeds,
    )
    return Setting(entry, model, size)
