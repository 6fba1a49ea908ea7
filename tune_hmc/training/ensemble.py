"""A dataset's ensemble: the mean of those tuned models that together are best on validation, with their seeds."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod

import safetensors.torch
import torch
from scipy import sparse

from tune_hmc.data.dataset import Dataset
from tune_hmc.data.taxonomy import Taxonomy
from tune_hmc.data.walks import Walks
from tune_hmc.learners.registry import ModelSpec
from tune_hmc.learners.scored import Labelled
from tune_hmc.metrics.coherence import Hierarchy
from tune_hmc.metrics.kept_scores import KeptScores
from tune_hmc.metrics.objectives import objective_score, threshold_for
from tune_hmc.metrics.precision import Chunks
from tune_hmc.models.links import Linked
from tune_hmc.prediction.decisions import decide
from tune_hmc.prediction.evaluation import scored
from tune_hmc.prediction.judging import Answers, judge
from tune_hmc.prediction.predictor import Predictor
from tune_hmc.prediction.saving import from_files
from tune_hmc.prediction.voting import MEAN, coherent_mean, vote
from tune_hmc.runs.artefacts import VALIDATION, Files
from tune_hmc.runs.entries import Calibration
from tune_hmc.spaces.space import Protocol
from tune_hmc.training.final import in_use
from tune_hmc.training.phases import held_out_labels, search_phases


@dataclass(frozen=True)
class Candidate:
    validation: Files
    """Of its winning trial, whose scores stand for those of its final runs."""
    seeds: Sequence[Files]
    spec: ModelSpec

    def predictor(self, seed_number: int) -> Predictor:
        return from_files(self.seeds[seed_number], [self.spec])


@dataclass(frozen=True)
class Ensemble:
    predictor: Predictor
    score: float
    metrics: dict[str, float]
    curves: dict[str, object]


def build_ensemble(
    dataset: Dataset, protocol: Protocol, candidates: Sequence[Candidate], max_members: int
) -> Ensemble | None:
    """None unless it has two members or more."""
    hierarchy = Hierarchy(dataset.taxonomy)
    truth = held_out_labels(dataset, search_phases(dataset, protocol.folds, protocol.max_validation_cells))
    firsts = [candidate.predictor(0) for candidate in candidates]
    votes = {
        number: _validation_vote(first, candidates[number].validation, truth)
        for number, first in enumerate(firsts)
        if first.gives_probabilities
    }

    def mixed(numbers: list[int]) -> Chunks:
        return mean_of([votes[number] for number in numbers], dataset.taxonomy, truth)

    def score(numbers: list[int]) -> float:
        return objective_score(protocol.objective, mixed(numbers), hierarchy, MEAN.decision_scores)

    if not votes or max_members < 2:
        return None
    chosen, validation_score = best_subset(list(votes), score, max_members)
    # As many seeds of each, so that the mean stays the one that was validated.
    n_seeds = min(max_members // len(chosen), *(len(candidates[number].seeds) for number in chosen))
    parts = [
        part for number in chosen for part in (firsts[number], *map(candidates[number].predictor, range(1, n_seeds)))
    ]
    if len(parts) < 2:
        return None
    validation = mixed(chosen)
    threshold = threshold_for(protocol.objective, validation, hierarchy)
    members = [
        p.manifest.members[0].model_copy(update={"calibration": p.manifest.decisions.calibration}) for p in parts
    ]
    decisions = decide(validation, MEAN, dataset, protocol, threshold)
    manifest = parts[0].manifest.model_copy(update={"members": members, "threshold": threshold, "decisions": decisions})
    predictor = Predictor(manifest, [part.members[0] for part in parts])

    start = time.perf_counter()
    tested = scored(predictor, dataset.test)
    speed = {"rows_per_second": len(dataset.test) / (time.perf_counter() - start)}
    metrics = judge(tested, predictor.rules, hierarchy)
    curves = in_use(predictor, tested, Answers.of(predictor.rules, tested))
    return Ensemble(predictor, validation_score, metrics, curves | speed)


def best_subset(numbers: list[int], score: Callable[[list[int]], float], max_size: int) -> tuple[list[int], float]:
    """Add the one that helps most, again and again, and keep the best of the sets that this gives.

    It goes on past a step that does not help, since a model that does not help two others may help three.
    """
    taken: list[int] = []
    steps = []
    while len(taken) < min(len(numbers), max_size):
        reached, number = max((score([*taken, number]), number) for number in numbers if number not in taken)
        taken = [*taken, number]
        steps.append((taken, reached))
    return max(steps, key=lambda step: step[1])


def _validation_vote(predictor: Predictor, validation: Files, truth: sparse.csr_array) -> Chunks:
    raw = Labelled(KeptScores(safetensors.torch.load(validation[VALIDATION])), truth)
    return votes_of(raw, predictor.rules.meaning, predictor.manifest.decisions.calibration, truth)


def votes_of(raw: Chunks, meaning: Linked, calibration: Calibration | None, truth: sparse.csr_array) -> Chunks:
    votes = (torch.from_numpy(vote(scores.numpy(), meaning, calibration)) for scores, _ in raw)
    return Labelled(KeptScores.of(votes, prod(truth.shape)), truth)


def mean_of(votes: Sequence[Chunks], taxonomy: Taxonomy, truth: sparse.csr_array) -> Chunks:
    walks = Walks(taxonomy)
    means = (coherent_mean([scores.numpy() for scores, _ in chunk], walks) for chunk in zip(*votes, strict=True))
    return Labelled(KeptScores.of(map(torch.from_numpy, means), prod(truth.shape)), truth)
