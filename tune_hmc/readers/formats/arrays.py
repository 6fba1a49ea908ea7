"""NumPy's .npz of named arrays, and SciPy's of one sparse matrix."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from tune_hmc.data.sparse_rows import as_column
from tune_hmc.tables.table import FEATURES, LABELS, as_text, check_rows

LABEL_PREFIX = "label:"
SPARSE_FEATURES = re.compile(r"(?i)(?<![a-z])x(?![a-z])")  # in a file's name


def frames(path: Path, names: list[str]) -> list[pd.DataFrame]:
    with np.load(path, allow_pickle=False) as archive:
        is_sparse = {"format", "data", "shape"} <= set(archive.files)
        check_rows(path, int(archive["shape"][0]) if is_sparse else 0)
        return [_sparse(path) if is_sparse else _dense({name: _array(archive, name) for name in archive.files})]


def _array(archive: Any, name: str) -> Any:
    try:
        return archive[name]
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        raise ValueError(
            f"the array {name!r} holds Python objects, which only a pickle could load; save it with `.astype(str)` "
            "or `.astype(float)`"
        ) from error


def _dense(arrays: dict[str, Any]) -> pd.DataFrame:
    """A 1-D array is a column, and a matrix `x` the columns x0, x1, ... or `feature_names`.

    A matrix `y` is the labels y0, y1, ... or `label_names`.
    """
    titles = {"x": arrays.pop("feature_names", None), "y": arrays.pop("label_names", None)}
    parts = []
    for name, array in arrays.items():
        if array.ndim not in (1, 2) or len(array) != len(next(iter(arrays.values()))):
            raise ValueError(f"the array {name!r} has the shape {array.shape}; each needs one row per example")
        names = [name] if array.ndim == 1 else titles.get(name.lower())
        names = [f"{name.lower()}{column}" for column in range(array.shape[1])] if names is None else names
        if array.ndim == 2 and len(names) != array.shape[1]:
            raise ValueError(f"the array {name!r} has {array.shape[1]:,} columns, but there are {len(names):,} names")
        prefix = LABEL_PREFIX if array.ndim == 2 and name.lower() == "y" else ""
        parts.append(pd.DataFrame(array, columns=[f"{prefix}{as_text(column)}" for column in names]))
    return pd.concat(parts, axis=1)


def _sparse(path: Path) -> pd.DataFrame:
    """The labels of `X.npz` are the columns of `Y.npz` beside it, by their numbers."""
    frame = pd.DataFrame({FEATURES: as_column(sparse.load_npz(path))})
    twin = SPARSE_FEATURES.sub("y", path.name, count=1).lower()
    if beside := next(
        (other for other in path.parent.iterdir() if other.name.lower() == twin != path.name.lower()), None
    ):
        matrix = sparse.load_npz(beside)
        check_rows(beside, matrix.shape[0])
        labels = sparse.csr_array(matrix)
        if labels.shape[0] != len(frame) or not np.isin(labels.data, (0, 1)).all():
            raise ValueError(f"{beside.name} must be a 0/1 matrix of {len(frame):,} rows, like this one")
        labels.eliminate_zeros()
        frame[LABELS] = [list(map(str, row)) for row in np.split(labels.indices, labels.indptr[1:-1])]
    return frame
