"""A search on Ray Tune: one Tuner for all settings, in which every job is a Tune trial."""

import gc
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import ray
from ray import tune
from ray.exceptions import RayError
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from tune_hmc.data.dataset import Dataset
from tune_hmc.search.checks.fit_nodes import FitNodes
from tune_hmc.search.ray.runner import ByReference, JobRunner
from tune_hmc.search.ray.stalls import StallWatch
from tune_hmc.search.ray.survey import Survey
from tune_hmc.search.scheduling.scheduler import Scheduler
from tune_hmc.support.errors import RunError
from tune_hmc.support.memory import release_memory
from tune_hmc.training.jobs import Job, Outcome

# Tune keeps every trial in memory, and writes them all out at its end. So one Tuner follows another.
JOBS_PER_TUNER = 4000
WATCH_SECONDS = 2
REPORTS_PER_STALL = 10


@dataclass
class _Underway:
    job: Job
    sent: ByReference
    trial: Trial | None = None
    """From when it has a worker."""
    started: float = 0.0
    node: str | None = None
    verdict: Outcome | None = None
    watch: StallWatch = field(default_factory=StallWatch)

    def retire_worker(self, verdict: Outcome) -> None:
        """Tune would give a worker the next job, whatever state it is in. It replaces only a dead one."""
        assert self.trial is not None and self.trial.temporary_state.ray_actor is not None
        self.verdict = verdict
        ray.kill(self.trial.temporary_state.ray_actor)


@dataclass
class _Bridge:
    """What the searcher, the trial scheduler and the callback share."""

    scheduler: Scheduler
    fit_nodes: FitNodes
    survey: Survey
    references: dict[str, tuple[Any, Any]]
    """By name: a dataset without its test split, and that split."""
    tick: Callable[[int], None]
    stall_seconds: float
    jobs: dict[str, _Underway] = field(default_factory=dict)
    waiting: dict[str, Trial] = field(default_factory=dict)
    ended: list[tuple[str, Outcome]] = field(default_factory=list)
    n_started: int = 0

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its parts in order to restore them, which the record does better


