"""A dataset's ensemble: the mean of those tuned models that together are best on validation, with their seeds."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod

import safetensors.torch
from scipy import sparse

from tune_hmc.data.dataset import Dataset
from tune_hmc.learners.device import CPU
from tune_hmc.learners.scored import Labelled
from tune_hmc.metrics.coherence import Hierarchy
from tune_hmc.metrics.kept_scores import KeptScores
from tune_hmc.metrics.objectives import objective_score, threshold_for
from tune_hmc.metrics.precision import Chunks
from tune_hmc.prediction.decisions import decide
from tune_hmc.prediction.judging import judge
from tune_hmc.prediction.predictor import Predictor
from tune_hmc.prediction.voting import Mean, coherent_mean, vote
from tune_hmc.runs.artefacts import VALIDATION, Files
from tune_hmc.spaces.space import Protocol
from tune_hmc.training.final import in_use
from tune_hmc.training.phases import held_out_labels, search_phases


@dataclass(frozen=True)
class Candidate:
    validation: Files
    """Of its winning trial, whose scores stand for those of its final runs."""
    seeds: Sequence[Files]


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
    hierarchy, mean = Hierarchy(dataset.taxonomy), Mean("log")
    truth = held_out_labels(dataset, search_phases(dataset, protocol.folds, protocol.max_validation_cells))
    firsts = [Predictor.from_files(candidate.seeds[0]) for candidate in candidates]
    votes = {
        number: _validation_vote(first, candidates[number].validation, truth)
        for number, first in enumerate(firsts)
        if first.gives_probabilities
    }

    def mixed(numbers: list[int]) -> Chunks:
        by_chunk = zip(*(votes[number] for number in numbers), strict=True)
        means = (coherent_mean([scores for scores, _ in chunk], hierarchy) for chunk in by_chunk)
        return Labelled(KeptScores.of(means, prod(truth.shape)), truth)

    def score(numbers: list[int]) -> float:
        return objective_score(protocol.objective, mixed(numbers), hierarchy, mean.decision_scores)

    if not votes or max_members < 2:
        return None
    chosen, validation_score = _best_subset(list(votes), score, max_members)
    # As many seeds of each, so that the mean stays the one that was validated.
    n_seeds = min(max_members // len(chosen), *(len(candidates[number].seeds) for number in chosen))
    parts = [
        part
        for number in chosen
        for part in (firsts[number], *map(Predictor.from_files, candidates[number].seeds[1:n_seeds]))
    ]
    if len(parts) < 2:
        return None
    validation = mixed(chosen)
    threshold = threshold_for(protocol.objective, validation, hierarchy)
    members = [
        p.manifest.members[0].model_copy(update={"calibration": p.manifest.decisions.calibration}) for p in parts
    ]
    decisions = decide(
        validation, mean, hierarchy, protocol.objective, threshold, favour_rare_labels=protocol.favour_rare_labels
    )
    manifest = parts[0].manifest.model_copy(update={"members": members, "threshold": threshold, "decisions": decisions})
    predictor = Predictor(manifest, [part.members[0] for part in parts], CPU)

    start = time.perf_counter()
    tested = predictor.scored(dataset.test)
    speed = {"rows_per_second": len(dataset.test) / (time.perf_counter() - start)}
    metrics = judge(tested, mean, hierarchy, threshold, decisions)
    return Ensemble(predictor, validation_score, metrics, in_use(predictor, tested, dataset) | speed)


def _best_subset(numbers: list[int], score: Callable[[list[int]], float], max_size: int) -> tuple[list[int], float]:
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
    votes = (vote(scores, predictor.meaning, predictor.manifest.decisions.calibration) for scores, _ in raw)
    return Labelled(KeptScores.of(votes, prod(truth.shape)), truth)
