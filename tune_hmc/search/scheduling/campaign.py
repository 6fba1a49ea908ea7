"""All the settings of a search together: whose job runs next, and when to give up. It knows nothing of Ray."""

from collections import Counter
from collections.abc import Callable

from tune_hmc.errors import RunError
from tune_hmc.runs.entries import JobEntry
from tune_hmc.runs.record import Record
from tune_hmc.runs.record_file import RecordWriter
from tune_hmc.search.planning.capacity import Capacity, describe
from tune_hmc.search.planning.plan import Plan
from tune_hmc.search.request import Request
from tune_hmc.search.scheduling.setting_queue import SettingSearch
from tune_hmc.search.scheduling.time_budget import TimeBudget
from tune_hmc.training.jobs import Job, Outcome

HOPELESS_FAILURES = 6


class Campaign:
    def __init__(
        self,
        plan: Plan,
        history: Record,
        record: RecordWriter,
        request: Request,
        capacity: Capacity,
        say: Callable[[str], None],
        budget: TimeBudget | None = None,
    ) -> None:
        self.capacity, self._cpus, self._say, self._budget = capacity, request.cpus_per_trial, say, budget
        self.stall_seconds = request.stall_seconds
        self.searches = [
            SettingSearch(setting, history, record, request, capacity.gpu_share(setting.peak_bytes, request))
            for setting in sorted(plan.settings, key=lambda setting: -setting.total_seconds())
        ]
        self._by_key = {(search.history.entry.dataset, search.history.entry.model): search for search in self.searches}
        self._ready = {search for search in self.searches if search.has_work}
        self._rank = {search: rank for rank, search in enumerate(self.searches)}
        self._running_shares: Counter[float] = Counter()
        self._said: set[str] = set()
        self._failures: list[JobEntry] | None = []  # None once anything has succeeded
        self._measured, self._expected = 0.0, 0.0

    @property
    def n_running(self) -> int:
        return self._running_shares.total()

    @property
    def is_done(self) -> bool:
        return not self._ready and not self.n_running

    @property
    def pace(self) -> float:
        """Measured over estimated seconds."""
        return self._measured / self._expected if self._expected else 1.0

    def slots(self, gpu_share: float) -> int:
        return max(1, self.capacity.slots(self._cpus, gpu_share))

    def requests(self) -> str:
        return " or ".join(describe(self._cpus, share) for share in +self._running_shares)

    def seconds_left(self) -> float | None:
        if not self._expected:
            return None
        total = 0.0
        for search in (search for search in self.searches if not search.is_done):
            trial, final = search.job_seconds(self.pace)
            n_trials = max(0, search.history.entry.n_trials - len(search.history.trials))
            total += (n_trials * trial + search.n_finals_left * final) / self.slots(search.gpu_share)
        return min(total, self._budget.seconds_left) if self._budget else total

    def next_job(self) -> Job | None:
        """None while the cluster is full, or while all the remaining work waits for running jobs."""
        while (
            self._ready and (load := sum(n / self.slots(share) for share, n in self._running_shares.items())) < 0.9999
        ):
            search = min(self._ready, key=self._priority)
            if load + 1 / self.slots(search.gpu_share) > 1.0001:
                return None
            if self._budget and search.n_unasked:
                self._budget.apply(search, self.searches, self.slots(search.gpu_share), self.pace)
            job = search.next_job() if search.has_work else None
            self._update(search)
            if job:
                self._running_shares[job.gpu_share] += 1
                return job
        return None

    def _priority(self, search: SettingSearch) -> tuple[float, ...]:
        """Size classes one after another, and in each: final runs, then the dearest setting with fewest trials running.

        Spreading the slots over settings lets each study learn from more finished trials. A setting that has
        only failed so far yields to the others. Under a time budget the settings take turns, so that they end level.
        """
        n_failures = 0 if search.history.best else len(search.history.trials)
        turn = search.n_started if self._budget else len(search.running)
        return n_failures, -search.gpu_share, search.is_searching, turn, self._rank[search]

    def survives(self, job: Job, outcome: Outcome) -> bool:
        return self._by_key[job.dataset, job.model.name].survives(outcome)

    def finish(self, job: Job, outcome: Outcome) -> JobEntry | None:
        """Gives what was recorded: nothing, if the job runs again."""
        search = self._by_key[job.dataset, job.model.name]
        self._running_shares[job.gpu_share] -= 1
        entry = search.finish(job, outcome)
        self._update(search)
        for warning in set(outcome.warnings) - self._said:
            self._said.add(warning)
            self._say(f"Warning: {warning}")
        if entry is None:
            remedy = "again" if outcome.state == "lost" else f"again with {search.gpu_share:g} of a GPU"
            cause = f" Its error: {outcome.entry.error}" if outcome.state == "lost" else ""
            self._say(f"{search.history.name}: a job was {outcome.state}, and runs {remedy}.{cause}")
            return None
        if entry.error:
            if entry not in search.history.jobs:
                self._say(f"{search.history.name}: its predictor could not be made again: {entry.error}")
            self._give_up_if_hopeless(entry)
        elif job.kind != "ensemble":
            self._failures = None
            self._measured += entry.seconds
            self._expected += search.expected_seconds[job.kind == "final"]
        return entry

    def _update(self, search: SettingSearch) -> None:
        (self._ready.add if search.has_work else self._ready.discard)(search)

    def _give_up_if_hopeless(self, failure: JobEntry) -> None:
        """One error in everything, across models and datasets, lies with the installation or the space."""
        if self._failures is None or failure.error != (self._failures or [failure])[0].error:
            self._failures = None
            return
        self._failures.append(failure)
        datasets, models = map(set, zip(*self._by_key, strict=True))
        is_general = len({entry.model for entry in self._failures}) >= min(3, len(models)) and len(
            {entry.dataset for entry in self._failures}
        ) >= min(2, len(datasets))
        if len(self._failures) >= HOPELESS_FAILURES and is_general and self._ready:
            raise RunError(
                f"stopped early, since all {len(self._failures)} trials so far failed alike: {failure.error}\n"
                "Mend the cause, then run the same command with --retry-failed."
            )
