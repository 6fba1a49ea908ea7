"""A text and its labels on each line, without a header.

In fastText's files, the words that begin with `__label__` are the labels. In Annif's, a tab and `<URI> <URI>` follow.
"""

import re
from pathlib import Path

import pandas as pd

from tune_hmc.support.errors import InputError
from tune_hmc.support.files import read_text
from tune_hmc.tables.table import LABEL_BREAK, LABELS, TEXT, column_key

# Some files put a comma between labels, or after the last, and some leave out the space.
_LABEL = re.compile(r"__label__(\S+?)(?:[,;|]?(?=__label__)|,?(?!\S))")
_LINE = re.compile(r"([^\t]*)(?:\t\s*((?:<[^\s<>]+>\s*)*))?")


def is_fasttext(top: list[str], header_names: list[str]) -> bool:
    """Lines that are to be labelled have no mark, and no header either."""
    is_bare = header_names == [TEXT] and TEXT not in map(column_key, re.split('[,;\t"]', "".join(top[:1])))
    return is_bare or any(map(_LABEL.search, top[:1]))


def fasttext_frames(path: Path, names: list[str]) -> list[pd.DataFrame]:
    lines = read_text(path).removesuffix("\n").split("\n")
    rows = [(_LABEL.sub("", line).strip() or None, LABEL_BREAK.join(_LABEL.findall(line)) or None) for line in lines]
    return [pd.DataFrame(rows, columns=[TEXT, LABELS], dtype=object)]


def is_annif(top: list[str]) -> bool:
    lines = list(map(_LINE.fullmatch, top))
    return all(lines) and any(line and line[2] for line in lines)


def annif_frames(path: Path, names: list[str]) -> list[pd.DataFrame]:
    rows = []
    for number, text in enumerate(read_text(path).removesuffix("\n").split("\n"), start=1):
        if not (line := _LINE.fullmatch(text)):
            raise InputError(f"{path}, line {number}: expected a text, a tab, and subjects such as <http://...>")
        rows.append((line[1].strip() or None, re.findall("<(.*?)>", line[2] or "") or None))
    return [pd.DataFrame(rows, columns=[TEXT, LABELS], dtype=object)]
