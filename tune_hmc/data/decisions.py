"""What is chosen on validation for a predictor. The record and `predictor.json` both store these fields."""

from pydantic import BaseModel, Field

from tune_hmc.spaces.space import Objective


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
    ends_at_leaves: bool = False
    """Whether that path goes down to a leaf, unless a caller asks otherwise."""
    stops: list[int] = []
    """The labels above the leaves at which a path may end too. With these, the likeliest whole path is given."""
    objective: Objective = "map"
    may_favour_rare_labels: bool = False
    """The thresholds were chosen for these two, as a refit's will be."""
    unfinished_factor: float = 1.0
    """By which the support of a label set is lowered if it has no leaf."""
    confidence: Calibration | None = None
    """From the log-odds of a label set's support to those of its being right."""
    acceptance: list[tuple[float, float]] = []
    """Accuracies, each with the lowest confidence from which on it is promised."""
