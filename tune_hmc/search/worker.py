"""Doing a job. Whatever goes wrong in it is an outcome, so that the process lives on for the next one.

After a CUDA error it cannot: the card is lost to the process for good. The outcome then says so.
"""

import gc
import re
import socket
import time
import traceback
import warnings
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

import torch

from tune_hmc.data.dataset import Dataset
from tune_hmc.errors import first_line
from tune_hmc.search.cost import CUDA_CONTEXT_BYTES
from tune_hmc.search.jobs import Job, Outcome, State
from tune_hmc.training.examples import DivergedError
from tune_hmc.training.final import final_run, score_ensemble
from tune_hmc.training.predictor import Predictor
from tune_hmc.training.trial import SearchTrial

# As torch, its libraries, Triton and the driver word their errors.
_CARD_ERROR = re.compile(r"CUDA (\w+ )?(error|driver)|cuDNN error|Error \[CUDA]|NVIDIA driver|No CUDA GPUs")


def work(job: Job, dataset: Dataset) -> Iterator[Outcome]:
    """An outcome at each rung, and one at the end."""
    start, place = time.perf_counter(), socket.gethostname()
    outcomes = _outcomes(job, dataset)
    while True:
        with warnings.catch_warnings(record=True) as caught:
            try:
                outcome = next(outcomes)
            except Exception as error:
                outcome = Outcome(_state_after(error), {"error": _cause(error, job)})
        device = torch.cuda.get_device_name() if job.gpu_share and torch.cuda.is_initialized() else "CPU"
        spent = {"seconds": time.perf_counter() - start, "device": f"{device} on {place}"}
        notices = tuple(str(warning.message) for warning in caught if warning.category is UserWarning)
        yield replace(outcome, fields=outcome.fields | spent, warnings=notices)
        if outcome.state != "at rung":
            return


def _outcomes(job: Job, dataset: Dataset) -> Iterator[Outcome]:
    device, model_class = _claim_device(job), job.model.load()
    hyper = model_class.Hyper.model_validate(job.configuration)
    if job.kind == "trial":
        limits = {"max_epochs": job.protocol.max_epochs, "patience": job.protocol.patience}
        yield from _search(
            job, SearchTrial(dataset, model_class, hyper, device=device, seed=job.protocol.search_seed, **limits)
        )
    elif job.kind == "final":
        run = final_run(dataset, job.model, hyper, seed=job.seed, device=device, threshold=job.threshold)
        files = run.predictor.files() if job.returns_model else None
        yield Outcome("complete", {"metrics": run.metrics, "curves": run.curves if job.seed == 0 else {}}, files)
    else:
        saved = (Predictor.from_files(files, job.model) for files in job.members)
        # Models of an earlier winner may still lie in the run folder.
        members = {p.manifest.seed: p.model for p in saved if model_class.Hyper(**p.manifest.hyperparameters) == hyper}
        metrics = score_ensemble(dataset, list(members.values()), hyper, device)
        yield Outcome("complete", {"metrics": metrics, "members": len(members)})


def _search(job: Job, trial: SearchTrial) -> Iterator[Outcome]:
    start, rungs = time.perf_counter(), {}
    while True:
        trial.run_epoch()
        epochs = trial.trainer.epochs
        is_late = job.max_seconds is not None and (time.perf_counter() - start) * (1 + 1 / epochs) > job.max_seconds
        is_over = trial.is_finished or is_late
        if epochs in job.protocol.rungs:
            rungs[epochs] = trial.best().valid_map
        if is_over or epochs in rungs:
            yield Outcome(
                "complete" if is_over else "at rung", asdict(trial.best()) | {"epochs": epochs, "rungs": dict(rungs)}
            )
        if is_over:
            return


def _claim_device(job: Job) -> torch.device:
    torch.set_num_threads(job.cpus)
    if not job.gpu_share:
        return torch.device("cpu")
    if not torch.cuda.device_count():
        warnings.warn("A worker has a share of a GPU that its torch cannot use, and trains on the CPU.", stacklevel=1)
        return torch.device("cpu")
    gc.collect()  # the last job's model may hang in a reference cycle
    torch.cuda.empty_cache()
    # Ray's shares are only bookkeeping. This limit is what keeps a trial from starving its neighbours.
    card_bytes = torch.cuda.get_device_properties(0).total_memory
    torch.cuda.set_per_process_memory_fraction(max(0.0, job.gpu_share - CUDA_CONTEXT_BYTES / card_bytes))
    return torch.device("cuda")


def _state_after(error: Exception) -> State:
    is_of_the_card = isinstance(error, torch.AcceleratorError) or _CARD_ERROR.search(str(error))
    if isinstance(error, torch.OutOfMemoryError | MemoryError) or (is_of_the_card and "out of memory" in str(error)):
        return "out of memory"
    return "lost" if is_of_the_card else "failed"


def _cause(error: Exception, job: Job) -> str:
    if isinstance(error, DivergedError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    own = [
        f" ({Path(frame.filename).name}, line {frame.lineno})" for frame in frames if frame.filename == job.model.path
    ]
    return f"{type(error).__name__}: {first_line(error)}{own[-1] if own else ''}"
