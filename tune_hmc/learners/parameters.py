"""Where a space meets the models: which domains a setting gets, and whether its model can take them."""

import inspect
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

from pydantic import TypeAdapter, ValidationError

from tune_hmc.data.dataset import Schema
from tune_hmc.learners.base import Learner
from tune_hmc.learners.registry import LEARNERS, ModelSpec, resolve_models
from tune_hmc.spaces.conditions import settled
from tune_hmc.spaces.domain import Domain
from tune_hmc.spaces.hyperparameters import (
    MUCH_TEXT,
    OF_TEXT,
    CommonHyperparameters,
    Configuration,
)
from tune_hmc.spaces.space import Parameters, Space
from tune_hmc.spaces.sweeps import Point
from tune_hmc.support.errors import InputError, explain
from tune_hmc.support.formatting import split_names


def check_space(space: Space, models: Iterable[ModelSpec], place: str) -> None:
    """Find misspelt names, also in the sections that this run does not use."""
    specs = [*resolve_models([*space.variants, *space.bases.values()], space.bases), *models]
    learners = LEARNERS | {spec.name: spec.learner() for spec in specs}
    known = {name for learner in learners.values() for name in learner.Hyper.model_fields}
    shared = space.parameters | space.for_text | space.for_much_text
    named = {*shared, *space.sweep, *(name for domain in shared.values() for name in domain.conditions)}
    if unknown := sorted(named - known):
        raise InputError(f"{place}: no model has a parameter {unknown[0]!r}; known: {', '.join(sorted(known))}")
    sections = [(name, section) for key, section in space.per_model.items() for name in split_names(key)]
    sections += [item for by_model in space.per_setting.values() for item in by_model.items()]
    sections += [(name, variant.parameters) for name, variant in space.variants.items()]
    listed = {source.rpartition(":")[2] for source in space.models}
    for name, section in sections:
        if name in learners:
            _checked(section, learners[name], f"{place}, {name}")
            for other in (other for domain in section.values() for other in domain.conditions):
                if other not in learners[name].Hyper.model_fields:
                    raise InputError(f"{place}, {name}: `when` names {other!r}, which is not among its parameters")
        elif name not in listed:
            raise InputError(f"{place}: unknown model {name!r}; choose from {', '.join(learners)}")


def swept(models: list[ModelSpec], space: Space, place: str) -> list[ModelSpec]:
    """Each model at each value of each factor. One that has none of the factors stays as it is."""
    for factor in space.sweep:
        if not any(factor in spec.learner().Hyper.model_fields for spec in models):
            raise InputError(f"{place}: sweep: none of these models has the parameter {factor!r}")
    found = []
    for spec in models:
        learner = spec.learner()
        factors = [factor for factor in space.sweep if factor in learner.Hyper.model_fields and learner.trains]
        if not factors or spec.point:
            found.append(spec)
            continue
        for factor in factors:
            for value in space.sweep[factor]:
                hyperparameters(learner, {factor: value}, f"{place}, sweep of {spec.name}")
                point = Point(spec.name, factor, str(value))
                found.append(replace(spec, name=point.name, base=spec.class_name, point=point))
    return list(dict.fromkeys(found))


