"""The models in one table, best first."""

import pandas as pd

from tune_hmc.formatting import counted, duration
from tune_hmc.report.glossary import METRIC_WORDS
from tune_hmc.report.models import about
from tune_hmc.report.results import Results
from tune_hmc.report.statistics.significance import Comparison
from tune_hmc.report.tables.table import NO_VALUE, Cell, ReportTable
from tune_hmc.report.titles import title


def leaderboard(results: Results, comparison: Comparison | None) -> ReportTable | None:
    if comparison is None:
        return None
    metric = comparison.metric
    models = list(comparison.average_ranks.index)
    leader = comparison.leaders[0]
    seconds = pd.Series(0.0, models)
    for setting in results.settings:
        if setting.entry.model in models and setting.entry.dataset in comparison.table.index:
            seconds[setting.entry.model] += sum(job.seconds for job in setting.jobs)
    behind = comparison.established_behind(leader)
    columns = {"mean": comparison.means, "average_rank": comparison.average_ranks, "wins": comparison.wins}
    data = pd.DataFrame(columns | {"seconds": seconds.where(seconds > 0)}).loc[models]
    data["significantly_behind"] = data.index.isin(behind)
    open_gap = "not established"
    how = "A gap is established by Wilcoxon's test, with Holm's correction."
    if comparison.n_datasets == 1:
        open_gap = NO_VALUE
        how = "This table's test of the gaps needs several datasets."
    rows = [
        [
            Cell(title(model)),
            Cell(
                f"{row['mean']:.{metric.digits}f}",
                is_best=len(models) > 1 and comparison.table.mean().idxmax() == model,
            ),
            Cell(f"{row['average_rank']:.2f}", is_best=len(models) > 1 and model in comparison.leaders),
            Cell(str(row["wins"])),
            Cell(duration(row["seconds"]) if row["seconds"] > 0 else NO_VALUE),
            Cell(NO_VALUE if model == leader else "established" if model in behind else open_gap),
            Cell(about(model).words or _variant_words(results, model)),
        ]
        for model, row in data.iterrows()
    ]
    if (ensemble := _ensemble_mean(results, comparison)) is not None:
        mean = Cell(f"{ensemble:.{metric.digits}f}")
        what = Cell("The mean of several tuned models; it enters no rank")
        rows.append([Cell("Ensemble"), mean, Cell(), Cell(), Cell(), Cell(), what])
    caption = (
        f"On the test split of {counted(comparison.n_datasets, 'dataset')}. {METRIC_WORDS.get(metric.key, '')} "
        "A win is a dataset on which the model alone is best. Cost is the time of all its trials and final runs. " + how
    )
    header = ["Model", f"Mean {metric.heading}", "Average rank ↓", "Wins", "Cost", "Behind the first", "What it is"]
    return ReportTable("leaderboard", "Leaderboard", caption, header, rows, data.rename_axis("model").reset_index())


def _ensemble_mean(results: Results, comparison: Comparison) -> float | None:
    """None unless every dataset of the comparison has one."""
    ensembles = results.record.ensembles
    key = comparison.metric.key
    scores = [ensembles[name].metrics.get(key) if name in ensembles else None for name in comparison.table.index]
    return None if None in scores else float(pd.Series(scores).mean())


def _variant_words(results: Results, model: str) -> str:
    base = next((setting.entry.base for setting in results.settings if setting.entry.model == model), None)
    return f"A variant of {title(base.rpartition(':')[2])}" if base else NO_VALUE
