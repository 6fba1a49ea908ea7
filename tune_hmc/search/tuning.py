"""A campaign on Ray Tune: one Tuner for all settings, in which every job is a Tune trial."""

import gc
import tempfile
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

import ray
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from tune_hmc.data.dataset import Dataset
from tune_hmc.search.campaign import Campaign
from tune_hmc.search.jobs import Job, Outcome
from tune_hmc.search.worker import work

# Tune keeps every trial in memory, and writes them all out at its end. So one Tuner follows another.
JOBS_PER_TUNER = 4000


class Parcel:
    """Carries a value through a Tune config or result, both of which Tune copies, prints and keeps for ever."""

    def __init__(self, content: Any) -> None:
        self.content = content

    def take(self) -> Any:
        content, self.content = self.content, None
        return content

    def __deepcopy__(self, memo: object) -> "Parcel":
        return self

    def __repr__(self) -> str:
        return "parcel"


@lru_cache(maxsize=64)
def _fetch(reference: "ray.ObjectRef[Dataset]") -> Dataset:
    """The same object for every job, so that a worker also prepares it only once."""
    return ray.get(reference)


class JobRunner(tune.Trainable):
    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        return tune.PlacementGroupFactory([{"CPU": config.get("cpus", 1), "GPU": config.get("gpu_share", 0)}])

    def setup(self, config: dict[str, Any]) -> None:
        job, reference = config["job"].take()
        self._outcomes: Iterator[Outcome] = work(job, _fetch(reference))

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.setup(new_config)
        return True

    def step(self) -> dict[str, Any]:
        return {"outcome": Parcel(next(self._outcomes))}


class _Bridge:
    """What the searcher, the scheduler and the callback share."""

    def __init__(
        self, campaign: Campaign, references: dict[tuple[str, bool], Any], tick: Callable[[int], None]
    ) -> None:
        self.campaign, self.references, self.tick = campaign, references, tick
        self.jobs: dict[str, tuple[Job, Parcel]] = {}
        self.waiting: dict[str, Trial] = {}
        self.ended: list[tuple[str, Outcome]] = []
        self.n_started = 0

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its parts in order to restore them, which the record does better


class _Searcher(Searcher):
    def __init__(self, bridge: _Bridge) -> None:
        super().__init__()
        self._bridge = bridge

    def suggest(self, trial_id: str) -> Any:
        bridge = self._bridge
        if bridge.n_started >= JOBS_PER_TUNER or (job := bridge.campaign.next_job()) is None:
            return None if bridge.jobs else Searcher.FINISHED
        bridge.n_started += 1
        parcel = Parcel((job, bridge.references[job.dataset, job.kind != "trial"]))
        bridge.jobs[trial_id] = job, parcel
        return {"job": parcel, "cpus": job.cpus, "gpu_share": job.gpu_share}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The scheduler has seen every result, and the callback sees every error."""

    def save(self, checkpoint_path: str) -> None:
        """The record holds the state."""


class _Scheduler(FIFOScheduler):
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
        outcome = result["outcome"].take()
        if outcome.state == "at rung":
            if self._bridge.campaign.survives(self._bridge.jobs[trial.trial_id][0], outcome):
                return self.CONTINUE
            outcome = replace(outcome, state="pruned")
        self._bridge.ended.append((trial.trial_id, outcome))
        return self.STOP


class _Callback(tune.Callback):
    def __init__(self, bridge: _Bridge) -> None:
        self._bridge = bridge

    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self._bridge.waiting.pop(trial.trial_id, None)

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self._bridge.waiting.pop(trial.trial_id, None)
        lines = (trial.get_error() and str(trial.get_error()).strip().splitlines()) or [""]
        cause = next((line for line in reversed(lines) if line.partition(":")[0].endswith("Error")), "its process died")
        self._bridge.ended.append((trial.trial_id, Outcome("lost", {"error": f"the worker was lost: {cause[:200]}"})))

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        # Here, rather than where the results arrive: there Tune would wrap our errors in its own.
        bridge = self._bridge
        while bridge.ended:
            trial_id, outcome = bridge.ended.pop(0)
            job, parcel = bridge.jobs.pop(trial_id)
            parcel.take()
            bridge.campaign.finish(job, outcome)
        bridge.tick(len(bridge.waiting))


def run_campaign(campaign: Campaign, datasets: dict[str, Dataset], tick: Callable[[int], None]) -> None:
    """`tick` is called many times a second, with the number of jobs that wait for a worker."""
    # A search trial gets a copy without the test split, so that it cannot look.
    references = {
        (name, with_test): ray.put(dataset if with_test else dataset.without_test())
        for name, dataset in datasets.items()
        for with_test in (False, True)
    }
    while not campaign.is_done:
        bridge = _Bridge(campaign, references, tick)
        with tempfile.TemporaryDirectory(prefix="tune_hmc-") as scratch, warnings.catch_warnings(action="ignore"):
            tune.Tuner(
                JobRunner,
                tune_config=tune.TuneConfig(
                    search_alg=_Searcher(bridge),
                    scheduler=_Scheduler(bridge),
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
        gc.collect()
