"""What the driver sends to a worker, and what comes back."""

from dataclasses import dataclass, field
from typing import Any, Literal

from tune_hmc.models.registry import ModelSpec
from tune_hmc.runs.model_store import Files
from tune_hmc.spaces.hyperparameters import Configuration
from tune_hmc.spaces.space import Protocol

State = Literal["at rung", "complete", "pruned", "failed", "out of memory", "lost"]


@dataclass(frozen=True)
class Job:
    kind: Literal["trial", "final", "ensemble"]
    dataset: str
    model: ModelSpec
    protocol: Protocol
    trial: int
    configuration: Configuration
    seed: int = 0
    threshold: float | None = None
    max_seconds: float | None = None
    returns_model: bool = False
    members: list[Files] = field(default_factory=list, repr=False)
    cpus: int = 1
    gpu_share: float = 0.0
    times_lost: int = 0

    @property
    def key(self) -> tuple[str, int, int]:
        """Tells the jobs of one setting apart."""
        return self.kind, self.trial, self.seed

    @property
    def identity(self) -> tuple[str | int, ...]:
        return self.dataset, self.model.name, *self.key


@dataclass(frozen=True)
class Outcome:
    state: State
    fields: dict[str, Any] = field(default_factory=dict)
    """Of the job's entry in the record."""
    model: Files | None = field(default=None, repr=False)
    warnings: tuple[str, ...] = ()
