"""The tables of scores: datasets down, models across."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from tune_hmc.report.glossary import title
from tune_hmc.report.results import Results
from tune_hmc.report.statistics.significance import ALPHA, Comparison
from tune_hmc.report.tables.table import Cell, Column, ReportTable, p_value, with_digits
from tune_hmc.runs.columns import METRICS, Metric

INTERVALS = (
    "with a 95% interval that covers both the choice of test rows and the seeds. It is bold where the interval "
    "excludes 0. The intervals are not corrected for the number of comparisons, and do not cover another search or "
    "other training rows."
)


@dataclass(frozen=True)
class Layout:
    name: str
    title: str
    metrics: Sequence[str]
    caption: str


def metric_table(
    results: Results, layout: Layout, frame: pd.DataFrame | None = None, ranks: Mapping[str, Comparison] | None = None
) -> ReportTable | None:
    """Mean ± standard error, with the best of each row in bold. None if there is nothing to show."""
    means = {key: grid for key in layout.metrics if (grid := results.grid(key, "mean", frame)).notna().any(axis=None)}
    if not means:
        return None
    metrics = {key: results.metrics.get(key) or METRICS[key] for key in means}
    errors = {key: results.grid(key, "sem", frame) for key in means}
    models = [model for model in results.models if ranks or any(grid[model].notna().any() for grid in means.values())]
    rows = []
    data = []
    for dataset in results.datasets:
        for number, (key, metric) in enumerate(metrics.items()):
            mean = means[key].loc[dataset, models]
            error = errors[key].loc[dataset, models]
            cells = _cells(mean, error, metric, marks=bool(ranks))
            rows.append([Cell("" if number else dataset), Cell(metric.heading), *cells])
            data += [(dataset, model, key, mean[model], error[model]) for model in mean.dropna().index]
    for number, (key, comparison) in enumerate((ranks or {}).items()):
        average = comparison.average_ranks.reindex(models)
        cells = _cells(average, average * float("nan"), Metric("rank", "", True), marks=False)
        rows.append([Cell("" if number else "Average rank ↓"), Cell(metrics[key].title), *cells])
    header = ["Dataset", "Metric", *map(title, models)]
    figures = pd.DataFrame(data, columns=["dataset", "model", "metric", "mean", "standard_error"])
    return ReportTable(layout.name, layout.title, layout.caption, header, rows, figures, n_label_columns=2)


def _cells(mean: pd.Series, error: pd.Series, metric: Metric, *, marks: bool) -> list[Cell]:
    digits = metric.digits
    merit = (-mean if metric.lower_is_better else mean).round(digits)
    return [
        Cell()
        if pd.isna(value)
        else Cell(
            f"{value:z.{digits}f}",
            "" if pd.isna(error[model]) else f"± {error[model]:.{digits}f}",
            is_best=metric.is_ranked and merit.nunique() > 1 and merit[model] == merit.max(),
            is_marked=marks and model.endswith("-t") and merit[model] > merit.get(model[:-2], merit[model]),
        )
        for model, value in mean.items()
    ]


def chosen_table(results: Results) -> ReportTable | None:
    valid = results.grid("score", frame=results.validation).dropna(how="all")
    test = results.grid(results.objective.key)
    if not (valid.count(axis=1) > 1).any() or test.isna().all(axis=None):
        return None
    data = [(*key, valid.loc[key], test.loc[key]) for key in valid.idxmax(axis=1).items()]
    caption = (
        "Each dataset's best model on the validation split, and its mean over seeds on the test split. The bold "
        "figures above are picked on the test split, which flatters them; these are not. For what to use, which "
        "may be an ensemble, see “What to ship”."
    )
    columns = {
        "dataset": Column("Dataset"),
        "model": Column("Model", title),
        f"valid_{results.objective.key}": Column(f"Validation {results.record.objective}", with_digits(2)),
        results.objective.key: Column(f"Test {results.objective.title}", with_digits(2)),
    }
    figures = pd.DataFrame(data, columns=list(columns))
    return ReportTable.of_frame("chosen", "The best single model on validation", caption, figures, 2, columns)


def holm_table(comparisons: Sequence[Comparison]) -> ReportTable | None:
    comparisons = [comparison for comparison in comparisons if comparison.control in comparison.table]
    if not comparisons:
        return None
    control = comparisons[0].control
    adjusted = {comparison.metric.title: comparison.holm_p(control) for comparison in comparisons}
    models = list(dict.fromkeys(model for c in comparisons for model in c.table if model != control))

    def cell(comparison: Comparison, model: str) -> Cell:
        is_apart = comparison.is_ahead(control, model) or comparison.is_ahead(model, control)
        return Cell(p_value(comparison.adjusted_p(control, model)), is_best=is_apart)

    rows = [[Cell(c.metric.title), *(cell(c, m) if m in c.table else Cell() for m in models)] for c in comparisons]
    data = [(metric, control, model, p) for metric, by_model in adjusted.items() for model, p in by_model.items()]
    caption = (
        f"The verdicts rest on these: two-sided Wilcoxon p-values with Holm's correction. Those below {ALPHA} are "
        "bold, if the ranks differ. The correction is for one control model, since over all pairs it would take many "
        "more datasets to reject anything. It holds for a control that was chosen in advance (--control); the default "
        "is the model with the best rank."
    )
    figures = pd.DataFrame(data, columns=["metric", "control", "model", "holm_p"])
    is_shown = any(comparison.has_enough_datasets for comparison in comparisons)
    header = ["Metric", *map(title, models)]
    return ReportTable("holm", f"{title(control)} against the rest", caption, header, rows, figures, is_shown=is_shown)


def wilcoxon_table(comparison: Comparison, name: str) -> ReportTable:
    models = list(comparison.table.columns)
    one_sided = {(a, b): comparison.wilcoxon_p(a, b, one_sided=True) for a in models for b in models if a != b}
    rows = [[Cell(title(a)), *(Cell() if a == b else Cell(p_value(one_sided[a, b])) for b in models)] for a in models]
    data = [(a, b, p, comparison.wilcoxon_p(a, b)) for (a, b), p in one_sided.items()]
    caption = (
        "One-sided and uncorrected, as in the paper's Table 8: the p-value that the row's model is better than the "
        "column's. Among so many, some are small by chance, so no verdict rests on them. The CSV file also has the "
        "two-sided ones."
    )
    figures = pd.DataFrame(data, columns=["model", "other", "one_sided_p", "two_sided_p"])
    return ReportTable(
        name,
        f"Wilcoxon tests of {comparison.metric.title}",
        caption,
        ["Model", *map(title, models)],
        rows,
        figures,
        is_shown=comparison.has_enough_datasets,
    )


def difference_table(results: Results, differences: pd.DataFrame) -> ReportTable | None:
    if differences.empty:
        return None
    metrics = list(differences["metric"].unique())
    control = differences["control"].iloc[0]
    rows = []
    for dataset, of_dataset in differences.groupby("dataset", sort=False):
        for number, (model, of_model) in enumerate(of_dataset.groupby("model", sort=False)):
            cells = {
                found.metric: interval_cell(found.difference, found.low, found.high) for found in of_model.itertuples()
            }
            rows.append([Cell("" if number else dataset), Cell(title(model)), *(cells.get(m, Cell()) for m in metrics)])
    caption = f"Each model's mean on the test split less that of {title(control)}, {INTERVALS}"
    if differences["dataset"].nunique() > 1:
        caption += " Each speaks of its own dataset alone, and not of which model is better in general."
    if (results.results.groupby(["dataset", "model"]).size() == 1).any():
        caption += " For a model with one seed, they cover the rows alone."
    header = ["Dataset", "Model", *(results.metrics[metric].heading for metric in metrics)]
    return ReportTable("differences", f"Differences from {title(control)}", caption, header, rows, differences, 2)


def interval_cell(difference: float, low: float, high: float) -> Cell:
    return Cell(f"{difference:+z.2f} [{low:+z.2f}, {high:+z.2f}]".replace("-", "−"), is_best=low > 0 or high < 0)
