"""All the datasets of a search together: which job runs next, and what follows from its end."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Literal, NamedTuple

from tune_hmc.runs.entries import NO_TRIAL, JobEntry, TrialEntry
from tune_hmc.runs.writer import RecordWriter
from tune_hmc.search.capacity import Capacity, describe
from tune_hmc.search.planning.plan import Plan
from tune_hmc.search.planning.planned_setting import TYPICAL_EPOCHS
from tune_hmc.search.request import Request
from tune_hmc.search.scheduling.blending import SMALL_GAIN
from tune_hmc.search.scheduling.forecast import Forecast
from tune_hmc.search.scheduling.ordering import make_job
from tune_hmc.search.scheduling.recording import Hope, is_repeat, record_job
from tune_hmc.search.scheduling.setting import Setting
from tune_hmc.search.scheduling.time_budget import TimeBudget
from tune_hmc.search.scheduling.wanted import DatasetNeeds
from tune_hmc.training.jobs import Job, Outcome, Work

MAX_TIMES_LOST = 5  # a job that keeps losing its worker is probably what kills it
LEAST_SHARE = 0.005  # a model that has added nothing so far may yet, with other hyperparameters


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
        deadline: float | None = None,
    ) -> None:
        self.capacity = capacity
        self.stall_seconds = request.stall_seconds
        self._cpus = request.trial_cpus
        self._say = say
        self._writer = writer
        settings = [
            Setting(planned, writer.record, capacity.gpu_share(planned.gpu_bytes, request))
            for planned in [*plan.settings, *plan.earlier_settings]
        ]
        self._datasets = {
            name: DatasetNeeds(
                name, [each for each in settings if each.entry.dataset == name], writer, plan.own_metrics
            )
            for name in plan.datasets
        }
        self.settings = [setting for setting in settings if setting.planned.is_asked_for]
        """The dearest first, or the cheapest where a first predictor should come soon."""
        self._stops_by_itself = plan.asked.choices.trials is None
        self._forecast = Forecast()
        if any(needs.blending.is_the_aim for needs in self._datasets.values()):
            self.settings.sort(key=lambda s: s.planned.least_seconds(on_gpu=s.gpu_share > 0, epochs=TYPICAL_EPOCHS))
        else:
            self.settings.sort(key=self._forecast.least_seconds if deadline else lambda s: -s.planned.total_seconds())
        self._rank = {setting: rank for rank, setting in enumerate(self.settings)}
        self.budget = None
        if deadline and request.time_budget:
            self.budget = TimeBudget(deadline, request.time_budget, self._datasets, self._forecast)
        self.underway: dict[Work, Underway] = {}
        self.not_made_again: list[JobEntry] = []
        self._to_repeat: dict[Work, Job] = {}
        self._given_up: set[Work] = set()
        """For lack of time, or since it could not be done again. The next command goes on from there."""
        self._waiting: dict[str, list[Work]] = {}
        self._warned_of: set[str] = set()
        self._hope = Hope(set(plan.datasets), {setting.entry.model for setting in self.settings})
        for dataset in self._datasets:
            self._stop_if_levelled_off(dataset)
            self._update(dataset)

    @property
    def is_done(self) -> bool:
        return not self.underway and not any(self._waiting.values())

    @property
    def open_settings(self) -> list[Setting]:
        work = [*self.underway, *(each for waiting in self._waiting.values() for each in waiting)]
        busy = set(map(self.setting_of, work))
        return [setting for setting in self.settings if setting in busy]

    def setting_of(self, work: Work) -> Setting | None:
        """None for a dataset's ensemble."""
        return self._datasets[work.key.dataset].settings.get(work.key.model)

    def slots(self, gpu_share: float) -> int:
        return max(1, self.capacity.slots(self._cpus, gpu_share))

    def requests(self) -> str:
        """What the running jobs ask of a worker."""
        return " or ".join({describe(self._cpus, job.gpu_share): None for job, _, _ in self.underway.values()})

    def seconds_left(self) -> float | None:
        now = time.monotonic()
        running = [
            (self.setting_of(work), work.kind, now - since) for work, (_, node, since) in self.underway.items() if node
        ]
        left = self._forecast.seconds_left(self.open_settings, running, self.slots)
        return min(left, self.budget.seconds_left) if left and self.budget else left

    def discard_spare_artefacts(self) -> None:
        """Those that a driver left when it was killed."""
        for needs in self._datasets.values():
            self._writer.discard(needs.spare_artefacts())

    def next_job(self) -> Job | None:
        """None while the cluster is full, or while all the remaining work waits for running jobs."""
        while (load := self._load()) < 0.9999 and (startable := self._startable()):
            work = min(startable, key=self._priority)
            setting = self.setting_of(work)
            slots = self.slots(setting.gpu_share if setting else 0.0)
            if load + 1 / slots > 1.0001:
                return None
            job = None
            if self.budget and setting and _is_new_trial(work) and not self.budget.grant_trial(setting, slots):
                self._give_up(work)
            elif job := self._to_repeat.pop(work, None) or make_job(work, self._datasets[work.key.dataset], self._cpus):
                self.underway[job.work] = Underway(job, None, time.monotonic())
            self._update(work.key.dataset)
            if job:
                return job
        return None

    def place(self, job: Job, node: str) -> None:
        """Note the node on which a job has started."""
        self.underway[job.work] = Underway(job, node, time.monotonic())

    def survives(self, job: Job, outcome: Outcome) -> bool:
        """Whether a trial that has reached a rung may go on."""
        setting = self.setting_of(job.work)
        trial = outcome.entry
        assert setting and isinstance(trial, TrialEntry)
        return setting.study.survives(trial.proposal, trial.epochs, trial.rungs[trial.epochs])

    def should_give_up(self, job: Job, seconds_so_far: float) -> bool:
        return self.budget is not None and self.budget.is_in_vain(job, self.setting_of(job.work), seconds_so_far)

    def finish(self, job: Job, outcome: Outcome) -> JobEntry | None:
        """Gives how it ended: with nothing, if it was not to blame for that. It then runs again, now or later."""
        del self.underway[job.work]
        for warning in set(outcome.warnings) - self._warned_of:
            self._warned_of.add(warning)
            self._say(f"Warning: {warning}")
        name = f"{job.dataset} / {job.model.name}"
        setting = self.setting_of(job.work)
        entry = None
        if outcome.state == "out of time":
            self._give_up(job.work)
            self._say(f"{name}: a job was given up, since it could not be of use within the time budget.")
        elif outcome.state == "lost" and job.times_lost < MAX_TIMES_LOST:
            self._to_repeat[job.work] = replace(job, times_lost=job.times_lost + 1)
            self._say(f"{name}: a job was lost, and runs again. Its error: {outcome.entry.error}")
        elif outcome.state == "out of memory" and setting and 0 < job.gpu_share < 1:
            next_larger = min(1.0, 2.0 ** (math.floor(math.log2(job.gpu_share)) + 1))
            setting.gpu_share = max(setting.gpu_share, next_larger)  # the later jobs would mostly run out too
            self._to_repeat[job.work] = replace(job, gpu_share=setting.gpu_share)
            self._say(f"{name}: a job was out of memory, and runs again with {setting.gpu_share:g} of a GPU.")
        else:
            entry = outcome.entry.model_copy(update={"finished_at": time.time()})
            self._record(job, entry, outcome)
        self._update(job.dataset)
        if entry and entry.kind in ("trial", "final"):
            self._hope.check(entry, has_more_work=any(self._waiting.values()))
        return entry

    def _record(self, job: Job, entry: JobEntry, outcome: Outcome) -> None:
        setting = self.setting_of(job.work)
        if entry.error and is_repeat(entry, self._writer.record.entry_of(*job.work)):
            self._given_up.add(job.work)  # the recorded result stands, and nothing is built without it
            self.not_made_again.append(entry)
            return
        if setting and isinstance(entry, TrialEntry) and entry.trial in setting.running_trials:
            setting.end_trial(entry.trial, entry)
        record_job(entry, outcome.files and job.artefact(outcome.files), self._datasets[job.dataset], self._say)
        if entry.kind == "selection":
            self._stop_if_levelled_off(job.dataset)
        if setting and entry.kind == "trial":
            self._note_if_stopped(setting, "time")
        if setting and entry.kind != "ensemble" and not entry.error:
            self._forecast.learn(setting, entry, self.slots(job.gpu_share))

    def _give_up(self, work: Work) -> None:
        """A trial that is given up ends its setting's search, but the best so far may still get its final runs."""
        self._to_repeat.pop(work, None)
        setting = self.setting_of(work)
        if setting and work.kind == "trial" and work.key.trial not in setting.record.trials:
            setting.proposals.clear()
            if not _is_new_trial(work):
                setting.end_trial(work.key.trial, None)
            self._note_if_stopped(setting, "time")
        else:
            self._given_up.add(work)

    def _stop_if_levelled_off(self, dataset: str) -> None:
        needs = self._datasets[dataset]
        searching = [setting for setting in needs.settings.values() if setting.proposals]
        if searching and self._stops_by_itself and needs.blending.has_levelled_off():
            is_news = not any(setting.entry.stopped_by for setting in searching)
            for setting in searching:
                setting.proposals.clear()
                self._note_if_stopped(setting, "no gain")
            if is_news:
                self._say(
                    f"{dataset}: the search stops, since its gain has levelled off: its second half added less than "
                    f"{SMALL_GAIN} to the ensemble's {self._writer.record.objective}. With --trials it goes on."
                )

    def _note_if_stopped(self, setting: Setting, cause: Literal["time", "no gain"]) -> None:
        is_short = setting.planned.is_asked_for and not setting.proposals and setting.record.n_trials_left
        if is_short and not setting.entry.stopped_by and (cause == "no gain" or not setting.is_searching):
            setting.entry.stopped_by = cause
            self._writer.declare(settings=[setting.entry])

    def _update(self, dataset: str) -> None:
        wanted = self._datasets[dataset].wanted(self._given_up)
        repeated = [work for work in self._to_repeat if work.key.dataset == dataset]
        self._waiting[dataset] = [work for work in dict.fromkeys(repeated + wanted) if work not in self.underway]
        if any(work.key.dataset == dataset and not self.setting_of(work) for work in [*self.underway, *repeated]):
            # A dataset's selections and ensembles come one at a time, since each rests on the one before.
            self._waiting[dataset] = [
                each for each in self._waiting[dataset] if self.setting_of(each) or each in repeated
            ]

    def _startable(self) -> list[Work]:
        """Work for which there will be no time is given up."""
        waiting = [work for of_dataset in self._waiting.values() for work in of_dataset]
        if not self.budget:
            return waiting
        verdicts = {work: self.budget.has_time_for(work, self.setting_of(work)) for work in waiting}
        if too_late := [work for work, verdict in verdicts.items() if verdict is False]:
            self._give_up(too_late[0])
            self._update(too_late[0].key.dataset)
            return self._startable()
        return [work for work, verdict in verdicts.items() if verdict]

    def _load(self) -> float:
        """The share of the cluster that the running jobs take."""
        shares = [job.gpu_share for job, _, _ in self.underway.values()]
        return sum(shares.count(share) / self.slots(share) for share in set(shares))

    def _priority(self, work: Work) -> tuple[float, ...]:
        """The lowest goes first.

        A setting that has only failed so far yields to the others. Jobs of one share of a GPU run together, since a
        worker is reused only for the same share. Among those, trials come last. They are spread over the settings, so
        that each study learns from more finished ones; under a time budget the settings take turns, so that they end
        level. Where the aim is the ensemble, the trial that promises most for its seconds goes first. The order of
        `settings` breaks a tie.
        """
        setting = self.setting_of(work)
        if not setting:
            return 0, -1, False, 0, 0
        n_failures = 0 if setting.record.best else len(setting.record.trials)
        turn: float = setting.n_started if self.budget else len(setting.running_trials)
        if (blending := self._datasets[work.key.dataset].blending).is_the_aim:
            # A model's trial is worth its share in the ensemble, and each further one much less than the one before.
            promise = (blending.share_of(setting) + LEAST_SHARE) / (1 + setting.n_started) ** 2
            longest = self.budget.longest_trial_seconds if self.budget else math.inf
            turn = min(self._forecast.seconds(setting, "trial"), longest) / promise
        # In the ensemble's search, the shares would keep the models without a GPU waiting until the time is up.
        share = 0 if blending.is_the_aim else setting.gpu_share
        return n_failures, -share, _is_new_trial(work), turn, self._rank.get(setting, -1)


def _is_new_trial(work: Work) -> bool:
    return work.kind == "trial" and work.key.trial == NO_TRIAL
