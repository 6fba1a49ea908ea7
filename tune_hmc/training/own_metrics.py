"""A user's own metrics: `function(scores, truth, taxonomy)`, named as `FILE.py:function`."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tune_hmc.data.dataset import Dataset
from tune_hmc.data.decisions import Decisions
from tune_hmc.data.taxonomy import Taxonomy
from tune_hmc.learners.own_code import OwnCode, digest_of, module_of, place_of, read_code
from tune_hmc.learners.scored import Scored
from tune_hmc.metrics.coherence import Hierarchy
from tune_hmc.metrics.precision import Chunks
from tune_hmc.prediction.decisions import held_out_score
from tune_hmc.prediction.probabilities import Array
from tune_hmc.prediction.rules import Rules
from tune_hmc.runs.columns import KEYS, METRICS
from tune_hmc.runs.entries import FinalEntry, MetricEntry
from tune_hmc.runs.packing import FIGURES, packed
from tune_hmc.spaces.space import Objective
from tune_hmc.support.errors import InputError, first_line

TRIED_ROWS = 200
MAX_CELLS = 500_000_000


@dataclass(frozen=True)
class OwnMetric:
    name: str
    code: OwnCode = field(repr=False)

    @classmethod
    def read(cls, source: str) -> "OwnMetric":
        file, _, name = source.rpartition(":")
        if not file.endswith(".py"):
            raise InputError(f"unknown metric {source!r}; choose from {', '.join(METRICS)}, or give FILE.py:function")
        if name.lower() in (*KEYS, *METRICS):
            raise InputError(f"{source}: results.csv has a column {name.lower()!r} already; rename the function")
        metric = cls(name, read_code(Path(file).expanduser().resolve()))
        if not callable(getattr(module_of(metric.code), name, None)):
            raise InputError(f"{metric.code[0].path}: no function named {name!r}")
        return metric

    @property
    def function(self) -> Callable[..., Any]:
        function: Callable[..., Any] = getattr(module_of(self.code), self.name)
        return function

    @property
    def entry(self) -> MetricEntry:
        return MetricEntry(
            source=f"{self.code[0].path}:{self.name}",
            code=digest_of(self.code),
            lower_is_better=getattr(self.function, "lower_is_better", False),
        )

    def __call__(self, scores: Array, truth: Array, taxonomy: Taxonomy) -> Array:
        """A value for each row, or one number. It gets copies, which it may change."""
        try:
            values = np.asarray(self.function(scores.copy(), truth.copy(), taxonomy), np.float64)
        except Exception as error:
            place = place_of(error, self.code) or self.code[0].path
            raise InputError(
                f"{place}: {self.name}(scores, truth, taxonomy) failed: {type(error).__name__}: {first_line(error)}"
            ) from error
        if values.shape not in ((), (len(scores),)):
            raise InputError(
                f"{self.entry.source} must give one number, or one for each row; for {len(scores)} rows it gave the "
                f"shape {values.shape}"
            )
        if np.isnan(values).all() or np.isinf(values).any():
            raise InputError(f"{self.entry.source} gave no finite number; does it return its result?")
        return values

    def try_on(self, dataset: Dataset) -> None:
        """With random scores, for some training rows and one that has every label."""
        n_labels = len(dataset.taxonomy)
        if len(dataset.test) * n_labels > MAX_CELLS:
            raise InputError(
                f"{dataset.name}: {self.name} would get {len(dataset.test) * n_labels:,} scores at once; the limit for "
                f"a metric of your own is {MAX_CELLS:,}"
            )
        truth = np.vstack([dataset.train.labels[:TRIED_ROWS].toarray(), np.ones(n_labels, bool)])
        self(np.random.RandomState(0).rand(*truth.shape), truth, dataset.taxonomy)


def with_own_metrics(final: FinalEntry, metrics: Sequence[OwnMetric], scored: Chunks, rules: Rules) -> FinalEntry:
    """One that fails costs the final run only that value."""
    if not metrics:
        return final
    final = final.without_metrics(metric.name for metric in metrics)
    scores, truth = _whole(scored, rules)
    for metric in metrics:
        final.metric_code[metric.name] = metric.entry.code
        try:
            values = metric(scores, truth, rules.taxonomy)
        except InputError as error:
            warnings.warn(f"{error}. Mend it, and search again to fill in its column.", stacklevel=1)
            continue
        final.metrics[metric.name] = float(np.nanmean(values))
        if values.ndim and np.nanmax(np.abs(values)) <= np.finfo(FIGURES).max:
            final.by_row[metric.name] = packed(values)
    return final


def _whole(scored: Chunks, rules: Rules) -> tuple[Array, Array]:
    chunks = (rules.in_units(rules.decided(scores.cpu().numpy(), coherent=False)) for scores, _ in scored)
    return np.concatenate(list(chunks)), np.concatenate([truth.cpu().numpy() for _, truth in scored])


def scorer(
    objective: Objective, dataset: Dataset, hierarchy: Hierarchy, own: Sequence[OwnMetric]
) -> Callable[[Scored], float]:
    """What a search makes as high as it can."""
    if not (metric := next((metric for metric in own if metric.name == objective.lstrip("-")), None)):
        return lambda scored: held_out_score(objective, scored, dataset, hierarchy)

    def score(scored: Scored) -> float:
        values = metric(*_whole(scored, Rules(dataset.taxonomy, scored.meaning, None, Decisions())), dataset.taxonomy)
        return float(np.nanmean(-values if objective.startswith("-") else values))

    return score
