"""Each row's label names, from one column, from a column per level, or from a 0/1 column per label."""

import ast
import json
import re
from collections import Counter, defaultdict
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tune_hmc.readers.taxonomies.graph import ARROW
from tune_hmc.support.errors import InputError
from tune_hmc.tables import printed_lists
from tune_hmc.tables.numbers import MISSING
from tune_hmc.tables.table import LABEL_BREAK, STRING, Table, as_text, normalised

LabelSets = list[list[str]]
_NULLS = {"nan", "NaN", "NAN", "null", "NULL", "\\N", "<NA>"}  # `NA` and `none` may well be labels
NO_LABEL = _NULLS | {"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!"}
_CONTAINERS = (list, tuple, np.ndarray, dict)
_URIS = re.compile(r"(?:<[a-z][\w+.-]*:[^\s<>]+>[\s,;|]*)+")
_PRINTED_BYTES = re.compile(r"""b('[^']*'|"[^"]*")""")
_NESTED = re.compile(r"""\[\s*[\[{]|\{\s*(?:"[^"]*"|'[^']*')\s*:""")
_NAMING_KEYS = ("name", "Name", "title", "label", "text")
_CLOSING = tuple("])}>'\"")
USUAL_JOINS = ",;|@\n\t+ "
MAX_JOINS = 20
_TRUE = ("1", "1.", "1.0", "1,0", "true", "yes")
_FALSE = ("0", "0.", "0.0", "0,0", "false", "no", "")


def from_column(table: Table, column: str, separator: str, path_separator: str | None, notes: list[str]) -> LabelSets:
    """Cells repeat, so each distinct one is read once, and its rows share one list."""
    codes, texts = table.distinct(column)
    firsts = np.unique(codes, return_index=True)[1]
    cells = texts if table.delimiter else table.cells[table.require(column)].to_numpy(object)[firsts]
    # `[removed]` among plain labels is a label. A list has its like in every row, or has quotes.
    are_lists = all(printed_lists.items(text) is not None for text in texts if text.lower() not in MISSING)
    lists = []
    for position, cell, text in zip(firsts, cells, texts, strict=True):
        try:
            lists.append(_as_list(cell, text, are_lists, path_separator or ARROW))
        except (ValueError, SyntaxError, RecursionError, MemoryError) as error:  # the last two if nested deeply
            problem = f"{text[:80]!r} is a nested or shortened list; give a plain list of labels"
            raise table.error(position, problem) from error
    if _are_indicators(lists):
        notes.append(f"{column!r} holds 0/1 vectors, so each label is named by its place in them, from 0.")
        lists = [[str(place) for place, item in enumerate(items or ()) if item.lower() in _TRUE] for items in lists]
    # Where every list has one item, that item may still be several labels.
    splits_items = all(len(items) < 2 for items in lists if items)
    distinct = []
    for items, text in zip(lists, texts, strict=True):
        if items is None or splits_items:
            joined = text if items is None else "".join(items)
            items = joined.replace(LABEL_BREAK, separator).split(separator)
        distinct.append(list(filter(None, map(str.strip, items))))
    return list(map(distinct.__getitem__, codes.tolist()))


def _as_list(cell: object, text: str, are_lists: bool, path_separator: str) -> list[str] | None:
    """The items of a cell that is a list of any kind. None for plain text."""
    if isinstance(cell, _CONTAINERS):
        return _items(cell, path_separator)
    if not text.endswith(_CLOSING):
        return None
    if _NESTED.match(text):
        return _items(
            json.loads(text) if text.lstrip("[{ ").startswith('"') else ast.literal_eval(text), path_separator
        )
    if _URIS.fullmatch(text):
        return re.findall("<(.*?)>", text)
    if _PRINTED_BYTES.fullmatch(text):
        return [as_text(ast.literal_eval(text))]
    if (items := printed_lists.items(text)) and "..." in items:
        raise ValueError("shortened")
    return items if are_lists or re.match(r"""\W\s*b?['"]|\[]""", text) else None


def _items(value: Any, path_separator: str) -> list[str]:
    """Label Studio wraps its labels as {"choices": [label]} or as [{"taxonomy": [[top, ..., label]]}].

    Any other object stands for its name.
    """
    if not isinstance(value, dict):
        parts = [_items(item, path_separator) if isinstance(item, dict) else [_scalar(item)] for item in value]
        return [name for part in parts for name in part]
    if "taxonomy" in value:
        return [path_separator.join(map(_scalar, path)) for path in value["taxonomy"]]
    if "choices" in value:
        return list(map(_scalar, value["choices"]))
    if key := next((key for key in _NAMING_KEYS if key in value), None):
        return [_scalar(value[key])]
    raise ValueError("an object of an unknown kind")


