"""What all figures share: colours, panels and files."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from tune_hmc.report.glossary import title
from tune_hmc.spaces.sweeps import unswept

# Okabe and Ito's colours, which colour-blind readers can tell apart. A -T model has its plain twin's, dashed.
BLUE = "#0072B2"
ORANGE = "#E69F00"
GREEN = "#009E73"
VERMILION = "#D55E00"
SKY = "#56B4E9"
PURPLE = "#CC79A7"
_LOOKS = {
    "mbm": (BLUE, "o"), "mvm": (ORANGE, "s"), "mhm": (GREEN, "^"), "boxe": (VERMILION, "D"), "chmcnn": ("#000000", "v"),
    "hmcn-f": (PURPLE, "P"), "mlp": (SKY, "X"), "prior": ("#888888", "."),
    "linear": ("#882255", "<"), "kernel": ("#332288", ">"), "forest": ("#999933", "p"), "label-tree": ("#117733", "h"),
}  # fmt: skip
_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "text.parse_math": False,  # a $ in a name is a dollar sign
    "svg.hashsalt": "tune_hmc",
    "pdf.fonttype": 42,
}


@dataclass(frozen=True)
class Picture:
    name: str
    title: str
    caption: str
    figure: Figure

    def save(self, folder: Path) -> None:
        self.figure.savefig(folder / f"{self.name}.png", dpi=160)
        self.figure.set_layout_engine("none")  # laid out now; that is most of the cost of saving
        self.figure.savefig(folder / f"{self.name}.pdf", metadata={"CreationDate": None})
        self.figure.savefig(folder / f"{self.name}.svg", metadata={"Date": None})


@contextmanager
def house_style() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def look(model: str, models: Sequence[str]) -> dict[str, Any]:
    """A model keeps its look at every value of a sweep."""
    model = unswept(model)
    models = list(dict.fromkeys(map(unswept, models)))
    if model.removesuffix("-t") in _LOOKS:
        colour, marker = _LOOKS[model.removesuffix("-t")]
        variant = {"linestyle": "--", "markerfacecolor": "white"} if model.endswith("-t") else {"linestyle": "-"}
    else:
        colour = (VERMILION, PURPLE, GREEN, ORANGE, SKY)[models.index(model) % 5]
        marker = "*"
        variant = {"linestyle": (":", "-.")[models.index(model) // 5 % 2]}
    return {"color": colour, "marker": marker, "markersize": 4, "linewidth": 1.2, **variant}


def panels(names: Sequence[str], x_label: str, y_label: str, *, shared: bool = False) -> tuple[Figure, list[Axes]]:
    """One panel per name, up to four in a row. Where the names repeat, equal ones stand below each other."""
    n_columns = min(4, len(set(names)))
    n_rows = math.ceil(len(names) / n_columns)
    figure = Figure(figsize=(max(5.0, 2.5 * n_columns), 2.0 * n_rows + 1.1), layout="constrained")
    grid = figure.subplots(n_rows, n_columns, squeeze=False, sharex=shared, sharey=shared).flatten()
    for axes, name in zip(grid, names, strict=False):
        axes.set_title(shortened(name))
        axes.locator_params(nbins=4)
    for spare in grid[len(names) :]:
        spare.remove()
    figure.supxlabel(x_label, fontsize=9)
    figure.supylabel(y_label, fontsize=9)
    return figure, list(grid[: len(names)])


def add_legend(figure: Figure, shown: Sequence[str], models: Sequence[str]) -> None:
    handles = [Line2D([], [], **look(model, models)) for model in shown]
    n_columns = 6 if figure.get_figwidth() > 7 else 4
    labels = [shortened(title(model), 18) for model in shown]
    figure.legend(handles, labels, loc="outside upper center", ncols=n_columns, frameon=False, handlelength=2.6)


def shortened(name: str, length: int = 30) -> str:
    return name if len(name) <= length else f"{name[: length // 2]}…{name[1 - length // 2 :]}"
