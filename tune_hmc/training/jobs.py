"""What the driver sends to a worker, and what comes back."""

import math
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from tune_hmc.learners.registry import ModelSpec
from tune_hmc.runs.artefacts import Files
from tune_hmc.runs.entries import (
    ENSEMBLE,
    NO_TRIAL,
    Decisions,
    EnsembleEntry,
    FinalEntry,
    JobEntry,
    Key,
    SeedMeanEntry,
    TrialEntry,
)
from tune_hmc.spaces.hyperparameters import Configuration
from tune_hmc.spaces.space import Protocol
from tune_hmc.training.ensemble import Candidate

State = Literal["at rung", "ended", "out of memory", "out of time", "lost"]


@dataclass(frozen=True, kw_only=True)
class Job:
    kind: ClassVar[str]
    dataset: str
    model: ModelSpec
    trial: int
    configuration: Configuration = field(default_factory=dict)
    cpus: int = 1
    gpu_share: float = 0.0
    times_lost: int = 0

    @property
    def key(self) -> Key:
        return Key(self.dataset, self.model.name, self.trial)

    @property
    def title(self) -> str:
        return self.kind

    @property
    def identity(self) -> tuple[str, Key]:
        """The same each time that the job is tried."""
        return self.kind, self.key

    def entry(self, **results: Any) -> JobEntry:
        """What the record gets, given these results."""
        raise NotImplementedError

    def failure(self, error: str) -> JobEntry:
        return self.entry(error=error)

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

    @property
    def title(self) -> str:
        return f"trial {self.trial}"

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
    returns_curves: bool = True
    """The report describes only the seed whose predictor is served."""

    @property
    def key(self) -> Key:
        return super().key._replace(seed=self.seed)

    @property
    def title(self) -> str:
        return f"final run, seed {self.seed}"

    def entry(self, **results: Any) -> FinalEntry:
        return FinalEntry(**self._names, seed=self.seed, **results)


@dataclass(frozen=True, kw_only=True)
class SeedMeanJob(Job):
    kind = "seed mean"
    members: list[Files] = field(repr=False)

    def entry(self, **results: Any) -> SeedMeanEntry:
        return SeedMeanEntry(**self._names, **results)


@dataclass(frozen=True, kw_only=True)
class EnsembleJob(Job):
    kind = "ensemble"
    model: ModelSpec = ModelSpec(ENSEMBLE)  # noqa: RUF009  # it is frozen
    trial: int = NO_TRIAL
    protocol: Protocol
    offered: dict[str, tuple[int, int]]
    candidates: list[Candidate] = field(repr=False)
    max_members: int

    def entry(self, **results: Any) -> EnsembleEntry:
        return EnsembleEntry(**self._names, offered=self.offered, max_members=self.max_members, **results)


@dataclass(frozen=True)
class Outcome:
    entry: JobEntry
    """What the record gets if the job ends here."""
    state: State = "ended"
    files: Files | None = field(default=None, repr=False)
    warnings: tuple[str, ...] = ()
