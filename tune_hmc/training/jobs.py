"""What the driver sends to a worker, and what comes back."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple

from tune_hmc.data.decisions import Decisions
from tune_hmc.learners.registry import ModelSpec
from tune_hmc.runs.entries import KINDS, FinalEntry, JobEntry, Key, Part, SelectionEntry
from tune_hmc.spaces.hyperparameters import Configuration
from tune_hmc.spaces.space import Protocol
from tune_hmc.support.storing import Files
from tune_hmc.training.ensemble.building import SavedRun, weights_of
from tune_hmc.training.ensemble.votes import Candidate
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
    key: Key
    model: ModelSpec
    cpus: int = 1
    threads: int = 1
    gpu_share: float = 0.0
    metrics: Sequence[OwnMetric] = field(default=(), repr=False)

    @property
    def dataset(self) -> str:
        return self.key.dataset

    @property
    def trial(self) -> int:
        return self.key.trial

    @property
    def work(self) -> Work:
        return Work(self.kind, self.key)

    @property
    def name(self) -> str:
        return f"{self.dataset} / {self.model.name}"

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
        return self.key._asdict() | {"threads": self.threads}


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
    threshold: float | None = None
    decisions: Decisions | None = field(default=None, repr=False)
    returns_model: bool = False
    is_described: bool = True
    """The report describes only the seed whose predictor is served."""

    @property
    def seed(self) -> int:
        return self.key.seed or 0

    @property
    def title(self) -> str:
        return f"final run, seed {self.seed}"


@dataclass(frozen=True, kw_only=True)
class MetricsJob(Job):
    """Adds a user's metrics to a final run whose weights were kept."""

    kind = "metrics"
    sees_test_split = True
    final: FinalEntry = field(repr=False)
    files: Files = field(repr=False)

    def entry(self, **results: Any) -> JobEntry:
        return self.final.model_copy(update=results)


@dataclass(frozen=True, kw_only=True)
class SeedMeanJob(Job):
    kind = "seed mean"
    sees_test_split = True
    members: list[Part]
    runs: list[SavedRun] = field(repr=False)

    def _recorded(self) -> dict[str, Any]:
        return super()._recorded() | {"members": self.members}


@dataclass(frozen=True, kw_only=True)
class SelectionJob(Job):
    kind = "selection"
    round: int
    offered: list[tuple[str, int]]
    candidates: list[Candidate] = field(repr=False)
    max_members: int
    searched_seconds: float
    to_beat: SelectionEntry | None = None

    def _recorded(self) -> dict[str, Any]:
        asked = "round", "offered", "max_members", "searched_seconds"
        return super()._recorded() | {name: getattr(self, name) for name in asked}


@dataclass(frozen=True, kw_only=True)
class EnsembleJob(Job):
    kind = "ensemble"
    sees_test_split = True
    members: list[Part]
    runs: list[SavedRun] = field(repr=False)
    selection: SelectionEntry = field(repr=False)
    best_candidate_score: float | None
    candidates: list[Candidate] = field(repr=False)

    def artefact(self, returned: Files) -> Files:
        """The weights can be gigabytes, and each journey makes several copies. So they do not travel back."""
        return weights_of(self.runs) | returned

    def _recorded(self) -> dict[str, Any]:
        chosen = {"round": self.selection.round, "score": self.selection.score, "members": self.members}
        return super()._recorded() | chosen | {"best_candidate_score": self.best_candidate_score}


@dataclass(frozen=True)
class Outcome:
    entry: JobEntry
    """What the record gets if the job ends here."""
    state: State = "ended"
    files: Files | None = field(default=None, repr=False)
    warnings: tuple[str, ...] = ()
