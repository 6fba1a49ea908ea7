"""One final run, or one trial, without Ray: for `train`, and for `predict --seed` if a run has not kept that seed."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from tune_hmc.data.dataset import Dataset
from tune_hmc.features.datasets import load_with_features
from tune_hmc.learners import parameters
from tune_hmc.learners.base import DivergedError
from tune_hmc.learners.device import default_device, use_allowed_cores
from tune_hmc.learners.registry import ModelSpec, resolve_models
from tune_hmc.metrics.cafa import information_accretion
from tune_hmc.prediction import saving
from tune_hmc.prediction.judging import Judged
from tune_hmc.prediction.predictor import Predictor
from tune_hmc.prediction.rules import Rules
from tune_hmc.readers.spec import resolve
from tune_hmc.runs.artefacts import read_artefact
from tune_hmc.runs.entries import ENSEMBLE, SettingEntry
from tune_hmc.runs.record import Record
from tune_hmc.runs.record_file import has_record, read_record
from tune_hmc.runs.served import code_folder, find_setting
from tune_hmc.search.planning.resuming import recorded_splits
from tune_hmc.spaces.hyperparameters import CommonHyperparameters, Configuration, Hyperparameters, Value
from tune_hmc.spaces.portfolio import starts
from tune_hmc.spaces.space import Objective, Protocol, Space, load_preset, load_space
from tune_hmc.support.errors import InputError, RunError
from tune_hmc.training.final import final_run
from tune_hmc.training.own_metrics import OwnMetric
from tune_hmc.training.trial import SearchTrial


def train(
    dataset: Dataset,
    model: str,
    *,
    preset: str | None = None,
    space: str | Path | None = None,
    hyperparameters: Mapping[str, Value] = {},
    seed: int = 0,
    validate: bool = False,
) -> dict[str, Any]:
    """Without a preset: the authors' configuration where there is one, else the one that `laptop` starts from."""
    if preset and space:
        raise InputError("give --preset or --space, not both")
    own_space = load_space(Path(space)) if space else None
    spec = one_model(model, own_space.bases if own_space else {})
    if spec.learner().needs_taxonomy and not dataset.taxonomy.edges.size:
        raise InputError(f"{spec.name} needs a taxonomy, and {dataset.name} has none")
    is_published = load_preset("paper-best").covers(dataset.name, spec.name, spec.parent)
    name = str(space or preset or ("paper-best" if is_published else "laptop"))
    used = own_space or load_preset(name)
    # A preset's limit is for trials, which stop early.
    epochs = used.max_epochs if own_space else min(used.max_epochs, Hyperparameters().epochs)
    configuration = {"epochs": epochs} | _first_configuration(dataset, spec, used, name) | {**hyperparameters}
    hyper = parameters.hyperparameters(spec.learner(), configuration, "--set")
    use_allowed_cores()
    try:
        if validate:
            metrics = _validated(dataset.without_test(), spec, hyper, used.objective, seed)
        else:
            metrics = final_run(dataset, spec, hyper, seed=seed, device=default_device()).metrics
    except DivergedError as error:
        raise RunError(f"{dataset.name} / {spec.name} {error}; try a lower lr") from error
    names = {"dataset": dataset.name, "model": spec.name, "seed": seed}
    return {**names, **metrics, "preset": name, "hyperparameters": hyper.model_dump()}


def _first_configuration(dataset: Dataset, spec: ModelSpec, space: Space, name: str) -> Configuration:
    parameters.check_space(space, [spec], name)
    if not space.covers(dataset.name, spec.name, spec.parent) and spec.learner().trains:
        raise InputError(f"{name} has no configuration for {dataset.name} / {spec.name}; try --preset laptop")
    n_cells = len(dataset.train) * len(dataset.taxonomy)
    domains = parameters.setting_parameters(space, dataset.name, spec, n_cells, name, dataset.schema, spec.parent)
    return starts(domains, spec.parent or spec.name, space.method)[0]


