"""A predictor on labelled rows: its metrics, and how it fares on each label and level."""

from dataclasses import dataclass

import pandas as pd
import torch
from scipy import sparse

from tune_hmc.data.dataset import Split
from tune_hmc.metrics.by_label import label_errors, level_errors
from tune_hmc.metrics.coherence import Hierarchy
from tune_hmc.metrics.precision import Chunks
from tune_hmc.metrics.rare_labels import rare_label_metrics
from tune_hmc.prediction.judging import judge
from tune_hmc.prediction.predictor import Predictor


@dataclass(frozen=True)
class Evaluation:
    metrics: dict[str, float]
    labels: pd.DataFrame
    levels: pd.DataFrame
    unknown_labels: dict[str, int]
    """The rows' labels that the predictor lacks, with their numbers of rows. Their known ancestors still count."""
    rows: int


def evaluate(predictor: Predictor, split: Split, unknown_labels: dict[str, int]) -> Evaluation:
    manifest, chunks = predictor.manifest, predictor.scored(split)
    metrics = judge(chunks, predictor.meaning, Hierarchy(predictor.taxonomy), manifest.threshold, manifest.decisions)
    if frequencies := manifest.members[0].label_frequencies:
        metrics |= rare_label_metrics(chunks, torch.tensor(frequencies))
    labels = errors_by_label(predictor, chunks, split.labels)
    return Evaluation(metrics, labels, level_errors(labels), unknown_labels, len(split))


def errors_by_label(predictor: Predictor, raw_scores: Chunks, truth: sparse.csr_array) -> pd.DataFrame:
    """Without a threshold, no label is predicted."""
    predicted = sparse.csr_array(truth.shape, dtype=bool)
    if predictor.manifest.threshold is not None:
        parts = [sparse.csr_array(predictor.chosen(scores.cpu()).numpy()) for scores, _ in raw_scores]
        predicted = sparse.vstack(parts, "csr")
    return label_errors(raw_scores, predicted, truth, predictor.taxonomy)
