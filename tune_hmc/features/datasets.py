"""A dataset with the features that are worked out once for all its trials."""

from functools import partial
from pathlib import Path

from tune_hmc.data.dataset import Dataset
from tune_hmc.features.sentences import with_embeddings
from tune_hmc.readers.loading import load
from tune_hmc.readers.spec import DatasetSpec


def load_with_features(spec: DatasetSpec, data_dir: Path | None = None) -> Dataset:
    return load(spec, data_dir, derive=partial(with_embeddings, cached=True))
