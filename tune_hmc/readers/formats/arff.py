"""The ARFF syntax, with Clus's `hierarchical` attribute, which other readers reject."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from tune_hmc.data.dataset import Column
from tune_hmc.data.sparse_rows import as_column
from tune_hmc.support.errors import InputError
from tune_hmc.support.files import read_text, with_progress
from tune_hmc.tables.numbers import LARGEST
from tune_hmc.tables.table import FEATURES, MAX_CELL_CHARACTERS, TOO_LONG, Table

MISSING = "?"
Row = list[str] | dict[int, str]
_KINDS = {"numeric": "number", "real": "number", "integer": "number", "string": "text", "date": "date", "key": "key"}
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
# A % begins a comment, except within quotes or an attribute's name.
_CODE = re.compile(rf"""(?:\s*@attribute\s+[^\s{{'"%][^\s{{]*)?(?:{_QUOTED}|[^%])*""", re.IGNORECASE)
_FIELD = re.compile(rf"(?:{_QUOTED}|[^,])*")
_WORD = re.compile(rf"(?:{_QUOTED}|[^\s,])+")
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)", re.IGNORECASE)
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|U(00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4})|(.))")
_CONTROLS = {"t": "\t", "b": "\b", "n": "\n", "r": "\r", "f": "\f"}


@dataclass(frozen=True)
class Attribute:
    name: str
    kind: str
    """number, category, text, date, key or hierarchical"""
    values: tuple[str, ...]
    line: int
    place: int = 0
    repeats: str | None = None
    """The name that the file gives it, where an earlier attribute has the same."""

    @property
    def column(self) -> Column:
        categories = self.values if self.kind == "category" and self.values else None
        return Column.model_validate({"name": self.name, "kind": self.kind, "categories": categories})

    @property
    def default(self) -> str:
        """What a sparse row leaves out."""
        return {"number": "0", "category": (*self.values, "")[0]}.get(self.kind, MISSING)


@dataclass(frozen=True)
class Arff:
    path: Path
    relation: str
    attributes: list[Attribute]
    rows: dict[int, Row]
    """By line number."""

    @property
    def is_sparse(self) -> bool:
        return all(isinstance(row, dict) for row in self.rows.values())

    def error(self, line: int, problem: str) -> InputError:
        return InputError(f"{self.path}, line {line}: {problem}")

    def cells(self, attributes: list[Attribute]) -> pd.DataFrame:
        """Strings, by line number."""
        places = [attribute.place for attribute in attributes]
        defaults = {place: self.attributes[place].default for place in places}
        rows = [
            [row[place] for place in places]
            if isinstance(row, list)
            else [*map(row.get, places, map(defaults.get, places))]
            for row in self.rows.values()
        ]
        cells = np.array(rows, dtype=object).reshape(len(rows), len(places))
        return pd.DataFrame(cells, list(self.rows), [attribute.name for attribute in attributes], dtype=object)

    def features(self, attributes: list[Attribute]) -> pd.DataFrame:
        cells = self.cells(attributes)
        columns = {attribute.name: self._typed(attribute, cells[attribute.name]) for attribute in attributes}
        return pd.DataFrame(columns, index=cells.index).reset_index(drop=True)

    def sparse_rows(self, numbers: list[Attribute]) -> NDArray[np.object_]:
        """Each in the column of its place among all attributes. A missing value is 0."""
        wanted = {attribute.place for attribute in numbers}
        rows = (row.items() if isinstance(row, dict) else enumerate(row) for row in self.rows.values())
        found = [
            (n, place, cell) for n, row in enumerate(rows) for place, cell in row if place in wanted and cell != MISSING
        ]
        entries = pd.DataFrame(found, columns=["row", "place", "cell"]).astype({"row": int, "place": int})
        values = pd.to_numeric(entries["cell"], errors="coerce").astype(float)
        for row, place, cell in entries[~(values.abs() <= LARGEST)].itertuples(index=False):
            raise self.error(
                list(self.rows)[row], f"{self.attributes[place].name!r} is {cell!r}; expected a finite number"
            )
        shape = len(self.rows), len(self.attributes)
        return as_column(sparse.coo_array((values, (entries["row"], entries["place"])), shape=shape))

    def tables(self, names: list[str], n_rows: int) -> Iterator[Table]:
        """Its attributes as plain columns. If `names` asks for them, the numbers are one sparse column."""
        is_packed = FEATURES in names and all(attribute.name != FEATURES for attribute in self.attributes)
        numbers = [a for a in self.attributes if is_packed and (a.kind == "number" or a.values == ("0", "1"))]
        unpacked = {attribute.place for attribute in self.attributes} - {
            a.place for a in numbers if a.name not in names
        }
        lines = list(self.rows)
        for start in range(0, len(lines), n_rows):
            part = replace(self, rows={line: self.rows[line] for line in lines[start : start + n_rows]})
            cells = part.cells([self.attributes[place] for place in sorted(unpacked)])
            cells = cells.mask(cells == MISSING, "")
            yield Table(
                str(self.path), cells.assign(**{FEATURES: part.sparse_rows(numbers)}) if is_packed else cells, ","
            )

    def _typed(self, attribute: Attribute, cells: pd.Series) -> pd.Series:
        missing = cells.to_numpy() == MISSING
        if attribute.kind == "number":
            values = pd.to_numeric(cells.mask(missing), errors="coerce").astype(np.float64)
            wrong = ~(values.abs() <= LARGEST)
            expected = "a finite number"
        else:
            values = cells.mask(missing, "")
            wrong = ~cells.isin(attribute.values) & bool(attribute.values)
            expected = f"one of {', '.join(attribute.values[:20])}"
        if (wrong := wrong & ~missing).any():
            line = wrong.idxmax()
            raise self.error(line, f"{attribute.name!r} is {cells[line]!r}; expected {expected}, or ? if missing")
        return values


def read_arff(path: Path) -> Arff:
    lines = (
        (number, code)
        for number, line in enumerate(with_progress(read_text(path).split("\n"), path), start=1)
        if (code := _without_comment(_bounded(line, path, number)).strip())
    )
    declared = []
    relation = ""
    for number, line in lines:
        if line.lower() == "@data":
            break
        if line.lower().startswith("@relation"):
            relation = line
        else:
            declared.append(_attribute(path, number, line))
    else:
        raise InputError(f"{path}: no @data line; is this an ARFF file?")
    declared = _named_apart(declared)
    # Sparse rows count from 1 in Clus's files, and from 0 in Weka's and Mulan's.
    first_index = int(any(attribute.kind == "hierarchical" for attribute in declared))
    rows = {number: _row(f"{path}, line {number}", line, len(declared), first_index) for number, line in lines}
    if not rows:
        raise InputError(f"{path}: no rows after @data")
    return Arff(path, relation, declared, rows)


def _named_apart(attributes: list[Attribute]) -> list[Attribute]:
    """Clus allows a name twice, and its benchmarks do so. The second `x` becomes `x_2`, or the next free name."""
    given = {attribute.name for attribute in attributes}
    apart = dict[str, Attribute]()
    for attribute in attributes:
        name = attribute.name
        if name in apart:
            name = next(free for n in count(2) if (free := f"{name}_{n}") not in given and free not in apart)
        apart[name] = replace(
            attribute, name=name, place=len(apart), repeats=attribute.name if name != attribute.name else None
        )
    return list(apart.values())


def _attribute(path: Path, number: int, line: str) -> Attribute:
    if not (match := _ATTRIBUTE.fullmatch(line)):
        raise InputError(f"{path}, line {number}: expected @attribute or @data, got {line[:40]!r}")
    name = unquote(match[1])
    kind = match[2]
    keyword, *rest = kind.split(maxsplit=1) or [""]
    if kind.startswith("{") and kind.endswith("}"):
        return Attribute(name, "category", tuple(dict.fromkeys(map(unquote, _fields(kind[1:-1])))), number)
    if keyword.lower() == "hierarchical" and rest:
        return Attribute(name, "hierarchical", tuple(filter(None, map(unquote, _fields(rest[0])))), number)
    if keyword.lower() in _KINDS and (not rest or keyword.lower() == "date" or rest[0][0] in "[("):
        return Attribute(name, _KINDS[keyword.lower()], (), number)
    raise InputError(
        f"{path}, line {number}: {name!r} has the type {kind[:40]!r}; "
        "expected numeric, string, date, key, {a,b,...} or hierarchical a,a/b,..."
    )


def _row(place: str, line: str, n_attributes: int, first_index: int) -> Row:
    if not (line.startswith("{") and line.endswith("}")):
        row = _fields(line)
        row = row[:-1] if len(row) == n_attributes + 1 and not row[-1] else row
        if len(row) < n_attributes and len(words := _WORD.findall(line)) == n_attributes:
            row = words  # Weka also takes spaces and tabs between values
        if len(row) != n_attributes:
            raise InputError(f"{place}: {len(row)} values for {n_attributes} attributes")
        return list(map(unquote, row)) if _has_quotes(line) else row
    given = {}
    for entry in filter(None, _fields(line[1:-1])):
        match = re.fullmatch(r"([0-9]{1,9})\s+(.+)", entry)
        if not match or not 0 <= (index := int(match[1]) - first_index) < n_attributes:
            last = n_attributes - 1 + first_index
            raise InputError(
                f"{place}: expected `index value` with an index from {first_index} to {last}, got {entry!r}"
            )
        given[index] = unquote(match[2])
    return given


def _bounded(line: str, path: Path, number: int) -> str:
    if len(line) > MAX_CELL_CHARACTERS and max(map(len, line.split(","))) > MAX_CELL_CHARACTERS:
        raise InputError(f"{path}, line {number}: {TOO_LONG}")
    return line


def _has_quotes(text: str) -> bool:
    return "'" in text or '"' in text


def _without_comment(line: str) -> str:
    return match[0] if "%" in line and (match := _CODE.match(line)) else line


def _fields(text: str) -> list[str]:
    if not _has_quotes(text):
        return [field.strip() for field in text.split(",")]
    fields = []
    position = 0
    while position <= len(text) and (match := _FIELD.match(text, position)):
        fields.append(match[0].strip())
        position = match.end() + 1
    return fields


def unquote(text: str) -> str:
    return unescaped(text[1:-1]) if re.fullmatch(_QUOTED, text) else text


def unescaped(text: str) -> str:
    """Java writes backslash escapes into ARFF and N-Triples."""

    def character(escape: re.Match[str]) -> str:
        return _CONTROLS.get(escape[3], escape[3]) if escape[3] else chr(int(escape[1] or escape[2], 16))

    if "\\" not in text:
        return text
    # Older dumps write a character beyond U+FFFF as two surrogates.
    return _ESCAPE.sub(character, text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