def _validated(
    dataset: Dataset, spec: ModelSpec, hyper: CommonHyperparameters, objective: Objective, seed: int
) -> dict[str, float]:
    """A search's trial, which runs all its epochs."""
    own = [OwnMetric.read(objective)] if ".py:" in objective else []
    objective = "-" * own[0].entry.lower_is_better + own[0].name if own else objective
    protocol = Protocol(objective=objective, max_epochs=hyper.epochs, patience=hyper.epochs, search_seed=seed)
    trial = SearchTrial(dataset, spec.learner(), hyper, protocol, default_device(), metrics=own)
    list(trial)
    scored = trial.at_best
    rules = Rules(dataset.taxonomy, scored.meaning, trial.best().threshold, trial.decisions())
    information = information_accretion(dataset.train.labels, dataset.taxonomy)
    metrics = Judged(rules, scored).metrics(information)
    named = {f"valid_{name}": value for name, value in metrics.items()}
    return named | {"best_epoch": trial.best_epoch, "epochs": trial.epochs}


def one_model(source: str, variants: Mapping[str, str] = {}) -> ModelSpec:
    first, *others = resolve_models([source], variants)
    if others:
        raise InputError(f"{source} is a suite of models; name one of them")
    return first


def predictor_of_seed(run: Path, dataset: str | None, model: str | None, own: list[ModelSpec], seed: int) -> Predictor:
    if (run.is_dir() and not has_record(run)) or model == ENSEMBLE:
        raise InputError(f"{run}: --seed takes a run folder and one of its models, not a saved model or an ensemble")
    record = read_record(run).by_name()
    setting = find_setting(run, record, dataset, model)
    finals = {final.seed: final for final in setting.results}
    if not (final := finals.get(seed)):
        seeds = ", ".join(map(str, finals)) or "none"
        raise InputError(f"{run}: {setting.name} has no final run with the seed {seed}; it has {seeds}")
    if (artefact := record.artefacts.get(final.key)) and read_artefact(artefact, run / artefact):
        return saving.load(run / artefact, own)

    spec = _model(setting.entry, own, run)
    trial = setting.winner
    hyper = spec.learner().Hyper.model_validate(setting.final_configuration(trial))
    rows = _dataset(record, final.dataset, run)
    threads = torch.get_num_threads()
    torch.set_num_threads(final.threads or 1)  # another number may round differently
    try:
        again = final_run(rows, spec, hyper, seed=seed, device=default_device(), **setting.decided(trial))
    finally:
        torch.set_num_threads(threads)
    if not math.isclose(again.metrics["map"], final.metrics["map"], abs_tol=1e-4):
        warnings.warn(
            f"{run}: seed {seed} was not kept. Trained again, it has a test MAP of {again.metrics['map']:.4f} in place "
            f"of {final.metrics['map']:.4f}, as it may on a GPU, on another machine or with other versions.",
            stacklevel=2,
        )
    return saving.from_files(saving.files_of(again.predictor), [spec])


def _model(entry: SettingEntry, own: list[ModelSpec], run: Path) -> ModelSpec:
    candidates = own if entry.model_code else resolve_models([entry.class_name])
    for spec in candidates:
        if spec.class_name == entry.class_name and spec.has_code(entry.model_code):
            return replace(spec, name=entry.plain_name, base=entry.class_name if entry.base else None)
    kept = f"; it is kept in {code_folder(run, entry)}" if entry.is_superseded else ""
    raise InputError(
        f"{run}: name the code that {entry.model} was trained with, as --code FILE.py:{entry.class_name}{kept}"
    )


def _dataset(record: Record, name: str, run: Path) -> Dataset:
    recorded = record.datasets[name]
    (spec,) = resolve([recorded.source])
    dataset = load_with_features(spec, drawn=recorded_splits(spec, record))
    if any(dataset.fingerprint.get(part, digest) != digest for part, digest in recorded.fingerprint.items()):
        raise InputError(f"{run}: this seed was not kept, and cannot be trained again, since {name} has changed")
    return dataset
