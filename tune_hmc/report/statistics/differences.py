"""How far each model is from the control on one dataset, with an interval that covers the test rows and the seeds."""

from collections.abc import Iterable
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

from tune_hmc.report.results import Results
from tune_hmc.report.statistics.significance import ALPHA
from tune_hmc.runs.packing import unpacked
from tune_hmc.runs.record import SettingRecord

COLUMNS = ["dataset", "model", "control", "metric", "difference", "low", "high"]
Scores = NDArray[np.float64]  # [seeds, rows]


def differences(results: Results, control: str, metrics: Iterable[str]) -> pd.DataFrame:
    found = [
        (dataset, model, control, metric, *gap)
        for dataset, metric, model in product(results.datasets, metrics, results.models)
        if model != control and (gap := difference(results, dataset, model, control, metric))
    ]
    return pd.DataFrame(found, columns=COLUMNS)


def difference(results: Results, dataset: str, model: str, control: str, metric: str) -> tuple[float, ...] | None:
    """With the ends of its interval. None unless both models' final runs have kept their scores by row."""
    settings = [results.record.settings.get((dataset, name)) for name in (model, control)]
    ours, theirs = (_by_row(setting, metric) if setting else None for setting in settings)
    if ours is None or theirs is None:
        return None
    is_scored = ~np.isnan(np.vstack([ours, theirs])).any(0)  # a ranking metric leaves out the rows without a leaf
    if is_scored.sum() < 2:
        return None
    means = [_mean(setting, metric) for setting in settings if setting]
    gap = means[0] - means[1]
    margin = half_width(ours[:, is_scored], theirs[:, is_scored])
    return gap, gap - margin, gap + margin


def half_width(ours: Scores, theirs: Scores) -> float:
    """Of a 95% interval of the difference between two means. Rows are paired, and each model has seeds of its own.

    A score is taken as a row's effect, plus a seed's, plus noise. The noise is already part of the variance over the
    rows, so it is taken out of the variance over the seeds. The degrees of freedom are Satterthwaite's.
    """
    n_rows = ours.shape[1]
    variance = (ours.mean(0) - theirs.mean(0)).var(ddof=1) / n_rows
    doubt = variance**2 / (n_rows - 1)
    for scores in (scores for scores in (ours, theirs) if len(scores) > 1):
        by_seed = scores.mean(1).var(ddof=1) / len(scores)
        noise = (scores - scores.mean(1, keepdims=True)).var(axis=0, ddof=1).mean() / scores.size
        variance += max(0.0, by_seed - noise)
        doubt += by_seed**2 / (len(scores) - 1)
    return float(stats.t.ppf(1 - ALPHA / 2, max(1.0, variance**2 / doubt)) * np.sqrt(variance)) if variance else 0.0


def _by_row(setting: SettingRecord, metric: str) -> Scores | None:
    kept = [final.by_row.get("h_f1" if metric == "micro_f1" else metric) for final in setting.results]
    if not kept or not all(kept):
        return None
    return np.stack([unpacked(text or "") for text in kept])


def _mean(setting: SettingRecord, metric: str) -> float:
    """From the exact metrics, since the rows' figures are rounded."""
    return float(np.mean([final.metrics[metric] for final in setting.results]))
