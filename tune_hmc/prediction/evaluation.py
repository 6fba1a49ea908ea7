"""A predictor on labelled rows: its metrics, and how it fares on each row, label and level."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from tune_hmc.data.dataset import Split
from tune_hmc.data.taxonomy import Taxonomy
from tune_hmc.learners.device import CPU
from tune_hmc.learners.examples import Truth
from tune_hmc.learners.scored import Scored
from tune_hmc.metrics.by_label import label_errors, level_errors, rare_label_metrics
from tune_hmc.metrics.coherence import Hierarchy
from tune_hmc.prediction.judging import Answers, judge
from tune_hmc.prediction.predictor import Predictor
from tune_hmc.prediction.rules import Rules


@dataclass(frozen=True)
class Evaluation:
    metrics: dict[str, float]
    labels: pd.DataFrame
    levels: pd.DataFrame
    unknown_labels: dict[str, int]
    """The rows' labels that the predictor lacks, with their numbers of rows. Their known ancestors still count."""
    rows: int
    answers: pd.DataFrame
    """Each row's truth, prediction and confidence, with the surest mistakes first."""
    acceptance: pd.DataFrame
    seen_rows: int
    """How many more were left out, since the predictor was trained on them."""


def scored(predictor: Predictor, split: Split) -> Scored:
    """Its raw scores beside the truth, as the metrics take them."""
    chunks = map(torch.from_numpy, predictor.raw_chunks(split.features))
    return Scored.of_chunks(chunks, Truth(split.labels, CPU), predictor.rules.meaning)


def evaluate(predictor: Predictor, split: Split, unknown_labels: dict[str, int], seen_rows: int = 0) -> Evaluation:
    chunks = scored(predictor, split)
    rules = predictor.rules
    metrics = judge(chunks, rules, Hierarchy(predictor.taxonomy))
    if frequencies := predictor.manifest.members[0].label_frequencies:
        metrics |= rare_label_metrics(chunks, torch.tensor(frequencies))
    answers = Answers.of(rules, chunks)
    labels = label_errors(chunks, answers.predicted, answers.truth, predictor.taxonomy)
    by_row = _by_row(predictor, split, answers)
    accepted = acceptance(rules, answers)
    return Evaluation(metrics, labels, level_errors(labels), unknown_labels, len(split), by_row, accepted, seen_rows)


def acceptance(rules: Rules, answers: Answers) -> pd.DataFrame:
    """For each accuracy that validation has promised: how many of these rows are accepted, and how many are right.

    Its first line accepts every row. All but the confidence are in percent.
    """
    is_right = answers.is_right
    lines = [(np.nan, 0.0, 100.0, 100 * is_right.mean())]
    confidence = rules.confidence(answers.support) if rules.decisions.acceptance else np.zeros(0)
    for promised, lowest in rules.decisions.acceptance:
        lowest = np.floor(1e4 * lowest) / 1e4  # as it is shown, so that a user who applies it gets these rows
        is_accepted = confidence >= lowest
        accuracy = 100 * is_right[is_accepted].mean() if is_accepted.any() else np.nan
        lines.append((100 * promised, lowest, 100 * is_accepted.mean(), accuracy))
    return pd.DataFrame(lines, columns=["promised", "min_confidence", "accepted", "accuracy"])


def named(sets: sparse.csr_array, taxonomy: Taxonomy) -> list[list[str]]:
    names = np.array(taxonomy.labels, object)[sets.sorted_indices().indices]
    return [list(row) for row in np.split(names, sets.indptr[1:-1])]


def _by_row(predictor: Predictor, split: Split, answers: Answers) -> pd.DataFrame:
    rules = predictor.rules
    schema = predictor.manifest.columns
    frame = pd.DataFrame(
        {
            "truth": named(answers.truth, rules.taxonomy),
            "prediction": named(answers.predicted, rules.taxonomy),
            "confidence": rules.confidence(answers.support) if rules.decisions.confidence else np.nan,
            "right": answers.is_right,
        }
    )
    frame.insert(0, *split.id_column(schema), allow_duplicates=True)
    return frame.iloc[np.lexsort([-answers.support, answers.is_right])].reset_index(drop=True)
