"""What the driver sends to a worker, and what comes back."""

import math
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from tune_hmc.learners.registry import ModelSpec
from tune_hmc.runs.artefacts import Files, Key
from tune_hmc.runs.entries import Decisions, FinalEntry, JobEntry, SeedMeanEntry, TrialEntry
from tune_hmc.spaces.hyperparameters import Configuration
from tune_hmc.spaces.space import Protocol

State = Literal["at rung", "ended", "out of memory", "lost"]


@dataclass(frozen=True, kw_only=True)
class Job:
    kind: ClassVar[str]
    dataset: str
    model: ModelSpec
    trial: int
    configuration: Configuration
    cpus: int = 1
    gpu_share: float = 0.0
    times_lost: int = 0

    @property
    def key(self) -> Key:
        """Of what it leaves behind."""
        return Key(self.trial)

    @property
    def identity(self) -> tuple[str, str, str, Key]:
        return self.dataset, self.model.name, self.kind, self.key

    def failure(self, error: str) -> JobEntry:
        raise NotImplementedError

    @property
    def _names(self) -> dict[str, Any]:
        return {"dataset": self.dataset, "model": self.model.name, "trial": self.trial}


@dataclass(frozen=True, kw_only=True)
class TrialJob(Job):
    kind = "trial"
    protocol: Protocol
    proposal: int = 0
    max_seconds: float | None = None
    to_beat: float = -math.inf
    """Its decisions and validation scores are wanted only if it is the best so far."""
    returns_scores: bool = False

    def entry(self, **results: Any) -> TrialEntry:
        return TrialEntry(**self._names, proposal=self.proposal, configuration=self.configuration, **results)

    def failure(self, error: str) -> JobEntry:
        return self.entry(state="failed", error=error)


@dataclass(frozen=True, kw_only=True)
class FinalJob(Job):
    kind = "final"
    seed: int = 0
    threshold: float | None = None
    decisions: Decisions | None = field(default=None, repr=False)
    returns_model: bool = False

    @property
    def key(self) -> Key:
        return Key(self.trial, self.seed)

    def entry(self, metrics: dict[str, float], curves: dict[str, Any]) -> FinalEntry:
        return FinalEntry(**self._names, seed=self.seed, metrics=metrics, curves=curves)

    def failure(self, error: str) -> JobEntry:
        return FinalEntry(**self._names, seed=self.seed, error=error)


@dataclass(frozen=True, kw_only=True)
class SeedMeanJob(Job):
    kind = "ensemble"
    members: list[Files] = field(repr=False)

    def entry(self, metrics: dict[str, float]) -> SeedMeanEntry:
        return SeedMeanEntry(**self._names, members=len(self.members), metrics=metrics)

    def failure(self, error: str) -> JobEntry:
        return SeedMeanEntry(**self._names, error=error)


@dataclass(frozen=True)
class Outcome:
    entry: JobEntry
    """What the record gets if the job ends here."""
    state: State = "ended"
    files: Files | None = field(default=None, repr=False)
    warnings: tuple[str, ...] = ()
