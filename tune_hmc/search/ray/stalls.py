"""Telling a job that is stuck from one that is slow, or whose machine is busy with other work."""

from contextlib import suppress
from typing import Any

import psutil
import ray
from ray.exceptions import RayError

from tune_hmc.support.formatting import duration

IDLE_SHARE = 0.03  # of a core. A worker that only waits takes less than a third of this
LONGEST_STEP = 10  # times the limit: the processor time that a job may take between two of its steps


class StallWatch:
    """A job advances with each step that it counts. Between steps, it must keep a processor busy."""

    def __init__(self) -> None:
        self._node: str | None = None
        self._process = 0
        self._beats: int | None = None
        self._cpu_at_beat = self._cpu_at_check = 0.0
        self._silent_seconds = 0.0
        self._probe: Any = None

    def hear(self, node: str, process: int, beats: int, cpu_seconds: float) -> None:
        if beats != self._beats:
            self._node = node
            self._process = process
            self._beats = beats
            self._cpu_at_beat = cpu_seconds
            self._start_waiting(cpu_seconds)

    def check(self, seconds: float, limit: float, threads: int) -> str | None:
        """`seconds` have passed since the last check. Gives the error, if the job is stuck."""
        self._silent_seconds += seconds
        if self._silent_seconds <= limit or (cpu_seconds := self._ask_node()) is None:
            return None
        if cpu_seconds - self._cpu_at_check < IDLE_SHARE * self._silent_seconds:
            return f"stalled: no progress for {duration(limit)}; if it was only waiting, raise --stall-timeout"
        if (computed := (cpu_seconds - self._cpu_at_beat) / threads) > LONGEST_STEP * limit:
            return f"stalled: it computed for {duration(computed)} without a step; if it must, raise --stall-timeout"
        self._start_waiting(cpu_seconds)
        return None

    def _start_waiting(self, cpu_seconds: float) -> None:
        self._cpu_at_check = cpu_seconds
        self._silent_seconds = 0.0
        self._probe = None

    def _ask_node(self) -> float | None:
        """The worker itself may be unable to answer.

        None until the node does. Ray takes over a minute to notice that one has vanished; its jobs are then lost.
        """
        if self._probe is None:
            selector = {"ray.io/node-id": self._node} if self._node else {}
            self._probe = ray.remote(num_cpus=0, label_selector=selector)(_cpu_seconds).remote(self._process)
        try:
            return float(ray.get(self._probe, timeout=0))
        except RayError:  # of which a timeout is one
            return None


def _cpu_seconds(process_id: int) -> float:
    """With those of the processes that it has started."""
    seconds = 0.0
    with suppress(psutil.Error):
        worker = psutil.Process(process_id)
        for process in [worker, *worker.children(recursive=True)] if process_id else ():
            seconds += sum(process.cpu_times()[:4])  # as user and as system, of itself and of its ended children
    return seconds
