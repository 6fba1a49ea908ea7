"""From the work that is wanted to a job, which has all that a worker needs."""

import math
from typing import Any

from tune_hmc.learners.registry import ModelSpec
from tune_hmc.runs.entries import ENSEMBLE, NO_TRIAL, Key
from tune_hmc.search.scheduling.setting import Setting
from tune_hmc.search.scheduling.wanted import DatasetNeeds, Mean, place_among_seeds
from tune_hmc.training.ensemble import Candidate
from tune_hmc.training.jobs import EnsembleJob, FinalJob, Job, TrialJob, Work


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
    if not setting or work.kind == "ensemble":
        mean = needs.seed_mean(setting.record) if setting else needs.ensemble()
        assert mean is not None
        return _ensemble(mean, needs, common)
    if work.kind == "final":
        return _final_run(work.key, setting, needs, common)
    if work.key.trial == NO_TRIAL:
        return _new_trial(setting, needs, common)
    return _trial_again(work.key, setting, common)


def _new_trial(setting: Setting, needs: DatasetNeeds, common: dict[str, Any]) -> TrialJob:
    number, proposal = setting.start_trial()
    common["trial"] = number
    best = setting.record.best
    return TrialJob(
        proposal=proposal,
        configuration=setting.study.ask(proposal),
        protocol=setting.entry.protocol,
        max_seconds=setting.max_trial_seconds,
        to_beat=best.score if best and best.score is not None else -math.inf,
        returns_scores=needs.writer.record.run.asked.save_models,
        **common,
    )


def _trial_again(key: Key, setting: Setting, common: dict[str, Any]) -> TrialJob:
    """For its validation scores, and so only as far as its best epoch."""
    trial = setting.record.trials[key.trial]
    epochs = trial.best_epoch or 1
    protocol = setting.entry.protocol.model_copy(update={"max_epochs": epochs, "patience": epochs, "rungs": []})
    return TrialJob(
        proposal=trial.proposal, configuration=trial.configuration, protocol=protocol, returns_scores=True, **common
    )


def _final_run(key: Key, setting: Setting, needs: DatasetNeeds, common: dict[str, Any]) -> FinalJob:
    trial = setting.record.trials.get(key.trial)
    return FinalJob(
        seed=key.seed or 0,
        configuration=setting.record.final_configuration(trial),
        threshold=trial.threshold if trial else None,
        decisions=trial.decisions if trial else None,
        returns_model=needs.keeps(key),
        returns_curves=place_among_seeds(setting.record, key) == 0,
        **common,
    )


def _ensemble(mean: Mean, needs: DatasetNeeds, common: dict[str, Any]) -> EnsembleJob | None:
    files = {}
    for key in mean.inputs:
        if not (artefact := needs.writer.read(key)):
            return None
        files[key] = artefact
    candidates = [
        Candidate(
            needs.settings[trial.model].planned.model,
            {seed: files[trial._replace(seed=seed)] for seed in seeds},
            files.get(trial),
        )
        for trial, seeds in mean.seeds.items()
        if files
    ]
    protocol = needs.settings[next(iter(mean.seeds)).model].entry.protocol if mean.chooses else None
    return EnsembleJob(
        protocol=protocol, offered=mean.offered, candidates=candidates, max_members=mean.max_members, **common
    )
