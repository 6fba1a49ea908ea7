from dataclasses import replace
from itertools import combinations
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import scikit_posthocs
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests

from tune_hmc.report.statistics.significance import Comparison
from tune_hmc.runs.columns import METRICS


@st.composite
def comparisons(draw, max_datasets=20):
    n_datasets, n_models = draw(st.integers(2, max_datasets)), draw(st.integers(3, 6))
    random = np.random.RandomState(draw(st.integers(0, 10**6)))
    scores = random.randint(0, 5, (n_datasets, n_models)) + np.arange(n_models) * draw(st.integers(0, 2))
    scores[0, :2] = 0, 1
    return Comparison.of(METRICS["map"], pd.DataFrame(scores, columns=list("abcdef"[:n_models]), dtype=float))


@given(comparisons())
def test_friedman_and_nemenyi(comparison):
    table = comparison.table
    assert comparison.friedman_p == pytest.approx(stats.friedmanchisquare(*table.T.to_numpy()).pvalue)
    expected = scikit_posthocs.posthoc_nemenyi_friedman(table)
    assert comparison.nemenyi_p("a", "c") == pytest.approx(expected.loc["a", "c"], abs=1e-6)


@given(comparisons(max_datasets=6))
def test_wilcoxon_with_ties_and_zeros(comparison):
    a, b = comparison.table["a"], comparison.table["b"]
    assert comparison.wilcoxon_p("a", "b") == pytest.approx(stats.wilcoxon(a, b).pvalue)
    assert comparison.wilcoxon_p("a", "b", one_sided=True) == pytest.approx(
        stats.wilcoxon(a, b, alternative="greater").pvalue
    )


@given(comparisons(max_datasets=9))
def test_holm(comparison):
    adjusted = comparison.holm_p("a")
    with mock.patch("gc.collect"):  # statsmodels calls it each time, which takes most of a second
        expected = multipletests([comparison.wilcoxon_p("a", model) for model in adjusted], method="holm")[1]
    assert list(adjusted.values()) == pytest.approx(expected)


@given(comparisons())
def test_two_models_share_a_bar_exactly_if_they_do_not_differ(comparison):
    for a, b in combinations(comparison.table, 2):
        differ = comparison.ranks_differ and comparison.nemenyi_p(a, b) < 0.05
        assert any(a in group and b in group for group in comparison.groups()) != differ


@given(comparisons(), st.sampled_from("abc"))
def test_a_pair_has_one_verdict_and_the_controls_is_that_of_its_table(comparison, control):
    comparison = replace(comparison, control=control)
    for a, b in combinations(comparison.table, 2):
        assert comparison.adjusted_p(a, b) == comparison.adjusted_p(b, a) >= comparison.wilcoxon_p(a, b)
        assert not (comparison.is_ahead(a, b) and comparison.is_ahead(b, a))
    for model, p in comparison.holm_p(control).items():
        is_apart = comparison.is_ahead(model, control) or comparison.is_ahead(control, model)
        assert is_apart == (comparison.ranks_differ and p < 0.05)


def test_missing_cells_are_named():
    means = pd.DataFrame(np.arange(16.0).reshape(4, 4), index=list("wxyz"), columns=list("abcd"))
    means.loc[["w", "x", "y"], "d"] = means.loc["w", "a"] = np.nan
    comparison = Comparison.of(METRICS["cv"], means)
    assert comparison.average_ranks.to_dict() == {"a": 1, "b": 2, "c": 3}
    assert comparison.notes == [
        "d is left out of the CV ranks and tests: it has no result on x, y.",
        "w is left out of the CV ranks and tests: it has no result for a.",
    ]
