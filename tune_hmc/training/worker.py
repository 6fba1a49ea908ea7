"""Doing a job. Whatever goes wrong in it is an outcome, so that the process lives on for the next one.

After a CUDA error it cannot: the card is lost to the process for good. The outcome then says so.
"""

import gc
import re
import socket
import time
import warnings
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

import torch

from tune_hmc.data.dataset import Dataset
from tune_hmc.learners.base import DivergedError
from tune_hmc.learners.device import CPU, CUDA_CONTEXT_BYTES, processor_name
from tune_hmc.learners.own_code import place_of
from tune_hmc.prediction.judging import scored
from tune_hmc.prediction.manifest import MANIFEST
from tune_hmc.prediction.saving import UnfaithfulError, files_of, from_files, saved_tensors
from tune_hmc.runs.artefacts import VALIDATION
from tune_hmc.runs.entries import FinalEntry, JobEntry, Usage
from tune_hmc.spaces.hyperparameters import CommonHyperparameters
from tune_hmc.support.errors import first_line
from tune_hmc.support.memory import release_memory
from tune_hmc.support.storing import Files
from tune_hmc.training.ensemble.building import build_ensemble, score_seed_mean, weights_of
from tune_hmc.training.ensemble.selection import choose_members
from tune_hmc.training.final import final_run, in_use, recorded_rows
from tune_hmc.training.jobs import (
    EnsembleJob,
    FinalJob,
    Job,
    MetricsJob,
    Outcome,
    SeedMeanJob,
    SelectionJob,
    State,
    TrialJob,
)
from tune_hmc.training.own_metrics import with_own_metrics
from tune_hmc.training.trial import SearchTrial

LEFT_OVER_SHARE = 0.05  # of a job's memory. Earlier jobs may hold this much, as collecting garbage takes 0.2 s
# As torch, its libraries, Triton and the driver word their errors.
_CARD_ERROR = re.compile(r"CUDA (\w+ )?(error|driver)|cuDNN error|Error \[CUDA]|NVIDIA driver|No CUDA GPUs")


def work(job: Job, dataset: Dataset) -> Iterator[Outcome]:
    """An outcome at each rung, and one at the end."""
    start = time.perf_counter()
    place = socket.gethostname()
    outcomes = _outcomes(job, dataset)
    while True:
        with warnings.catch_warnings(record=True) as caught:
            try:
                outcome = next(outcomes)
            except Exception as error:
                outcome = Outcome(job.failure(_cause(error, job)), _state_after(error))
        if outcome.state != "at rung":
            release_memory()
        device = torch.cuda.get_device_name() if job.gpu_share and torch.cuda.is_initialized() else "CPU"
        spent = {
            "seconds": time.perf_counter() - start,
            "device": f"{device} on {place}",
            "processor": processor_name(),
        }
        notices = tuple(str(warning.message) for warning in caught if warning.category is UserWarning)
        yield replace(
            outcome,
            entry=outcome.entry.model_copy(update={} if isinstance(job, MetricsJob) else spent),
            warnings=notices,
        )
        if outcome.state != "at rung":
            return


def _outcomes(job: Job, dataset: Dataset) -> Iterator[Outcome]:
    device = _claim_device(job)
    match job:
        case TrialJob():
            yield from _trial(job, dataset, device)
        case FinalJob():
            yield _final(job, dataset, device)
        case MetricsJob():
            predictor = from_files(job.files, [job.model], device)
            yield Outcome(with_own_metrics(job.final, job.metrics, scored(predictor, dataset.test), predictor.rules))
        case SeedMeanJob():
            yield Outcome(job.entry(metrics=score_seed_mean(dataset, job.runs, device)))
        case SelectionJob():
            yield Outcome(
                job.entry(**choose_members(dataset, job.candidates, job.max_members, job.to_beat, job.metrics))
            )
        case EnsembleJob():
            yield _ensemble(job, dataset)


def _hyperparameters(job: TrialJob | FinalJob) -> CommonHyperparameters:
    return job.model.learner().Hyper.model_validate(job.configuration)


