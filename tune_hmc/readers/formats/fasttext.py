"""fastText: a row per line, in which the words that begin with `__label__` are the labels."""

import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from tune_hmc.files import read_text
from tune_hmc.tables.table import LABELS, TEXT, column_key

_LABEL = re.compile(r"(?<!\S)__label__(\S+?),?(?!\S)")


def fits(top: list[str], header_names: list[str]) -> bool:
    """Lines that are to be labelled have no mark, and no header either."""
    is_bare = header_names == [TEXT] and TEXT not in map(column_key, re.split('[,;\t"]', "".join(top[:1])))
    return is_bare or any(map(_LABEL.search, top[:1]))


def frames(path: Path, n_rows: int) -> Iterator[pd.DataFrame]:
    lines = read_text(path).removesuffix("\n").split("\n")
    for start in range(0, len(lines), n_rows):
        rows = [
            (_LABEL.sub("", line).strip() or None, _LABEL.findall(line) or None)
            for line in lines[start : start + n_rows]
        ]
        yield pd.DataFrame(rows, columns=[TEXT, LABELS], dtype=object)
