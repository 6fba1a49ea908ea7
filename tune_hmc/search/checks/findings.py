"""What the check of a node finds."""

from typing import Literal

from pydantic import BaseModel


class Problem(BaseModel, frozen=True):
    message: str
    """With its remedy."""
    stops: Literal["everything", "gpu", "nothing"] = "nothing"
    """Which of the node's work cannot go on."""


class DeviceReport(BaseModel):
    name: str
    memory_gib: float | None = None
    problems: list[Problem] = []
    peak_gib: dict[str, tuple[float, float]] = {}
    """By model: the measured peak memory of a large trial, and its estimate. From a thorough check of a card."""

    @property
    def is_usable(self) -> bool:
        return all(problem.stops == "nothing" for problem in self.problems)


class NodeReport(BaseModel):
    name: str
    versions: dict[str, str] = {}
    cards: list[DeviceReport] = []
    """Those that torch sees, usable or not."""
    problems: list[Problem] = []
    """The cards' among them."""
    has_exclusive_cards: bool = False

    @property
    def is_working(self) -> bool:
        return all(problem.stops != "everything" for problem in self.problems)

    @property
    def gpus_fail(self) -> bool:
        """One is enough, since Ray chooses a trial's card."""
        return any(problem.stops == "gpu" for problem in self.problems)

    @property
    def cards_work(self) -> bool:
        return bool(self.cards) and self.is_working and not self.gpus_fail
