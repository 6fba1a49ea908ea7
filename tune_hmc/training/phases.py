"""The rows of one phase of the protocol, as features."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch

from tune_hmc.data.dataset import Dataset, Split
from tune_hmc.data.splitting import folds_of
from tune_hmc.data.taxonomy import Indices
from tune_hmc.features.preparation import Columns, Preparation, count, texts_to_count
from tune_hmc.features.terms import Terms
from tune_hmc.features.text import Counted
from tune_hmc.learners.device import CPU
from tune_hmc.learners.examples import Examples, Truth
from tune_hmc.learners.registry import ModelSpec
from tune_hmc.metrics.coherence import Hierarchy
from tune_hmc.prediction.manifest import Member
from tune_hmc.spaces.hyperparameters import CommonHyperparameters, Recipe
from tune_hmc.spaces.space import Protocol
from tune_hmc.support.memory import release_memory

MIN_SAMPLED_ROWS = 2000
FEW_NAMES = 1000


class Fold(NamedTuple):
    number: int
    of: int


class Sampled(NamedTuple):
    """The search, with only so many of the validation rows."""

    n_rows: int


Phase = Literal["search", "final"] | Fold | Sampled


class Share(NamedTuple):
    """Of a phase's training rows. With one seed, a smaller share lies within a larger one."""

    share: float
    seed: int

    @classmethod
    def of(cls, hyper: CommonHyperparameters, seed: int) -> "Share | None":
        return cls(hyper.train_share, seed) if hyper.train_share < 1 else None

    def taken_from(self, rows: Indices, n_known_rows: int) -> Indices:
        turns = np.random.RandomState(self.seed).permutation(n_known_rows)
        return np.sort(rows[np.argsort(turns[rows])[: math.ceil(self.share * len(rows))]])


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
            base=spec.base,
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


# What a worker keeps between jobs. It waits off the GPU, where a job has only its share.
_prepared: WeakKeyDictionary[Dataset, dict[tuple[Phase, Recipe, Share | None], _Prepared]] = WeakKeyDictionary()
MAX_CACHED, MAX_CACHED_BYTES = 16, 2**27  # for each dataset, besides what was prepared last


def phase_data(
    dataset: Dataset, phase: Phase, recipe: Recipe, device: torch.device, share: Share | None = None
) -> PhaseData:
    if dataset.schema.has_text:  # its features are large, so only one such dataset's are kept
        for other in [other for other in _prepared if other is not dataset and other.schema.has_text]:
            del _prepared[other]
    kept = _prepared.setdefault(dataset, {})
    prepared = kept.pop((phase, recipe, share), None)
    while len(kept) >= MAX_CACHED or sum(other.n_bytes for other in kept.values()) > MAX_CACHED_BYTES:
        del kept[next(iter(kept))]  # the one that was used longest ago
    prepared = prepared or _prepare(dataset, phase, recipe, share)
    if phase != "final" or prepared.n_bytes <= MAX_CACHED_BYTES:  # saving a large model needs the room
        kept[phase, recipe, share] = prepared
    release_memory()
    training, held_out = (replace(rows, device=device) for rows in (prepared.training, prepared.held_out))
    return PhaseData(prepared.preparation, training, held_out, Hierarchy(dataset.taxonomy).to(device))


def make_room_for(n_bytes: int) -> None:
    """Beside large models, the prepared rows and the counted terms are not kept."""
    if n_bytes > MAX_CACHED_BYTES:
        _prepared.clear()
        _terms_so_far.cache_clear()
        release_memory()


def search_phases(dataset: Dataset, protocol: Protocol) -> list[Phase]:
    """`max_validation_cells` bounds the validation rows × labels, except in folds."""
    if protocol.folds > 1:
        return [Fold(number, protocol.folds) for number in range(protocol.folds)]
    n_rows = max(MIN_SAMPLED_ROWS, (protocol.max_validation_cells or math.inf) / len(dataset.taxonomy))
    return [Sampled(int(n_rows)) if n_rows < len(dataset.valid) else "search"]


