"""A dataset made ready for one phase of the protocol."""

from dataclasses import dataclass
from typing import Literal
from weakref import WeakKeyDictionary

import torch

from tune_hmc.data.dataset import Dataset
from tune_hmc.data.preparation import Preparation
from tune_hmc.metrics.coherence import Hierarchy
from tune_hmc.spaces.hyperparameters import Scaling
from tune_hmc.training.examples import Examples

Phase = Literal["search", "final"]


@dataclass(frozen=True)
class Prepared:
    preparation: Preparation
    training: Examples
    held_out: Examples
    hierarchy: Hierarchy


# For as long as the dataset lives, and off the GPU, where a job has only its share.
_cache: WeakKeyDictionary[Dataset, dict[tuple[Phase, Scaling], tuple[Preparation, Examples, Examples]]]
_cache = WeakKeyDictionary()


def prepare(dataset: Dataset, phase: Phase, scaling: Scaling, device: torch.device) -> Prepared:
    """A search trains on train and scores valid; a final run trains on both and scores test."""
    kept = _cache.setdefault(dataset, {})
    if (phase, scaling) not in kept:
        rows = (dataset.train, dataset.valid) if phase == "search" else (dataset.train + dataset.valid, dataset.test)
        preparation = Preparation.fit(rows[0].features, dataset.schema, scaling)
        training, held_out = (Examples.of(preparation(split.features), split.labels) for split in rows)
        kept[phase, scaling] = preparation, training, held_out
    preparation, training, held_out = kept[phase, scaling]
    return Prepared(preparation, training.to(device), held_out.to(device), Hierarchy(dataset.taxonomy).to(device))
