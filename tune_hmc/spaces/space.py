"""A space file: what to search, how, and over which values."""

import math
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from tune_hmc.spaces.domain import Bound, Domain
from tune_hmc.spaces.hyperparameters import Configuration, Value
from tune_hmc.support.errors import InputError, explain
from tune_hmc.support.files import read_yaml
from tune_hmc.support.formatting import split_names
from tune_hmc.support.storing import followed

Content = dict[str, Any]
_SHARED = ("parameters", "for_text", "for_much_text")
SET_ASIDE_BY = {
    "trials": "max_work",
    "folds": "folds_suit",
    "objective": "objective_for_one_path",
}  # as by the flags of these names
Parameters = dict[str, Domain]
Objective = str
"""One of these, or a user's metric: `FILE.py:function`, and in a record its name, after a minus if lower is better."""
OBJECTIVE_TITLES = {
    "map": "MAP", "cmap": "CMAP", "auprc": "AU(PRC)", "micro_f1": "micro F1", "macro_f1": "macro F1",
    "hierarchical_f1": "hierarchical F1", "p_at_1": "P@1", "p_at_5": "P@5", "ndcg_at_5": "nDCG@5",
    "exact_match": "exact match",
}  # fmt: skip
AUTO_RUNGS = (8, 24, 72, 216)  # earlier ones save no time in the replays, and would cut slow starters

# A wheel carries the presets inside the package; a checkout has them beside it.
_PACKAGED = Path(__file__).parent / "presets"
PRESETS = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[2] / "search_spaces"


def objective_title(objective: Objective) -> str:
    return OBJECTIVE_TITLES.get(objective) or re.sub("^-", "minus ", objective)


def _checked_objective(objective: str) -> str:
    if objective not in OBJECTIVE_TITLES and ".py:" not in objective:
        raise ValueError(f"choose from {', '.join(OBJECTIVE_TITLES)}, or give FILE.py:function; got {objective!r}")
    return objective


GivenObjective = Annotated[str, AfterValidator(_checked_objective)]


class Protocol(BaseModel):
    """How a setting is searched. Unlike its budget, this cannot change during a run."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    method: Literal["auto", "tpe", "random", "grid", "fixed"] = "auto"
    portfolio: bool = True
    """Whether `auto` tries the portfolio after the space's own starts."""
    sharing: bool = False
    """Whether `auto` tries what has won with the same model on the run's other datasets."""
    weigh_cost: bool = False
    """Whether `auto` gives costly configurations fewer trials, until they have proved to be better."""
    aim: Literal["models", "ensemble"] = "models"
    """To compare the models under equal budgets, or to give time to what makes the best ensemble."""
    objective: Objective = "map"
    folds: int = Field(default=1, ge=1)
    """Over which a trial is scored; 1 is the validation split."""
    max_validation_cells: Bound | None = Field(default=None, gt=0)
    """Where validation rows × labels are more, trials are scored on a sample of those rows."""
    favour_rare_labels: bool = False
    """Whether rarer labels get lower thresholds, where that raises macro F1 on validation and costs no micro F1."""
    max_epochs: int = Field(default=40, ge=1)
    patience: int = Field(default=8, ge=1)
    rungs: list[Annotated[int, Field(ge=1)]] = []
    """The epochs at which ASHA compares a trial with the others of its setting."""
    reduction_factor: float = Field(default=3, gt=1)
    search_seed: int = Field(default=0, ge=0)

    @property
    def scoring(self) -> str:
        """Validation scores can be compared where this is the same."""
        sample = f", max_validation_cells {self.max_validation_cells:g}" if self.max_validation_cells else ""
        return f"--objective {self.objective} --folds {self.folds}{sample}"


