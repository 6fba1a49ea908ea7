"""What a report says first: what won, by how much, how sure that is, and what is missing."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tune_hmc.readers.spec import is_own
from tune_hmc.report.glossary import title, titles
from tune_hmc.report.results import Results
from tune_hmc.report.statistics.differences import gap_between
from tune_hmc.report.statistics.significance import ALPHA, Comparison
from tune_hmc.report.statistics.studies import edges
from tune_hmc.report.sweeps import sweep_findings
from tune_hmc.report.tables.score_tables import interval_cell
from tune_hmc.report.tables.search_tables import edge_table
from tune_hmc.report.tables.table import p_value
from tune_hmc.report.verdicts import BY_INTERVALS, verdict
from tune_hmc.runs import served
from tune_hmc.runs.columns import Metric
from tune_hmc.runs.entries import EnsembleEntry, FinalEntry
from tune_hmc.support.formatting import counted, duration, failed_promises, how_often_right, span

MAX_NAMED = 6
USUAL_PROMISE = 95


@dataclass(frozen=True)
class Answer:
    headline: str
    parts: dict[str, list[str]]
    """Sentences, under their headings."""

    @property
    def paragraphs(self) -> list[str]:
        return [self.headline, *map(" ".join, self.parts.values())]

    def __str__(self) -> str:
        return " ".join(self.paragraphs)


def answer(results: Results, comparison: Comparison | None, differences: pd.DataFrame) -> Answer:
    missing = _missing(results, comparison)
    if comparison is None:
        missing.insert(0, "No final run has finished; any scores below are from the validation split.")
        standings, certainty = ["There are no test results."], list[str]()
    elif of_ensembles := _ensembles(results, comparison.metric):
        standings, certainty = of_ensembles
    else:
        standings, certainty = _standings(comparison), verdict(comparison, differences)
    right, promises = _in_use(results)
    parts = {
        "By level": right[1:],
        "The sweep": sweep_findings(results, comparison.metric, comparison.control) if comparison else [],
        "Promises": promises,
        "By how much": standings if right else standings[1:],
        "How sure": certainty + _unconverged(results),
        "What is missing": missing,
        "Budget": _budget(results),
    }
    return Answer((right or standings)[0], {heading: sentences for heading, sentences in parts.items() if sentences})


def _in_use(results: Results) -> tuple[list[str], list[str]]:
    """How often the predictor of a user's table is right, if that is all that the run is of; and what is promised."""
    usages = {name: found.job.usage for name in results.datasets if (found := served.shipped(results.record, name))}
    promises = [
        sentence
        for name, usage in usages.items()
        for sentence in failed_promises(usage.acceptance, f"Withdrawn for failing on the test split of {name}")
    ]
    if len(results.datasets) > 1 or not usages or results.compared:
        return [], promises if results.aims_at_ensembles else []
    ((name, usage),) = usages.items()
    entry = results.record.datasets[name]
    if not (usage.right and is_own(entry.source)):
        return [], promises
    kept = [line for line in usage.acceptance if not line["fails"] and line["accepted"]]
    promise = (
        "From a confidence of {min_confidence:g} on, {promised:g}% are promised to be right. That accepts "
        "{accepted:.0f}% of the test rows, of which {accuracy:.1f}% are right."
    )
    none = "No accuracy is promised: too few of the held-out rows were right to be sure of one."
    usual = max(kept, key=lambda line: (line["promised"] <= USUAL_PROMISE, line["promised"]), default=None)
    promises = [promise.format(**usual), *promises] if usual else promises or [none]
    return how_often_right(usage.right, f"the {entry.rows['test']:,} test rows of {name}"), promises


def _where(comparison: Comparison) -> str:
    return counted(comparison.n_datasets, "dataset") if comparison.n_datasets > 1 else str(comparison.table.index[0])


def _standings(comparison: Comparison) -> list[str]:
    metric = comparison.metric.title
    where = _where(comparison)
    means = comparison.means
    ranks = comparison.average_ranks
    best = ranks.index[0]
    is_single = comparison.n_datasets == 1
    if comparison.n_models == 1:
        return [f"{title(best)} has a mean {metric} of {means[best]:.2f} on {where}."]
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
            f"{second}, with a rank of {ranks.iloc[1]:.2f}"
            + (f" and a mean of {means[seconds[0]]:.2f}." if len(seconds) == 1 else "."),
        ]
    if (top := comparison.table.mean().idxmax()) not in comparison.leaders:
        sentences.append(f"{title(top)} has the best mean, {means[top]:.2f}.")
    return sentences


