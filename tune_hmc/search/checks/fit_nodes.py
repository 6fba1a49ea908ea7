"""Which of a cluster's nodes get jobs. It knows nothing of Ray."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import replace

from tune_hmc.search.capacity import Capacity, Node
from tune_hmc.search.checks.machine import NodeReport
from tune_hmc.support.errors import RunError

MAX_FAULTS = 3
HOPELESS_NODES = 3  # an autoscaler's further nodes would be like these


class FitNodes:
    """Keeps `capacity.alive` to the nodes that are fit for this search, and names the others in `left_out`."""

    def __init__(self, capacity: Capacity, say: Callable[[str], None], *, uses_gpus: bool | None) -> None:
        """With `uses_gpus` at None, that follows from the first workers."""
        self.capacity = capacity
        self._say = say
        self._uses_gpus = uses_gpus
        self.left_out: list[str] = []
        self._reports: dict[str, NodeReport] = {}
        self._faults: defaultdict[str, list[tuple[Hashable, str]]] = defaultdict(list)
        self._last_fault: dict[str, float] = {}

    def blame(self, node: str, job: Hashable, error: str, started: float) -> None:
        """A job has lost its worker there. Jobs that fall together, as all of a card's can, count as one."""
        if started > self._last_fault.get(node, -math.inf):
            self._last_fault[node] = time.monotonic()
            self._faults[node].append((job, error))

    def acquit(self, job: Hashable) -> None:
        """This job fails wherever it runs, which is no node's fault."""
        for faults in self._faults.values():
            faults[:] = [fault for fault in faults if fault[0] != job]

    def update(self, alive: dict[str, Node], new_reports: dict[str, NodeReport]) -> None:
        """A node counts from when it has been checked."""
        for key, report in new_reports.items():
            self._enter(key, report)
            self.capacity.has_exclusive_cards |= report.has_exclusive_cards
        self.capacity.n_gpus_held = sum(node.gpus for node in alive.values())
        nodes = {
            key: replace(node, cards_work=self._reports[key].cards_work)
            for key, node in alive.items()
            if key in self._reports
        }
        if self._uses_gpus is None and (nodes or self.capacity.declared) and nodes.keys() == alive.keys():
            self._uses_gpus = replace(self.capacity, alive=list(nodes.values())).has_gpus
        unfit = self._unfit(has_good_cards=any(node.cards_work for node in nodes.values()))
        reasons = dict.fromkeys(unfit & nodes.keys(), "of the problem above")
        fit = [key for key, node in nodes.items() if key not in unfit and (node.gpus or not self._uses_gpus)]
        failing = [key for key in fit if len(self._faults[key]) >= MAX_FAULTS]
        if len(failing) < len(fit):  # on the last nodes, a job finds out whether it is to blame itself
            reasons |= {key: f"its workers keep failing: {self._faults[key][-1][1]}" for key in failing}
        self._announce(reasons, nodes)
        # With the dead ones, since each change to this list makes Tune start its workers anew.
        self.left_out = sorted(reasons.keys() | (self.left_out - nodes.keys()))
        self.capacity.alive = [node for key, node in nodes.items() if key not in reasons]
        is_last = nodes.keys() == alive.keys() and len(unfit) >= min(HOPELESS_NODES, len(self.capacity.declared))
        if reasons and not fit and is_last:
            problems = self._reports[min(reasons)].problems
            raise RunError(
                "no node is fit for this search. "
                + " ".join(problem.message for problem in problems if problem.stops != "nothing")
                + "\nWhat has finished is recorded; the same command goes on from there."
            )

    @property
    def smallest_card_gib(self) -> float | None:
        cards = (card for report in self._reports.values() if report.cards_work for card in report.cards)
        return min(filter(None, (card.memory_gib for card in cards)), default=None)

    def _enter(self, node: str, report: NodeReport) -> None:
        known = self._reports[node].problems if node in self._reports else []
        self._reports[node] = report
        for problem in report.problems:
            if problem not in known:
                self._say(f"{report.name}: {problem.message}")

    def _unfit(self, *, has_good_cards: bool) -> set[str]:
        """GPUs that are counted but absent are only bookkeeping: their trials run on the CPU, if none are better."""
        return {
            key
            for key, report in self._reports.items()
            if not report.is_working or (self._uses_gpus and report.gpus_fail and (report.cards or has_good_cards))
        }

    def _announce(self, reasons: dict[str, str], nodes: dict[str, Node]) -> None:
        for key in reasons.keys() - self.left_out:
            self._say(f"{self._reports[key].name} is left out, because {reasons[key]}.")
        for key in (nodes.keys() & self.left_out) - reasons.keys():
            self._say(f"{self._reports[key].name} gets jobs again.")
