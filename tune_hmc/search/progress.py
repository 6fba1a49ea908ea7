"""Showing a search: live on a terminal, and as plain lines in a pipe or a log."""

import time
from statistics import fmean
from types import TracebackType

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from tune_hmc.runs.history import SettingHistory
from tune_hmc.search.campaign import Campaign
from tune_hmc.wording import duration

REFRESH_SECONDS, HEARTBEAT_SECONDS, LONG_WAIT_SECONDS = 0.5, 60, 30
MAX_ROWS = 12


class Progress:
    def __init__(self, *, quiet: bool = False) -> None:
        self._console = Console(stderr=True, quiet=quiet, highlight=False, markup=False, emoji=False)
        self._live = (
            Live(console=self._console, auto_refresh=False, transient=True) if self._console.is_terminal else None
        )
        self._started = self._refreshed = self._beaten = self._unblocked = time.monotonic()
        self._done: set[str] | None = None

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        if self._live:
            self._live.stop()

    def say(self, line: str) -> None:
        self._console.print(line, soft_wrap=True)

    def update(self, campaign: Campaign, n_waiting: int, *, now: bool = False) -> None:
        if not now and time.monotonic() - self._refreshed < REFRESH_SECONDS:
            return
        self._refreshed = time.monotonic()
        done = {search.history.name: search.history for search in campaign.searches if search.is_done}
        for name in () if self._done is None else sorted(done.keys() - self._done):
            self.say(_conclusion(done[name]))
        self._done = set(done)
        if n_waiting < campaign.n_running or not n_waiting:
            self._unblocked = self._refreshed
        elif self._refreshed - self._unblocked > LONG_WAIT_SECONDS:
            self.say(
                f"Waiting for a worker with {campaign.requests()} free; {len(campaign.capacity.alive)} nodes are up."
            )
            self._unblocked = self._refreshed + 3 * LONG_WAIT_SECONDS
        if self._live:
            self._live.start()
            self._live.update(self._panel(campaign, len(done), n_waiting), refresh=True)
        elif self._refreshed - self._beaten > HEARTBEAT_SECONDS:
            self._beaten = self._refreshed
            self.say(self._headline(campaign, len(done), n_waiting))

    def _headline(self, campaign: Campaign, n_done: int, n_waiting: int) -> str:
        left = campaign.seconds_left()
        n_trials = sum(len(search.history.trials) for search in campaign.searches)
        return (
            f"{n_done}/{len(campaign.searches)} settings done, {n_trials:,} trials finished, "
            f"{campaign.n_running - n_waiting} running, {duration(time.monotonic() - self._started)} so far"
            + ("" if left is None else f", about {duration(left)} left")
        )

    def _panel(self, campaign: Campaign, n_done: int, n_waiting: int) -> RenderableType:
        table = Table("Setting", "Trials", "Running", "Best validation MAP", box=None, pad_edge=False)
        for search in [search for search in campaign.searches if search.running][:MAX_ROWS]:
            history = search.history
            table.add_row(
                Text(history.name),
                f"{len(history.trials)}/{history.entry.n_trials}",
                f"{len(search.running)} {next(iter(search.running.values())).kind}",
                f"{history.best.valid_map:.2f}" if history.best else "",
            )
        bar = ProgressBar(total=len(campaign.searches), completed=n_done, width=60)
        return Group(Text(), table, Text(), bar, Text(), Text(self._headline(campaign, n_done, n_waiting)))


def _conclusion(history: SettingHistory) -> str:
    if history.failure:
        return f"{history.name}: FAILED, {history.failure}"
    figures = (
        [f"validation MAP {history.best.valid_map:.2f} after {len(history.trials)} trials"] if history.best else []
    )
    if history.results:
        figures.append(f"test MAP {fmean(final.metrics['map'] for final in history.results):.2f}")
    return f"{history.name}: {', '.join(figures) or 'nothing to do'}"
