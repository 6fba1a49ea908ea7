"""Comparing models over datasets, after Demšar (JMLR 2006)."""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from tune_hmc.report.glossary import title, titles
from tune_hmc.runs.columns import Metric
from tune_hmc.support.formatting import counted

ALPHA = 0.05
MAX_EXACT_DATASETS = 200


@dataclass(frozen=True)
class Comparison:
    metric: Metric
    table: pd.DataFrame
    """Datasets × models, without a gap; higher is better."""
    notes: list[str]
    control: str = ""

    @classmethod
    def of(cls, metric: Metric, means: pd.DataFrame) -> "Comparison":
        """Ranks need every model on every dataset. Keep the block with most cells, and say what that leaves out."""
        known = means.notna()
        candidates = {tuple(known.columns[row]) for row in known.to_numpy() if row.any()}
        candidates |= {tuple(model for model in a if model in b) for a in candidates for b in candidates}

        def merit(models: tuple[str, ...]) -> tuple[Any, ...]:
            return len(models) > 1, len(models) * known[list(models)].all(axis=1).sum(), len(models), models

        table = means[list(max(candidates, key=merit))].dropna()
        notes = [
            f"{title(model)} is left out of the {metric.title} ranks and tests: it has no result on "
            f"{', '.join(table.index[~known.loc[table.index, model]])}."
            for model in means.columns.difference(table.columns, sort=False)
        ] + [
            f"{dataset} is left out of the {metric.title} ranks and tests: it has no result for "
            f"{titles(table.columns[~known.loc[dataset, table.columns]])}."
            for dataset in means.index.difference(table.index, sort=False)
        ]
        # Rounded, so that means which differ by floating-point noise alone still tie.
        return cls(metric, (-table if metric.lower_is_better else table).round(10), notes)

    @property
    def n_datasets(self) -> int:
        return len(self.table)

    @property
    def n_models(self) -> int:
        return len(self.table.columns)

    @cached_property
    def average_ranks(self) -> pd.Series:
        """Best first."""
        return self.table.rank(axis=1, ascending=False).mean().sort_values(kind="stable")

    @property
    def leaders(self) -> list[str]:
        return list(self.average_ranks.index[np.isclose(self.average_ranks, self.average_ranks.min())])

    @property
    def means(self) -> pd.Series:
        """In the metric's own units."""
        return self.table.mean() * (-1 if self.metric.lower_is_better else 1)

    @property
    def wins(self) -> pd.Series:
        """The datasets on which a model alone is the best."""
        is_best = self.table.eq(self.table.max(axis=1), axis=0)
        return is_best[is_best.sum(axis=1) == 1].sum()

    @property
    def has_enough_datasets(self) -> bool:
        """For a two-sided Wilcoxon test to be able to reject."""
        return 2.0 ** (1 - self.n_datasets) < ALPHA

    def adjusted_p(self, a: str, b: str) -> float:
        """The one p-value that a pair is judged by: Holm's among the control's pairs, or the better-ranked model's."""
        first, second = sorted(
            (a, b), key=lambda model: (model != self.control, self.average_ranks.index.get_loc(model))
        )
        return self.holm_p(first)[second]

    def is_ahead(self, a: str, b: str) -> bool:
        """Significantly. Every verdict over datasets is this one."""
        if a == b or not self.ranks_differ:
            return False
        return self.adjusted_p(a, b) < ALPHA and self.wilcoxon_p(a, b, one_sided=True) < 0.5

    def standing(self, a: str, b: str) -> str:
        if self.is_ahead(a, b):
            return "significantly ahead of"
        return "significantly behind" if self.is_ahead(b, a) else "not significantly different from"

    @cached_property
    def friedman_p(self) -> float | None:
        """With the correction for ties. For two models, it is the exact sign test."""
        if self.n_models < 2 or self.n_datasets < 2:
            return None
        deviations = self.table.rank(axis=1).to_numpy() - (self.n_models + 1) / 2
        if not deviations.any():
            return 1.0
        if self.n_models == 2:
            return float(stats.binomtest(int((deviations[:, 0] > 0).sum()), np.count_nonzero(deviations[:, 0])).pvalue)
        statistic = (self.n_models - 1) * np.square(deviations.sum(axis=0)).sum() / np.square(deviations).sum()
        return float(stats.chi2.sf(statistic, self.n_models - 1))

    @property
    def ranks_differ(self) -> bool:
        return self.friedman_p is not None and self.friedman_p < ALPHA

    @property
    def _rank_error(self) -> float:
        return math.sqrt(self.n_models * (self.n_models + 1) / (12 * self.n_datasets))

    @property
    def critical_difference(self) -> float | None:
        """Nemenyi's: average ranks that are further apart differ."""
        return None if self.friedman_p is None else _range_quantile(self.n_models) * self._rank_error

    def groups(self) -> list[list[str]]:
        """The longest runs of models, by rank, of which no two differ. Unless Friedman's test rejects, none do."""
        ranks = self.average_ranks
        limit = self.critical_difference
        if limit is None:
            return []
        limit = limit if self.ranks_differ else math.inf
        runs = [list(ranks.index[(ranks >= rank) & (ranks - rank <= limit)]) for rank in ranks.unique()]
        longest = [run for number, run in enumerate(runs) if not number or run[-1] != runs[number - 1][-1]]
        return [run for run in longest if len(run) > 1]

    def nemenyi_p(self, a: str, b: str) -> float:
        gap = abs(self.average_ranks[a] - self.average_ranks[b])
        return _range_tail(round(gap / self._rank_error, 9), self.n_models)

    @cached_property
    def _one_sided(self) -> dict[tuple[str, str], float]:
        return {(a, b): _wilcoxon_greater(self.table[a] - self.table[b]) for a, b in permutations(self.table, 2)}

    def wilcoxon_p(self, a: str, b: str, *, one_sided: bool = False) -> float:
        """Uncorrected. The one-sided alternative is that `a` is better."""
        return self._one_sided[a, b] if one_sided else min(1.0, 2 * min(self._one_sided[a, b], self._one_sided[b, a]))

    def holm_p(self, control: str) -> dict[str, float]:
        """Two-sided Wilcoxon tests of one model against each other one, with Holm's correction."""
        raw = sorted((self.wilcoxon_p(control, model), model) for model in self.table if model != control)
        adjusted = np.maximum.accumulate([min(1.0, (len(raw) - step) * p) for step, (p, _) in enumerate(raw)])
        return {model: float(p) for (_, model), p in zip(raw, adjusted, strict=True)}

    def limits(self) -> list[str]:
        """What these tests could not have found, whatever the scores."""
        if self.critical_difference is None:
            return [f"No test of significance was made: it takes two {'models' if self.n_models < 2 else 'datasets'}."]
        smallest_p = 2.0 ** (1 - self.n_datasets)
        is_powerless = {
            "Nemenyi": self.critical_difference >= self.n_models - 1 or (self.n_models == 2 and smallest_p >= ALPHA),
            "Wilcoxon (two-sided)": smallest_p >= ALPHA,
            "Wilcoxon with Holm's correction": smallest_p * (self.n_models - 1) >= ALPHA,
        }
        tests = "; ".join(test for test, powerless in is_powerless.items() if powerless)
        return [
            f"{counted(self.n_datasets, 'dataset')} are too few for these tests to reject anything: {tests}."
        ] * bool(tests)

    def summary(self) -> dict[str, Any]:
        is_tested = self.friedman_p is not None

        def pairwise(test: Any) -> dict[str, dict[str, float]]:
            return {a: {b: test(a, b) for b in self.table if b != a} for a in self.table} if is_tested else {}

        return {
            "datasets": list(self.table.index),
            "alpha": ALPHA,
            "average_ranks": self.average_ranks.to_dict(),
            "friedman_p": self.friedman_p,
            "critical_difference": self.critical_difference,
            "nemenyi_p": pairwise(self.nemenyi_p),
            "wilcoxon_p": pairwise(self.wilcoxon_p),
            "wilcoxon_one_sided_p": pairwise(lambda a, b: self.wilcoxon_p(a, b, one_sided=True)),
            "control": self.control,
            "holm_p": self.holm_p(self.control) if is_tested and self.control in self.table else {},
            "notes": self.notes + self.limits(),
        }


@cache
def _range_quantile(n_models: int) -> float:
    return float(stats.studentized_range.ppf(1 - ALPHA, n_models, np.inf))


@cache
def _range_tail(value: float, n_models: int) -> float:
    return float(stats.studentized_range.sf(value, n_models, np.inf))


def _wilcoxon_greater(differences: pd.Series) -> float:
    """The signed-rank test, exact also with ties, where SciPy turns to slow permutations. Zeros are dropped."""
    values = differences.round(9).to_numpy()
    values = values[values != 0]
    if len(values) > MAX_EXACT_DATASETS:
        return float(stats.wilcoxon(values, alternative="greater").pvalue)
    ranks = np.rint(2 * stats.rankdata(np.abs(values))).astype(int)  # doubled, since tied ranks end in a half
    chances = np.ones(1)
    for rank in ranks:
        chances = (np.pad(chances, (0, rank)) + np.pad(chances, (rank, 0))) / 2
    return min(1.0, float(chances[ranks[values > 0].sum() :].sum()))
