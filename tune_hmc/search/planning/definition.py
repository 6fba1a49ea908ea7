"""What a space asks of one setting: its domains, its protocol and its number of trials."""

from tune_hmc.data.dataset import Schema, Size
from tune_hmc.learners.parameters import setting_parameters
from tune_hmc.learners.registry import ModelSpec
from tune_hmc.runs.entries import SettingEntry
from tune_hmc.runs.record import SettingRecord
from tune_hmc.search.methods.grid import n_points
from tune_hmc.search.planning.resuming import with_recorded_method
from tune_hmc.spaces.domain import Domain
from tune_hmc.spaces.space import Parameters, Space, n_starts
from tune_hmc.support.errors import InputError

MIN_AUTO_TRIALS = 3


def define_setting(
    space: Space,
    place: str,
    dataset: str,
    model: ModelSpec,
    size: Size,
    schema: Schema | None,
    recorded: SettingRecord | None,
) -> SettingEntry:
    space = with_recorded_method(space, recorded)
    parent = recorded.entry.parent if recorded and recorded.has_success else model.parent
    domains = recorded.entry.parameters if recorded and recorded.has_success else {}
    parameters = setting_parameters(
        space, dataset, model, size.train * size.labels, place, schema, parent, size.characters, domains
    )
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
        n_trials=n_trials,
        n_seeds=space.seeds,
    )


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
