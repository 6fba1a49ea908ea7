"""`predict --seed`: the predictor of one final run. A run keeps only a few, so the others are trained again."""

import math
import warnings
from dataclasses import replace
from pathlib import Path

import torch

from tune_hmc.data.dataset import Dataset
from tune_hmc.features.datasets import load_with_features
from tune_hmc.learners.device import default_device
from tune_hmc.learners.registry import ModelSpec, resolve_models
from tune_hmc.prediction import saving
from tune_hmc.prediction.predictor import Predictor
from tune_hmc.readers.spec import resolve
from tune_hmc.runs.artefacts import read_artefact
from tune_hmc.runs.entries import ENSEMBLE, SettingEntry
from tune_hmc.runs.record import Record
from tune_hmc.runs.record_file import has_record, read_record
from tune_hmc.runs.served import code_folder, find_setting
from tune_hmc.search.planning.resuming import recorded_splits
from tune_hmc.support.errors import InputError
from tune_hmc.training.final import final_run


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
