"""One final run, without Ray."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tune_hmc.data.dataset import Dataset
from tune_hmc.errors import InputError, RunError
from tune_hmc.learners.base import DivergedError
from tune_hmc.learners.device import default_device, use_allowed_cores
from tune_hmc.learners.parameters import check_space, hyperparameters, setting_parameters
from tune_hmc.learners.registry import ModelSpec, resolve_models
from tune_hmc.spaces.hyperparameters import Configuration, Hyperparameters
from tune_hmc.spaces.portfolio import starts
from tune_hmc.spaces.space import load_preset, load_space
from tune_hmc.training.final import final_run


def train(
    dataset: Dataset,
    model: str,
    *,
    preset: str | None = None,
    space_file: Path | None = None,
    overrides: Configuration,
    seed: int = 0,
) -> dict[str, Any]:
    """Without a preset: the authors' configuration where there is one, else the one that `laptop` starts from."""
    spec = one_model(model, load_space(space_file).bases if space_file else {})
    if spec.learner().needs_taxonomy and not dataset.taxonomy.edges.size:
        raise InputError(f"{spec.name} needs a taxonomy, and {dataset.name} has none")
    if preset and space_file:
        raise InputError("give --preset or --space, not both")
    is_published = load_preset("paper-best").covers(dataset.name, spec.name, spec.parent)
    name = str(space_file or preset or ("paper-best" if is_published else "laptop"))
    space = load_space(space_file) if space_file else load_preset(name)
    check_space(space, [spec], name)
    if not space.covers(dataset.name, spec.name, spec.parent) and spec.learner().trains:
        raise InputError(f"{name} has no configuration for {dataset.name} / {spec.name}; try --preset laptop")
    parameters = setting_parameters(
        space, dataset.name, spec, len(dataset.train) * len(dataset.taxonomy), name, dataset.schema, spec.parent
    )
    # A preset's limit is for trials, which stop early.
    epochs = space.max_epochs if space_file else min(space.max_epochs, Hyperparameters().epochs)
    configuration = {"epochs": epochs} | starts(parameters, spec.parent or spec.name, space.method)[0] | overrides
    hyper = hyperparameters(spec.learner(), configuration, "--set")
    use_allowed_cores()
    try:
        run = final_run(dataset, spec, hyper, seed=seed, device=default_device())
    except DivergedError as error:
        raise RunError(f"{dataset.name} / {spec.name} {error}; try a lower lr") from error
    return {
        "dataset": dataset.name,
        "model": spec.name,
        "seed": seed,
        **run.metrics,
        "preset": name,
        "hyperparameters": hyper.model_dump(),
    }


def one_model(source: str, variants: Mapping[str, str] = {}) -> ModelSpec:
    first, *others = resolve_models([source], variants)
    if others:
        raise InputError(f"{source} is a suite of models; name one of them")
    return first