def _trial(job: TrialJob, dataset: Dataset, device: torch.device) -> Iterator[Outcome]:
    trial = SearchTrial(
        dataset,
        job.model.learner(),
        _hyperparameters(job),
        job.protocol,
        device,
        keeps_model=job.returns_model,
        metrics=job.metrics,
    )
    rungs: dict[int, float] = {}

    def entry(state: str) -> JobEntry:
        curves = {"rungs": rungs, "scores": trial.scores, "losses": trial.losses}
        return job.entry(state=state, epochs=trial.epochs, **curves, **asdict(trial.best()))

    start = time.perf_counter()
    state = "complete"
    for _ in trial:
        if trial.epochs in job.protocol.rungs:
            rungs[trial.epochs] = trial.best().score
        if trial.is_finished:
            break
        if (time.perf_counter() - start) * (1 + 1 / trial.epochs) > job.max_seconds:
            state = "cut short"
            break
        if trial.epochs in rungs:
            yield Outcome(entry("pruned"), "at rung")
    if trial.best().score < job.to_beat:
        yield Outcome(entry(state))
        return
    decisions = trial.decisions()
    files = {VALIDATION: saved_tensors(trial.at_best.kept.for_storing())} if job.returns_scores else {}
    if job.returns_model:
        files |= files_of(trial.predictor(job.model, decisions))
    kept = {"decisions": decisions, "link": trial.at_best.meaning.link, "can_predict": job.returns_model}
    yield Outcome(entry(state).model_copy(update=kept), files=files)


def _final(job: FinalJob, dataset: Dataset, device: torch.device) -> Outcome:
    hyper = _hyperparameters(job)
    run = final_run(
        dataset, job.model, hyper, seed=job.seed, device=device, threshold=job.threshold, decisions=job.decisions
    )
    try:
        files = run.files() if job.returns_model else None
    except UnfaithfulError as error:  # its test scores still hold
        warnings.warn(str(error), stacklevel=1)
        files = None
    described = (
        {"embeddings": run.embeddings, "usage": _with_size(in_use(run.judged, run.rows_per_second), files)}
        if job.is_described
        else {}
    )
    can_be_saved = bool(files) or not job.returns_model
    entry = job.entry(
        metrics=run.metrics, by_row=recorded_rows(run.metrics, run.judged), can_be_saved=can_be_saved, **described
    )
    assert isinstance(entry, FinalEntry)
    return Outcome(with_own_metrics(entry, job.metrics, run.judged.scored, run.predictor.rules), files=files)


def _ensemble(job: EnsembleJob, dataset: Dataset) -> Outcome:
    if not job.members:
        return Outcome(job.entry())
    built = build_ensemble(dataset, job.members, job.runs, job.candidates)
    files = built.predictor.manifest.with_files(weights_of(job.runs))
    entry = job.entry(metrics=built.metrics, usage=_with_size(built.usage, files), by_row=built.by_row)
    return Outcome(entry, files={MANIFEST: files[MANIFEST]})


def _with_size(usage: Usage, files: Files | None) -> Usage:
    return usage.model_copy(update={"n_bytes": sum(map(len, files.values()))}) if files else usage


def _claim_device(job: Job) -> torch.device:
    torch.set_num_threads(job.threads)
    if not job.gpu_share:
        return CPU
    if not torch.cuda.device_count():
        warnings.warn("A worker has a share of a GPU that its torch cannot use, and trains on the CPU.", stacklevel=1)
        return CPU
    card_bytes = torch.cuda.get_device_properties(0).total_memory
    if torch.cuda.memory_allocated() > LEFT_OVER_SHARE * job.gpu_share * card_bytes:
        gc.collect()  # the last job's model hangs in a reference cycle
    torch.cuda.empty_cache()
    # Ray's shares are only bookkeeping. This limit is what keeps a trial from starving its neighbours.
    torch.cuda.set_per_process_memory_fraction(max(0.0, job.gpu_share - CUDA_CONTEXT_BYTES / card_bytes))
    return torch.device("cuda")


def _state_after(error: Exception) -> State:
    is_of_the_card = isinstance(error, torch.AcceleratorError) or _CARD_ERROR.search(str(error))
    if isinstance(error, torch.OutOfMemoryError | MemoryError) or (is_of_the_card and "out of memory" in str(error)):
        return "out of memory"
    return "lost" if is_of_the_card else "ended"


def _cause(error: Exception, job: Job) -> str:
    if isinstance(error, DivergedError):
        return str(error)
    place = place_of(error, job.model.code)
    return f"{type(error).__name__}: {first_line(error)}" + (f" ({Path(place).name})" if place else "")
