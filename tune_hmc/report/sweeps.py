"""Each model's scores against the factor that a space has swept: two tables, and a figure for each metric."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from tune_hmc.report.figures.drawing import Picture, add_legend, look, panels
from tune_hmc.report.glossary import title
from tune_hmc.report.results import Results
from tune_hmc.report.statistics.differences import difference
from tune_hmc.report.tables.difference_table import INTERVALS, interval_cell
from tune_hmc.report.tables.table import Cell, Column, ReportTable, with_digits
from tune_hmc.spaces.sweeps import Point, point_of, unswept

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
    return [*figures, _difference_table(results, points, list(names), unswept(control)), _table(results, frame)]


def _table(results: Results, frame: pd.DataFrame) -> ReportTable:
    columns = {name: Column(name.capitalize()) for name in _PLACE} | {
        "model": Column("Model", title),
        "metric": Column("Metric", lambda key: results.metrics[key].heading),
        "mean": Column("Mean", with_digits(2)),
        "standard_error": Column("Standard error", with_digits(2)),
    }
    caption = "On the test split, over the seeds. Each model was tuned at each value."
    return ReportTable.of_frame("sweep", "The sweep", caption, frame, 5, columns)


def _difference_table(results: Results, points: list[Point], metrics: list[str], control: str) -> ReportTable | None:
    rows = []
    data = []
    for dataset in results.datasets:
        is_first = True
        for point in (point for point in points if point.model != control):
            pair = point.name, point._replace(model=control).name
            gaps = {metric: difference(results, dataset, *pair, metric) for metric in metrics}
            if any(gaps.values()):
                names = [dataset if is_first else "", title(point.model), f"{point.factor} = {point.value}"]
                rows.append([*map(Cell, names), *(interval_cell(*gap) if gap else Cell() for gap in gaps.values())])
                data += [(dataset, *point, control, metric, *gap) for metric, gap in gaps.items() if gap]
                is_first = False
    if not rows:
        return None
    caption = f"Each model's mean on the test split less that of {title(control)} at the same value, {INTERVALS}"
    header = ["Dataset", "Model", "At", *(results.metrics[metric].heading for metric in metrics)]
    frame = pd.DataFrame(data, columns=[*_PLACE, "control", "metric", "difference", "low", "high"])
    return ReportTable("sweep_differences", f"The sweep, against {title(control)}", caption, header, rows, frame, 3)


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
