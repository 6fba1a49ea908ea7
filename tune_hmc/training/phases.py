"""The rows of one phase of the protocol, encoded."""

from dataclasses import dataclass
from typing import Literal, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch

from tune_hmc.data.dataset import Dataset, Split
from tune_hmc.data.splitting import fold_numbers
from tune_hmc.features.encoding import Encoding
from tune_hmc.learners.examples import Examples
from tune_hmc.metrics.coherence import Hierarchy
from tune_hmc.spaces.hyperparameters import Recipe


class Fold(NamedTuple):
    number: int
    of: int


Phase = Literal["search", "final"] | Fold


@dataclass(frozen=True)
class PhaseData:
    encoding: Encoding
    training: Examples
    held_out: Examples
    hierarchy: Hierarchy


# For as long as the dataset lives, and off the GPU, where a job has only its share.
_cache: WeakKeyDictionary[Dataset, dict[tuple[Phase, Recipe], tuple[Encoding, list[Examples]]]] = WeakKeyDictionary()


def phase_data(dataset: Dataset, phase: Phase, recipe: Recipe, device: torch.device) -> PhaseData:
    kept = _cache.setdefault(dataset, {})
    if (phase, recipe) not in kept:
        rows = _rows(dataset, phase)
        encoding = Encoding.fit(rows[0].features, dataset.schema, recipe)
        kept[phase, recipe] = encoding, [Examples(encoding(split.features), device, split.labels) for split in rows]
    encoding, examples = kept[phase, recipe]
    training, held_out = (Examples(split.features, device, split.labels) for split in examples)
    return PhaseData(encoding, training, held_out, Hierarchy(dataset.taxonomy).to(device))


def search_data(dataset: Dataset, n_folds: int, recipe: Recipe, device: torch.device) -> list[PhaseData]:
    phases: list[Phase] = [Fold(number, n_folds) for number in range(n_folds)] if n_folds > 1 else ["search"]
    return [phase_data(dataset, phase, recipe, device) for phase in phases]


def _rows(dataset: Dataset, phase: Phase) -> tuple[Split, Split]:
    """To train on, and to score. Folds divide train and valid together, in the same way for every trial."""
    if phase == "search":
        return dataset.train, dataset.valid
    both = dataset.train + dataset.valid
    if phase == "final":
        return both, dataset.test
    is_held_out = fold_numbers(both, phase.of) == phase.number
    return both.take(np.flatnonzero(~is_held_out)), both.take(np.flatnonzero(is_held_out))
