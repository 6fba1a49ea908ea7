"""How sure a lead is, in words. Each verdict names the test that it rests on, and a pair of models gets only one."""

from collections.abc import Collection, Iterator

import pandas as pd

from tune_hmc.report.glossary import title, titles
from tune_hmc.report.statistics.significance import ALPHA, Comparison
from tune_hmc.report.tables.table import p_value
from tune_hmc.support.formatting import counted

MAX_NAMED = 8
BY_INTERVALS = "This rests on 95% intervals over the test rows and the seeds."


def verdict(comparison: Comparison, differences: pd.DataFrame) -> list[str]:
    by_dataset = list(_by_dataset(differences[differences["metric"] == comparison.metric.key]))
    by_dataset += [BY_INTERVALS] if by_dataset else []
    if comparison.n_datasets == 1 or comparison.n_models == 1:
        return by_dataset or comparison.limits()
    if not comparison.has_enough_datasets:
        reason = f"{counted(comparison.n_datasets, 'dataset')} are too few, as a test between two models needs six"
        return [f"No lead is established across datasets: {reason}.", *by_dataset]
    leader = comparison.leaders[0]
    is_clear = all(comparison.is_ahead(leader, model) for model in comparison.table if model != leader)
    models = dict.fromkeys(model for model in (leader, comparison.control) if model in comparison.table)
    return [
        f"The lead is {'' if is_clear else 'not '}established.",
        *(_against_the_rest(comparison, model) for model in models),
        _basis(comparison),
        *comparison.limits(),
    ]


def _by_dataset(differences: pd.DataFrame) -> Iterator[str]:
    for dataset, found in differences.groupby("dataset", sort=False):
        is_above = found["low"] > 0
        is_below = found["high"] < 0
        verdicts = {
            "clearly below": is_above,
            "clearly above": is_below,
            "not clearly apart from": ~(is_above | is_below),
        }
        findings = [f"{words} {_named(found['model'][holds])}" for words, holds in verdicts.items() if holds.any()]
        yield f"On {dataset}, {title(found['control'].iloc[0])} is {'; '.join(findings)}."


def _named(models: Collection[str]) -> str:
    return titles(models) if len(models) <= MAX_NAMED else counted(len(models), "model")


def _against_the_rest(comparison: Comparison, model: str, others: list[str] | None = None) -> str:
    by_standing: dict[str, list[str]] = {}
    for other in others or comparison.average_ranks.index.drop(model):
        by_standing.setdefault(comparison.standing(model, other), []).append(other)
    return f"{title(model)} is {'; '.join(f'{words} {_named(models)}' for words, models in by_standing.items())}."


def _basis(comparison: Comparison) -> str:
    overall = "Friedman's test" if comparison.n_models > 2 else "the sign test"
    p = f"p = {p_value(comparison.friedman_p or 0)}"
    if not comparison.ranks_differ:
        return f"This rests on {overall}, by which the ranks do not differ ({p})."
    return f"This rests on Wilcoxon's test over the datasets with Holm's correction, after {overall} ({p})."


def against_the_diagram(comparison: Comparison) -> str | None:
    """The verdict on the control's pairs, where a reader would take another from the bars."""
    control = comparison.control
    if not (comparison.ranks_differ and comparison.has_enough_datasets and control in comparison.table):
        return None
    adjusted = comparison.holm_p(control).items()
    if not (models := [m for m, p in adjusted if (p < ALPHA) != (comparison.nemenyi_p(control, m) < ALPHA)]):
        return None
    return (
        f"In {comparison.metric.title}, {_against_the_rest(comparison, control, models)} That is by Wilcoxon's test "
        "with Holm's correction, which looks at the two models' own scores. The bars suggest otherwise, because "
        "Nemenyi's test compares average ranks, and those depend on which other models took part."
    )
