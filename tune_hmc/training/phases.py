"""The rows of one phase of the protocol, encoded."""

from dataclasses import dataclass
from typing import Literal, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from scipy import sparse

from tune_hmc.data.dataset import Dataset, Split
from tune_hmc.data.splitting import fold_numbers
from tune_hmc.features.preparation import Preparation
from tune_hmc.learners.examples import Examples
from tune_hmc.learners.registry import ModelSpec
from tune_hmc.metrics.coherence import Hierarchy
from tune_hmc.prediction.manifest import Member
from tune_hmc.spaces.hyperparameters import Hyperparameters, Recipe


class Fold(NamedTuple):
    number: int
    of: int


Phase = Literal["search", "final"] | Fold


@dataclass(frozen=True)
class PhaseData:
    encoding: Preparation
    training: Examples
    held_out: Examples
    hierarchy: Hierarchy

    def member(self, spec: ModelSpec, hyper: Hyperparameters, seed: int) -> Member:
        """What a predictor must know of a model that was trained on these rows."""
        return Member(
            model=spec.name,
            model_code=spec.code_digest,
            hyperparameters=hyper.model_dump(),
            seed=seed,
            encoding=self.encoding,
            n_features=self.training.features.width,
            label_frequencies=self.training.label_frequencies().tolist(),
        )


# For as long as the dataset lives, and off the GPU, where a job has only its share.
_cache: WeakKeyDictionary[Dataset, dict[tuple[Phase, Recipe], tuple[Preparation, list[Examples]]]] = WeakKeyDictionary()


def phase_data(dataset: Dataset, phase: Phase, recipe: Recipe, device: torch.device) -> PhaseData:
    kept = _cache.setdefault(dataset, {})
    if (phase, recipe) not in kept:
        rows = _rows(dataset, phase)
        encoding = Preparation.fit(rows[0].features, dataset.schema, recipe)
        kept[phase, recipe] = encoding, [Examples(encoding(split.features), device, split.labels) for split in rows]
    encoding, examples = kept[phase, recipe]
    training, held_out = (Examples(split.features, device, split.labels) for split in examples)
    return PhaseData(encoding, training, held_out, Hierarchy(dataset.taxonomy).to(device))


def search_data(dataset: Dataset, n_folds: int, recipe: Recipe, device: torch.device) -> list[PhaseData]:
    return [phase_data(dataset, phase, recipe, device) for phase in _search_phases(n_folds)]


def held_out_labels(dataset: Dataset, n_folds: int) -> sparse.csr_array:
    """In the order of a trial's validation scores."""
    return sparse.vstack([_rows(dataset, phase)[1].labels for phase in _search_phases(n_folds)], format="csr")


def _search_phases(n_folds: int) -> list[Phase]:
    return [Fold(number, n_folds) for number in range(n_folds)] if n_folds > 1 else ["search"]


def _rows(dataset: Dataset, phase: Phase) -> tuple[Split, Split]:
    """To train on, and to score. Folds divide train and valid together, in the same way for every trial."""
    if phase == "search":
        return dataset.train, dataset.valid
    both = dataset.train + dataset.valid
    if phase == "final":
        return both, dataset.test
    is_held_out = fold_numbers(both, phase.of) == phase.number
    return both.take(np.flatnonzero(~is_held_out)), both.take(np.flatnonzero(is_held_out))
