"""The ARFF syntax, with Clus's `hierarchical` attribute, which other readers reject."""

import re
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd

from tune_hmc.data.dataset import Column
from tune_hmc.errors import InputError
from tune_hmc.files import read_text

MISSING = "?"
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
# A % begins a comment, except within quotes or an attribute's name.
_CODE = re.compile(rf"""(?:\s*@attribute\s+[^\s{{'"%][^\s{{]*)?(?:{_QUOTED}|[^%])*""", re.IGNORECASE)
_FIELD = re.compile(rf"(?:{_QUOTED}|[^,])*")
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)", re.IGNORECASE)


@dataclass(frozen=True)
class Attribute:
    name: str
    kind: str
    """number, category, text or hierarchical"""
    values: tuple[str, ...]
    line: int
    repeats: str | None = None
    """The name that the file gives it, where an earlier attribute has the same."""

    @property
    def column(self) -> Column:
        categories = self.values if self.kind == "category" else None
        return Column.model_validate({"name": self.name, "kind": self.kind, "categories": categories})


@dataclass(frozen=True)
class Arff:
    path: Path
    attributes: list[Attribute]
    cells: pd.DataFrame
    """Strings, a column per attribute; the index holds each row's line number."""

    def error(self, line: int, problem: str) -> InputError:
        return InputError(f"{self.path}, line {line}: {problem}")

    def features(self, attributes: list[Attribute]) -> pd.DataFrame:
        columns = {attribute.name: self._typed(attribute) for attribute in attributes}
        return pd.DataFrame(columns, index=self.cells.index).reset_index(drop=True)

    def _typed(self, attribute: Attribute) -> pd.Series:
        cells = self.cells[attribute.name]
        missing = cells.to_numpy() == MISSING
        if attribute.kind == "number":
            with np.errstate(over="ignore"):
                values = pd.to_numeric(cells.mask(missing), errors="coerce").astype(np.float32)
            wrong, expected = ~np.isfinite(values), "a finite number"
        else:
            values = cells.mask(missing, "")
            wrong = ~cells.isin(attribute.values) & (attribute.kind == "category")
            expected = f"one of {', '.join(attribute.values[:20])}"
        if (wrong := wrong & ~missing).any():
            line = wrong.idxmax()
            raise self.error(line, f"{attribute.name!r} is {cells[line]!r}; expected {expected}, or ? if missing")
        return values


def read_arff(path: Path) -> Arff:
    lines = (
        (number, code)
        for number, line in enumerate(read_text(path).split("\n"), start=1)
        if (code := _without_comment(line).strip())
    )
    declared = []
    for number, line in lines:
        if line.lower() == "@data":
            break
        if not line.lower().startswith("@relation"):
            declared.append(_attribute(path, number, line))
    else:
        raise InputError(f"{path}: no @data line; is this an ARFF file?")
    declared = _named_apart(declared)
    # Sparse rows count from 1 in Clus's files, and from 0 in Weka's and Mulan's.
    first_index = int(any(attribute.kind == "hierarchical" for attribute in declared))
    defaults = [{"number": "0", "category": (*a.values, "")[0]}.get(a.kind, MISSING) for a in declared]
    rows = {number: _row(f"{path}, line {number}", line, defaults, first_index) for number, line in lines}
    if not rows:
        raise InputError(f"{path}: no rows after @data")
    cells = np.array(list(rows.values()), dtype=object)
    return Arff(path, declared, pd.DataFrame(cells, list(rows), [a.name for a in declared], dtype=object))


def _named_apart(attributes: list[Attribute]) -> list[Attribute]:
    """Clus allows a name twice, and its benchmarks do so. The second `x` becomes `x_2`, or the next free name."""
    given, apart = {attribute.name for attribute in attributes}, {}
    for attribute in attributes:
        name = attribute.name
        if name in apart:
            name = next(free for n in count(2) if (free := f"{name}_{n}") not in given and free not in apart)
        apart[name] = replace(attribute, name=name, repeats=attribute.name if name != attribute.name else None)
    return list(apart.values())


def _attribute(path: Path, number: int, line: str) -> Attribute:
    if not (match := _ATTRIBUTE.fullmatch(line)):
        raise InputError(f"{path}, line {number}: expected @attribute or @data, got {line[:40]!r}")
    name, kind = unquote(match[1]), match[2]
    keyword, *rest = kind.split(maxsplit=1) or [""]
    if kind.startswith("{") and kind.endswith("}"):
        return Attribute(name, "category", tuple(dict.fromkeys(map(unquote, _fields(kind[1:-1])))), number)
    if keyword.lower() == "hierarchical" and rest:
        return Attribute(name, "hierarchical", tuple(filter(None, map(unquote, _fields(rest[0])))), number)
    if kind.lower() in ("numeric", "real", "integer", "string"):
        return Attribute(name, "text" if kind.lower() == "string" else "number", (), number)
    raise InputError(
        f"{path}, line {number}: {name!r} has the type {kind[:40]!r}; "
        "expected numeric, string, {a,b,...} or hierarchical a,a/b,..."
    )


def _row(place: str, line: str, defaults: list[str], first_index: int) -> list[str]:
    if not (line.startswith("{") and line.endswith("}")):
        row = _fields(line)
        if len(row) != len(defaults):
            raise InputError(f"{place}: {len(row)} values for {len(defaults)} attributes")
        return list(map(unquote, row)) if _has_quotes(line) else row
    row = list(defaults)
    for entry in filter(None, _fields(line[1:-1])):
        match = re.fullmatch(r"([0-9]{1,9})\s+(.+)", entry)
        if not match or not 0 <= (index := int(match[1]) - first_index) < len(row):
            last = len(row) - 1 + first_index
            raise InputError(
                f"{place}: expected `index value` with an index from {first_index} to {last}, got {entry!r}"
            )
        row[index] = unquote(match[2])
    return row


def _has_quotes(text: str) -> bool:
    return "'" in text or '"' in text


def _without_comment(line: str) -> str:
    return match[0] if "%" in line and (match := _CODE.match(line)) else line


def _fields(text: str) -> list[str]:
    if not _has_quotes(text):
        return [field.strip() for field in text.split(",")]
    fields, position = [], 0
    while position <= len(text) and (match := _FIELD.match(text, position)):
        fields.append(match[0].strip())
        position = match.end() + 1
    return fields


def unquote(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text[1:-1]) if re.fullmatch(_QUOTED, text) else text
