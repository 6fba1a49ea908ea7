"""Annif's corpus of short texts: on each line a text, a tab, and its subjects as `<URI> <URI>`. It has no header."""

import re
from pathlib import Path

import pandas as pd

from tune_hmc.support.errors import InputError
from tune_hmc.support.files import read_text
from tune_hmc.tables.table import LABELS, TEXT

_LINE = re.compile(r"([^\t]*)(?:\t\s*((?:<[^\s<>]+>\s*)*))?")


def fits(top: list[str]) -> bool:
    lines = list(map(_LINE.fullmatch, top))
    return all(lines) and any(line and line[2] for line in lines)


def frames(path: Path, names: list[str]) -> list[pd.DataFrame]:
    rows = []
    for number, text in enumerate(read_text(path).removesuffix("\n").split("\n"), start=1):
        if not (line := _LINE.fullmatch(text)):
            raise InputError(f"{path}, line {number}: expected a text, a tab, and subjects such as <http://...>")
        rows.append((line[1].strip() or None, re.findall("<(.*?)>", line[2] or "") or None))
    return [pd.DataFrame(rows, columns=[TEXT, LABELS], dtype=object)]
