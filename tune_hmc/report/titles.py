"""How models are called and ordered, and which metrics come first."""

from collections.abc import Iterable

from tune_hmc.report.models import ABOUT, about

COLUMNS = {"hierarchical_f1": "h_f1"}  # of the objectives whose name is not their column's
HEADLINE = ("map", "cmap", "cv")


def title(model: str) -> str:
    return about(model).title


def titles(models: Iterable[str]) -> str:
    *rest, last = map(title, models)
    return f"{', '.join(rest)} and {last}" if rest else last


def in_order(models: Iterable[str]) -> list[str]:
    present = list(dict.fromkeys(models))
    return [model for model in ABOUT if model in present] + [m for m in present if m not in ABOUT]
