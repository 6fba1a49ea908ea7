"""The real driver, on a cluster that does its jobs in this process, without Ray."""

import json
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tests.helpers import TINY_SPACE
from tune_hmc.search.capacity import Capacity, Node
from tune_hmc.search.driver import search
from tune_hmc.search.request import Request
from tune_hmc.training.jobs import Outcome
from tune_hmc.training.worker import work

SPACES = tempfile.TemporaryDirectory()


class Interrupted(BaseException):
    pass


def really(scheduler, job, dataset):
    for outcome in work(job, dataset):
        if outcome.state == "at rung" and not scheduler.survives(job, outcome):
            return replace(outcome, state="ended")
    return outcome


def failing(is_doomed):
    return lambda scheduler, job, data: (
        Outcome(job.failure("no luck")) if is_doomed(job) else really(scheduler, job, data)
    )


@dataclass
class InProcess:
    """Jobs end in the order in which they began. `do` gives each one's outcome."""

    slots: int = 1
    do: Any = really
    stop_after: int | None = None
    gpus: int = 0
    done: list = field(default_factory=list)

    def __post_init__(self):
        self.capacity = Capacity([Node(self.slots, self.gpus)])

    def connect(self, deadline):
        pass

    def close(self):
        pass

    def run(self, scheduler, datasets, tick):
        running = []
        while not scheduler.is_done:
            if len(self.done) == self.stop_after:
                raise Interrupted
            running += iter(scheduler.next_job, None)
            assert len(running) <= self.slots
            if running:
                self.done.append(job := running.pop(0))
                scheduler.finish(job, self.do(scheduler, job, datasets[job.dataset]))


def drive_request(cluster=None, **flags):
    """`search` with these flags. Gives the jobs that were done."""
    cluster = cluster or InProcess()
    with suppress(Interrupted):
        search(Request(**flags), make_cluster=lambda *_: cluster)
    return cluster.done


def drive(folder, *, stop_after=None, slots=1, gpus=0, do=really, ensemble_size=0, flags=None, cluster=None, **changes):
    """Search the tiny space with these changes. Gives the jobs that were done."""
    space = Path(SPACES.name, "tiny.yaml")
    space.write_text(json.dumps(TINY_SPACE | changes, default=str, ensure_ascii=False), encoding="utf-8")
    cluster = cluster or InProcess(slots, do, stop_after, gpus)
    return drive_request(cluster, out=folder, space=space, ensemble_size=ensemble_size, **flags or {})
