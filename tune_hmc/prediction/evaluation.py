"""A predictor on labelled rows: its metrics, and how it fares on each row, label and level."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from tune_hmc.data.dataset import Split
from tune_hmc.data.taxonomy import Taxonomy
from tune_hmc.metrics.by_label import level_errors, rare_label_metrics
from tune_hmc.prediction.judging import Judged, JudgedElsewhere
from tune_hmc.prediction.predictor import Predictor
from tune_hmc.prediction.probabilities import Array
from tune_hmc.prediction.promises import acceptance


@dataclass(frozen=True)
class Evaluation:
    metrics: dict[str, float]
    labels: pd.DataFrame
    levels: pd.DataFrame
    unknown_labels: dict[str, int]
    """The rows' labels that the predictor lacks, with their numbers of rows. Each is a miss."""
    rows: int
    answers: pd.DataFrame
    """Each row's truth, prediction and confidence, with the surest mistakes first."""
    acceptance: pd.DataFrame
    seen_rows: int
    """How many more were left out, since the predictor was trained on them."""
    right: pd.DataFrame
    """The share of rows that are right down to each level, with its 95% interval."""


def evaluate(predictor: Predictor, rows: Split, taxonomy: Taxonomy, seen_rows: int = 0) -> Evaluation:
    """`taxonomy` is that of the rows: the predictor's, with any further labels that they have."""
    judged = JudgedElsewhere.of(predictor, rows, taxonomy, list(predictor.taxonomy.labels))
    metrics = judged.metrics()
    if frequencies := predictor.manifest.members[0].label_frequencies:
        shares = torch.zeros(len(taxonomy)).index_copy_(0, torch.from_numpy(judged.places), torch.tensor(frequencies))
        metrics |= rare_label_metrics(judged.beside_truth(judged.scored), shares)
    labels = judged.by_label()
    ends = Counter(taxonomy.labels[label] for label in taxonomy.deepest(rows.labels).indices)
    return Evaluation(
        metrics,
        labels,
        level_errors(labels),
        unknown_labels={name: count for name, count in ends.most_common() if name not in predictor.taxonomy.index},
        rows=len(rows),
        answers=_by_row(judged, rows.id_column(predictor.manifest.columns)),
        acceptance=acceptance(predictor.rules, judged.answers),
        seen_rows=seen_rows,
        right=judged.answers.right_by_level(taxonomy),
    )


def named(sets: sparse.csr_array, taxonomy: Taxonomy) -> list[list[str]]:
    names = np.array(taxonomy.labels, object)[sets.sorted_indices().indices]
    return [list(row) for row in np.split(names, sets.indptr[1:-1])]


def _by_row(judged: Judged, ids: tuple[str, Array]) -> pd.DataFrame:
    rules = judged.rules
    answers = judged.answers
    frame = pd.DataFrame(
        {
            "truth": named(answers.truth, judged.taxonomy),
            "prediction": named(answers.predicted, judged.taxonomy),
            "confidence": rules.confidence(answers.support) if rules.decisions.confidence else np.nan,
            "right": answers.is_right,
        }
    )
    frame.insert(0, *ids, allow_duplicates=True)
    return frame.iloc[np.lexsort([-answers.support, answers.is_right])].reset_index(drop=True)
