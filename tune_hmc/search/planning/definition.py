"""What a space asks of a search: each setting's domains, protocol and number of trials, and the metrics."""

from pathlib import Path

from tune_hmc.data.dataset import Dataset, Size
from tune_hmc.learners.parameters import setting_parameters
from tune_hmc.learners.registry import ModelSpec
from tune_hmc.runs.columns import METRICS
from tune_hmc.runs.entries import Decided, MetricEntry, SettingEntry
from tune_hmc.runs.packing import BYTES, unpacked
from tune_hmc.runs.record import Record, SettingRecord
from tune_hmc.search.methods.grid import n_points
from tune_hmc.search.planning.resuming import with_recorded_method
from tune_hmc.search.request import Request
from tune_hmc.spaces.domain import Domain
from tune_hmc.spaces.space import Parameters, Space, n_starts, start_configuration
from tune_hmc.support.errors import InputError
from tune_hmc.support.files import reading
from tune_hmc.training.first_step import unread_parameters
from tune_hmc.training.own_metrics import OwnMetric

MIN_AUTO_TRIALS = 3


def define_setting(
    space: Space,
    place: str,
    dataset: str,
    model: ModelSpec,
    size: Size,
    loaded: Dataset | None,
    recorded: SettingRecord | None,
    warnings: list[str],
) -> SettingEntry:
    space = with_recorded_method(space, recorded)
    parent = recorded.entry.parent if recorded and recorded.has_success else model.parent
    domains = recorded.entry.parameters if recorded and recorded.has_success else {}
    parameters = setting_parameters(
        space,
        dataset,
        model,
        size.train * size.labels,
        place,
        loaded.schema if loaded else None,
        parent,
        size.characters,
        domains,
    )
    if model.code and loaded and space.method != "fixed":
        unread = unread_parameters(model, parameters, loaded) - domains.keys()
        if model.point and model.point.factor in unread:
            raise InputError(f"{place}: sweep: {model.class_name} never reads {model.point.factor}")
        if unread:
            warnings.append(f"{model.name} never reads {', '.join(sorted(unread))}; these are left out of its space.")
        conditions = {name for domain in parameters.values() for name in domain.conditions}
        parameters = {name: domain for name, domain in parameters.items() if name not in unread - conditions}
    if space.method == "fixed":
        parameters = _fixed(parameters, space, place)
        n_trials = 0
    else:
        n_trials = _n_trials(parameters, space, size, place)
    return SettingEntry(
        dataset=dataset,
        model=model.name,
        plain_name=model.name,
        point=model.point,
        model_source=model.source,
        model_code=model.code_digest,
        parent=parent,
        base=model.class_source if model.base else None,
        protocol=space.protocol,
        parameters=parameters,
        limits={name: limits for name in parameters if (limits := model.learner().Hyper.limits(name))},
        decided=_decided(space, model, parameters, loaded) if space.method == "fixed" and loaded else None,
        n_trials=n_trials,
        n_seeds=space.seeds,
    )


def _decided(space: Space, model: ModelSpec, parameters: Parameters, dataset: Dataset) -> Decided | None:
    """None if the file has been edited to another configuration, or the data has other labels."""
    if not (text := space.decided.get(dataset.name, {}).get(model.name)):
        return None
    with reading(f"`decided` of {dataset.name} / {model.name}"):
        decided = Decided.model_validate_json(unpacked(text, BYTES).astype(BYTES).tobytes())
    is_same = decided.configuration == start_configuration(parameters)
    return decided if is_same and decided.taxonomy == dataset.fingerprint["taxonomy"] else None


def _fixed(parameters: Parameters, space: Space, place: str) -> Parameters:
    if varying := [name for name, domain in parameters.items() if not domain.is_fixed]:
        raise InputError(f"{place}: the method is `fixed`, but {varying[0]} has several values")
    if "epochs" in parameters and "max_epochs" in space.model_fields_set:
        return parameters | {"epochs": Domain(value=min(int(parameters["epochs"].choices[0]), space.max_epochs))}
    return parameters


def _n_trials(parameters: Parameters, space: Space, size: Size, place: str) -> int:
    if "epochs" in parameters:
        raise InputError(f"{place}: a search finds `epochs` itself; set `max_epochs`, or use `method: fixed`")
    if space.method == "grid":
        if not all(domain.choices for domain in parameters.values()):
            raise InputError(f"{place}: a grid needs `values`, not `min` and `max`, for every parameter")
        return min(n_points(parameters), space.trials) if "trials" in space.model_fields_set else n_points(parameters)
    if all(domain.is_fixed for domain in parameters.values()):
        return 1
    n_trials = space.trials
    if space.max_work:
        n_least = max(n_starts(parameters), MIN_AUTO_TRIALS if space.method == "auto" else 1)
        n_trials = min(n_trials, max(n_least, int(space.max_work / size.train / size.labels)))
    if space.method == "auto" and n_points(parameters):  # it runs no configuration twice
        n_trials = min(n_trials, n_points(parameters))
    return n_trials


def asked_metrics(
    request: Request, space: Space, record: Record, warnings: list[str]
) -> tuple[dict[str, MetricEntry], list[OwnMetric]]:
    """Their entries, and those that the workers must be sent. Without the flag, the run's own are kept."""
    entries: dict[str, MetricEntry] = {}
    sources = [source for source in request.metrics or () if source != "none"]
    if request.metrics is None:
        for name, entry in record.run.metrics.items():
            if not entry.code or Path(entry.source.rpartition(":")[0]).exists():
                sources.append(entry.source)
            else:
                entries[name] = entry
                warnings.append(f"Warning: {entry.source} is gone, so new final runs have no {name}.")
        if request.space_name:
            named = {source.rpartition(":")[2] for source in space.metrics}
            sources = [source for source in sources if source.rpartition(":")[2] not in named] + space.metrics
    if ".py:" in space.objective:  # on resuming, the run has its whole path
        recorded = record.run.metrics.get(space.objective.rpartition(":")[2])
        sources.append(recorded.source if recorded and not (request.objective or request.space) else space.objective)
    own: dict[str, OwnMetric] = {}
    for source in sources:
        if source.lower() in METRICS:
            entries[source.lower()] = MetricEntry(source=source.lower())
            continue
        metric = OwnMetric.read(source)
        if own.setdefault(metric.name, metric) != metric:
            raise InputError(f"two metrics are named {metric.name!r}; rename one of the functions")
        entries[metric.name] = metric.entry
    return entries, list(own.values())
