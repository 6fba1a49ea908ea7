"""What a report says first: which model wins, by how much, whether that is significant, and what is missing."""

from collections import Counter

import numpy as np
import pandas as pd

from tune_hmc.formatting import counted, duration, span
from tune_hmc.report.results import Results
from tune_hmc.report.statistics.significance import ALPHA, Comparison
from tune_hmc.report.tables.search_tables import edge_table
from tune_hmc.report.tables.table import p_value
from tune_hmc.report.titles import title, titles


def answer(results: Results, comparison: Comparison | None, control: str, differences: pd.DataFrame) -> list[str]:
    """A headline, then the sentences that back it."""
    if comparison is None:
        sentences = [
            "There are no test results.",
            "No final run has finished; any scores below are from the validation split.",
        ]
    elif comparison.n_models == 1:
        (model,) = comparison.leaders
        metric = comparison.metric.title
        mean = f"{title(model)} has a mean {metric} of {comparison.means.iloc[0]:.2f} on {_where(comparison)}."
        sentences = [mean, *comparison.limits()]
    else:
        sentences = _standings(comparison) + _verdict(comparison, control, differences)
    return [sentences[0], *_unfinished(results), *sentences[1:], *_budget(results)]


def _where(comparison: Comparison) -> str:
    return counted(comparison.n_datasets, "dataset") if comparison.n_datasets > 1 else str(comparison.table.index[0])


def _standings(comparison: Comparison) -> list[str]:
    metric = comparison.metric.title
    where = _where(comparison)
    means = comparison.means
    ranks = comparison.average_ranks
    best = ranks.index[0]
    is_single = comparison.n_datasets == 1
    if len(comparison.leaders) > 1:
        by = metric if is_single else f"average rank by {metric}"
        sentences = [f"{titles(comparison.leaders)} tie for the best {by} on {where}."]
    else:
        seconds = list(ranks.index[np.isclose(ranks, ranks.iloc[1])])
        second = f"{titles(seconds)} {'tie for' if len(seconds) > 1 else 'comes'} second"
        if is_single:
            return [
                f"{title(best)} has the best {metric} on {where}: {means[best]:.2f}.",
                f"{second}, with {means[seconds[0]]:.2f}.",
            ]
        sentences = [
            f"{title(best)} has the best average rank by {metric}, and wins on {comparison.wins[best]} of {where}.",
            f"Its average rank is {ranks[best]:.2f}, and its mean {metric} {means[best]:.2f}.",
            f"{second}, with a rank of {ranks.iloc[1]:.2f}.",
        ]
    if (top := comparison.table.mean().idxmax()) not in comparison.leaders:
        sentences.append(f"{title(top)} has the best mean, {means[top]:.2f}.")
    return sentences


def _verdict(comparison: Comparison, control: str, differences: pd.DataFrame) -> list[str]:
    by_dataset = _by_dataset(differences[differences["metric"] == comparison.metric.key])
    if comparison.n_datasets == 1:
        return by_dataset or comparison.limits()
    if not comparison.has_enough_datasets:
        reason = f"{_where(comparison)} are too few, as a test between two models needs six"
        return [f"No lead is established across datasets: {reason}.", *by_dataset]
    leader = comparison.leaders[0]
    rivals = comparison.average_ranks.index.difference([leader, *comparison.established_behind(leader)], sort=False)
    if len(rivals):
        lead = f"The lead is not established: {title(leader)} is not significantly ahead of {titles(rivals)}."
    else:
        lead = f"The lead is established: {title(leader)} is significantly ahead of every other model."
    return [lead, *_significance(comparison, control), *comparison.limits()]


def _by_dataset(differences: pd.DataFrame) -> list[str]:
    sentences = []
    for dataset, found in differences.groupby("dataset", sort=False):
        is_above = found["low"] > 0
        is_below = found["high"] < 0
        verdicts = {
            "clearly below": is_above,
            "clearly above": is_below,
            "not clearly apart from": ~(is_above | is_below),
        }
        findings = [f"{verdict} {titles(found['model'][holds])}" for verdict, holds in verdicts.items() if holds.any()]
        sentences.append(f"On {dataset}, {title(found['control'].iloc[0])} is {'; '.join(findings)}.")
    return sentences


