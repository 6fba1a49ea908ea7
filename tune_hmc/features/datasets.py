"""A dataset with the features that are worked out once for all its trials."""

from functools import partial
from pathlib import Path
from typing import Any

from tune_hmc.data.dataset import Dataset, Embedder
from tune_hmc.features import hub
from tune_hmc.features.sentences import with_embeddings
from tune_hmc.readers.loading import load
from tune_hmc.readers.spec import DatasetSpec


def load_with_features(
    spec: DatasetSpec, data_dir: Path | None = None, *, device: str | None = None, **options: Any
) -> Dataset:
    """`device` is for sentence embeddings. Without one, they take a GPU if there is any. The rest is as in `load`."""
    embedder = None
    if spec.text_features != "tfidf":
        prompt = hub.usual_prompt(spec.sentence_model) if spec.sentence_prompt is None else spec.sentence_prompt
        embedder = Embedder(model=hub.pinned(spec.sentence_model), prompt=prompt)
    return load(spec, data_dir, partial(with_embeddings, cached=True, device=device), embedder, **options)
