"""The loop of a search: start the job whose turn it is, and record how it ends."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from tune_hmc.runs.entries import EnsembleEntry, FinalEntry, JobEntry, TrialEntry
from tune_hmc.runs.writer import RecordWriter
from tune_hmc.search.capacity import Capacity
from tune_hmc.search.methods.study import Study, siblings_winners
from tune_hmc.search.planning.plan import Plan
from tune_hmc.search.request import Request
from tune_hmc.search.scheduling.deadline import Deadline
from tune_hmc.search.scheduling.making_jobs import JobMaker, LostArtefactError
from tune_hmc.search.scheduling.policies import SMALL_GAIN, policy_for
from tune_hmc.search.scheduling.setting import Setting
from tune_hmc.search.scheduling.stages import Stages
from tune_hmc.support.errors import RunError
from tune_hmc.support.formatting import percentages
from tune_hmc.training.jobs import Job, Outcome, TrialJob, Work

MAX_TIMES_LOST = 5  # a job that keeps losing its worker is probably what kills it
HOPELESS_FAILURES = 6


class Running(NamedTuple):
    job: Job
    node: str | None
    since: float


class Scheduler:
    def __init__(self, plan: Plan, writer: RecordWriter, deadline: Deadline, say: Callable[[str], None]) -> None:
        self.deadline = deadline
        self.running: dict[Work, Running] = {}
        self.datasets: dict[str, Stages] = {}
        self.not_made_again: list[JobEntry] = []
        self.capacity = Capacity()
        self.cpus = 1
        self._plan = plan
        self._writer = writer
        self._say = say
        self._metric_code = {metric.name: metric.entry.code for metric in plan.own_metrics}
        self._n_earlier_jobs = len(writer.record.log)
        self._gpu_shares: dict[tuple[str, str], float] = {}
        self._studies: dict[tuple[str, str], Study] = {}
        self._times_lost: Counter[Work] = Counter()
        self._cut_short: defaultdict[tuple[str, str], frozenset[int]] = defaultdict(frozenset)
        self._given_up: set[Work] = set()
        self._warnings: set[str] = set()
        for dataset in plan.datasets:
            self._tidy_up(dataset)

    def run_on(self, capacity: Capacity, request: Request) -> None:
        """Call it before the first job is asked for."""
        self.capacity = capacity
        self.cpus = request.trial_cpus
        for planned in self._plan.all_settings:
            self._gpu_shares[planned.key] = capacity.gpu_share(planned.gpu_bytes, request)
        for dataset in self.datasets:
            self._look_at(dataset)

    @property
    def is_done(self) -> bool:
        return not self.running and not any(stages.wanted for stages in self.datasets.values())

    @property
    def finished(self) -> list[JobEntry]:
        """The jobs of this search."""
        return self._writer.record.log[self._n_earlier_jobs :]

    @property
    def settings(self) -> list[Setting]:
        return [
            each for stages in self.datasets.values() for each in stages.settings.values() if each.planned.is_asked_for
        ]

    def setting_of(self, work: Work) -> Setting | None:
        """None for a selection or an ensemble."""
        return self.datasets[work.key.dataset].settings.get(work.key.model)

    def slots(self, gpu_share: float) -> int:
        return max(1, self.capacity.slots(self.cpus, gpu_share))

    def next_job(self) -> Job | None:
        """None while the cluster is full, or while all the remaining work waits for running jobs."""
        shares = Counter(each.job.gpu_share for each in self.running.values())
        free = 1.0001 - sum(count / self.slots(share) for share, count in shares.items())
        while free > 0.001 and (work := self._first_in_line()):
            stages = self.datasets[work.key.dataset]
            setting = self.setting_of(work)
            slots = self.slots(setting.gpu_share if setting else 0.0)
            if free < 1 / slots:
                return None
            job: Job | None = None
            maker = JobMaker(work, stages, self._writer, self.cpus, self._plan.own_metrics)
            if setting and self._is_new_trial(work):
                if (limit := self.deadline.trial_limit(setting, self.datasets, slots)) is not None:
                    job = maker.new_trial(self._study(setting), limit)
                elif self.running and not self.deadline.pace.is_measured:
                    return None  # nothing is given up on a mere estimate
                else:
                    self._give_up(work)
            elif self.deadline.allows(work, self.datasets, slots):
                with suppress(LostArtefactError):
                    job = maker.other_job()
            else:
                self._give_up(work)
            if job:
                self.running[work] = Running(job, None, time.monotonic())
            self._look_at(work.key.dataset)
            if job:
                return job
        return None

    def place(self, job: Job, node: str) -> None:
        """Note the node on which a job has started."""
        self.running[job.work] = Running(job, node, time.monotonic())

    def survives(self, job: Job, outcome: Outcome) -> bool:
        """Whether a trial that has reached a rung may go on."""
        trial = outcome.entry
        assert isinstance(trial, TrialEntry)
        return self._studies[job.key[:2]].survives(trial.proposal, trial.epochs, trial.rungs[trial.epochs])

    def is_in_vain(self, job: Job, seconds_so_far: float) -> bool:
        return self.deadline.is_in_vain(job.work, self.datasets[job.dataset], seconds_so_far)

    def finish(self, job: Job, outcome: Outcome) -> JobEntry | None:
        """Gives how it ended: with nothing, if it was not to blame for that. It then runs again, now or later."""
        del self.running[job.work]
        for warning in set(outcome.warnings) - self._warnings:
            self._warnings.add(warning)
            self._say(f"Warning: {warning}")
        entry = None
        if outcome.state == "out of time":
            self._give_up(job.work)
            self._say(f"{job.name}: a job was given up, since it could not be of use within the time budget.")
        elif outcome.state == "lost" and self._times_lost[job.work] < MAX_TIMES_LOST:
            self._times_lost[job.work] += 1
            self._say(f"{job.name}: a job was lost, and runs again. Its error: {outcome.entry.error}")
        elif outcome.state == "out of memory" and 0 < job.gpu_share < 1:
            next_larger = min(1.0, 2.0 ** (math.floor(math.log2(job.gpu_share)) + 1))
            share = self._gpu_shares[job.key[:2]] = max(self._gpu_shares[job.key[:2]], next_larger)
            self._say(f"{job.name}: a job was out of memory, and runs again with {share:g} of a GPU.")
        else:
            entry = outcome.entry.model_copy(update={"finished_at": time.time()})
            self._record(job, entry, outcome)
        self._tidy_up(job.dataset)
        if entry and entry.error:
            self._check_for_one_error()
        return entry

    def _record(self, job: Job, entry: JobEntry, outcome: Outcome) -> None:
        record = self._writer.record
        setting = self.setting_of(job.work)
        earlier = record.entry_of(job.key) if isinstance(entry, TrialEntry | FinalEntry) else None
        if earlier and entry.error:  # the recorded result stands, and nothing is built without it
            self._given_up.add(job.work)
            self.not_made_again.append(entry)
            return
        if isinstance(entry, TrialEntry) and not earlier:
            self._studies[job.key[:2]].tell(entry)
            if entry.state == "cut short":
                self._cut_short[job.key[:2]] |= {entry.proposal}
        self._writer.add(entry, outcome.files and job.artefact(outcome.files))
        if record.run.asked.save_models and isinstance(entry, FinalEntry | EnsembleEntry):
            self._writer.publish(entry.dataset, entry.model)
        if setting and job.kind in ("trial", "final") and not entry.error:
            self.deadline.pace.learn(setting, entry)

        if isinstance(entry, FinalEntry) and isinstance(earlier, FinalEntry):
            then, now = (final.metrics.get("map") for final in (earlier, entry))
            if then != now:
                self._say(
                    f"Warning: {job.name} was made again, and now scores {now:.4f} in place of {then:.4f}, as it may "
                    "on a GPU, on another machine or with other versions. The new figure is the one reported."
                )
        elif entry.error and job.kind not in ("trial", "final"):
            self._say(f"{job.name}: its {job.title} FAILED, {entry.error}")
        elif isinstance(entry, EnsembleEntry) and entry.members and entry.score is not None:
            parts = (
                percentages(entry.weights)
                if len(entry.weights) > 1
                else f"{len(entry.members)} runs of {entry.members[0].model}"
            )
            self._say(f"{job.name} ({parts}): validation {record.objective} {entry.score:.2f}")

    def _look_at(self, dataset: str) -> Stages:
        record = self._writer.record
        planned = [each for each in self._plan.all_settings if each.entry.dataset == dataset]
        trials = [
            job for job, _, _ in self.running.values() if isinstance(job, TrialJob) and self._is_new_trial(job.work)
        ]
        settings = {
            each.entry.model: Setting(
                each,
                record.settings[each.key],
                [trial for trial in trials if trial.key[:2] == each.key],
                self._gpu_shares.get(each.key, 0.0),
                self._cut_short[each.key],
            )
            for each in planned
        }
        policy = policy_for(planned, record.run.asked.ensemble_size)
        self.datasets[dataset] = policy(dataset, settings, record, self._metric_code, frozenset(self._given_up))
        return self.datasets[dataset]

    def _tidy_up(self, dataset: str) -> None:
        """End a search that has levelled off, and sweep away what is no longer needed."""
        stages = self._look_at(dataset)
        is_open = [setting.record for setting in stages.settings.values() if setting.n_trials_to_start]
        if is_open and self._plan.asked.choices.trials is None and stages.has_levelled_off():
            self._writer.stop(is_open, "no gain")
            self._say(
                f"{dataset}: the search stops, since its gain has levelled off: its last round added less than "
                f"{SMALL_GAIN} to the ensemble's {stages.record.objective}. With --trials it goes on."
            )
            stages = self._look_at(dataset)
        self._writer.sweep(dataset, stages.keeps)
        for key, setting in stages.settings.items():
            if not setting.is_searching:
                self._studies.pop((dataset, key), None)  # which holds every trial
                if setting.cut_short and not setting.record.entry.stopped_by:
                    self._writer.stop([setting.record], "time")

    def _first_in_line(self) -> Work | None:
        """Trials come last, since all other work brings a dataset nearer to its end."""
        waiting = [work for stages in self.datasets.values() for work in stages.wanted if work not in self.running]
        return min([work for work in waiting if not self._is_new_trial(work)] or waiting, key=self._turn, default=None)

    def _turn(self, work: Work) -> tuple[float, ...]:
        setting = self.setting_of(work)
        stages = self.datasets[work.key.dataset]
        return stages.turn(work, setting, self.deadline.pace, self.deadline.budget) if setting else ()

    def _is_new_trial(self, work: Work) -> bool:
        return work.kind == "trial" and not self._writer.record.entry_of(work.key)

    def _give_up(self, work: Work) -> None:
        """For lack of time. The next command goes on from there."""
        if self._is_new_trial(work):
            self._writer.stop([self._writer.record.settings[work.key[:2]]], "time")
        else:
            self._given_up.add(work)

    def _study(self, setting: Setting) -> Study:
        if setting.planned.key not in self._studies:
            entry = setting.record.entry
            siblings = partial(siblings_winners, entry, self._writer.record)
            cost = partial(setting.planned.epoch_seconds, on_gpu=setting.gpu_share > 0)
            self._studies[setting.planned.key] = Study(entry, setting.record.trials.values(), siblings, cost)
        return self._studies[setting.planned.key]

    def _check_for_one_error(self) -> None:
        """One error in everything, across models and datasets, lies with the installation or the space."""
        jobs = self.finished
        if self.is_done or len(jobs) < HOPELESS_FAILURES or len({job.error for job in jobs}) > 1:
            return
        models = {setting.entry.model for setting in self._plan.settings}
        hits_many_models = len({job.model for job in jobs}) >= min(3, len(models))
        if jobs[0].error and hits_many_models and len({job.dataset for job in jobs}) >= min(2, len(self.datasets)):
            raise RunError(
                f"stopped early, since all {len(jobs)} trials so far failed alike: {jobs[0].error}\n"
                "Mend the cause, then run the same command with --retry-failed."
            )