def _scalar(item: object) -> str:
    if isinstance(item, _CONTAINERS):
        raise ValueError("a list within a list")
    return normalised(as_text(item))


def _are_indicators(lists: list[list[str] | None]) -> bool:
    """Lists of one length, of 0 and 1 alone. One with an item twice cannot be a set of the labels 0 and 1."""
    filled = list(filter(None, lists))
    is_binary = all(item.lower() in _TRUE + _FALSE for items in filled for item in items)
    is_ordered = any(len(set(items)) < len(items) for items in filled) or len(set(map(tuple, filled))) > 1
    return is_binary and len(set(map(len, filled))) == 1 and len(filled[0]) > 1 and is_ordered


def look_like_levels(label_sets: LabelSets) -> bool:
    """Whether the lists go down a tree: a name stands at the top or below it, and nearly always below the same one."""
    lists = Counter(map(tuple, filter(None, label_sets)))
    parents: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for names, count in lists.items():
        for parent, child in pairwise(names):
            parents[child][parent] += count
    repeated = [of_child for of_child in parents.values() if of_child.total() > 1]
    n_deep = sum(count for names, count in lists.items() if len(names) > 1)
    if not repeated or n_deep < lists.total() / 2 or any(names[0] in parents for names in lists):
        return False
    return sum(len(of_child) == 1 for of_child in repeated) >= 0.8 * len(repeated)


def from_levels(table: Table, columns: list[str]) -> LabelSets:
    """Each row's names, from the top level down."""
    rows = list(zip(*(table.texts(column).tolist() for column in columns), strict=True))
    paths = {}
    for cells in dict.fromkeys(rows):
        names = ["" if name in NO_LABEL else name for name in cells]
        paths[cells] = path = list(filter(None, names))
        for column, cell in zip(columns, cells, strict=True):
            if path and cell in NO_LABEL - _NULLS:
                raise table.error(rows.index(cells), f"{column!r} is {cell}; correct it, or empty it to end the path")
        if names[: len(path)] != path:
            raise table.error(rows.index(cells), f"{columns[names.index('')]!r} is empty, but a level below it is not")
    return list(map(paths.__getitem__, rows))


def from_indicators(table: Table, columns: dict[str, str]) -> LabelSets:
    """`columns` gives each column's label."""
    label_sets: LabelSets = [[] for _ in range(len(table.cells))]
    for column, label in columns.items():
        texts = pc.ascii_lower(table.strings(column))
        if (position := pc.index(pc.is_in(texts, pa.array(_TRUE + _FALSE, STRING)), False).as_py()) >= 0:
            raise table.error(
                position,
                f"the label {column!r} is {texts[position].as_py()!r}; expected 0 or 1, since the header has a column "
                "for this label. If the file has no header row, add one; name a column of labels with --label-column",
            )
        for position in np.flatnonzero(pc.is_in(texts, pa.array(_TRUE, STRING)).to_numpy()).tolist():
            label_sets[position].append(label)
    return label_sets


def check_joins(
    label_sets: LabelSets, labels: set[str], separator: str, path_separator: str, place: object
) -> list[str]:
    """If no cell was split, is that because another mark joins the labels? An error where it must be, else a note."""
    if any(len(names) > 1 for names in label_sets):
        return []
    cells = sorted({names[0] for names in label_sets if names})
    n_uses = Counter(mark for cell in cells for mark in set(re.findall(r"\s*[^\w\s]+\s*|\s+and\s+|__", cell)))
    unusual = [mark for mark, _ in n_uses.most_common(MAX_JOINS) if mark.strip() != path_separator.strip()]
    for mark in dict.fromkeys([*USUAL_JOINS[:-1], *unusual, USUAL_JOINS[-1]]):
        joined = {cell: parts for cell in cells if len(parts := [part.strip() for part in cell.split(mark)]) > 1}
        n_cells = Counter(part for parts in joined.values() for part in set(parts))
        sure = [cell for cell, parts in joined.items() if labels.issuperset(parts)]
        likely = [cell for cell, parts in joined.items() if all(part in labels or n_cells[part] > 1 for part in parts)]
        if sure or (mark in ",;@" and len(likely) > len(cells) / 4):
            spelt = "a space" if mark == " " else repr(mark)
            finding = (
                f"the label {(sure or likely)[0]!r} looks like several joined by {spelt}, "
                f"and no cell has {separator!r}; if so, give --label-separator"
            )
            is_certain = sure and (mark in ",;|@" or sure[0].count("/") > 1 or len(sure) > len(cells) / 4)
            if is_certain and mark in USUAL_JOINS:
                raise InputError(f"{place}: {finding}. If not, give --label-separator {separator!r}")
            return [f"{finding[0].upper()}{finding[1:]}."]
    return []
