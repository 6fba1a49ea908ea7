"""The rows of one phase of the protocol, encoded."""

from dataclasses import dataclass
from typing import Literal
from weakref import WeakKeyDictionary

import torch

from tune_hmc.data.dataset import Dataset
from tune_hmc.features.encoding import Encoding
from tune_hmc.learners.examples import Examples
from tune_hmc.metrics.coherence import Hierarchy
from tune_hmc.spaces.hyperparameters import Scaling

Phase = Literal["search", "final"]


@dataclass(frozen=True)
class PhaseData:
    encoding: Encoding
    training: Examples
    held_out: Examples
    hierarchy: Hierarchy


# For as long as the dataset lives, and off the GPU, where a job has only its share.
_cache: WeakKeyDictionary[Dataset, dict[tuple[Phase, Scaling], tuple[Encoding, list[Examples]]]] = WeakKeyDictionary()


def phase_data(dataset: Dataset, phase: Phase, scaling: Scaling, device: torch.device) -> PhaseData:
    """A search trains on train and scores valid; a final run trains on both and scores test."""
    kept = _cache.setdefault(dataset, {})
    if (phase, scaling) not in kept:
        rows = (dataset.train, dataset.valid) if phase == "search" else (dataset.train + dataset.valid, dataset.test)
        encoding = Encoding.fit(rows[0].features, dataset.schema, scaling)
        kept[phase, scaling] = encoding, [Examples(encoding(split.features), device, split.labels) for split in rows]
    encoding, examples = kept[phase, scaling]
    training, held_out = (Examples(split.features, device, split.labels) for split in examples)
    return PhaseData(encoding, training, held_out, Hierarchy(dataset.taxonomy).to(device))
