"""Texts as the embeddings of a pretrained sentence model."""

import hashlib
import json
import os
import sys
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pooch
from numpy.typing import NDArray

from tune_hmc.data.dataset import Schema
from tune_hmc.errors import InputError


def with_embeddings(features: pd.DataFrame, schema: Schema, *, cached: bool = False) -> pd.DataFrame:
    """After each column of sentences, the numbers `name[0]`, `name[1]` and so on."""
    embed = embedded_once if cached else embedded
    for name in (column.name for column in schema.columns if "sentence" in column.kind):
        vectors = embed(features[name].tolist(), str(schema.sentence_model))
        numbers = pd.DataFrame(vectors, features.index, [f"{name}[{index}]" for index in range(vectors.shape[1])])
        place = features.columns.get_loc(name) + 1
        features = pd.concat([features.iloc[:, :place], numbers, features.iloc[:, place:]], axis=1)
    return features


def embedded(texts: list[str], model: str, *, show_progress: bool = False) -> NDArray[np.float32]:
    return np.asarray(_sentence_model(model).encode(texts or [""], show_progress_bar=show_progress), np.float32)[
        : len(texts)
    ]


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
def _sentence_model(model: str) -> Any:
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError as error:
        raise InputError('sentence embeddings need the `text` extra: pip install ".[text]" in the checkout') from error
    try:
        return SentenceTransformer(model)
    except OSError as error:
        raise InputError(f"the sentence model {model!r} could not be loaded: {error}") from error
