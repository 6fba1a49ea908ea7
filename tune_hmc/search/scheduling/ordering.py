"""From the work that is wanted to a job, which has all that a worker needs."""

import math
from typing import Any

from tune_hmc.learners.registry import ModelSpec
from tune_hmc.runs.artefacts import VALIDATION
from tune_hmc.runs.entries import ENSEMBLE, NO_TRIAL, Key, Part
from tune_hmc.search.scheduling.setting import Setting
from tune_hmc.search.scheduling.wanted import DatasetNeeds
from tune_hmc.spaces.space import Protocol
from tune_hmc.storing import Files
from tune_hmc.training.ensemble import Candidate, SavedRun
from tune_hmc.training.jobs import EnsembleJob, FinalJob, Job, SelectionJob, TrialJob, Work


class _DamagedError(Exception):
    """An artefact has been damaged since the search began. The writer now knows it as lost."""


def make_job(work: Work, needs: DatasetNeeds, cpus: int) -> Job | None:
    """None if one of its inputs turns out to be damaged."""
    setting = needs.settings.get(work.key.model)
    recorded = needs.writer.record.entry_of(*work)
    common: dict[str, Any] = {
        "dataset": needs.name,
        "model": setting.planned.model if setting else ModelSpec(ENSEMBLE),
        "trial": work.key.trial,
        "cpus": cpus,
        "threads": (recorded and recorded.threads) or cpus,
        "gpu_share": setting.gpu_share if setting else 0.0,
    }
    try:
        if not setting:
            return _selection(needs, common) if work.kind == "selection" else _ensemble(needs, common)
        if work.kind == "ensemble":
            return _seed_mean(setting, needs, common)
    except _DamagedError:
        return None
    if work.kind == "final":
        return _final_run(work.key, setting, needs, common)
    if work.key.trial == NO_TRIAL:
        return _new_trial(setting, needs, common)
    return _trial_again(work.key, setting, common)


def _new_trial(setting: Setting, needs: DatasetNeeds, common: dict[str, Any]) -> TrialJob:
    number, proposal = setting.start_trial()
    common["trial"] = number
    is_candidate = needs.blending.is_the_aim
    best = None if is_candidate else setting.record.best
    return TrialJob(
        proposal=proposal,
        configuration=setting.study.ask(proposal),
        protocol=setting.entry.protocol,
        max_seconds=setting.max_trial_seconds,
        to_beat=best.score if best and best.score is not None else -math.inf,
        returns_scores=is_candidate or needs.writer.record.run.asked.save_models,
        returns_model=needs.lacks_a_predictor and not needs.writer.record.artefacts_of(needs.name),
        **common,
    )


def _trial_again(key: Key, setting: Setting, common: dict[str, Any]) -> TrialJob:
    """For its validation scores, and so only as far as its best epoch."""
    trial = setting.record.trials[key.trial]
    epochs = trial.best_epoch or 1
    protocol = setting.entry.protocol.model_copy(update={"max_epochs": epochs, "patience": epochs, "rungs": []})
    return TrialJob(
        proposal=trial.proposal,
        configuration=trial.configuration,
        protocol=protocol,
        returns_scores=True,
        returns_model=trial.can_predict,
        **common,
    )


def _final_run(key: Key, setting: Setting, needs: DatasetNeeds, common: dict[str, Any]) -> FinalJob:
    trial = setting.record.trials.get(key.trial)
    recorded = setting.record.finals.get(key.trial, {}).get(key.seed or 0)
    files = needs.writer.read(key) if recorded and needs.writer.has(key) else None
    return FinalJob(
        metrics=needs.metrics,
        saved=(recorded, files) if recorded and files else None,
        seed=key.seed or 0,
        configuration=setting.record.final_configuration(trial),
        threshold=trial.threshold if trial else None,
        decisions=trial.decisions if trial else None,
        returns_model=needs.keeps(key),
        returns_curves=setting.record.place_among_seeds(key) == 0,
        **common,
    )


def _selection(needs: DatasetNeeds, common: dict[str, Any]) -> SelectionJob:
    blending = needs.blending
    trials = blending.candidates()
    return SelectionJob(
        protocol=_protocol(needs, trials[0].model if trials else None),
        offered=[(trial.model, trial.trial) for trial in trials],
        candidates=[_candidate(trial.key, needs) for trial in trials if blending.max_members > 1],
        max_members=blending.max_members,
        searched_seconds=blending.searched_seconds,
        to_beat=blending.selection_to_beat(),
        **common,
    )


def _seed_mean(setting: Setting, needs: DatasetNeeds, common: dict[str, Any]) -> EnsembleJob:
    parts = needs.seed_mean(setting.record)
    return EnsembleJob(members=parts, runs=_saved_runs(parts, needs), protocol=setting.entry.protocol, **common)


def _ensemble(needs: DatasetNeeds, common: dict[str, Any]) -> EnsembleJob:
    selection = needs.blending.selection
    parts = needs.blending.parts(is_closing=needs.is_closing)
    assert selection is not None and parts is not None
    offered = [needs.writer.record.settings[needs.name, model].trials[trial] for model, trial in selection.offered]
    return EnsembleJob(
        members=parts,
        runs=_saved_runs(parts, needs),
        protocol=_protocol(needs, parts[0].model if parts else None),
        selection=selection,
        best_candidate_score=max((trial.score or 0.0 for trial in offered), default=None),
        candidates=[_candidate(trial, needs) for trial in selection.chosen if parts],
        **common,
    )


def _protocol(needs: DatasetNeeds, model: str | None) -> Protocol:
    """A dataset's settings all score their trials in one way."""
    return needs.settings[model or next(iter(needs.settings))].entry.protocol


def _candidate(trial: Key, needs: DatasetNeeds) -> Candidate:
    setting = needs.settings[trial.model]
    return Candidate(setting.planned.model, setting.record.trials[trial.trial], _read(trial, needs)[VALIDATION])


def _saved_runs(parts: list[Part], needs: DatasetNeeds) -> list[SavedRun]:
    return [SavedRun(needs.settings[part.model].planned.model, _read(part.key(needs.name), needs)) for part in parts]


def _read(key: Key, needs: DatasetNeeds) -> Files:
    if not (files := needs.writer.read(key)):
        raise _DamagedError
    return files