def _ensembles(results: Results, metric: Metric) -> tuple[list[str], list[str]] | None:
    """The standings and their certainty, if the search was for ensembles. Each stands beside its best single model."""
    pairs: dict[str, tuple[EnsembleEntry, list[FinalEntry]]] = {}
    for dataset in results.datasets if results.aims_at_ensembles else ():
        shipped = served.shipped(results.record, dataset)
        single = served.best_single(results.record, dataset)
        if shipped and single and isinstance(shipped.job, EnsembleEntry) and metric.key in shipped.job.metrics:
            pairs[dataset] = shipped.job, single.results
    if not pairs:
        return None
    means = results.grid(metric.key)
    scores = {name: (job.metrics[metric.key], means.at[name, runs[0].model]) for name, (job, runs) in pairs.items()}
    both = Comparison.of(metric, pd.DataFrame(scores, ["ensemble", "single"]).T)
    mean = f"{metric.title} of {both.means['ensemble']:.2f} on {_where(both)}"
    if len(pairs) == 1:
        ((job, runs),) = pairs.values()
        headline = f"The ensemble of {titles(job.weights)} has {'an' if mean[0] in 'AE' else 'a'} {mean}."
        lead = f"The best single model on validation, {title(runs[0].model)}, has {both.means['single']:.2f}."
    else:
        headline = f"The ensembles have a mean {mean}."
        lead = (
            f"The best single models on validation have {both.means['single']:.2f}. The ensemble is better on "
            f"{both.wins['ensemble']} of the {len(pairs)}."
        )
    if both.has_enough_datasets:
        p = both.wilcoxon_p("ensemble", "single")
        test = f"Wilcoxon's test over the datasets (p = {p_value(p)})"
        return [headline, lead], [f"The difference is {'' if p < ALPHA else 'not '}significant. This rests on {test}."]
    gaps = {name: gap_between([job], runs, metric.key) for name, (job, runs) in pairs.items()}
    intervals = [f"On {name}, the difference is {interval_cell(*gap).text}." for name, gap in gaps.items() if gap]
    return [headline, lead], [*intervals, BY_INTERVALS] if intervals else ["No test of significance was made."]


def _unconverged(results: Results) -> list[str]:
    if not (late := [setting.name for setting in results.settings if "epochs" in edges(setting)]):
        return []
    return [
        f"The winner was best at the last epoch in {counted(len(late), 'setting')} ({_some(late)}), so more training "
        "may change this. The same search takes a higher --max-epochs."
    ]


def _missing(results: Results, comparison: Comparison | None) -> list[str]:
    sentences = []
    if unfinished := [setting.name for setting in results.settings if not setting.is_finished]:
        share = f"{len(unfinished)} of {len(results.settings)} settings {'is' if len(unfinished) == 1 else 'are'}"
        sentences.append(f"The run is not finished: {share} still open ({_some(unfinished)}).")
    if failed := list(results.failures):
        sentences.append(f"Errors left {counted(len(failed), 'setting')} without a result ({_some(failed)}).")
    if left_out := list(results.record.run.left_out):
        sentences.append(f"The search left out {_some(left_out)}.")
    if comparison and comparison.notes:
        models = (title(model) for model in results.models if model not in comparison.table)
        datasets = (dataset for dataset in results.datasets if dataset not in comparison.table.index)
        sentences.append(f"For lack of results, the leaderboard leaves out {_some([*models, *datasets])}.")
    return sentences


def _some(names: list[str]) -> str:
    more = f" and {len(names) - MAX_NAMED} more" if len(names) > MAX_NAMED else ""
    return ", ".join(names[:MAX_NAMED]) + more


def _budget(results: Results) -> list[str]:
    settings = [setting for setting in results.settings if setting.results]
    if not settings:
        return []
    budget = span([len(setting.results) for setting in settings], "seed")
    n_trials = [len(setting.trials) for setting in settings if setting.entry.parameters]
    if any(n_trials):
        budget = f"{span(n_trials, 'trial')} and {budget}"
    seconds = sum(job.seconds for job in results.record.log)
    sentences = [f"The budget was {budget} per setting, and {duration(seconds)} of compute in all."]
    if results.aims_at_ensembles:
        sentences.append("Time went to what helped the ensemble, so this is no fair comparison of the single models.")
    return list(filter(None, [*sentences, results.record.run.bill]))


def caveats(results: Results, comparisons: list[Comparison]) -> list[str]:
    notes = [f"{name} was left out: {reason}." for name, reason in results.record.run.left_out.items()]
    if versions := results.left_out_versions:
        notes.append(f"Earlier versions are not shown: {', '.join(versions)}. Name them in `report --models`.")
    notes += [f"{name} has no result: {cause}" for name, cause in results.failures.items()]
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
