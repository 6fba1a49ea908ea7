"""What the driver sends to a worker, and what comes back."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple

from tune_hmc.learners.registry import ModelSpec
from tune_hmc.runs.entries import KINDS, Decisions, FinalEntry, JobEntry, Key, Part, SelectionEntry
from tune_hmc.spaces.hyperparameters import Configuration
from tune_hmc.spaces.space import Protocol
from tune_hmc.storing import Files
from tune_hmc.training.ensemble import Candidate, SavedRun, weights_of
from tune_hmc.training.own_metrics import OwnMetric

State = Literal["at rung", "ended", "out of memory", "out of time", "lost"]


class Work(NamedTuple):
    """Names a job. It is the same each time that the job is tried."""

    kind: str
    key: Key


@dataclass(frozen=True, kw_only=True)
class Job:
    kind: ClassVar[str]
    sees_test_split: ClassVar[bool] = False
    dataset: str
    model: ModelSpec
    trial: int
    cpus: int = 1
    threads: int = 1
    gpu_share: float = 0.0
    times_lost: int = 0

    @property
    def key(self) -> Key:
        return Key(self.dataset, self.model.name, self.trial)

    @property
    def work(self) -> Work:
        return Work(self.kind, self.key)

    @property
    def title(self) -> str:
        return self.kind

    def entry(self, **results: Any) -> JobEntry:
        """What the record gets, given these results."""
        return KINDS[self.kind](**self._recorded() | results)

    def failure(self, error: str) -> JobEntry:
        return self.entry(error=error)

    def artefact(self, returned: Files) -> Files:
        """All the files that it leaves, given those that its worker has sent back."""
        return returned

    def _recorded(self) -> dict[str, Any]:
        return {"dataset": self.dataset, "model": self.model.name, "trial": self.trial, "threads": self.threads}


@dataclass(frozen=True, kw_only=True)
class TrialJob(Job):
    kind = "trial"
    configuration: Configuration
    protocol: Protocol
    proposal: int = 0
    max_seconds: float = math.inf
    to_beat: float = -math.inf
    """Its decisions and validation scores are wanted only if it is at least so good."""
    returns_scores: bool = False
    returns_model: bool = False

    @property
    def title(self) -> str:
        return f"trial {self.trial}"

    def failure(self, error: str) -> JobEntry:
        return self.entry(state="failed", error=error)

    def _recorded(self) -> dict[str, Any]:
        return super()._recorded() | {"proposal": self.proposal, "configuration": self.configuration}


@dataclass(frozen=True, kw_only=True)
class FinalJob(Job):
    kind = "final"
    sees_test_split = True
    configuration: Configuration
    seed: int = 0
    threshold: float | None = None
    decisions: Decisions | None = field(default=None, repr=False)
    returns_model: bool = False
    returns_curves: bool = True
    """The report describes only the seed whose predictor is served."""
    metrics: Sequence[OwnMetric] = ()
    saved: tuple[FinalEntry, Files] | None = field(default=None, repr=False)
    """Where it has been done, and only those metrics are wanted."""

    @property
    def key(self) -> Key:
        return super().key._replace(seed=self.seed)

    @property
    def title(self) -> str:
        return f"final run, seed {self.seed}"

    def _recorded(self) -> dict[str, Any]:
        return super()._recorded() | {"seed": self.seed}


@dataclass(frozen=True, kw_only=True)
class SelectionJob(Job):
    kind = "selection"
    protocol: Protocol
    offered: list[tuple[str, int]]
    candidates: list[Candidate] = field(repr=False)
    max_members: int
    searched_seconds: float
    to_beat: SelectionEntry | None = None

    def _recorded(self) -> dict[str, Any]:
        asked = {"offered": self.offered, "max_members": self.max_members, "searched_seconds": self.searched_seconds}
        return super()._recorded() | asked


@dataclass(frozen=True, kw_only=True)
class EnsembleJob(Job):
    kind = "ensemble"
    sees_test_split = True
    members: list[Part]
    runs: list[SavedRun] = field(repr=False)
    """Of each member."""
    protocol: Protocol
    selection: SelectionEntry | None = field(default=None, repr=False)
    """A seed mean has none, and no candidates."""
    best_candidate_score: float | None = None
    candidates: list[Candidate] = field(default_factory=list, repr=False)

    @property
    def title(self) -> str:
        return "ensemble" if self.selection else "seed mean"

    def artefact(self, returned: Files) -> Files:
        """The weights can be gigabytes, and each journey makes several copies. So they do not travel back."""
        return weights_of(self.runs) | returned

    def _recorded(self) -> dict[str, Any]:
        chosen = {"selection": self.selection.trial, "score": self.selection.score} if self.selection else {}
        return (
            super()._recorded() | {"members": self.members, "best_candidate_score": self.best_candidate_score} | chosen
        )


@dataclass(frozen=True)
class Outcome:
    entry: JobEntry
    """What the record gets if the job ends here."""
    state: State = "ended"
    files: Files | None = field(default=None, repr=False)
    warnings: tuple[str, ...] = ()
