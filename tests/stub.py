"""A cluster whose jobs train nothing, and take made-up time on a clock that is made up too."""

import random
import time
from dataclasses import dataclass, field
from typing import Any

from tests.driving import InProcess, Interrupted
from tune_hmc.prediction.manifest import weights_file
from tune_hmc.runs.artefacts import VALIDATION
from tune_hmc.training.jobs import Outcome

SHARES = {"mlp": 0.75, "mhm": 0.25}


class Clock:
    def __init__(self, monkeypatch):
        self.now = 0.0
        monkeypatch.setattr(time, "monotonic", lambda: self.now)
        monkeypatch.setattr(time, "time", lambda: self.now)


@dataclass
class Stub(InProcess):
    """A trial would like to train for its model's `seconds`. `mlp` makes most of the ensemble, and `mhm` the rest."""

    clock: Any = None
    seconds: dict = field(default_factory=lambda: {"mlp": 4.0, "mhm": 1.0, "mvm": 4.0, "chmcnn": 2.0})
    final_per_trial: float = 1
    compiling: float = 0
    score: Any = lambda job: 50
    ensemble_score: Any = lambda searched_seconds: searched_seconds
    luck: random.Random | None = None
    """With it, jobs take random times, fail, and lose their workers."""
    on_step: Any = lambda scheduler: None

    def run(self, scheduler, datasets, tick):
        ends = {}
        while not scheduler.is_done:
            if len(self.done) == self.stop_after:
                raise Interrupted
            for job in iter(scheduler.next_job, None):
                scheduler.place(job, "a node")
                outcome = self.outcome(job, scheduler)
                ends[job.work] = self.clock.now + outcome.entry.seconds, self.clock.now, job, outcome
            assert len(ends) <= self.slots
            self.on_step(scheduler)
            if ends:
                self.end_next(ends, scheduler)

    def end_next(self, ends, scheduler):
        """As on Ray, the running jobs are looked at every two seconds."""
        while min(end for end, *_ in ends.values()) > self.clock.now + 2:
            self.clock.now += 2
            for work, (_, start, job, _) in ends.items():
                if scheduler.is_in_vain(job, self.clock.now - start):
                    ends[work] = self.clock.now, start, job, Outcome(job.failure("out of time"), "out of time")
        self.clock.now, _, job, outcome = ends.pop(min(ends, key=lambda work: ends[work][0]))
        if scheduler.finish(job, outcome):
            self.done.append(job)

    def outcome(self, job, scheduler):
        whole = self.seconds.get(job.model.name, 1.0) * (self.luck.uniform(0.5, 1.5) if self.luck else 1)
        n_epochs = 20
        if job.kind == "trial":
            n_epochs = max(1, int(min(20, 20 * job.max_seconds / whole)))
            state = "complete" if n_epochs == 20 else "cut short"
            entry = job.entry(state=state, epochs=n_epochs, best_epoch=n_epochs, score=self.score(job))
        elif job.kind == "selection":
            best = dict(job.offered)
            weights = [(model, best[model], share) for model, share in SHARES.items() if model in best]
            score = self.ensemble_score(job.searched_seconds)
            shares = {model: SHARES.get(model, 0) for model in best}
            useful = [(model, trial) for model, trial, _ in weights]
            entry = job.entry(weights=weights, useful=useful, shares=shares, score=score, unseen_score=score)
        else:
            n_epochs = {"final": self.final_per_trial * getattr(job, "configuration", {}).get("epochs", 20)}.get(
                job.kind, 2
            )
            entry = job.entry(metrics={"map": 1})
        seconds = whole * n_epochs / 20 + (0 if self.clock.now else self.compiling)
        fate = self.luck.choices(["ended", "failed", "lost"], [18, 1, 1])[0] if self.luck else "ended"
        if fate != "ended":
            entry = job.failure(f"{fate} at {self.clock.now}")
        has_files = {"final": getattr(job, "returns_model", 0), "ensemble": getattr(job, "members", 0)}.get(job.kind)
        if job.kind == "trial":
            has_files = job.returns_scores and self.score(job) >= job.to_beat
        files = dict.fromkeys([VALIDATION, weights_file(0)], b"made up") if has_files and fate == "ended" else None
        return Outcome(entry.model_copy(update={"seconds": seconds}), "lost" if fate == "lost" else "ended", files)
