"""What a report says first: which model wins, by how much, whether that is significant, and what is missing."""

from collections import Counter

from tune_hmc.report.naming import title, titles
from tune_hmc.report.results import Results
from tune_hmc.report.search_tables import edge_table
from tune_hmc.report.significance import ALPHA, Comparison
from tune_hmc.report.tables import p_value
from tune_hmc.wording import counted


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
        mean = table.iloc[:, 0].mean() * (-1 if comparison.metric.lower_is_better else 1)
        return [f"{title(leaders[0])} has a mean {metric} of {mean:.2f} on {where}.", *comparison.limits()]
    if len(leaders) > 1:
        sentences = [f"{titles(leaders)} tie for the best {metric} on {where}."]
    else:
        best, second = comparison.average_ranks.index[:2]
        lead = table[best] - table[second]
        margin = f"{abs(lead.mean()):.2f} {'better' if lead.mean() >= 0 else 'worse'} than that of {title(second)}"
        sentences = [
            f"{title(best)} ranks first by {metric} on {where}.",
            f"Its {metric} is {margin}, which comes second."
            if comparison.n_datasets == 1
            else f"Its average rank is {comparison.average_ranks[best]:.2f}. Its mean {metric} is {margin}, "
            f"which comes second ({comparison.average_ranks[second]:.2f}); it is ahead on {(lead > 0).sum()} of them.",
        ]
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
    notes = [f"{name} was left out: {reason}." for name, reason in results.history.meta.get("left_out", {}).items()]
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
    return notes + [f"{entry.name}: {note}" for entry in results.history.datasets.values() for note in entry.notes]
