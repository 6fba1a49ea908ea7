"""Which predictor a run serves. The report, `predict` and the driver all ask here."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from tune_hmc.runs.artefacts import is_copy
from tune_hmc.runs.entries import ENSEMBLE, EnsembleEntry, FinalEntry, Key, SettingEntry, TrialEntry
from tune_hmc.runs.record import Record, SettingRecord
from tune_hmc.support.errors import InputError
from tune_hmc.support.formatting import quoted
from tune_hmc.support.storing import setting_path

# The mean of one model's seeds has that model's validation score. It is still the better predictor, so it wins a tie.
TIE = 0.005


@dataclass(frozen=True)
class Shippable:
    job: FinalEntry | EnsembleEntry
    """That tested it."""
    score: float | None
    """On validation. None where its configuration was given, not searched for."""
    is_saved: bool

    @property
    def key(self) -> Key:
        return self.job.key

    @property
    def is_ensemble(self) -> bool:
        return isinstance(self.job, EnsembleEntry)

    @property
    def merit(self) -> float:
        """The validation score that a single model must pass to be shipped in its place."""
        if isinstance(self.job, EnsembleEntry):
            return max(self.score or 0.0, self.job.best_candidate_score or 0.0) + TIE
        return self.score or 0.0


def predictor_of(record: Record, dataset: str, model: str) -> Shippable | None:
    """Of a model: the winning configuration's first successful seed. Never an earlier winner's."""
    if setting := record.settings.get((dataset, model)):
        if not setting.results:
            return None
        first = setting.results[0]
        return Shippable(first, setting.winner.score if setting.winner else None, first.key in record.artefacts)
    ensemble = record.ensembles.get(dataset) if model == ENSEMBLE else None
    if ensemble and ensemble.members:
        return Shippable(ensemble, ensemble.score, ensemble.key in record.artefacts)
    return None


def shipped(record: Record, dataset: str) -> Shippable | None:
    """The saved predictor that is best on validation; where none is saved, the best that was tested.

    None if only the test split could choose between several.
    """
    latest = [setting.entry.model for setting in record.settings_of(dataset) if not setting.entry.is_superseded]
    ensemble = record.ensembles.get(dataset)
    models = [*latest, ENSEMBLE] if ensemble and set(latest).issuperset(ensemble.weights) else latest
    tested = [found for model in dict.fromkeys(models) if (found := predictor_of(record, dataset, model))]
    candidates = [found for found in tested if found.is_saved] or tested
    if len(candidates) > 1 and all(found.score is None for found in candidates):
        return None
    return max(candidates, key=lambda found: found.merit, default=None)


def best_single(record: Record, dataset: str) -> SettingRecord | None:
    """The tested model that is best on validation. None if only the test split could choose between several."""
    latest = [setting for setting in record.settings_of(dataset) if setting.results and not setting.entry.is_superseded]
    if len(latest) > 1 and not any(setting.winner for setting in latest):
        return None
    return max(latest, key=lambda setting: (setting.winner and setting.winner.score) or 0.0, default=None)


def copy_folder(run: Path, dataset: str, name: str) -> Path:
    """Where users find the predictor that is served for this dataset and model."""
    return run / "models" / setting_path(dataset, name)


def code_folder(run: Path, entry: SettingEntry) -> Path:
    """Where the files of a superseded version are."""
    return run / "code" / entry.class_version


def find_setting(run: Path, record: Record, dataset: str | None, model: str | None) -> SettingRecord:
    """Without a model's name, the one that is best on validation."""
    dataset = _which_dataset(run, record, dataset, model)
    settings = {setting.entry.model: setting for setting in record.settings_of(dataset)}
    if model:
        return settings[_match(model, list(settings)) or _ask(run, "model", list(settings))]
    return best_single(record, dataset) or _ask(run, "model", list(settings))


