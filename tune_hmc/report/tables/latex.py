"""Tables in LaTeX, cut into parts that each fit a page at a legible size. They need only booktabs and graphicx."""

import math
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace

from tune_hmc.report.tables.table import Cell, ReportTable

# In points, at \footnotesize in the article class, whose lines are 345 wide: a part shrinks by a tenth at most.
CHARACTER = 4.0
CAPITAL = 6.3
GAP = 5
MAX_WIDTH = 383
MAX_LINES = 40
WRAPPED_CHARACTERS = 28
SMALLEST_PRINT = 1.25  # a table that is kept in one piece may be this much wider still
NEEDS = "% Needs \\usepackage{booktabs,graphicx}\n"
_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "\n": " ", "–": "--"}
    | {"±": r"$\pm$", "↑": r"$\uparrow$", "↓": r"$\downarrow$", "′": r"$'$", "ρ": r"$\rho$", "×": r"$\times$"}
    | {"−": "$-$", "“": "``", "”": "''", "†": r"\dag{}"}
)
_LIKE_LATIN = str.maketrans("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo")  # LaTeX has no commands for these


def latex(table: ReportTable) -> str:
    """A table that has a caption without its small figures drops those where they would not fit."""
    columns = list(range(len(table.header)))
    fits = _width(table, columns) <= MAX_WIDTH
    has_asides = any(cell.aside for row in table.rows for cell in row)
    large = replace(table, rows=[[replace(cell, aside="") for cell in row] for row in table.rows])
    if table.caption_without_asides and not (fits and has_asides):
        table = replace(large, caption=table.caption_without_asides)
        under_upright_heads = _width(replace(table, header=[""] * len(columns)), columns)
        if under_upright_heads <= SMALLEST_PRINT * MAX_WIDTH and len(table.rows) <= MAX_LINES:
            return NEEDS + _float(table, columns, 0, upright_heads=_width(table, columns) > MAX_WIDTH)
    return NEEDS + "\\clearpage\n".join(_parts(table))


def _parts(table: ReportTable) -> Iterator[str]:
    labels = list(range(min(table.n_label_columns, 2)))
    groups = [list[int]()]
    for column in range(len(labels), len(table.header)):
        if groups[-1] and _width(table, [*labels, *groups[-1], column]) > MAX_WIDTH:
            groups.append([])
        groups[-1].append(column)
    pages = [list[list[Cell]]()]
    lines = 0
    for row in table.rows:
        height = max(
            math.ceil(1.3 * len(cell.text) / WRAPPED_CHARACTERS) if len(cell.text) > WRAPPED_CHARACTERS else 1
            for cell in row
        )
        if pages[-1] and lines + height > MAX_LINES and row[0].text:
            pages = [*pages, []]
            lines = 0
        pages[-1].append(row)
        lines += height
    for number, (rows, columns) in enumerate((rows, group) for group in groups for rows in pages):
        yield _float(replace(table, rows=rows), [*labels, *columns], number)


def _texts(table: ReportTable, column: int) -> list[str]:
    return [
        table.header[column],
        *(f"{row[column].text}{row[column].mark} {row[column].aside}".strip() for row in table.rows),
    ]


def _width(table: ReportTable, columns: range | list[int]) -> float:
    def width(text: str) -> float:
        shown = text[:WRAPPED_CHARACTERS]
        return sum(CAPITAL if character.isupper() else CHARACTER for character in shown)

    return sum(GAP + max(map(width, _texts(table, column))) for column in columns)


def _float(table: ReportTable, columns: list[int], number: int, *, upright_heads: bool = False) -> str:
    def cell(cell: Cell) -> str:
        text = rf"\textbf{{{_wrapped(cell.text)}}}" if cell.is_best else _wrapped(cell.text)
        return text + escaped(cell.mark) + (rf"\,{{\scriptsize {escaped(cell.aside)}}}" if cell.aside else "")

    def kind(column: int) -> str:
        if max(map(len, _texts(table, column)[upright_heads:])) > WRAPPED_CHARACTERS:
            return f"p{{{CHARACTER * WRAPPED_CHARACTERS:g}pt}}"
        return "l" if column < table.n_label_columns else "r"

    def head(column: int) -> str:
        if upright_heads and column >= table.n_label_columns:
            return rf"\rotatebox{{90}}{{{escaped(table.header[column])}}}"
        return _wrapped(table.header[column])

    lines = [" & ".join(map(head, columns)) + r" \\", r"\midrule"]
    for position, row in enumerate(table.rows):
        lines += [r"\addlinespace"] if position and table.is_grouped and row[0].text else []
        lines.append(" & ".join(cell(row[column]) for column in columns) + r" \\")
    caption = f"{table.title}, continued." if number else f"{table.title}. {table.caption}"
    return "\n".join(
        [
            r"\begin{table}[!htbp]",
            rf"\centering\footnotesize\setlength{{\tabcolsep}}{{{GAP / 2}pt}}",
            rf"\caption{{{escaped(caption)}}}",
            rf"\label{{tab:{table.name}{f':{number + 1}' if number else ''}}}",
            rf"\sbox0{{\begin{{tabular}}{{@{{}}{''.join(map(kind, columns))}@{{}}}}",
            r"\toprule",
            *lines,
            r"\bottomrule",
            r"\end{tabular}}",
            r"\ifdim\wd0>\linewidth\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi",
            r"\ifdim\ht0>0.43\textheight\sbox0{\resizebox*{!}{0.86\textheight}{\usebox0}}\fi",
            r"\usebox0",
            r"\end{table}",
            "",
        ]
    )


def escaped(text: str) -> str:
    return "".join(map(_escaped_character, unicodedata.normalize("NFC", text).translate(_LIKE_LATIN)))


def _escaped_character(character: str) -> str:
    greek = re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(character, ""))
    if not greek:
        return character.translate(_ESCAPES)
    name = greek[2].lower().replace("lamda", "lambda")
    name = name.capitalize() if greek[1] == "CAPITAL" else name
    return f"$\\{name}$"


def with_engine(latex: str) -> str:
    """pdflatex sets only the Latin script."""
    if all(character < "\u0180" or character in "—‘’…‡" for character in latex):
        return latex
    return f"% Some names here need xelatex or lualatex, with fontspec and a font that has their script.\n{latex}"


def _wrapped(text: str) -> str:
    """Ragged, and with places to break a long name that has no space."""
    if len(text) <= WRAPPED_CHARACTERS:
        return escaped(text)
    return r"\rightskip0pt plus 1fil\relax " + r"\allowbreak{}".join(map(escaped, re.findall(r"\S{1,14}\s*", text)))
