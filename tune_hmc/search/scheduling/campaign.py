"""All the settings of a search together: whose job runs next, and when to give up."""

import time
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from tune_hmc.errors import RunError
from tune_hmc.runs.entries import EnsembleEntry, FinalEntry, JobEntry, Key, TrialEntry
from tune_hmc.runs.writer import RecordWriter
from tune_hmc.search.capacity import Capacity, describe
from tune_hmc.search.planning.plan import Plan
from tune_hmc.search.request import Request
from tune_hmc.search.scheduling.ensemble_queue import EnsembleQueue
from tune_hmc.search.scheduling.forecast import Forecast
from tune_hmc.search.scheduling.queue import JobQueue
from tune_hmc.search.scheduling.setting_queue import SettingQueue
from tune_hmc.search.scheduling.time_budget import TimeBudget
from tune_hmc.training.jobs import FinalJob, Job, Outcome, TrialJob

HOPELESS_FAILURES = 6


class Underway(NamedTuple):
    job: Job
    node: str | None
    since: float


class Campaign:
    def __init__(
        self,
        plan: Plan,
        writer: RecordWriter,
        request: Request,
        capacity: Capacity,
        say: Callable[[str], None],
        budget: TimeBudget | None = None,
    ) -> None:
        self.capacity, self.stall_seconds = capacity, request.stall_seconds
        self._cpus, self._say, self._budget, self._writer = request.trial_cpus, say, budget, writer
        if budget:
            in_order = sorted(plan.settings, key=lambda planned: planned.least_seconds(on_gpu=False))
        else:
            in_order = sorted(plan.settings, key=lambda planned: -planned.total_seconds(on_gpu=False))
        self.settings = [
            SettingQueue(planned, writer, plan.keeping, self._cpus, capacity.gpu_share(planned.gpu_bytes, request))
            for planned in in_order
        ]
        self._settings = {(queue.record.entry.dataset, queue.record.entry.model): queue for queue in self.settings}
        self._ensembles = {}
        for name in plan.datasets:
            awaited = [queue for queue in self.settings if queue.record.entry.dataset == name]
            self._ensembles[name] = EnsembleQueue(name, awaited, writer, plan.keeping.ensemble_size, self._cpus)
        queues = [*self.settings, *self._ensembles.values()]
        self._rank: dict[JobQueue, int] = {queue: rank for rank, queue in enumerate(queues)}
        self._ready: set[JobQueue] = {queue for queue in queues if queue.has_work}
        self._running_shares: Counter[float] = Counter()
        self.underway: dict[tuple[str, Key], Underway] = {}
        self._forecast = Forecast()
        self._warned_of: set[str] = set()
        self._failures: list[JobEntry] | None = []  # None once anything has succeeded

    @property
    def n_running(self) -> int:
        return self._running_shares.total()

    @property
    def is_done(self) -> bool:
        return not self._ready and not self.n_running

    def slots(self, gpu_share: float) -> int:
        return max(1, self.capacity.slots(self._cpus, gpu_share))

    def requests(self) -> str:
        """What the running jobs ask of a worker."""
        return " or ".join(describe(self._cpus, share) for share in +self._running_shares)

    def least_seconds(self) -> float:
        """To give each dataset that has no result one, with its cheapest model."""
        surest = [queue for dataset in self._ensembles if (queue := self._surest(dataset))]
        seconds = [self._forecast.least_seconds(queue) for queue in surest]
        return max([0.0, *seconds, sum(seconds) / self.slots(0)])

    def seconds_left(self) -> float | None:
        if not self._forecast.has_measured:
            return None
        forecast, shared, in_a_row = self._forecast, 0.0, 0.0
        for queue in self.settings:
            if not queue.is_done:
                done = self._seconds_done(queue)
                shared += (forecast.seconds_to_finish(queue) - sum(done)) / self.slots(queue.gpu_share)
                # However many slots there are, a setting's final runs wait for its last trial.
                in_a_row = max(in_a_row, forecast.seconds_in_a_row(queue) - min(done, default=0))
        total = max(shared * forecast.waste, in_a_row)
        return min(total, self._budget.seconds_left) if self._budget else total

    def _seconds_done(self, queue: SettingQueue) -> list[float]:
        """Of each of its trials and final runs that has started on a node."""
        return [
            self._forecast.seconds_done(queue, is_trial=isinstance(job, TrialJob), so_far=time.monotonic() - since)
            for job, node, since in self.underway.values()
            if node and isinstance(job, TrialJob | FinalJob) and self._settings[job.dataset, job.model.name] is queue
        ]

    def place(self, job: Job, node: str) -> None:
        """Note the node on which a job has started."""
        self.underway[job.identity] = Underway(job, node, time.monotonic())

    def next_job(self) -> Job | None:
        """None while the cluster is full, or while all the remaining work waits for running jobs."""
        while self._ready and self._load() < 0.9999:
            if not (startable := self._within_budget() if self._budget else self._ready):
                return None
            queue = min(startable, key=self._priority)
            slots = self.slots(queue.gpu_share)
            if self._load() + 1 / slots > 1.0001:
                return None
            if self._budget and isinstance(queue, SettingQueue) and queue.n_unasked:
                self._budget.apply(queue, self.settings, slots, self._forecast)
            job = queue.next_job() if queue.has_work else None
            self._update(queue)
            if job:
                self._running_shares[job.gpu_share] += 1
                self.underway[job.identity] = Underway(job, None, time.monotonic())
                return job
        return None

    def should_give_up(self, job: Job, seconds_so_far: float) -> bool:
        """Whether a running job can no longer be of use within the time budget."""
        if not self._budget:
            return False
        if isinstance(job, TrialJob):  # its final run would take at least as long again
            has_another = any(queue.record.best for queue in self._settings_of(job.dataset))
            n_finals = self._settings[job.dataset, job.model.name].record.entry.n_seeds
            return has_another and self._budget.seconds_left < (seconds_so_far if n_finals else 1e-9)
        return self._budget.is_overdue and self._has_result(job.dataset)

    def survives(self, job: Job, outcome: Outcome) -> bool:
        return self._settings[job.dataset, job.model.name].survives(outcome)

    def finish(self, job: Job, outcome: Outcome) -> JobEntry | None:
        """Gives what was recorded: nothing, if the job runs again."""
        queue = self._settings.get((job.dataset, job.model.name)) or self._ensembles[job.dataset]
        self._running_shares[job.gpu_share] -= 1
        del self.underway[job.identity]
        entry = queue.finish(job, outcome)
        self._update(queue)
        self._tell(queue, entry, outcome)
        if isinstance(queue, SettingQueue) and isinstance(entry, TrialEntry | FinalEntry):
            if entry.error:
                self._give_up_if_hopeless(entry)
            else:
                self._failures = None
                self._forecast.learn(queue, entry, self.slots(job.gpu_share))
        return entry

    def _within_budget(self) -> set[JobQueue]:
        """The queues that may start a job now. Those for which there will be no time are closed."""
        assert self._budget is not None
        startable: set[JobQueue] = set()
        for queue in list(self._ready):
            if isinstance(queue, SettingQueue) and queue is self._surest(queue.record.entry.dataset):
                startable.add(queue)  # whatever the time, since its dataset has no result yet
            elif not self._budget.seconds_left:
                self._close(queue)
            elif (
                not isinstance(queue, SettingQueue)
                or queue.has_begun
                or self._budget.has_room_for(queue, self._forecast)
            ):
                startable.add(queue)
            elif self._forecast.has_measured or self._has_result(queue.record.entry.dataset):  # not on a mere estimate
                self._close(queue)
        # Closing the last setting may have given an ensemble work.
        return startable or (self._within_budget() if self._ready and not self.n_running else set())

    def _surest(self, dataset: str) -> SettingQueue | None:
        """While a dataset has no result: its best setting so far, or else its cheapest that is still open."""
        if self._has_result(dataset):
            return None
        queues = [queue for queue in self._settings_of(dataset) if not queue.is_done]
        if searched := [queue for queue in queues if queue.record.best]:
            return max(searched, key=lambda queue: queue.record.best.score or 0.0)  # type: ignore[union-attr]
        return min(queues, key=self._forecast.least_seconds, default=None)

    def _has_result(self, dataset: str) -> bool:
        records = (queue.record for queue in self._settings_of(dataset))
        return any(record.results if record.entry.n_seeds else record.best for record in records)

    def _settings_of(self, dataset: str) -> list[SettingQueue]:
        return self._ensembles[dataset].awaited

    def _close(self, queue: JobQueue) -> None:
        if isinstance(queue, SettingQueue) and queue.n_unasked:
            queue.end_search()
        queue.is_out_of_time = True
        self._update(queue)

    def _load(self) -> float:
        """The share of the cluster that the running jobs take."""
        return sum(n_jobs / self.slots(share) for share, n_jobs in self._running_shares.items())

    def _priority(self, queue: JobQueue) -> tuple[float, ...]:
        """The lowest goes first.

        A setting that has only failed so far yields to the others. Jobs of one share of a GPU run together, since a
        worker is reused only for the same share. Among those, final runs and ensembles come before trials. Trials are
        spread over the settings, so that each study learns from more finished ones; under a time budget the settings
        take turns, so that they end level. The dearest setting breaks a tie, or under a budget the cheapest.
        """
        if not isinstance(queue, SettingQueue):
            return 0, -queue.gpu_share, False, 0, self._rank[queue]
        n_failures = 0 if queue.record.best else len(queue.record.trials)
        turn = queue.n_started if self._budget else len(queue.running)
        return n_failures, -queue.gpu_share, queue.is_searching, turn, self._rank[queue]

    def _update(self, queue: JobQueue) -> None:
        """A setting that has ended may have given its dataset's ensemble work."""
        affected = [queue, self._ensembles[queue.record.entry.dataset]] if isinstance(queue, SettingQueue) else [queue]
        for each in affected:
            if each.has_work:
                self._ready.add(each)
            else:
                self._ready.discard(each)

    def _tell(self, queue: JobQueue, entry: JobEntry | None, outcome: Outcome) -> None:
        for warning in set(outcome.warnings) - self._warned_of:
            self._warned_of.add(warning)
            self._say(f"Warning: {warning}")
        if outcome.state == "out of time":
            self._say(f"{queue.name}: a job was given up, since it could not be of use within the time budget.")
        elif entry is None and outcome.state == "lost":
            self._say(f"{queue.name}: a job was lost, and runs again. Its error: {outcome.entry.error}")
        elif entry is None:
            self._say(f"{queue.name}: a job was {outcome.state}, and runs again with {queue.gpu_share:g} of a GPU.")
        elif isinstance(entry, EnsembleEntry) and entry.error:
            self._say(f"{queue.name}: FAILED, {entry.error}")
        elif isinstance(entry, EnsembleEntry) and entry.members:
            models, objective = " + ".join(dict(entry.members)), self._writer.record.objective
            self._say(f"{queue.name} ({models}): validation {objective} {entry.score:.2f}")
        elif entry.error and isinstance(queue, SettingQueue) and entry not in queue.record.jobs:
            self._say(f"{queue.name}: its predictor could not be made again: {entry.error}")

    def _give_up_if_hopeless(self, failure: JobEntry) -> None:
        """One error in everything, across models and datasets, lies with the installation or the space."""
        if self._failures is None or (self._failures and failure.error != self._failures[0].error):
            self._failures = None
            return
        self._failures.append(failure)
        datasets, models = map(set, zip(*self._settings, strict=True))
        hits_many_models = len({entry.model for entry in self._failures}) >= min(3, len(models))
        hits_many_datasets = len({entry.dataset for entry in self._failures}) >= min(2, len(datasets))
        if len(self._failures) >= HOPELESS_FAILURES and hits_many_models and hits_many_datasets and self._ready:
            raise RunError(
                f"stopped early, since all {len(self._failures)} trials so far failed alike: {failure.error}\n"
                "Mend the cause, then run the same command with --retry-failed."
            )