def find_predictor(run: Path, record: Record, dataset: str | None, model: str | None) -> Path:
    """The folder of the predictor that a user means. Names may have any letter case, or be left out."""
    dataset = _which_dataset(run, record, dataset, model)
    names = [setting.entry.model for setting in record.settings_of(dataset)]
    if model:
        model = _match(model, [*names, ENSEMBLE]) or _ask(run, "model", names)
    found = predictor_of(record, dataset, model) if model else shipped(record, dataset)
    if not found and model == ENSEMBLE:
        raise InputError(f"{run}: {dataset} has no ensemble, because {why_no_ensemble(record, dataset)}")
    latest = [setting for setting in record.settings_of(dataset) if not setting.entry.is_superseded]
    if not found and not model and any(setting.results for setting in latest):
        _ask(run, "model", names)
    rivals = [setting for setting in record.settings_of(dataset) if setting.entry.model == model] if model else latest
    if not found and (stand_in := _best_trial_that_predicts(record, rivals)):
        message = f"{run}: no final run has ended, so this is trial {stand_in.trial} of {stand_in.model}, untested."
        warnings.warn(f"{message} `tune-hmc search --out {quoted(run)}` makes a better predictor.", stacklevel=2)
        return run / record.artefacts[stand_in.key]
    has_failed = any(isinstance(job, FinalEntry) and job.error for setting in rivals for job in setting.jobs)
    remedy = f"`tune-hmc search --out {quoted(run)} --save-models{' --retry-failed' if has_failed else ''}` makes it"
    if not any(setting.entry.n_seeds for setting in rivals):
        remedy += ", given --seeds 1 or more"
    folder = _folder_of(run, record, found.key) if found and found.is_saved else None
    if not found or not folder:
        raise InputError(f"{run}: no saved model of the winning configuration; {remedy}")
    best = max((setting.best for setting in rivals if setting.best), key=lambda trial: trial.score or 0, default=None)
    if best and found.score is not None and (best.score or 0.0) > found.merit:
        message = (
            f"{run}: trial {best.trial} of {best.model} is better on validation, but has no saved model; {remedy}."
        )
        warnings.warn(message, stacklevel=2)
    return folder


def why_no_ensemble(record: Record, dataset: str) -> str:
    asked = record.run.asked
    jobs = [job for job in record.log if (job.dataset, job.model) == (dataset, ENSEMBLE)]
    if jobs and jobs[-1].error:
        return f"building it failed: {jobs[-1].error}"
    if not asked.save_models:
        return "the search was given --no-save-models"
    if asked.ensemble_size < 2:
        return f"the search was given --ensemble-size {asked.ensemble_size}"
    if (selection := record.last_selection(dataset)) and len(selection.weights) < 2:
        return "no mean of models was clearly better on validation than one model alone"
    if not all(setting.is_finished for setting in record.settings_of(dataset)):
        return "the search has not finished"
    if any(setting.entry.model_code for setting in record.settings_of(dataset)):
        return "it takes two models that were tuned and saved, and your own join only with `joins_ensemble = True`"
    return "it takes two models that were tuned and saved"


def _best_trial_that_predicts(record: Record, settings: list[SettingRecord]) -> TrialEntry | None:
    trials = (trial for setting in settings for trial in setting.trials.values())
    saved = [trial for trial in trials if trial.can_predict and trial.key in record.artefacts]
    return max(saved, key=lambda trial: trial.score or 0.0, default=None)


def _folder_of(run: Path, record: Record, key: Key) -> Path | None:
    """The copy if it is this artefact's, since that is the folder that users know."""
    copy = copy_folder(run, key.dataset, key.model)
    artefact = record.artefacts[key]
    folder = copy if is_copy(copy, artefact) else run / artefact
    return folder if folder.is_dir() else None


def _which_dataset(run: Path, record: Record, wanted: str | None, model: str | None) -> str:
    names = list(dict.fromkeys(dataset for dataset, _ in record.settings))
    if not names:
        raise InputError(f"{run}: no saved model, since its search has not begun")
    if wanted:
        return _match(wanted, names) or _ask(run, "dataset", names)
    saved = [key for key in record.artefacts if key.seed is not None or key.model == ENSEMBLE]
    with_predictors = {key.dataset for key in saved if not model or key.model.lower() == model.lower()}
    return _ask(run, "dataset", names) if len(with_predictors) > 1 else next(iter(with_predictors), names[0])


def _match(wanted: str, names: list[str]) -> str | None:
    return wanted if wanted in names else next((name for name in names if name.lower() == wanted.lower()), None)


def _ask(run: Path, flag: str, names: list[str]) -> NoReturn:
    raise InputError(f"{run}: choose with --{flag} among {', '.join(names)}")
