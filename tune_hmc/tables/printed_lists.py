"""Lists as Python, NumPy, JSON, R and PostgreSQL print them into a cell."""

import ast
import json
import re
import warnings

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
