"""What the record holds. These fields are the format: a change needs a default, or a new format version."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Literal, NamedTuple, Self

from pydantic import BaseModel

from tune_hmc.data.decisions import Decisions
from tune_hmc.spaces.hyperparameters import Configuration
from tune_hmc.spaces.space import Objective, Parameters, Protocol
from tune_hmc.spaces.sweeps import Point

ENSEMBLE = "ensemble"  # stands where a model's name would
NO_TRIAL = -1  # of a job that rests on no single trial
StopCause = Literal["time", "no gain"]


class Key(NamedTuple):
    """Names a job's result, and the artefact that it leaves. It never changes."""

    dataset: str
    model: str
    trial: int = NO_TRIAL
    seed: int | None = None
    """Of a final run with that trial's configuration. None is the search trial itself."""


class Choices(BaseModel):
    """The flags that replace keys of the space."""

    datasets: list[str | dict[str, Any]] | None = None
    models: list[str] | None = None
    trials: int | None = None
    seeds: int | None = None
    max_epochs: int | None = None
    objective: Objective | None = None
    folds: int | None = None
    sharing: bool | None = None


class Asked(BaseModel):
    """What a search was asked for, with all that it took over from the searches before it."""

    space_name: str = ""
    space: dict[str, Any] = {}
    """The keys that its file had."""
    choices: Choices = Choices()
    save_models: bool = True
    ensemble_size: int = 12
    backup: str | None = None
    gpu_price: float | None = None


class MetricEntry(BaseModel):
    source: str
    code: str = ""
    """The digest of a user's own."""
    lower_is_better: bool = False


class GpuTime(BaseModel):
    """In seconds of one GPU, while searches ran. A job uses its share of one."""

    held: float = 0.0
    used: float = 0.0


class RunEntry(BaseModel):
    id: str = ""
    asked: Asked = Asked()
    """Of the last search. Its datasets and models are those of all."""
    versions: list[dict[str, str]] = []
    """Of the libraries, for each search that had others."""
    left_out: dict[str, str] = {}
    """The reason, by the name of a dataset or a setting."""
    metrics: dict[str, MetricEntry] = {}
    """Those that were asked for, by name."""
    code: dict[str, dict[str, str]] = {}
    """For each version of a user's class, such as `Own@1`: the text of its files, by their relative paths."""
    gpu_time: GpuTime = GpuTime()

    @property
    def bill(self) -> str | None:
        """None if it has held no GPU."""
        held, used = self.gpu_time.held / 3600, self.gpu_time.used / 3600
        if not held:
            return None
        hours = f"The searches held {held:,.2f} GPU hours, and their jobs used {used:,.2f} ({used / held:.0%})."
        price = self.asked.gpu_price
        return hours + (f" At {price:g} an hour, that cost {held * price:,.2f}." if price else "")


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
    splits: str | None = None
    """Where splits were drawn from the training file: the split of each of its rows, packed."""
    folds: dict[int, str] = {}
    """By their number: the fold of each training and validation row, packed."""


class Decided(BaseModel):
    """What a winning trial chose on its held-out rows. It holds for that configuration and that data alone."""

    configuration: Configuration
    taxonomy: str
    threshold: float | None
    decisions: Decisions


class SettingEntry(BaseModel):
    dataset: str
    model: str
    """Its part of every key. Users know it by its `name`, which differs only for a model that has several versions."""
    plain_name: str
    """Without a version."""
    point: Point | None = None
    """Its place in a sweep."""
    model_source: str
    model_code: str | None
    version: int = 1
    is_superseded: bool = False
    """Whether its code has been edited since."""
    parent: str | None = None
    """The model that a user's class or a variant derives from, and in whose space it is tuned."""
    base: str | None = None
    """Of a variant: the source of the model that it varies."""
    protocol: Protocol
    parameters: Parameters
    limits: dict[str, list[float]] = {}
    """The values other than 0 that a hyperparameter may take, but not pass."""
    decided: Decided | None = None
    """Of a fixed configuration, if it comes from a search."""
    n_trials: int
    n_seeds: int
    stopped_by: StopCause | None = None
    """What ended the last search before it had run all its trials."""

    @property
    def class_name(self) -> str:
        return (self.base or self.model_source).rpartition(":")[2]

    @property
    def class_version(self) -> str:
        return f"{self.class_name}@{self.version}"

    @property
    def name(self) -> str:
        return self.versioned_name if self.is_superseded else self.plain_name

    @property
    def versioned_name(self) -> str:
        """Such as `Own@1`, or `Own@1[hidden_dim=8]`."""
        if self.point:
            return self.point._replace(model=f"{self.point.model}@{self.version}").name
        return f"{self.plain_name}@{self.version}"

    @property
    def tuned_as(self) -> str:
        """The model whose portfolio and random numbers its search uses, so that an ablation gets the same trials."""
        return self.parent or self.plain_name

    def differences(self, recorded: "SettingEntry") -> list[str]:
        """What keeps its results from being mixed with the recorded one's. Budgets may differ, and epochs may rise."""
        now = self._definition()
        then = recorded._definition()
        if now["max_epochs"] > then["max_epochs"]:
            then |= {key: now[key] for key in ("max_epochs", "rungs")}
        return [
            f"{key} was {then.get(key, 'not set')}, and is now {now.get(key, 'not set')}"
            for key in now | then
            if now.get(key) != then.get(key)
        ]

    def _definition(self) -> dict[str, Any]:
        domains = {
            name: domain.choices[0] if domain.is_fixed and not domain.when else domain.model_dump(exclude_none=True)
            for name, domain in self.parameters.items()
        }
        base = self.base and self.base.rpartition(":")[2]
        return {"model": base, **self.protocol.model_dump(), **domains}


