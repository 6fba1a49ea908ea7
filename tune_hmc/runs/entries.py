"""What the record holds. These fields are the format: a change needs a default, or a new format version."""

from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, Field

from tune_hmc.spaces.hyperparameters import Configuration
from tune_hmc.spaces.space import Parameters, Protocol

ENSEMBLE = "ensemble"  # stands where a model's name would
NO_TRIAL = -1  # where a final run's configuration was given, not searched for


class Key(NamedTuple):
    """Names a job, and the artefact that it leaves."""

    dataset: str
    model: str
    trial: int = NO_TRIAL
    seed: int | None = None
    """Of a final run with that trial's configuration. None is the search trial itself."""


class Keeping(BaseModel):
    """The flags that say which predictors a run keeps."""

    save_models: bool = True
    ensemble_size: int = 12


class DatasetEntry(BaseModel):
    name: str
    source: str | dict[str, Any]
    fingerprint: dict[str, str]
    features: int
    labels: int
    edges: int
    ancestor_pairs: int
    rows: dict[str, int]
    notes: list[str] = []


class SettingEntry(BaseModel):
    dataset: str
    model: str
    model_source: str
    model_code: str | None
    parent: str | None = None
    """The model that a user's class or a variant derives from, and in whose space it is tuned."""
    base: str | None = None
    """Of a variant: the source of the model that it varies."""
    protocol: Protocol
    parameters: Parameters
    n_asked: int
    n_trials: int
    """The trials that were asked for, less those that a time budget has no room for, plus those that it cut short."""
    n_seeds: int

    @property
    def tuned_as(self) -> str:
        """The model whose portfolio and random numbers its search uses, so that an ablation gets the same trials."""
        return self.parent or self.model

    def differences(self, recorded: "SettingEntry") -> list[str]:
        """What keeps this setting's results from being mixed with the recorded one's. Budgets may differ."""
        now, then = self._definition(), recorded._definition()
        return [
            f"{key} was {then.get(key, 'not set')}, and is now {now.get(key, 'not set')}"
            for key in now | then
            if now.get(key) != then.get(key)
        ]

    def _definition(self) -> dict[str, Any]:
        domains = {
            name: domain.choices[0] if domain.is_fixed else domain.model_dump(exclude_none=True)
            for name, domain in self.parameters.items()
        }
        base = self.base and self.base.rpartition(":")[2]
        return {"the model's code": self.model_code, "model": base, **self.protocol.model_dump(), **domains}


class Calibration(BaseModel):
    """The knots of a rising function from scores to logits."""

    scores: list[float] = Field(min_length=2)
    logits: list[float] = Field(min_length=2)


class Decisions(BaseModel):
    """From the validation scores. Like `threshold`, each threshold is in decision scores."""

    calibration: Calibration | None = None
    precisions: list[tuple[float, float]] = []
    """Each with the lowest threshold that reached it."""
    label_thresholds: list[float] | None = None
    favours_rare_labels: bool = False
    """Whether those follow from the labels' frequencies alone."""
    single_path: bool = False
    """Whether a row gets one path at most, as every training row had."""
    unfinished_factor: float = 1.0
    """By which the support of a label set is lowered if it has no leaf."""
    confidence: Calibration | None = None
    """From the log-odds of a label set's support to those of its being right."""
    acceptance: list[tuple[float, float]] = []
    """Accuracies, each with the lowest confidence from which on the accepted rows reach it."""


class JobEntry(BaseModel):
    """A finished piece of work."""

    dataset: str
    model: str
    trial: int
    """A search trial's number; for a final run or a seed mean, that of the trial whose configuration it has."""
    error: str | None = None
    seconds: float = 0.0
    finished_at: float = 0.0
    device: str = ""
    processor: str = ""

    @property
    def key(self) -> Key:
        return Key(self.dataset, self.model, self.trial)


class TrialEntry(JobEntry):
    state: Literal["complete", "pruned", "cut short", "failed"]
    proposal: int
    """Which of its study's proposals it ran. One that was cut short is run again, by a trial of another number."""
    configuration: Configuration
    epochs: int = 0
    rungs: dict[int, float] = {}
    """The best score so far, at each rung that the trial reached."""
    scores: list[float] = []
    losses: list[float] = []
    """On validation and in training, for each epoch. Not every learner has a loss."""
    best_epoch: int | None = None
    score: float | None = None
    """In the setting's objective, at the best epoch."""
    valid_map: float | None = None
    valid_cv: float | None = None
    threshold: float | None = None
    decisions: Decisions = Decisions()
    """Only of a trial that was the best so far."""


class FinalEntry(JobEntry):
    seed: int
    metrics: dict[str, float] = {}
    curves: dict[str, Any] = {}
    by_row: dict[str, str] = {}
    """Some metrics for each test row, as `runs.row_scores` packs them."""

    @property
    def key(self) -> Key:
        return Key(self.dataset, self.model, self.trial, self.seed)


class SeedMeanEntry(JobEntry):
    """The test scores of the mean prediction of one setting's final runs."""

    members: int = 0
    metrics: dict[str, float] = {}


class EnsembleEntry(JobEntry):
    """A dataset's ensemble of several models."""

    model: str = ENSEMBLE
    trial: int = NO_TRIAL
    offered: dict[str, tuple[int, int]]
    """By model that could join it: the number of its winning trial, and how many seeds it brought."""
    max_members: int
    members: list[tuple[str, int]] = []
    """Models and seeds; none if one model alone was best."""
    score: float | None = None
    metrics: dict[str, float] = {}
    curves: dict[str, Any] = {}