class _Searcher(Searcher):
    def __init__(self, bridge: _Bridge) -> None:
        super().__init__()
        self._bridge = bridge

    def suggest(self, trial_id: str) -> Any:
        bridge = self._bridge
        if bridge.n_started >= JOBS_PER_TUNER or (job := bridge.scheduler.next_job()) is None:
            return None if bridge.jobs else Searcher.FINISHED
        bridge.n_started += 1
        dataset, test = bridge.references[job.dataset]
        sent = ByReference((job, dataset, test if job.sees_test_split else None))
        bridge.jobs[trial_id] = _Underway(job, sent)
        return {
            "job": sent,
            "cpus": job.cpus,
            "gpu_share": job.gpu_share,
            "left_out": ",".join(bridge.fit_nodes.left_out),
            "report_seconds": bridge.stall_seconds / REPORTS_PER_STALL,
        }

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The trial scheduler has seen every result, and the callback sees every error."""

    def save(self, checkpoint_path: str) -> None:
        """The record holds the state."""


class _TrialScheduler(FIFOScheduler):
    def __init__(self, bridge: _Bridge) -> None:
        super().__init__()
        self._bridge = bridge

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        self._bridge.waiting[trial.trial_id] = trial

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        # The newest. Given the oldest, a freed worker would cancel the one that is starting for that trial,
        # again and again, and slots would stay empty.
        return next(reversed(self._bridge.waiting.values()), None)

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        underway = self._bridge.jobs[trial.trial_id]
        outcome = result["outcome"].take()
        if underway.node is None:
            self._bridge.scheduler.place(underway.job, result["hostname"])
        underway.node = result["node"]
        underway.watch.hear(result["node"], result["pid"], result["beats"], result["cpu_seconds"])
        if outcome is None or underway.verdict:
            return self.CONTINUE
        if outcome.state == "lost":
            underway.retire_worker(outcome)
            return self.CONTINUE  # into the error that ends it
        if outcome.state == "at rung":
            if self._bridge.scheduler.survives(underway.job, outcome):
                return self.CONTINUE
            outcome = replace(outcome, state="ended")
        self._bridge.ended.append((trial.trial_id, outcome))
        return self.STOP


class _Callback(tune.Callback):
    def __init__(self, bridge: _Bridge) -> None:
        self._bridge = bridge
        self._watched = time.monotonic()

    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self._bridge.waiting.pop(trial.trial_id, None)
        underway = self._bridge.jobs[trial.trial_id]
        underway.trial = trial
        underway.started = time.monotonic()

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self._bridge.waiting.pop(trial.trial_id, None)
        lines = (trial.get_error() and str(trial.get_error()).strip().splitlines()) or [""]
        cause = next((line for line in reversed(lines) if line.partition(":")[0].endswith("Error")), "its process died")
        underway = self._bridge.jobs[trial.trial_id]
        lost = Outcome(underway.job.failure(f"the worker was lost: {cause[:200]}"), "lost")
        self._bridge.ended.append((trial.trial_id, underway.verdict or lost))

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        # Here, rather than where the results arrive: there Tune would wrap our errors in its own.
        bridge = self._bridge
        while bridge.ended:
            trial_id, outcome = bridge.ended.pop(0)
            self._finish(bridge.jobs.pop(trial_id), outcome)
        if (elapsed := time.monotonic() - self._watched) > WATCH_SECONDS:
            self._watched += elapsed
            bridge.fit_nodes.update(*bridge.survey.poll())
            self._watch(min(elapsed, 2 * WATCH_SECONDS))  # a driver that was suspended could hear nothing
        bridge.tick(len(bridge.waiting))

    def _finish(self, underway: _Underway, outcome: Outcome) -> None:
        bridge = self._bridge
        job = underway.job
        node = underway.node
        underway.sent.take()
        entry = bridge.scheduler.finish(job, outcome)
        if node and node not in bridge.fit_nodes.left_out:
            if underway.verdict and job.gpu_share:
                bridge.survey.check_again(node)
            if outcome.state == "lost":
                bridge.fit_nodes.blame(node, job.work, outcome.entry.error or "", underway.started)
        if entry and entry.error:
            bridge.fit_nodes.acquit(job.work)
        if outcome.state == "lost":  # before the job runs again
            bridge.fit_nodes.update(*bridge.survey.poll())

    def _watch(self, seconds: float) -> None:
        limit = self._bridge.stall_seconds
        for underway in self._bridge.jobs.values():
            if underway.trial is None or underway.verdict:
                continue
            if underway.node in self._bridge.fit_nodes.left_out:
                underway.retire_worker(Outcome(underway.job.failure("its node was left out"), "lost"))
            elif self._bridge.scheduler.is_in_vain(underway.job, time.monotonic() - underway.started):
                underway.retire_worker(Outcome(underway.job.failure("out of time"), "out of time"))
            elif stall := underway.watch.check(seconds, limit, underway.job.threads):
                failure = underway.job.failure(stall).model_copy(
                    update={"seconds": time.monotonic() - underway.started}
                )
                underway.retire_worker(Outcome(failure, "ended" if underway.node else "lost"))  # else it never began


def run_jobs(
    scheduler: Scheduler,
    fit_nodes: FitNodes,
    survey: Survey,
    datasets: dict[str, Dataset],
    tick: Callable[[int], None],
    stall_seconds: float,
) -> None:
    """`tick` is called many times a second, with the number of jobs that wait for a worker."""
    try:
        references = {name: (ray.put(each.without_test()), ray.put(each.test)) for name, each in datasets.items()}
        release_memory()
        while not scheduler.is_done:
            _tune(_Bridge(scheduler, fit_nodes, survey, references, tick, stall_seconds))
            gc.collect()
    except (OSError, RayError) as error:
        raise RunError(
            f"Ray failed: {error}\nWhat has finished is recorded; the same command goes on from there."
        ) from error


def _tune(bridge: _Bridge) -> None:
    with tempfile.TemporaryDirectory(prefix="tune_hmc-") as scratch, warnings.catch_warnings(action="ignore"):
        tune.Tuner(
            JobRunner,
            tune_config=tune.TuneConfig(
                search_alg=_Searcher(bridge),
                scheduler=_TrialScheduler(bridge),
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                storage_path=scratch,
                verbose=0,
                callbacks=[_Callback(bridge)],
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()
