"""A predictor on a labelled file: its metrics, and how it fares on each label and level."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
import torch

from tune_hmc.metrics.by_label import level_errors
from tune_hmc.metrics.coherence import Hierarchy
from tune_hmc.metrics.rare_labels import rare_label_metrics
from tune_hmc.prediction.judging import judge
from tune_hmc.readers.labelled_rows import read_labelled_rows

if TYPE_CHECKING:
    from tune_hmc.prediction.predictor import Predictor


@dataclass(frozen=True)
class Evaluation:
    metrics: dict[str, float]
    labels: pd.DataFrame
    levels: pd.DataFrame
    unknown_labels: dict[str, int]
    """The file's labels that the predictor lacks, with their numbers of rows. Their known ancestors still count."""
    rows: int


def evaluate_file(predictor: "Predictor", path: Path, label_column: str | None = None) -> Evaluation:
    manifest, taxonomy = predictor.manifest, predictor.taxonomy
    split, unknown = read_labelled_rows(path, manifest.columns, taxonomy, label_column)
    chunks, hierarchy = predictor.scored(split), Hierarchy(taxonomy)
    metrics = judge(chunks, predictor.meaning, hierarchy, manifest.threshold, manifest.decisions)
    if frequencies := manifest.members[0].label_frequencies:
        metrics |= rare_label_metrics(chunks, torch.tensor(frequencies))
    labels = predictor.label_errors(chunks, split.labels)
    return Evaluation(metrics, labels, level_errors(labels), unknown, len(split))
