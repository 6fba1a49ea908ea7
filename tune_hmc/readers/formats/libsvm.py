"""LIBSVM's multi-label format, also with the line of sizes that the Extreme Classification Repository puts first."""

import re
from array import array
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from tune_hmc.data.sparse_rows import MAX_WIDTH, as_column
from tune_hmc.support.errors import InputError
from tune_hmc.support.files import lines_of, open_text, with_progress
from tune_hmc.tables.table import FEATURES, LABELS, as_text

_ROW = re.compile(r"([\d, +-]*\s)?\d+:[\d.eE+-]+(\s+\d+:[\d.eE+-]+)*\s*(#.*)?")
_SIZES = re.compile(r"(\d+)(\s+\d+){1,2}")  # of rows, of features and, mostly, of labels


def fits(top: list[str]) -> bool:
    return any(_ROW.fullmatch(" ".join(line.split()[:20])) for line in top)


def frames(path: Path, names: list[str]) -> list[pd.DataFrame]:
    """Indices stay as they are written, so it does not matter whether they count from 0 or from 1."""
    labels = list[list[str]]()
    indices = array("i")
    values = array("d")
    ends = [0]
    n_promised = None
    with open_text(path) as file:
        for number, line in enumerate(with_progress(lines_of(file), path), start=1):
            if not (line := line.partition("#")[0].strip()):
                continue
            if not labels and n_promised is None and (sizes := _SIZES.fullmatch(line)):
                n_promised = int(sizes[1])
                continue
            try:
                row_labels, entries = _row(line)
                indices.extend(entries)
            except (ValueError, OverflowError) as error:
                expected = "expected labels that are numbers, then features, as in `3,7 1:0.5 12:2`"
                raise InputError(f"{path}, line {number}: {expected} ({error})") from error
            labels.append(row_labels)
            values.extend(entries.values())
            ends.append(len(indices))
    if n_promised not in (None, len(labels)):
        raise InputError(
            f"{path}: its first line promises {n_promised} rows, but it has {len(labels)}; is it cut short?"
        )
    matrix = sparse.csr_array((np.array(values), np.array(indices), ends), shape=(len(labels), MAX_WIDTH))
    return [pd.DataFrame({FEATURES: as_column(matrix), LABELS: labels})]


def _row(line: str) -> tuple[list[str], dict[int, float]]:
    words = line.replace(", ", ",").split()
    labels = [] if ":" in words[0] else words.pop(0).split(",")
    pairs = [word.split(":") for word in words if not word.startswith("qid:")]
    entries = {int(index): float(value) for index, value in pairs}
    if len(entries) < len(pairs) or min(entries, default=0) < 0:
        raise ValueError("a feature's index is negative, or is there twice")
    return [as_text(float(label)) for label in labels if label], entries
