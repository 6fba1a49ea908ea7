"""A dataset made ready for one phase of the protocol."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import torch

from tune_hmc.data.dataset import Dataset
from tune_hmc.data.preparation import Preparation
from tune_hmc.metrics.coherence import Hierarchy
from tune_hmc.spaces.hyperparameters import Scaling
from tune_hmc.training.examples import Examples


@dataclass(frozen=True)
class Prepared:
    preparation: Preparation
    training: Examples
    held_out: Examples
    hierarchy: Hierarchy


@lru_cache(maxsize=4)
def prepare(dataset: Dataset, phase: Literal["search", "final"], scaling: Scaling, device: torch.device) -> Prepared:
    """A search trains on train and scores valid; a final run trains on both and scores test."""
    splits = (dataset.train, dataset.valid) if phase == "search" else (dataset.train + dataset.valid, dataset.test)
    preparation = Preparation.fit(splits[0].features, dataset.schema, scaling)
    training, held_out = (Examples.of(preparation(split.features), split.labels, device) for split in splits)
    return Prepared(preparation, training, held_out, Hierarchy(dataset.taxonomy).to(device))