class JobEntry(BaseModel):
    """A finished piece of work."""

    kind: ClassVar[str]
    dataset: str
    model: str
    trial: int = NO_TRIAL
    """The search trial whose configuration it has."""
    error: str | None = None
    seconds: float = 0.0
    finished_at: float = 0.0
    device: str = ""
    processor: str = ""
    threads: int | None = None
    """Another number of them may round differently."""

    @property
    def key(self) -> Key:
        return Key(self.dataset, self.model, self.trial)

    def renamed(self, name_of: Callable[[str], str]) -> Self:
        """With other names for the models that it mentions."""
        return self.model_copy(update={"model": name_of(self.model)})


class TrialEntry(JobEntry):
    kind = "trial"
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
    """Only of a trial whose scores were kept, or that was the best so far."""
    link: Literal["logit", "log", "none"] | None = None
    can_predict: bool = False
    """Whether its artefact is also a predictor, for a search that is stopped before any final run has ended."""


class Usage(BaseModel):
    """What the report says of a predictor in use. Each list has the rows of a table, on the test split."""

    n_bytes: int | None = None
    rows_per_second: float | None = None
    worst_labels: list[dict[str, Any]] = []
    levels: list[dict[str, Any]] = []
    acceptance: list[dict[str, Any]] = []
    right: list[dict[str, Any]] = []


class TestedEntry(JobEntry):
    """A job that has scored the test split."""

    metrics: dict[str, float] = {}
    by_row: dict[str, str] = {}
    """Some metrics for each test row, as `runs.packing` packs them."""
    usage: Usage = Usage()


class FinalEntry(TestedEntry):
    kind = "final"
    seed: int
    embeddings: dict[str, Any] = {}
    """What the report draws of its label embeddings."""
    can_be_saved: bool = True
    metric_code: dict[str, str] = {}
    """The digest of each of a user's metrics that was worked out, also where that failed."""

    def without_metrics(self, names: Iterable[str]) -> "FinalEntry":
        final = self.model_copy(deep=True)
        for name in names:
            for by_name in final.metrics, final.by_row, final.metric_code:
                by_name.pop(name, None)
        return final

    @property
    def key(self) -> Key:
        return Key(self.dataset, self.model, self.trial, self.seed)


class SelectionEntry(JobEntry):
    """Which trials should make a dataset's ensemble."""

    kind = "selection"
    round: int
    offered: list[tuple[str, int]]
    """Models and trials."""
    max_members: int
    searched_seconds: float = 0.0
    """Of all the dataset's trials until then."""
    weights: list[tuple[str, int, float]] = []
    useful: list[tuple[str, int]] = []
    """The trials that a later selection may still want."""
    shares: dict[str, float] = {}
    """By model: its weight before the ensemble was made as small as it can be."""
    score: float | None = None
    unseen_score: float | None = None
    """Of each half of the held-out rows, with the weights that the other half chooses."""

    def renamed(self, name_of: Callable[[str], str]) -> Self:
        lists: dict[str, list[Any]] = {"offered": self.offered, "weights": self.weights, "useful": self.useful}
        changes = {key: [(name_of(model), *rest) for model, *rest in items] for key, items in lists.items()}
        shares = {name_of(model): share for model, share in self.shares.items()}
        return self.model_copy(update={"shares": shares, **changes})

    @property
    def candidates(self) -> set[Key]:
        return {Key(self.dataset, model, trial) for model, trial in self.offered}

    @property
    def chosen(self) -> dict[Key, float]:
        return {Key(self.dataset, model, trial): weight for model, trial, weight in self.weights}


class Part(NamedTuple):
    """A final run in a mean."""

    model: str
    trial: int
    seed: int
    weight: float

    def key(self, dataset: str) -> Key:
        return Key(dataset, self.model, self.trial, self.seed)


class SeedMeanEntry(TestedEntry):
    """The mean of a setting's final runs."""

    kind = "seed mean"
    members: list[Part] = []


class EnsembleEntry(TestedEntry):
    """The mean of the final runs that a selection has chosen for a dataset."""

    kind = "ensemble"
    members: list[Part] = []
    """None where one final run alone is best."""
    round: int
    score: float | None = None
    """Its selection's."""
    best_candidate_score: float | None = None
    """It was preferred to that trial, if only within the noise."""

    def renamed(self, name_of: Callable[[str], str]) -> Self:
        members = [part._replace(model=name_of(part.model)) for part in self.members]
        return super().renamed(name_of).model_copy(update={"members": members})

    @property
    def weights(self) -> dict[str, float]:
        """By model, the weightiest first."""
        weights: Counter[str] = Counter()
        for part in self.members:
            weights[part.model] += part.weight  # type: ignore[assignment]
        return dict(weights.most_common())


KINDS: dict[str, type[JobEntry]] = {
    entry.kind: entry for entry in (TrialEntry, FinalEntry, SeedMeanEntry, SelectionEntry, EnsembleEntry)
}
