"""Where a space meets the models: which domains a setting gets, and whether its model can take them."""

from collections.abc import Iterable

from pydantic import TypeAdapter, ValidationError

from tune_hmc.errors import InputError, explain
from tune_hmc.models.base import Model
from tune_hmc.models.registry import MODELS, ModelSpec
from tune_hmc.spaces.domain import Domain
from tune_hmc.spaces.hyperparameters import Configuration, Hyperparameters
from tune_hmc.spaces.space import Parameters, Space, split_names


def check_space(space: Space, models: Iterable[ModelSpec], place: str) -> None:
    """Find misspelt names, also in the sections that this run does not use."""
    classes = MODELS | {spec.name: spec.load() for spec in models}
    known = {name for model in classes.values() for name in model.Hyper.model_fields}
    if unknown := sorted(space.parameters.keys() - known):
        raise InputError(f"{place}: no model has a parameter {unknown[0]!r}; known: {', '.join(sorted(known))}")
    sections = [(name, section) for key, section in space.per_model.items() for name in split_names(key)]
    sections += [item for by_model in space.per_setting.values() for item in by_model.items()]
    listed = {source.rpartition(":")[2] for source in space.models}
    for name, section in sections:
        if name in classes:
            _checked(section, classes[name], f"{place}, {name}")
        elif name not in listed:
            raise InputError(f"{place}: unknown model {name!r}; choose from {', '.join(classes)}")


def setting_parameters(space: Space, dataset: str, spec: ModelSpec, n_cells: int, place: str) -> Parameters:
    """The shared domains, overridden by the model class's, then the model's section, then the setting's."""
    model = spec.load()
    if not model.trains:
        return {}
    try:
        own = TypeAdapter(Parameters).validate_python(model.space if space.method != "fixed" else {})
    except ValidationError as error:
        raise explain(error, f"{spec.source}, space") from error
    shared = {name: domain for name, domain in space.parameters.items() if name in model.Hyper.model_fields}
    parameters = shared | own | space.of_model(spec.name) | (space.of_setting(dataset, spec.name) or {})
    checked = _checked(parameters, model, f"{place}, {spec.name}")
    return {name: domain.within_work(n_cells) for name, domain in checked.items()}


def start_configuration(parameters: Parameters, trial: int = 0) -> Configuration:
    return {name: domain.start_of(trial) for name, domain in parameters.items()}


def n_starts(parameters: Parameters) -> int:
    """How many of a study's trials are given by the space, not sampled."""
    return max([1, *(len(domain.starts) for domain in parameters.values())])


def hyperparameters(model: type[Model], configuration: Configuration, place: object) -> Hyperparameters:
    try:
        return model.Hyper.model_validate(configuration)
    except ValidationError as error:
        raise explain(error, place) from error


def _checked(parameters: Parameters, model: type[Model], place: str) -> Parameters:
    checked = {}
    for name, domain in parameters.items():
        if name not in model.Hyper.model_fields:
            raise InputError(f"{place}: no parameter {name!r}; it has {', '.join(model.Hyper.model_fields)}")
        for value in domain.extremes:
            hyperparameters(model, {name: value}, place)
        checked[name] = domain if domain.choices else _typed_range(domain, model, name, place)
    return checked


def _typed_range(domain: Domain, model: type[Model], name: str, place: str) -> Domain:
    """Whether a range is of whole numbers follows from the hyperparameter, not from how its ends are written."""
    kind = int if model.Hyper.model_fields[name].annotation is int else float
    if kind is int and domain.distribution == "uniform":
        raise InputError(f"{place}: {name} is a whole number; use `int_uniform`")
    return domain.model_copy(update={"min": kind(domain.bounds[0]), "max": kind(domain.bounds[1])})
