"""Texts as the embeddings of a pretrained sentence model."""

import hashlib
import json
import sys
from functools import cache
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.linalg import norm

from tune_hmc.data.dataset import Schema
from tune_hmc.features import hub
from tune_hmc.features.blocks import Matrix
from tune_hmc.support.storing import replacing


def with_embeddings(
    features: pd.DataFrame, schema: Schema, *, cached: bool = False, device: str | None = None
) -> pd.DataFrame:
    """After each column of sentences, the numbers `name[0]`, `name[1]` and so on."""
    embed = embedded_once if cached else embedded
    for name in (column.name for column in schema.columns if "sentence" in column.kind):
        vectors = embed(features[name].tolist(), schema, device)
        numbers = pd.DataFrame(vectors, features.index, [f"{name}[{index}]" for index in range(vectors.shape[1])])
        place = features.columns.get_loc(name) + 1
        features = pd.concat([features.iloc[:, :place], numbers, features.iloc[:, place:]], axis=1)
    return features


def embedded(texts: list[str], schema: Schema, device: str | None, *, show_progress: bool = False) -> Matrix:
    """A text that is too long for the model is embedded in windows, which are averaged by their length."""
    if not texts:
        return embedded([""], schema, device)[:0]
    if not (embedder := schema.embedder):
        model = _sentence_model(str(schema.sentence_model), device)
        return np.asarray(model.encode(texts, show_progress_bar=show_progress), np.float32)
    model = _sentence_model(embedder.model, device)
    windows = _windows(texts, model, embedder.prompt or model.prompts.get(model.default_prompt_name) or "")
    flat = list(chain.from_iterable(windows))
    vectors = np.asarray(model.encode(flat, prompt=embedder.prompt, show_progress_bar=show_progress), np.float32)
    starts = np.cumsum([0, *map(len, windows[:-1])])
    weights = np.array([[max(1, len(window))] for window in flat], np.float32)
    sums = np.add.reduceat(weights * vectors, starts)
    # A mean is shorter than its parts, which would set the long texts apart.
    lengths = np.add.reduceat(weights * norm(vectors, axis=1, keepdims=True), starts) / np.add.reduceat(weights, starts)
    return np.asarray(sums * lengths / norm(sums, axis=1, keepdims=True).clip(min=1e-12), np.float32)


def _windows(texts: list[str], model: Any, prompt: str) -> list[list[str]]:
    """Each text in pieces that the model reads whole."""
    room = model.max_seq_length - len(model.tokenizer(prompt)["input_ids"])
    windows = []
    for text in texts:
        tokens = model.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        cuts = [0, *(start for start, _ in tokens["offset_mapping"][room::room]), len(text)]
        windows.append([text[start:end] for start, end in pairwise(cuts)])
    return windows


def embedded_once(texts: list[str], schema: Schema, device: str | None) -> Matrix:
    """For a dataset's rows, which every command reads again. They are kept in the user's cache."""
    import pooch  # which an export does not need

    model = schema.embedder.model_dump() if schema.embedder else schema.sentence_model
    digest = hashlib.sha256(json.dumps([model, texts]).encode()).hexdigest()
    file = pooch.os_cache("tune_hmc") / "sentences" / f"{digest}.npy"
    if not file.exists():
        vectors = embedded(texts, schema, device, show_progress=sys.stderr.isatty())
        with replacing(file) as partial:
            np.save(partial, vectors)
    return np.asarray(np.load(file))


def fetch_model(model: str) -> str:
    """Into the Hub's cache. Gives the revision that a dataset will name."""
    _sentence_model(pinned := hub.pinned(model), "cpu")
    return pinned


@cache
def _sentence_model(model: str, device: str | None) -> Any:
    with hub.loading(model) as (name, revision):
        from sentence_transformers import SentenceTransformer

        return SentenceTransformer(name, revision=revision, device=device)