def setting_parameters(
    space: Space,
    dataset: str,
    spec: ModelSpec,
    n_cells: int,
    place: str,
    schema: Schema | None = None,
    parent: str | None = None,
    n_characters: int = 0,
    recorded: Mapping[str, Domain] = {},
) -> Parameters:
    """The domains of one setting. `n_cells` is the dataset's training rows × labels.

    Each of these overrides those before it: the shared domains, the sections of the `parent` model, the model class's
    own domains, the sections that name the model, those for much text, what is said of a variant, and a sweep.
    """
    learner = spec.learner()
    has_text = bool(schema and schema.has_text)
    if not learner.trains:
        return {}
    domains = {**learner.space, **({} if has_text else learner.space_without_text)}
    try:
        own = TypeAdapter(Parameters).validate_python(domains if space.method != "fixed" else {})
    except ValidationError as error:
        raise explain(error, f"{spec.source}, space") from error
    if not spec.path:  # a run keeps a built-in model's own domains as they were when it began
        own = {name: recorded.get(name, domain) for name, domain in own.items()}
    shared = space.parameters | (space.for_text if has_text else {})
    inherited = space.sections_of(dataset, parent) if parent else {}
    offered = {name: domain for name, domain in (shared | inherited).items() if name in learner.Hyper.model_fields}
    parameters = offered | own | space.sections_of(dataset, spec.class_name)
    if n_characters > MUCH_TEXT:
        parameters |= {
            name: domain for name, domain in space.for_much_text.items() if name in learner.Hyper.model_fields
        }
    for name in spec.unswept_name, spec.name:
        if name in space.variants:
            parameters |= space.variants[name].parameters | space.sections_of(dataset, name)
    if point := spec.point:
        typed = hyperparameters(learner, {point.factor: point.value}, spec.name)
        _put_in_force(point.factor, parameters)
        parameters[point.factor] = Domain(value=getattr(typed, point.factor))
    for name, default in _own_defaults(spec).items():  # its first trial, unless it has been given another start
        if (
            (domain := parameters.get(name))
            and not domain.is_fixed
            and (not domain.starts or domain is offered.get(name))
        ):
            start = recorded[name].start if name in recorded else domain.nearest(default)
            parameters[name] = domain.model_copy(update={"start": start})
    if schema and not schema.has_numbers and not learner.has_epochs:
        parameters.pop("scaling", None)  # in so small a space, many trials would differ in nothing else
    checked = _checked(parameters, learner, f"{place}, {spec.name}")
    used = {name: domain.within_work(n_cells) for name, domain in checked.items() if has_text or name not in OF_TEXT}
    defaults = {name: field.default for name, field in learner.Hyper.model_fields.items()}
    return settled(used, defaults, f"{place}, {spec.name}")


def _put_in_force(name: str, parameters: Parameters) -> None:
    """Leave the hyperparameters that its `when` names only the values under which it counts."""
    domain = parameters.get(name, Domain(value=0))
    if domain.when:
        parameters[name] = domain.model_copy(update={"when": None})  # which also ends a circle of conditions
    for other, values in domain.conditions.items():
        _put_in_force(other, parameters)
        allowed = [value for value in values if other not in parameters or value in parameters[other]]
        parameters[other] = Domain(values=allowed or values)


def _own_defaults(spec: ModelSpec) -> Configuration:
    """Those that a user's `Hyper` states itself."""
    hyper = spec.learner().Hyper
    own_classes = (each for each in hyper.__mro__ if not re.match(r"(tune_hmc|pydantic)\.", each.__module__))
    names = {name for each in own_classes for name in inspect.get_annotations(each)}
    return {name: field.default for name, field in hyper.model_fields.items() if name in names}


def hyperparameters(learner: Learner, configuration: Configuration, place: object) -> CommonHyperparameters:
    try:
        return learner.Hyper.model_validate(configuration)
    except ValidationError as error:
        raise explain(error, place) from error


def _checked(parameters: Parameters, learner: Learner, place: str) -> Parameters:
    checked = {}
    for name, domain in parameters.items():
        if name not in learner.Hyper.model_fields:
            raise InputError(f"{place}: no parameter {name!r}; it has {', '.join(learner.Hyper.model_fields)}")
        for value in domain.extremes:
            hyperparameters(learner, {name: value}, place)
        for other in domain.conditions.keys() & learner.Hyper.model_fields:
            for value in domain.conditions[other]:
                hyperparameters(learner, {other: value}, f"{place}, `when` of {name}")
        checked[name] = domain if domain.choices else _typed_range(domain, learner, name, place)
    return checked


def _typed_range(domain: Domain, learner: Learner, name: str, place: str) -> Domain:
    """Whether a range is of whole numbers follows from the hyperparameter, not from how its ends are written."""
    kind = int if learner.Hyper.model_fields[name].annotation is int else float
    if kind is int and domain.distribution == "uniform":
        raise InputError(f"{place}: {name} is a whole number; use `int_uniform`")
    return domain.model_copy(update={"min": kind(domain.bounds[0]), "max": kind(domain.bounds[1])})
