"""fastText: a row per line, in which the words that begin with `__label__` are the labels."""

import re
from pathlib import Path

import pandas as pd

from tune_hmc.support.files import read_text
from tune_hmc.tables.table import LABEL_BREAK, LABELS, TEXT, column_key

# Some files put a comma between labels, or after the last, and some leave out the space.
_LABEL = re.compile(r"__label__(\S+?)(?:[,;|]?(?=__label__)|,?(?!\S))")


def fits(top: list[str], header_names: list[str]) -> bool:
    """Lines that are to be labelled have no mark, and no header either."""
    is_bare = header_names == [TEXT] and TEXT not in map(column_key, re.split('[,;\t"]', "".join(top[:1])))
    return is_bare or any(map(_LABEL.search, top[:1]))


def frames(path: Path, names: list[str]) -> list[pd.DataFrame]:
    lines = read_text(path).removesuffix("\n").split("\n")
    rows = [(_LABEL.sub("", line).strip() or None, LABEL_BREAK.join(_LABEL.findall(line)) or None) for line in lines]
    return [pd.DataFrame(rows, columns=[TEXT, LABELS], dtype=object)]
