"""Demšar's critical difference diagram."""

import math

from matplotlib.figure import Figure

from tune_hmc.report.figures.drawing import BLUE, Picture, shortened
from tune_hmc.report.glossary import title
from tune_hmc.report.statistics.significance import ALPHA, Comparison
from tune_hmc.report.tables.table import p_value
from tune_hmc.support.formatting import counted

# In inches, which are also the units of the axes.
AXIS = 4.2
ELBOW = 0.15
LETTER = 0.085
BAR_GAP = 0.1
ROW_GAP = 0.22
TOP = 0.65


def diagram(comparison: Comparison, name: str) -> Picture:
    ranks = comparison.average_ranks
    groups = comparison.groups()
    n_models = comparison.n_models
    labels = {model: f"{shortened(title(model), 40)} ({rank:.2f})" for model, rank in ranks.items()}
    n_left = math.ceil(n_models / 2)
    margin = ELBOW + 0.2 + LETTER * max(map(len, labels.values()))
    first_row = 0.22 + BAR_GAP * len(groups)
    depth = first_row + ROW_GAP * (n_left - 1) + 0.2

    figure = Figure(figsize=(AXIS + 2 * margin, TOP + depth))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-margin, AXIS + margin), ylim=(-depth, TOP))
    axes.set_axis_off()

    def x(rank: float) -> float:
        return AXIS * (rank - 1) / max(1, n_models - 1)

    def line(xs: list[float], ys: list[float]) -> None:
        axes.plot(xs, ys, color="black", linewidth=0.8)

    line([0, AXIS], [0, 0])
    for tick in range(1, n_models + 1, math.ceil(n_models / 16)):
        line([x(tick)] * 2, [0, 0.06])
        axes.text(x(tick), 0.09, str(tick), ha="center", va="bottom")
    for position, (model, rank) in enumerate(ranks.items()):
        is_left = position < n_left
        y = -first_row - ROW_GAP * (position if is_left else n_models - 1 - position)
        end = -ELBOW if is_left else AXIS + ELBOW
        line([x(rank), x(rank), end], [0, y, y])
        axes.text(end + (-0.05 if is_left else 0.05), y, labels[model], ha="right" if is_left else "left", va="center")
    for number, group in enumerate(groups):
        ends = [x(ranks[group[0]]), x(ranks[group[-1]])]
        axes.plot(ends, [-0.12 - BAR_GAP * number] * 2, color=BLUE, linewidth=3.5, solid_capstyle="round", marker=".")

    limit = comparison.critical_difference
    if limit is not None and limit <= n_models - 1:
        line([0, 0, 0, *[x(1 + limit)] * 3], [0.32, 0.4, 0.36, 0.36, 0.32, 0.4])
        axes.text(x(1 + limit / 2), 0.41, f"CD = {limit:.2f}", ha="center", va="bottom")
    else:
        remark = "too few results for a test" if limit is None else f"CD = {limit:.2f}, longer than the axis"
        axes.text(AXIS / 2, 0.38, remark, ha="center", va="bottom")
    axes.text(-margin + 0.1, 0.38, shortened(comparison.metric.title, 14), fontweight="bold", va="bottom")
    return Picture(name, f"Critical difference: {comparison.metric.title}", _caption(comparison), figure)


def _caption(comparison: Comparison) -> str:
    caption = f"Average ranks over {counted(comparison.n_datasets, 'dataset')}; the best is on the left."
    if comparison.friedman_p is None:
        return caption
    test = f"{'Friedman' if comparison.n_models > 2 else 'Sign'} test: p = {p_value(comparison.friedman_p)}"
    if comparison.ranks_differ:
        return (
            f"{caption} {test}. A bar joins models that Nemenyi's test cannot tell apart at the {ALPHA} level: their "
            "ranks differ by less than the critical difference, CD. The verdicts rest on Wilcoxon's test instead."
        )
    return f"{caption} {test}, so no two models are shown to differ, and one bar joins them all."
