"""What a report says first: which model wins, by how much, whether that is significant, and what is missing."""

from collections import Counter

from tune_hmc.formatting import counted
from tune_hmc.report.results import Results
from tune_hmc.report.statistics.significance import ALPHA, Comparison
from tune_hmc.report.tables.search_tables import edge_table
from tune_hmc.report.tables.table import p_value
from tune_hmc.report.titles import title, titles


def answer(comparison: Comparison | None, control: str) -> list[str]:
    """A headline, then the sentences that back it."""
    if comparison is None:
        return [
            "There are no test results.",
            "No final run has finished; any scores below are from the validation split.",
        ]
    metric, table, leaders = comparison.metric.title, comparison.table, comparison.leaders
    where = counted(comparison.n_datasets, "dataset") if comparison.n_datasets > 1 else table.index[0]
    if comparison.n_models == 1:
        return [
            f"{title(leaders[0])} has a mean {metric} of {comparison.means.iloc[0]:.2f} on {where}.",
            *comparison.limits(),
        ]
    best, second = comparison.average_ranks.index[:2]
    means, ranks, wins = comparison.means, comparison.average_ranks, comparison.wins
    if len(leaders) > 1:
        sentences = [f"{titles(leaders)} tie for the best {'average rank by ' * (len(table) > 1)}{metric} on {where}."]
    elif comparison.n_datasets == 1:
        sentences = [
            f"{title(best)} has the best {metric} on {where}: {means[best]:.2f}.",
            f"{title(second)} comes second, with {means[second]:.2f}.",
        ]
    else:
        sentences = [
            f"{title(best)} has the best average rank by {metric}, and wins on {wins[best]} of {where}.",
            f"Its mean {metric} is {means[best]:.2f}, and its average rank {ranks[best]:.2f}. {title(second)} comes "
            f"second, with {means[second]:.2f} and {ranks[second]:.2f}.",
        ]
    if comparison.n_datasets > 1 and not comparison.has_enough_datasets:
        return [*sentences, f"No lead is established: {where} are too few, as a test between two models needs six."]
    return sentences + _significance(comparison, control) + comparison.limits()


def _significance(comparison: Comparison, control: str) -> list[str]:
    if comparison.friedman_p is None:
        return []
    overall = f"{'Friedman' if comparison.n_models > 2 else 'sign'} test, p = {p_value(comparison.friedman_p)}"
    if not comparison.ranks_differ:
        return [f"The ranks do not differ significantly ({overall})."]
    ranks, adjusted = comparison.average_ranks, comparison.holm_p(control)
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


def caveats(results: Results, comparisons: list[Comparison]) -> list[str]:
    notes = [f"{name} was left out: {reason}." for name, reason in results.record.meta.get("left_out", {}).items()]
    notes += [f"{name} has no result: {cause}" for name, cause in results.failures.items()]
    if unfinished := [setting.name for setting in results.settings if not setting.is_finished]:
        names = ", ".join(unfinished[:6]) + (", ..." if len(unfinished) > 6 else "")
        notes.append(f"The run is not finished. Still open: {counted(len(unfinished), 'setting')} ({names}).")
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
