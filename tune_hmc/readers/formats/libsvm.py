"""LIBSVM's multi-label format, also with the line of sizes that the Extreme Classification Repository puts first."""

import io
import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from tune_hmc.data.sparse_rows import as_column
from tune_hmc.files import read_text
from tune_hmc.tables.table import FEATURES, LABELS, as_text

_ROW = re.compile(r"([\d, +-]*\s)?\d+:[\d.eE+-]+(\s+\d+:[\d.eE+-]+)*\s*(#.*)?")


def fits(top: list[str]) -> bool:
    return any(_ROW.fullmatch(" ".join(line.split()[:20])) for line in top)


def frames(path: Path, n_rows: int) -> Iterator[pd.DataFrame]:
    """Indices stay as they are written, so it does not matter whether they count from 0 or from 1."""
    from sklearn.datasets import load_svmlight_file

    rows = re.sub(r"\A\d+ +\d+ +\d+\s*\n", "", read_text(path)).replace(", ", ",")
    try:
        matrix, labels = load_svmlight_file(io.BytesIO(rows.encode()), multilabel=True, zero_based=True)
    except ValueError as error:
        raise ValueError(f"expected lines such as `3,7 1:0.5 12:2`, with labels that are numbers ({error})") from error
    frame = pd.DataFrame({FEATURES: as_column(matrix), LABELS: [list(map(as_text, row)) for row in labels]})
    return (frame.iloc[start : start + n_rows] for start in range(0, max(1, len(frame)), n_rows))
