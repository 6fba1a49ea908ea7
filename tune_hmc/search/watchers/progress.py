"""Showing a search: live on a terminal, and as plain lines in a pipe or a log."""

import time
from statistics import fmean
from types import TracebackType

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from tune_hmc.runs.record import SettingRecord
from tune_hmc.search.capacity import NO_WORKER, describe
from tune_hmc.search.scheduling.scheduler import Scheduler
from tune_hmc.search.watchers.status import open_settings, seconds_left
from tune_hmc.spaces.space import objective_title
from tune_hmc.support.formatting import counted, duration

REFRESH_SECONDS = 0.5
HEARTBEAT_SECONDS = 60
LONG_WAIT_SECONDS = 30
MAX_ROWS = 12


class Progress:
    def __init__(self, *, quiet: bool = False) -> None:
        self._console = Console(stderr=True, quiet=quiet, highlight=False, markup=False, emoji=False)
        self._live = (
            Live(console=self._console, auto_refresh=False, transient=True) if self._console.is_terminal else None
        )
        self._started = self._refreshed = self._beaten = self._unblocked = time.monotonic()
        self._n_reminders = 0
        self._done: set[str] | None = None

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        if self._live:
            self._live.stop()

    def say(self, line: str) -> None:
        self._console.print(line, soft_wrap=True)

    def wait(self, what: str | None, n_nodes: int = 0) -> None:
        """Call it often, with what holds everything up, or None. It speaks at growing intervals."""
        now = time.monotonic()
        if what is None:
            self._unblocked = now
            self._n_reminders = 0
        elif now - self._unblocked > LONG_WAIT_SECONDS * (self._n_reminders + 1) ** 2:
            self._n_reminders += 1
            up = f"{counted(n_nodes, 'node')} up; `ray status` shows what holds their resources."
            self.say(
                f"Waiting for {what}, for {duration(now - self._unblocked)} so far. {up if n_nodes else NO_WORKER}"
            )

    def update(self, scheduler: Scheduler, n_waiting: int, *, now: bool = False) -> None:
        if not now and time.monotonic() - self._refreshed < REFRESH_SECONDS:
            return
        self._refreshed = time.monotonic()
        still_open = set(open_settings(scheduler))
        done = {setting.record.name: setting.record for setting in scheduler.settings if setting not in still_open}
        for name in () if self._done is None else sorted(done.keys() - self._done):
            self.say(_conclusion(done[name]))
        self._done = set(done)
        is_blocked = n_waiting and n_waiting >= len(scheduler.running)
        requests = " or ".join({describe(job.cpus, job.gpu_share): None for job, _, _ in scheduler.running.values()})
        self.wait(f"a worker with {requests}" if is_blocked else None, len(scheduler.capacity.alive))
        if self._live:
            self._live.start()
            self._live.update(self._panel(scheduler, len(done), n_waiting), refresh=True)
        elif self._refreshed - self._beaten > HEARTBEAT_SECONDS:
            self._beaten = self._refreshed
            self.say(self._headline(scheduler, len(done), n_waiting))

    def _headline(self, scheduler: Scheduler, n_done: int, n_waiting: int) -> str:
        left = seconds_left(scheduler)
        n_running = len(scheduler.running) - n_waiting
        n_trials = sum(len(setting.record.trials) for setting in scheduler.settings)
        return (
            f"{n_done}/{len(scheduler.settings)} settings done, {n_trials:,} trials finished, "
            f"{n_running} running, {f'{n_waiting} waiting for a worker, ' if n_waiting else ''}"
            f"{duration(time.monotonic() - self._started)} so far"
            + ("" if not left else f", about {duration(left)} left")
        )

    def _panel(self, scheduler: Scheduler, n_done: int, n_waiting: int) -> RenderableType:
        objective = objective_title(scheduler.settings[0].record.entry.protocol.objective)
        table = Table("Setting", "Trials", "Running", f"Best validation {objective}", box=None, pad_edge=False)
        running: dict[SettingRecord, list[str]] = {}
        for work in scheduler.running:
            if busy := scheduler.setting_of(work):
                running.setdefault(busy.record, []).append(work.kind)
        for setting in [each.record for each in scheduler.settings if each.record in running][:MAX_ROWS]:
            table.add_row(
                Text(setting.name),
                f"{len(setting.trials)}/{setting.entry.n_trials}",
                f"{len(running[setting])} {running[setting][0]}",
                f"{setting.best.score:.2f}" if setting.best else "",
            )
        bar = ProgressBar(total=len(scheduler.settings), completed=n_done, width=60)
        return Group(Text(), table, Text(), bar, Text(), Text(self._headline(scheduler, n_done, n_waiting)))


def _conclusion(setting: SettingRecord) -> str:
    if setting.failure:
        return f"{setting.name}: FAILED, {setting.failure}"
    best = setting.best
    objective = objective_title(setting.entry.protocol.objective)
    figures = [f"validation {objective} {best.score:.2f} after {counted(len(setting.trials), 'trial')}"] if best else []
    if setting.results:
        key = setting.entry.protocol.objective
        key = key if key in setting.results[0].metrics else "map"
        figures.append(f"test {objective_title(key)} {fmean(final.metrics[key] for final in setting.results):.2f}")
    return f"{setting.name}: {', '.join(figures) or 'left out, for lack of time'}"
