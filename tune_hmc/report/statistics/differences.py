"""How far each model is from the control on one dataset, with an interval that covers the test rows and the seeds."""

from collections.abc import Iterable, Sequence
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

from tune_hmc.data.taxonomy import Indices
from tune_hmc.report.results import Results
from tune_hmc.report.statistics.significance import ALPHA
from tune_hmc.runs.entries import EnsembleEntry, FinalEntry
from tune_hmc.runs.packing import DIGESTS, GROUPS, unpacked

COLUMNS = ["dataset", "model", "control", "metric", "difference", "low", "high"]
Scores = NDArray[np.float64]  # [seeds, rows]
Tested = Sequence[FinalEntry | EnsembleEntry]


def differences(results: Results, control: str, metrics: Iterable[str]) -> pd.DataFrame:
    found = [
        (dataset, model, control, metric, *gap)
        for dataset, metric, model in product(results.datasets, metrics, results.models)
        if model != control and (gap := difference(results, dataset, model, control, metric))
    ]
    return pd.DataFrame(found, columns=COLUMNS)


def difference(results: Results, dataset: str, model: str, control: str, metric: str) -> tuple[float, ...] | None:
    settings = results.record.settings
    if (dataset, model) not in settings or (dataset, control) not in settings:
        return None
    return gap_between(settings[dataset, model].results, settings[dataset, control].results, metric)


def gap_between(our_runs: Tested, their_runs: Tested, metric: str) -> tuple[float, ...] | None:
    """With the ends of its interval. None unless all the runs have kept their scores by row."""
    ours, theirs = _by_row(our_runs, metric), _by_row(their_runs, metric)
    if ours is None or theirs is None:
        return None
    is_scored = ~np.isnan(np.vstack([ours, theirs])).any(0)  # a ranking metric leaves out the rows without a leaf
    stored = our_runs[0].by_row.get(GROUPS)
    groups = (unpacked(stored, DIGESTS) if stored else np.arange(ours.shape[1]))[is_scored]
    if len(set(groups)) < 2:
        return None
    gap = _mean(our_runs, metric) - _mean(their_runs, metric)
    margin = half_width(*(_by_group(scores[:, is_scored], groups) for scores in (ours, theirs)))
    return gap, gap - margin, gap + margin


def _by_group(scores: Scores, groups: Indices) -> Scores:
    """With the same means. Variants are right or wrong together, so it is the groups that are independent."""
    means = scores.mean(1, keepdims=True)
    sums = pd.DataFrame((scores - means).T).groupby(groups).sum().to_numpy().T
    return np.asarray(means + sums * sums.shape[1] / len(groups))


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


def _by_row(runs: Tested, metric: str) -> Scores | None:
    kept = [run.by_row.get("h_f1" if metric == "micro_f1" else metric) for run in runs]
    if not kept or not all(kept):
        return None
    return np.stack([unpacked(text or "") for text in kept])


def _mean(runs: Tested, metric: str) -> float:
    """From the exact metrics, since the rows' figures are rounded."""
    return float(np.mean([run.metrics[metric] for run in runs]))
