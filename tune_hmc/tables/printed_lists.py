"""Cells that are lists, as Python, NumPy, JSON, R and PostgreSQL print them. A list of numbers is a vector."""

import ast
import json
import re
import warnings

import numpy as np
from numpy.typing import NDArray

from tune_hmc.tables.numbers import MISSING
from tune_hmc.tables.table import Table, as_text

_LIST = re.compile(
    r"(?s)(?:c|set|frozenset|array)?\(\s*[\[{](.*)[]}]\s*(?:,[^]]*)?\)|\[(.*)]|\{(.*)}|(?:c|set|character)?\((.*)\)"
)
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ITEM = re.compile(rf"(?s)\s*(?:(?:np\.\w+\(b?|[ub])?({_QUOTED})\)?|np\.\w+\(([^)]*)\)|([^,]+))")
_NUMBERS = re.compile(r"(?i)(?:[\d\s.,e+-]|nan|null|none)*")


def items(text: str) -> list[str] | None:
    """None if it is no list."""
    if not (match := _LIST.fullmatch(text)):
        return None
    inside = match[match.lastindex or 0]
    if text == "character(0)" or _NUMBERS.fullmatch(inside):  # NumPy prints no commas
        return [] if text == "character(0)" else inside.replace(",", " ").split()
    found = _ITEM.findall(inside)
    return [_unquoted(quoted) if quoted else (typed or bare).strip() for quoted, typed, bare in found]


def _unquoted(text: str) -> str:
    if "\\" not in text:
        return text[1:-1]
    try:
        with warnings.catch_warnings(action="ignore"):
            return str(json.loads(text) if text[0] == '"' and "\\x" not in text else ast.literal_eval(text))
    except (ValueError, SyntaxError):
        return text[1:-1]


def as_vector(cell: object) -> NDArray[np.float32] | None:
    """None if it is no list of numbers. A missing one is empty."""
    if not isinstance(cell, list | np.ndarray):
        text = as_text(cell)
        if (cell := [] if text.lower() in MISSING else items(text)) is None:
            return None
        cell = ["nan" if item.lower() in MISSING else item for item in cell]
    try:
        with np.errstate(over="ignore"):
            vector = np.asarray(cell, np.float32)
    except (ValueError, TypeError):
        return None
    return vector if vector.ndim == 1 and not np.isinf(vector).any() else None


def read_vectors(table: Table, name: str, width: int) -> NDArray[np.float32]:
    matrix = np.full((len(table.cells), width), np.nan, np.float32)
    for position, vector in enumerate(map(as_vector, table.cells[table.require(name)])):
        if vector is None or len(vector) not in (0, width):
            found = "no list of finite numbers" if vector is None else f"a list of {len(vector):,} numbers"
            raise table.error(
                position, f"{name!r} is {found}, where others have {width:,}; lists of ids go under `text_columns`"
            )
        matrix[position, : len(vector)] = vector
    return matrix
