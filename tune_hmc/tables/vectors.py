"""Columns whose cells each become many numbers: lists of numbers, and embedded sentences."""

import hashlib
import json
import os
import sys
from functools import cache
from typing import Any

import numpy as np
import pooch
from numpy.typing import NDArray

from tune_hmc.errors import InputError
from tune_hmc.tables import printed_lists
from tune_hmc.tables.numbers import MISSING
from tune_hmc.tables.table import Table, as_text


def as_vector(cell: object) -> NDArray[np.float32] | None:
    """None if it is no list of numbers. A missing one is empty."""
    if not isinstance(cell, list | np.ndarray):
        text = as_text(cell)
        if (cell := [] if text.lower() in MISSING else printed_lists.items(text)) is None:
            return None
        cell = ["nan" if item.lower() in MISSING else item for item in cell]
    try:
        with np.errstate(over="ignore"):
            vector = np.asarray(cell, np.float32)
    except (ValueError, TypeError):
        return None
    return vector if vector.ndim == 1 and not np.isinf(vector).any() else None


def read_vectors(table: Table, name: str, width: int) -> NDArray[np.float32]:
    matrix = np.full((len(table.cells), width), np.nan, np.float32)
    for position, vector in enumerate(map(as_vector, table.cells[table.require(name)])):
        if vector is None or len(vector) not in (0, width):
            found = "no list of finite numbers" if vector is None else f"a list of {len(vector):,} numbers"
            raise table.error(
                position, f"{name!r} is {found}, where others have {width:,}; lists of ids go under `text_columns`"
            )
        matrix[position, : len(vector)] = vector
    return matrix


def embedded(texts: list[str], model: str, *, show_progress: bool = False) -> NDArray[np.float32]:
    return np.asarray(_encoder(model).encode(texts or [""], show_progress_bar=show_progress), np.float32)[: len(texts)]


def embedded_once(texts: list[str], model: str) -> NDArray[np.float32]:
    """For a dataset's rows, which every command reads again. They are kept in the user's cache."""
    digest = hashlib.sha256(json.dumps([model, texts]).encode()).hexdigest()
    file = pooch.os_cache("tune_hmc") / "sentences" / f"{digest}.npy"
    if not file.exists():
        vectors = embedded(texts, model, show_progress=sys.stderr.isatty())
        file.parent.mkdir(parents=True, exist_ok=True)
        np.save(partial := file.with_suffix(f".{os.getpid()}.npy"), vectors)
        partial.replace(file)
    return np.asarray(np.load(file))


@cache
def _encoder(model: str) -> Any:
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError as error:
        raise InputError('sentence embeddings need the `text` extra: pip install ".[text]" in the checkout') from error
    try:
        return SentenceTransformer(model)
    except OSError as error:
        raise InputError(f"the sentence model {model!r} could not be loaded: {error}") from error
