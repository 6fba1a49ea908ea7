"""Figure 1 of Patel et al., from a trained box model of width 2: a taxonomy, its boxes, and two rows' scores."""

from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import FixedLocator

from tune_hmc.report.figures.drawing import Picture, shortened
from tune_hmc.report.glossary import title
from tune_hmc.report.results import Results

MAX_DATASETS = 4
_ROWS = {"first row": "o", "second row": "^"}


def boxes(results: Results) -> Picture | None:
    finals = (final for setting in reversed(results.settings) for final in setting.results[:1])
    by_dataset = {final.dataset: final for final in finals if "boxes" in final.embeddings}
    if not (shown := [by_dataset[name] for name in results.datasets if name in by_dataset][:MAX_DATASETS]):
        return None
    figure = Figure(figsize=(10, 3.1 * len(shown)), layout="constrained")
    for final, (tree, plane, scores) in zip(shown, figure.subplots(len(shown), 3, squeeze=False), strict=True):
        drawn = final.embeddings["boxes"]
        colours = matplotlib.color_sequences["tab10"][: len(drawn["labels"])]
        order = _draw_taxonomy(tree, drawn, colours)
        _draw_plane(plane, drawn, colours)
        _draw_scores(scores, drawn, order)
        tree.set_title(f"{shortened(final.dataset)}: the commonest labels")
        plane.set_title(f"The boxes of {shortened(title(final.model))}")
    caption = (
        "With the first seed. A label is likely for a test row that lies deep inside its box; the boxes' edges are "
        "soft, and the axes are squeezed far from 0. A filled mark is a true label."
    )
    return Picture("boxes", "Boxes in the plane", caption, figure)


def _draw_taxonomy(axes: Axes, drawn: dict[str, Any], colours: list[Any]) -> list[int]:
    """As an outline, with a label below its last parent. Gives the labels from top to bottom."""
    parent_of = {child: parent for parent, child in drawn["edges"]}

    def path(label: int) -> list[int]:
        return [*path(parent_of[label]), label] if label in parent_of else [label]

    order = sorted(range(len(colours)), key=path)
    places = {label: (len(path(label)), line) for line, label in enumerate(order)}
    for parent, child in drawn["edges"]:
        axes.step(*zip(places[parent], places[child], strict=True), where="pre", color="#888888", linewidth=0.8)
    for label, place in places.items():
        axes.plot(*place, marker="s", color=colours[label], markersize=8)
        axes.annotate(shortened(drawn["labels"][label]), place, (8, 0), textcoords="offset points", va="center")
    axes.set(xlim=(0.7, 2.5 * max(depth for depth, _ in places.values()) + 2), ylim=(len(order) - 0.5, -0.5))
    axes.set_axis_off()
    return order


def _draw_plane(axes: Axes, drawn: dict[str, Any], colours: list[Any]) -> None:
    for centre, half, colour in zip(np.array(drawn["centres"]), np.array(drawn["half_widths"]), colours, strict=True):
        axes.add_patch(Rectangle(centre - half, *(2 * half), edgecolor=colour, facecolor=(*colour, 0.08)))
    for point, marker in zip(drawn["points"], _ROWS.values(), strict=True):
        axes.plot(*point, marker=marker, color="black")
    # Some boxes are a hundred times as long as others. Squeezing the far ends keeps what lies inside what.
    linear_width = float(np.median(drawn["half_widths"])) / 4
    axes.set_xscale("asinh", linear_width=linear_width)
    axes.set_yscale("asinh", linear_width=linear_width)
    axes.autoscale()
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_locator(FixedLocator([t for t in axis.get_ticklocs() if not 0 < abs(t) < linear_width]))
        axis.set_major_formatter("{x:g}")


def _draw_scores(axes: Axes, drawn: dict[str, Any], order: list[int]) -> None:
    lines = np.arange(len(order))
    for number, (name, marker) in enumerate(_ROWS.items()):
        chances, is_true = (np.array(drawn[key][number])[order] for key in ("probabilities", "truth"))
        faces = np.where(is_true, "black", "white")
        axes.scatter(chances, lines + 0.3 * number - 0.15, marker=marker, c=faces, edgecolors="black", label=name)
    axes.set_yticks(lines, [shortened(drawn["labels"][label], 18) for label in order])
    axes.set(xlim=(-0.04, 1.04), ylim=(len(order) - 0.5, -0.5), title="P(label | row), for the rows ● and ▲")
