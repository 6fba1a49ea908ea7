"""A table, and its spelling in CSV and Markdown. Whatever a user has named stays text in each."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from tune_hmc.support.files import write_rows

NO_VALUE = "–"


@dataclass(frozen=True)
class Cell:
    text: str = NO_VALUE
    aside: str = ""
    """Set smaller: an error, or a difference."""
    is_best: bool = False
    is_marked: bool = False

    @property
    def mark(self) -> str:
        return "†" if self.is_marked else ""


def _plain(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return str(value)


def with_digits(digits: int) -> Callable[[float], str]:
    return lambda value: f"{value:z.{digits}f}"


@dataclass(frozen=True)
class Column:
    heading: str
    as_text: Callable[[Any], str] = _plain

    def cell(self, value: Any) -> Cell:
        return Cell() if pd.isna(value) else Cell(self.as_text(value))


@dataclass(frozen=True)
class ReportTable:
    name: str
    title: str
    caption: str
    header: list[str]
    rows: list[list[Cell]]
    data: pd.DataFrame
    """The unrounded figures, for the CSV file."""
    n_label_columns: int = 1
    is_shown: bool = True
    """Otherwise it is only a file."""
    caption_without_asides: str | None = None
    """If it has one, LaTeX keeps it in one piece for a paper, and leaves the small figures out to make room."""
    on_page: "ReportTable | None" = None
    """Another layout of it, where this one is too wide to read or to print."""

    @classmethod
    def of_frame(
        cls,
        name: str,
        title: str,
        caption: str,
        frame: pd.DataFrame,
        n_label_columns: int = 1,
        columns: Mapping[str, Column] = {},
    ) -> "ReportTable":
        """`columns` say how the frame's columns are shown. The others are shown as they are."""
        shown = [columns.get(key) or Column(str(key)) for key in frame]
        rows = [list(map(Column.cell, shown, row)) for row in frame.itertuples(index=False)]
        return cls(name, title, caption, [column.heading for column in shown], rows, frame, n_label_columns)

    @property
    def is_grouped(self) -> bool:
        """Whether a row with an empty first cell continues the one above."""
        return any(not row[0].text for row in self.rows)

    def markdown(self) -> str:
        def cell(cell: Cell) -> str:
            text = escape_markdown(cell.text)
            return f"{f'**{text}**' if cell.is_best else text}{cell.mark} {cell.aside}".strip()

        alignment = [":--" if column < self.n_label_columns else "--:" for column in range(len(self.header))]
        rows = [list(map(escape_markdown, self.header)), alignment, *(list(map(cell, row)) for row in self.rows)]
        body = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        return f"## {escape_markdown(self.title)}\n\n{escape_markdown(self.caption)}\n\n{body}\n"


def escape_markdown(text: str) -> str:
    # An underscore between two letters or digits starts no emphasis, and is common in names.
    escaped = re.sub(r"[\\`*\[\]|$~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text.replace("\n", " "))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    def cell(value: object) -> object:
        return "" if pd.isna(value) is True else f"{value:.10g}" if isinstance(value, float) else value

    with path.open("w", encoding="utf-8", newline="") as file:
        write_rows(file, [frame.columns, *(map(cell, row) for row in frame.astype(object).to_numpy())])


def p_value(p: float) -> str:
    return f"{p:.4f}" if p >= 1e-4 else f"{p:.1e}"