def _unfinished(results: Results) -> list[str]:
    n_open = sum(not setting.is_finished for setting in results.settings)
    verb = "is" if n_open == 1 else "are"
    return (
        [f"The run is not finished: {n_open} of {len(results.settings)} settings {verb} still open."] if n_open else []
    )


def _budget(results: Results) -> list[str]:
    settings = [setting for setting in results.settings if setting.results]
    if not settings:
        return []
    trials = span([len(setting.trials) for setting in settings if setting.entry.parameters] or [0], "trial")
    seeds = span([len(setting.results) for setting in settings], "seed")
    seconds = sum(job.seconds for setting in results.settings for job in setting.jobs)
    budget = f"The budget was {trials} and {seeds} per setting, and {duration(seconds)} of compute in all."
    return list(filter(None, [budget, results.record.run.bill]))


def _significance(comparison: Comparison, control: str) -> list[str]:
    if comparison.friedman_p is None:
        return []
    overall = f"{'Friedman' if comparison.n_models > 2 else 'sign'} test, p = {p_value(comparison.friedman_p)}"
    if not comparison.ranks_differ:
        return [f"The ranks do not differ significantly ({overall})."]
    if control == comparison.leaders[0]:  # the sentence on the lead has named its equals
        behind = comparison.established_behind(control)
        ahead_of = f"By Wilcoxon's test with Holm's correction, {title(control)} is ahead of"
        return [f"The ranks differ ({overall}).", *([f"{ahead_of} {titles(behind)}."] if behind else [])]
    ranks = comparison.average_ranks
    adjusted = comparison.holm_p(control)
    verdicts: dict[str, list[str]] = {
        "significantly ahead of": [],
        "significantly behind": [],
        "not significantly different from": [],
    }
    ahead, behind, level = verdicts.values()
    for model in ranks.index.drop(control):
        is_better = comparison.wilcoxon_p(control, model, one_sided=True) < 0.5
        (level if adjusted[model] >= ALPHA else ahead if is_better else behind).append(model)
    findings = "; ".join(f"{verdict} {titles(models)}" for verdict, models in verdicts.items() if models)
    return [f"The ranks differ ({overall}). By Wilcoxon's test with Holm's correction, {title(control)} is {findings}."]


def disagreement(comparison: Comparison, control: str) -> str | None:
    """Where the diagram and the table of p-values seem to contradict each other."""
    if not (comparison.ranks_differ and comparison.has_enough_datasets and control in comparison.table):
        return None
    adjusted = comparison.holm_p(control).items()
    if not (models := [m for m, p in adjusted if (p < ALPHA) != (comparison.nemenyi_p(control, m) < ALPHA)]):
        return None
    return (
        f"In {comparison.metric.title}, the two tests disagree on whether {title(control)} differs from "
        f"{titles(models)}. Nemenyi's test, in the diagram, compares average ranks, which depend on all the other "
        "models. Wilcoxon's test looks only at the two models' scores, and Holm's correction makes it cautious. Take "
        "such a gap as doubtful; the leaderboard follows Wilcoxon's test."
    )


def caveats(results: Results, comparisons: list[Comparison]) -> list[str]:
    notes = [f"{name} was left out: {reason}." for name, reason in results.record.run.left_out.items()]
    if versions := results.left_out_versions:
        notes.append(f"Earlier versions are not shown: {', '.join(versions)}. Name them in `report --models`.")
    notes += [f"{name} has no result: {cause}" for name, cause in results.failures.items()]
    if unfinished := [setting.name for setting in results.settings if not setting.is_finished]:
        names = ", ".join(unfinished[:6]) + (", ..." if len(unfinished) > 6 else "")
        notes.append(f"Still open: {counted(len(unfinished), 'setting')} ({names}).")
    notes += [note for comparison in comparisons for note in comparison.notes]
    if edges := edge_table(results):
        notes.append(f"Some winners lie on the edge of their range: see “{edges.title}” below.")
    seeds = Counter(results.results.groupby(["dataset", "model"]).size())
    if len(seeds) > 1:
        shares = ", ".join(f"{count} with {counted(n_seeds, 'seed')}" for n_seeds, count in sorted(seeds.items()))
        notes.append(f"The settings have different numbers of results: {shares}.")
    if 1 in seeds:
        notes.append("A setting with a single result has no standard error.")
    return notes + [f"{entry.name}: {note}" for entry in results.record.datasets.values() for note in entry.notes]
