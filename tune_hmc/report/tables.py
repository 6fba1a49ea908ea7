"""A table, and its spelling in CSV, Markdown and LaTeX. Whatever a user has named stays text in each."""

import re
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from tune_hmc.files import spreadsheet_text

NO_VALUE = "–"
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "\n": " ", "–": "--"}
    | {"±": r"$\pm$", "↑": r"$\uparrow$", "↓": r"$\downarrow$", "′": r"$'$", "ρ": r"$\rho$", "×": r"$\times$"}
    | {"−": "$-$", "†": r"\dag{}"}
)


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

    @classmethod
    def of_frame(
        cls, name: str, title: str, caption: str, frame: pd.DataFrame, n_label_columns: int = 1
    ) -> "ReportTable":
        rows = [[Cell(_plain(value)) for value in row] for row in frame.itertuples(index=False)]
        return cls(name, title, caption, list(map(str, frame.columns)), rows, frame, n_label_columns)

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

    def latex(self) -> str:
        def cell(cell: Cell) -> str:
            text = rf"\textbf{{{escape_latex(cell.text)}}}" if cell.is_best else escape_latex(cell.text)
            return (
                text
                + escape_latex(cell.mark)
                + (rf"\,{{\scriptsize {escape_latex(cell.aside)}}}" if cell.aside else "")
            )

        lines = [" & ".join(map(escape_latex, self.header)) + r" \\", r"\midrule"]
        for number, row in enumerate(self.rows):
            lines += [r"\addlinespace"] if number and self.is_grouped and row[0].text else []
            lines.append(" & ".join(map(cell, row)) + r" \\")
        columns = "l" * self.n_label_columns + "r" * (len(self.header) - self.n_label_columns)
        return "\n".join(
            [
                r"% Needs \usepackage{booktabs,graphicx}",
                r"\begin{table}[!htbp]",
                r"\centering",
                rf"\caption{{{escape_latex(f'{self.title}. {self.caption}')}}}",
                rf"\label{{tab:{self.name}}}",
                rf"\sbox0{{\begin{{tabular}}{{{columns}}}",
                r"\toprule",
                *lines,
                r"\bottomrule",
                r"\end{tabular}}",
                r"\ifdim\wd0>\linewidth\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi",
                r"\ifdim\ht0>0.42\textheight\sbox0{\resizebox*{!}{0.84\textheight}{\usebox0}}\fi",
                r"\usebox0",
                r"\end{table}",
                "",
            ]
        )


def escape_markdown(text: str) -> str:
    # An underscore between two letters or digits starts no emphasis, and is common in names.
    escaped = re.sub(r"[\\`*\[\]|$~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text.replace("\n", " "))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def escape_latex(text: str) -> str:
    return text.translate(_LATEX)


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    safe = frame.astype(object).map(spreadsheet_text).rename(columns=spreadsheet_text)
    safe.map(lambda value: f"{value:.10g}" if isinstance(value, float) else value, na_action="ignore").to_csv(
        path, index=False
    )


def p_value(p: float) -> str:
    return f"{p:.4f}" if p >= 1e-4 else f"{p:.1e}"


def _plain(value: object) -> str:
    if pd.isna(value):
        return NO_VALUE
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return str(value)
