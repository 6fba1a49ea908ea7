"""The models in one table, best first."""

from itertools import compress

import pandas as pd

from tune_hmc.report.glossary import METRIC_WORDS, about, title
from tune_hmc.report.results import Results
from tune_hmc.report.statistics.significance import Comparison
from tune_hmc.report.tables.table import NO_VALUE, Cell, ReportTable
from tune_hmc.support.formatting import counted, duration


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
    behind = [model for model in models if comparison.is_ahead(leader, model)]
    columns = {"mean": comparison.means, "average_rank": comparison.average_ranks, "wins": comparison.wins}
    data = pd.DataFrame(columns | {"seconds": seconds.where(seconds > 0)}).loc[models]
    data["significantly_behind"] = data.index.isin(behind)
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
            Cell(NO_VALUE if model == leader else "established" if model in behind else "not established"),
            Cell(about(model).words or _variant_words(results, model)),
        ]
        for model, row in data.iterrows()
    ]
    if results.aims_at_ensembles and (ensemble := _ensemble_mean(results, comparison)) is not None:
        mean = Cell(f"{ensemble:.{metric.digits}f}")
        what = Cell("The mean of several tuned models; it enters no rank")
        rows.append([Cell("Ensemble"), mean, Cell(), Cell(), Cell(), Cell(), what])
    header = ["Model", f"Mean {metric.heading}", "Average rank ↓", "Wins", "Cost", "Behind the first", "What it is"]
    caption = (
        f"On the test split of {counted(comparison.n_datasets, 'dataset')}. {METRIC_WORDS.get(metric.key, '')} "
        "Cost is the time of all a model's trials and final runs."
    )
    if n_others := len(results.datasets) - comparison.n_datasets:
        caption += f" It leaves out {counted(n_others, 'dataset')} on which some model has no result."
    if comparison.n_datasets > 1:
        caption += " A win is a dataset on which it alone is best. A gap is established by Wilcoxon's test, with Holm's"
        caption += " correction."
    else:
        is_shown = [name not in ("Average rank ↓", "Wins", "Behind the first") for name in header]
        header = list(compress(header, is_shown))
        rows = [list(compress(row, is_shown)) for row in rows]
    return ReportTable("leaderboard", "Leaderboard", caption, header, rows, data.rename_axis("model").reset_index())


def _ensemble_mean(results: Results, comparison: Comparison) -> float | None:
    """None unless every dataset has one, and is compared. A second mean, of fewer datasets, would only confuse."""
    ensembles = results.record.ensembles
    key = comparison.metric.key
    scores = [ensembles[name].metrics.get(key) if name in ensembles else None for name in comparison.table.index]
    return None if None in scores or len(scores) < len(results.datasets) else float(pd.Series(scores).mean())


def _variant_words(results: Results, model: str) -> str:
    base = next((setting.entry.base for setting in results.settings if setting.entry.model == model), None)
    return f"A variant of {title(base.rpartition(':')[2])}" if base else NO_VALUE