def held_out_truth(dataset: Dataset, phases: list[Phase]) -> Truth:
    """In the order of a trial's validation scores."""
    train, valid = (Truth(split.labels, CPU, split.groups) for split in (dataset.train, dataset.valid))
    return (train + valid).take(held_out_rows(dataset, phases))


def held_out_rows(dataset: Dataset, phases: list[Phase]) -> Indices:
    return np.concatenate([_rows(dataset, phase)[1] for phase in phases])


def _prepare(dataset: Dataset, phase: Phase, recipe: Recipe, share: Share | None) -> _Prepared:
    known = dataset.train + dataset.valid
    if named := dataset.label_names:
        groups = known.group_numbers
        known = replace(known, groups=groups) + replace(named, groups=groups.max() + 1 + np.arange(len(named)))
    texts = texts_to_count(dataset.train.features, dataset.schema, recipe)
    terms = _terms_so_far(dataset.train, dataset.valid, dataset.label_names) if texts else {}
    terms |= count(known.features, [columns for columns in texts if columns not in terms])
    if texts:  # the counts stand for them
        known = replace(known, features=known.features.assign(**dict.fromkeys(dataset.schema.text_columns, "")))

    def part(rows: Indices) -> tuple[Split, dict[Columns, Counted]]:
        return known.take(rows), {columns: Counted(terms[columns], rows) for columns in texts}

    training, held_out = _rows(dataset, phase, share)
    names = _usable_names(dataset, known, training) if recipe.label_names else training[:0]
    fitted_on, counted = part(np.r_[training, names])
    preparation = Preparation.fit(fitted_on.features, dataset.schema, recipe, counted)

    def examples(split: Split, counted: dict[Columns, Counted]) -> Examples:
        return Examples(preparation(split.features, counted), CPU, split.labels, split.groups)

    # A long list of names would swamp the rows. Only the learners that match names then get it.
    n_names = len(names) if len(names) <= max(len(training), FEW_NAMES) else 0
    trained_on = examples(*part(np.r_[training, names[:n_names]]))
    trained_on = replace(trained_on, n_names=n_names, names=examples(*part(names)) if len(names) else None)
    return _Prepared(
        preparation, trained_on, examples(dataset.test, {}) if phase == "final" else examples(*part(held_out))
    )


def _usable_names(dataset: Dataset, known: Split, training: Indices) -> Indices:
    """As places in `known`. New rows' labels have no names beforehand, unless a file lists them."""
    names = np.arange(len(dataset.train) + len(dataset.valid), len(known))
    has_no_row = known.labels[training].sum(axis=0) == 0
    return names if dataset.lists_labels else names[known.labels[names] @ has_no_row == 0]


@lru_cache(maxsize=1)
def _terms_so_far(*splits: Split | None) -> dict[Columns, Terms]:
    """Of these rows, which trials and final runs share. Each phase selects its terms by its training rows alone."""
    return {}


def _rows(dataset: Dataset, phase: Phase, share: Share | None = None) -> tuple[Indices, Indices]:
    """To train on, and to score, as places among all but the test rows. Folds are the same for every trial."""
    both = np.arange(len(dataset.train) + len(dataset.valid))
    train, valid = np.split(both, [len(dataset.train)])
    match phase:
        case "final":
            training = both
            held_out = both[:0]
        case Fold():
            folds = folds_of(dataset, phase.of)
            is_later = (phase.number < folds) & (folds < phase.of) & (dataset.train.times is not None)
            training = both[(folds != phase.number) & ~is_later]
            held_out = both[folds == phase.number]
        case Sampled():
            training = train
            held_out = np.sort(np.random.RandomState(0).permutation(valid)[: phase.n_rows])
        case _:
            training = train
            held_out = valid
    if share:
        training = share.taken_from(training, len(both))
    return training, held_out
