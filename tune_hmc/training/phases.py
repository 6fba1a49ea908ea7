"""The rows of one phase of the protocol, encoded."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from scipy import sparse

from tune_hmc.data.dataset import Dataset, Split
from tune_hmc.data.splitting import fold_numbers
from tune_hmc.features.preparation import Preparation
from tune_hmc.learners.device import CPU
from tune_hmc.learners.examples import Examples
from tune_hmc.learners.registry import ModelSpec
from tune_hmc.metrics.coherence import Hierarchy
from tune_hmc.prediction.manifest import Member
from tune_hmc.spaces.hyperparameters import CommonHyperparameters, Recipe


class Fold(NamedTuple):
    number: int
    of: int


Phase = Literal["search", "final"] | Fold


@dataclass(frozen=True)
class PhaseData:
    preparation: Preparation
    training: Examples
    held_out: Examples
    hierarchy: Hierarchy

    def member(self, spec: ModelSpec, hyper: CommonHyperparameters, seed: int) -> Member:
        """What a predictor must know of a model that was trained on these rows."""
        return Member(
            model=spec.name,
            model_code=spec.code_digest,
            hyperparameters=hyper.model_dump(),
            seed=seed,
            preparation=self.preparation,
            n_features=self.training.features.width,
            label_frequencies=self.training.label_frequencies().tolist(),
        )


class _Prepared(NamedTuple):
    preparation: Preparation
    training: Examples
    held_out: Examples

    @property
    def n_bytes(self) -> int:
        return self.training.features.n_bytes + self.held_out.features.n_bytes


# A worker's next job often wants the same features. They wait off the GPU, where a job has only its share.
_cache: WeakKeyDictionary[Dataset, dict[tuple[Phase, Recipe], _Prepared]] = WeakKeyDictionary()
MAX_CACHED, MAX_CACHED_BYTES = 16, 2**29  # for each dataset


def phase_data(dataset: Dataset, phase: Phase, recipe: Recipe, device: torch.device) -> PhaseData:
    kept = _cache.setdefault(dataset, {})
    prepared = kept.pop((phase, recipe), None) or _prepare(dataset, phase, recipe)
    while kept and (len(kept) >= MAX_CACHED or sum(p.n_bytes for p in (*kept.values(), prepared)) > MAX_CACHED_BYTES):
        del kept[next(iter(kept))]  # the one that was used longest ago
    kept[phase, recipe] = prepared
    training, held_out = (replace(rows, device=device) for rows in (prepared.training, prepared.held_out))
    return PhaseData(prepared.preparation, training, held_out, Hierarchy(dataset.taxonomy).to(device))


def _prepare(dataset: Dataset, phase: Phase, recipe: Recipe) -> _Prepared:
    splits = _rows(dataset, phase)
    preparation = Preparation.fit(splits[0].features, dataset.schema, recipe)
    return _Prepared(preparation, *(Examples(preparation(split.features), CPU, split.labels) for split in splits))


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
