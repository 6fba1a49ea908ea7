"""The rows of one phase of the protocol, as features."""

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from scipy import sparse

from tune_hmc.data.dataset import Dataset, Split
from tune_hmc.data.splitting import fold_numbers
from tune_hmc.data.taxonomy import Indices
from tune_hmc.features.preparation import Preparation
from tune_hmc.features.terms import Terms
from tune_hmc.features.text import Counted
from tune_hmc.learners.device import CPU
from tune_hmc.learners.examples import Examples
from tune_hmc.learners.registry import ModelSpec
from tune_hmc.metrics.coherence import Hierarchy
from tune_hmc.prediction.manifest import Member
from tune_hmc.spaces.hyperparameters import CommonHyperparameters, Recipe

MIN_SAMPLED_ROWS = 2000


class Fold(NamedTuple):
    number: int
    of: int


class Sampled(NamedTuple):
    """The search, with only so many of the validation rows."""

    n_rows: int


Phase = Literal["search", "final"] | Fold | Sampled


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


@dataclass
class _Workbench:
    """What a worker keeps of a dataset between jobs. It waits off the GPU, where a job has only its share."""

    terms: dict[str, Terms] = field(default_factory=dict)
    """By column, of all the rows. Each phase selects its own from them, by its training rows alone."""
    prepared: dict[tuple[Phase, Recipe], _Prepared] = field(default_factory=dict)


_workbenches: WeakKeyDictionary[Dataset, _Workbench] = WeakKeyDictionary()
MAX_CACHED, MAX_CACHED_BYTES = 16, 2**28  # for each dataset


def phase_data(dataset: Dataset, phase: Phase, recipe: Recipe, device: torch.device) -> PhaseData:
    if dataset.schema.has_text:  # its counts are large, so only one dataset's are kept
        for other, bench in _workbenches.items():
            if other is not dataset and bench.terms:
                bench.terms, bench.prepared = {}, {}
    bench = _workbenches.setdefault(dataset, _Workbench())
    kept = bench.prepared
    prepared = kept.pop((phase, recipe), None) or _prepare(dataset, phase, recipe, bench.terms)
    while kept and (len(kept) >= MAX_CACHED or sum(p.n_bytes for p in (*kept.values(), prepared)) > MAX_CACHED_BYTES):
        del kept[next(iter(kept))]  # the one that was used longest ago
    kept[phase, recipe] = prepared
    training, held_out = (replace(rows, device=device) for rows in (prepared.training, prepared.held_out))
    return PhaseData(prepared.preparation, training, held_out, Hierarchy(dataset.taxonomy).to(device))


def search_phases(dataset: Dataset, n_folds: int = 1, max_cells: float | None = None) -> list[Phase]:
    """`max_cells` bounds the validation rows × labels, except in folds."""
    if n_folds > 1:
        return [Fold(number, n_folds) for number in range(n_folds)]
    n_rows = max(MIN_SAMPLED_ROWS, int(max_cells / len(dataset.taxonomy))) if max_cells else len(dataset.valid)
    return [Sampled(n_rows) if n_rows < len(dataset.valid) else "search"]


def held_out_labels(dataset: Dataset, phases: list[Phase]) -> sparse.csr_array:
    """In the order of a trial's validation scores."""
    labels = sparse.vstack([dataset.train.labels, dataset.valid.labels], format="csr")
    return labels[held_out_rows(dataset, phases)]


def held_out_rows(dataset: Dataset, phases: list[Phase]) -> Indices:
    return np.concatenate([_rows(dataset, phase)[1] for phase in phases])


def _prepare(dataset: Dataset, phase: Phase, recipe: Recipe, terms: dict[str, Terms]) -> _Prepared:
    whole = _all_rows(dataset)
    texts = [
        column.name for column in dataset.schema.columns if column.kind.startswith("text") and not recipe.pretrained
    ]
    terms |= {name: Terms(whole.features[name]) for name in texts if name not in terms}
    whole = replace(whole, features=whole.features.assign(**dict.fromkeys(texts, "")))  # the counts stand for them
    parts = [(whole.take(rows), {name: Counted(terms[name], rows) for name in texts}) for rows in _rows(dataset, phase)]
    preparation = Preparation.fit(parts[0][0].features, dataset.schema, recipe, parts[0][1])
    examples = (Examples(preparation(split.features, counted), CPU, split.labels) for split, counted in parts)
    return _Prepared(preparation, *examples)


def _all_rows(dataset: Dataset) -> Split:
    whole = dataset.train + dataset.valid + dataset.test
    return whole + dataset.label_names if dataset.label_names else whole


def _rows(dataset: Dataset, phase: Phase) -> tuple[Indices, Indices]:
    """To train on, and to score, as places among all the rows. Folds are the same for every trial."""
    sizes = [*map(len, dataset.splits.values()), len(dataset.label_names or ())]
    train, valid, test, names = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    both = np.concatenate([train, valid])
    match phase:
        case "final":
            training, held_out = both, test
        case Fold():
            is_held_out = fold_numbers(dataset.train + dataset.valid, phase.of) == phase.number
            training, held_out = both[~is_held_out], both[is_held_out]
        case Sampled():
            training, held_out = train, np.sort(np.random.RandomState(0).permutation(valid)[: phase.n_rows])
        case _:
            training, held_out = train, valid
    return np.concatenate([training, names]), held_out