class Suits(BaseModel):
    """The datasets on which a model is worth its time."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    text: bool | None = None
    label_names: bool = False
    """Whether the dataset must have those."""
    max_rows: Bound = math.inf
    min_rows_of_text: Bound = 0
    """Where there is text."""
    max_characters: Bound = math.inf
    """Of all the training texts."""
    min_work: Bound = 0
    max_work: Bound = math.inf
    """Training rows × labels."""

    def __call__(self, n_rows: int, n_labels: int, n_characters: int = 0, *, is_sparse: bool) -> bool:
        return (
            self.text in (None, is_sparse)
            and is_sparse * self.min_rows_of_text <= n_rows <= self.max_rows
            and n_characters <= self.max_characters
            and self.min_work < n_rows * n_labels <= self.max_work
        )


class Variant(BaseModel):
    """A model under another name, with other domains for some of its hyperparameters."""

    model_config = ConfigDict(extra="allow", frozen=True)

    model: str
    __pydantic_extra__: Parameters = Field(init=False)

    @property
    def parameters(self) -> Parameters:
        return self.__pydantic_extra__


class Space(Protocol):
    description: str = ""
    extends: str | None = None
    """A preset, whose keys `load_space` has taken over."""
    datasets: list[str | dict[str, Any]] = []
    models: list[str] = []
    variants: dict[str, Variant] = {}
    sweep: dict[str, Annotated[list[Value], Field(min_length=1)]] = {}
    """Each model is tuned at each value of these hyperparameters, one at a time."""
    metrics: list[str] = []
    suits: dict[str, Suits] = {}
    """By model. Models that are asked for by name run anyway."""
    folds_suit: Suits | None = None
    """The datasets on which `folds` are worth their time. `--folds` holds on all."""
    objective: GivenObjective = "map"
    objective_for_one_path: GivenObjective | None = None
    """It replaces `objective` on a table in which each row has one path. `--objective` holds on all."""
    time_budget: float | None = Field(default=None, gt=0)
    """In seconds."""
    trials: int = Field(default=16, ge=1)
    max_work: float | None = Field(default=None, gt=0)
    """Fewer trials where trials × training rows × labels is larger than this, but all those that `start` gives."""
    seeds: int = Field(default=3, ge=0)
    parameters: Parameters = {}
    """For every model that has a hyperparameter of that name."""
    for_text: Parameters = {}
    """These replace them on a dataset with text."""
    for_much_text: Parameters = {}
    """These replace all other domains where the training texts have more than 20 million characters."""
    per_model: dict[str, Parameters] = {}
    """A key may name several models: `mbm, mbm-t`."""
    per_setting: dict[str, dict[str, Parameters]] = {}
    """By dataset, then by model."""
    decided: dict[str, dict[str, str]] = {}
    """Likewise: the thresholds and the calibration that a search chose for a fixed configuration, packed."""

    @property
    def protocol(self) -> Protocol:
        rules = {name: getattr(self, name) for name in Protocol.model_fields}
        if self.method == "auto" and "rungs" not in self.model_fields_set:
            rules["rungs"] = [epoch for epoch in AUTO_RUNGS if epoch <= 0.6 * self.max_epochs]
        return Protocol(**rules)

    @property
    def bases(self) -> dict[str, str]:
        """The model of each variant."""
        return {name: variant.model for name, variant in self.variants.items()}

    def sections_of(self, dataset: str, model: str) -> Parameters:
        """What `per_model` and then `per_setting` say of this model."""
        sections = [section for key, section in self.per_model.items() if model in split_names(key)]
        sections.append(self.of_setting(dataset, model) or {})
        return {name: domain for section in sections for name, domain in section.items()}

    def of_setting(self, dataset: str, model: str) -> Parameters | None:
        return self.per_setting.get(dataset, {}).get(model)

    def covers(self, dataset: str, model: str, parent: str | None = None) -> bool:
        """A list of fixed configurations covers only the settings that it lists, and the models derived from those."""
        is_listed = not self.per_setting.get(dataset, {}).keys().isdisjoint({model, parent})
        return self.method != "fixed" or not self.per_setting or is_listed


def start_configuration(parameters: Parameters, trial: int = 0) -> Configuration:
    return {name: domain.start_of(trial) for name, domain in parameters.items()}


def n_starts(parameters: Parameters) -> int:
    """How many of a study's trials are given by the space, not sampled."""
    return max([1, *(len(domain.starts) for domain in parameters.values())])


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.yaml"))


def load_preset(name: str) -> Space:
    if name not in preset_names():
        raise InputError(f"unknown preset {name!r}; choose from {', '.join(preset_names())}")
    return load_space(PRESETS / f"{name}.yaml")


def load_space(path: Path) -> Space:
    content = followed(read_yaml(path), path.parent)
    space = parse_space(content, path)
    if space.extends is None:
        return space
    if space.extends not in preset_names():
        raise InputError(f"{path}: extends: unknown preset {space.extends!r}; choose from {', '.join(preset_names())}")
    return parse_space(extended(read_yaml(PRESETS / f"{space.extends}.yaml"), content), path)


def parse_space(content: dict[str, Any], place: object) -> Space:
    try:
        return Space.model_validate(content)
    except ValidationError as error:
        raise explain(error, place) from error


def extended(preset: Content, own: Content) -> Content:
    """Sections are merged by hyperparameter. What the file says of one also replaces the preset's narrower sections."""
    inherited = {key: value for key, value in preset.items() if key not in map(SET_ASIDE_BY.get, own)}
    merged = inherited | own
    for key in "variants", "suits":
        merged[key] = preset.get(key, {}) | own.get(key, {})
    for_all = own.get("parameters", {})
    for key in _SHARED:
        merged[key] = _without(preset.get(key, {}), for_all) | own.get(key, {})

    own_by_model = _by_model(own.get("per_model", {}))
    by_model = {name: _without(section, for_all) for name, section in _by_model(preset.get("per_model", {})).items()}
    merged["per_model"] = _merged(by_model, own_by_model)
    by_dataset = {
        dataset: {name: _without(section, for_all | own_by_model.get(name, {})) for name, section in sections.items()}
        for dataset, sections in preset.get("per_setting", {}).items()
    }
    for dataset, sections in own.get("per_setting", {}).items():
        by_dataset[dataset] = _merged(by_dataset.get(dataset, {}), sections)
    return merged | {"per_setting": by_dataset}


def _without(section: Content, names: Content) -> Content:
    return {name: domain for name, domain in section.items() if name not in names}


def _merged(first: Content, second: Content) -> Content:
    return {name: first.get(name, {}) | second.get(name, {}) for name in first | second}


def _by_model(per_model: Content) -> Content:
    """With one model to a key."""
    sections: Content = {}
    for key, section in per_model.items():
        sections = _merged(sections, dict.fromkeys(split_names(key), section))
    return sections
