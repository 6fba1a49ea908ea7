"""Each model's scores against the factor that a space has swept: two tables, and a figure for each metric."""

from itertools import product

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from tune_hmc.report.figures.drawing import Picture, add_legend, look, panels
from tune_hmc.report.glossary import title
from tune_hmc.report.results import Results
from tune_hmc.report.statistics.differences import difference
from tune_hmc.report.tables.score_tables import INTERVALS, interval_cell
from tune_hmc.report.tables.table import Cell, Column, ReportTable, with_digits
from tune_hmc.runs.columns import Metric
from tune_hmc.spaces.sweeps import point_of, unswept
from tune_hmc.support.formatting import counted

_PLACE = ["dataset", "model", "factor", "value"]


def sweep_items(results: Results, names: dict[str, str], control: str) -> list[ReportTable | Picture | None]:
    """`names` has each compared metric's name in files."""
    points = [point for point in map(point_of, results.models) if point]
    rows = []
    for metric in names:
        means, errors = (results.grid(metric, statistic) for statistic in ("mean", "sem"))
        places = ((dataset, point) for dataset in results.datasets for point in points)
        rows += [(d, *point, metric, means.at[d, point.name], errors.at[d, point.name]) for d, point in places]
    frame = pd.DataFrame(rows, columns=[*_PLACE, "metric", "mean", "standard_error"]).dropna(subset="mean")
    if frame.empty:
        return []
    figures = (_figure(results, curves, names[metric]) for metric, curves in frame.groupby("metric", sort=False))
    return [*figures, _difference_table(results, list(names), control), _table(results, frame)]


def _table(results: Results, frame: pd.DataFrame) -> ReportTable:
    columns = {name: Column(name.capitalize()) for name in _PLACE} | {
        "model": Column("Model", title),
        "metric": Column("Metric", lambda key: results.metrics[key].heading),
        "mean": Column("Mean", with_digits(2)),
        "standard_error": Column("Standard error", with_digits(2)),
    }
    caption = "On the test split, over the seeds. Each model was tuned at each value."
    return ReportTable.of_frame("sweep", "The sweep", caption, frame, 5, columns)


def sweep_gaps(results: Results, metrics: list[str], control: str) -> pd.DataFrame:
    """Each model less the control, at the same value. A factor that the control lacks takes its own first model."""
    points = [point for point in map(point_of, results.models) if point]
    control = unswept(control)
    rows = []
    for dataset, point, metric in product(results.datasets, points, metrics):
        swept = [other.model for other in points if other.factor == point.factor]
        rival = point._replace(model=control if control in swept else swept[0])
        if point != rival and (gap := difference(results, dataset, point.name, rival.name, metric)):
            rows.append((dataset, *point, rival.model, metric, *gap))
    return pd.DataFrame(rows, columns=[*_PLACE, "control", "metric", "difference", "low", "high"])


def sweep_findings(results: Results, metric: Metric, control: str) -> list[str]:
    sentences = []
    pairs = sweep_gaps(results, [metric.key], control).groupby(["factor", "model", "control"], sort=False)
    for (factor, model, rival), gaps in pairs:
        sentences.append(
            f"Along {factor}, {title(model)}'s {metric.title} is clearly above {title(rival)}'s in "
            f"{(gaps['low'] > 0).sum()} of {counted(len(gaps), 'comparison')}, and clearly below it in "
            f"{(gaps['high'] < 0).sum()}."
        )
    return sentences


def _difference_table(results: Results, metrics: list[str], control: str) -> ReportTable | None:
    frame = sweep_gaps(results, metrics, control)
    rows = []
    last_dataset = None
    for (dataset, model, factor, value, rival), gaps in frame.groupby([*_PLACE, "control"], sort=False):
        cells = {gap.metric: interval_cell(gap.difference, gap.low, gap.high) for gap in gaps.itertuples()}
        names = [
            "" if dataset == last_dataset else dataset,
            f"{title(model)} less {title(rival)}",
            f"{factor} = {value}",
        ]
        rows.append([*map(Cell, names), *(cells.get(metric, Cell()) for metric in metrics)])
        last_dataset = dataset
    caption = f"The difference between two models' means on the test split, at the same value, {INTERVALS}"
    header = ["Dataset", "Models", "At", *(results.metrics[metric].heading for metric in metrics)]
    return (
        ReportTable("sweep_differences", "Differences in the sweep", caption, header, rows, frame, 3) if rows else None
    )


def _figure(results: Results, curves: pd.DataFrame, name: str) -> Picture:
    metric = results.metrics[curves["metric"].iloc[0]]
    models = list(dict.fromkeys(map(unswept, results.models)))
    factors = list(curves["factor"].unique())
    by_panel = list(curves.groupby(["factor", "dataset"], sort=False))
    by_panel.sort(key=lambda panel: factors.index(panel[0][0]))
    datasets = [dataset for (_, dataset), _ in by_panel]
    figure, grid = panels(datasets, factors[0] if len(factors) == 1 else "", f"Test {metric.title}")
    levels = results.grid(metric.key).drop(columns=curves["model"].unique(), errors="ignore")
    levels = levels[[model for model in levels if not point_of(model)]].dropna(axis=1, how="all")
    for axes, ((factor, dataset), panel) in zip(grid, by_panel, strict=True):
        places = _place_values(axes, list(panel["value"].unique()))
        for model, curve in panel.assign(x=panel["value"].map(places)).sort_values("x").groupby("model"):
            axes.errorbar(curve["x"], curve["mean"], curve["standard_error"], capsize=2, **look(model, models))
        for model, level in levels.loc[dataset].dropna().items():
            axes.axhline(level, **look(model, models))
        if len(factors) > 1:
            axes.set_xlabel(factor)
    add_legend(figure, [model for model in models if model in {*curves["model"], *levels}], models)
    caption = "The mean over seeds ± its standard error. Each model was tuned at each value."
    caption += " A level line is a model that was not swept." if len(levels.columns) else ""
    return Picture(f"sweep_{name}", f"{metric.title} against {' and '.join(factors)}", caption, figure)


def _place_values(axes: Axes, values: list[str]) -> dict[str, float]:
    """Numbers lie on a scale, which is logarithmic if they span a factor of ten. Other values stand side by side."""
    places = pd.to_numeric(np.array(values, object), errors="coerce").astype(float)
    if np.isnan(places).any():
        places = np.arange(len(values))
    elif 0 < 10 * places.min() <= places.max():
        axes.set_xscale("log")
        axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xticks(places, values)
    return dict(zip(values, places.tolist(), strict=True))
