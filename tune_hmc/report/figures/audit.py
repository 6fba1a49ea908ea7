"""Datasets' audits as pictures."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from tune_hmc.data.audit import FEW_ROWS, Audit
from tune_hmc.report.figures.drawing import BLUE, ORANGE, Picture, house_style, shortened
from tune_hmc.support.files import short_name


def draw_audits(audits: Sequence[Audit], folder: Path) -> None:
    """A figure for each, and of several also one with a row for each, as in the supplement to Ontologue."""
    figures = {short_name(quote(audit.dataset.name, safe=" "), max_bytes=250): [audit] for audit in audits}
    if len(audits) > 1:
        figures["all_datasets"] = list(audits)
    with house_style():
        for name, shown in figures.items():
            figure = Figure(figsize=(11, 0.8 + 2 * len(shown)), layout="constrained")
            rows = figure.subplots(len(shown), 4, squeeze=False)
            for audit, row in zip(shown, rows, strict=True):
                _draw(audit, *row)
            rows[0, 2].legend(frameon=False, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1), columnspacing=1)
            Picture(name, "", "", figure).save(folder)


def _draw(audit: Audit, per_label: Axes, per_level: Axes, shape: Axes, per_row: Axes) -> None:
    levels = audit.levels()
    numbers, nodes, leaves, rows = ([level[key] for level in levels] for key in ("level", "nodes", "leaves", "rows"))
    counts = audit.rows_per_label
    doublings = np.append(0, FEW_ROWS * 2.0 ** np.arange(np.log2(max(counts.max(), FEW_ROWS) / FEW_ROWS) + 2))
    per_label.set_title(shortened(audit.dataset.name), loc="left", fontweight="bold")
    per_label.hist(counts, bins=doublings.tolist(), color=BLUE, edgecolor="white")
    per_label.set_xscale("symlog", linthresh=FEW_ROWS, linscale=0.3)
    per_label.set_xticks([0, *doublings[1 :: 1 + len(doublings) // 5]])
    per_label.minorticks_off()
    per_label.xaxis.set_major_formatter(StrMethodFormatter("{x:.0f}"))
    per_label.set(xlabel="Rows per label", ylabel="Labels")

    per_level.bar(numbers, rows, color=BLUE)
    per_level.set(xlabel="Level", ylabel="Rows")
    shape.bar(numbers, leaves, color=ORANGE, label="Leaves")
    shape.bar(numbers, np.subtract(nodes, leaves), bottom=leaves, color=BLUE, label="Inner nodes")
    shape.set(xlabel="Level", ylabel="Labels")
    per_row.bar(*np.unique(audit.labels_per_row, return_counts=True), width=0.9, color=BLUE)
    per_row.set(xlabel="Labels per row", ylabel="Rows")
    for axes in per_level, shape, per_row:
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
