"""A dataset's ensemble: the mean of those tuned models that together are best on validation, with their seeds."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import safetensors.torch
import torch
from torch import Tensor

from tune_hmc.data.dataset import Dataset
from tune_hmc.learners.device import CPU
from tune_hmc.learners.examples import chunk_rows
from tune_hmc.metrics.coherence import Hierarchy
from tune_hmc.metrics.objectives import objective_score, threshold_for
from tune_hmc.metrics.precision import Chunks
from tune_hmc.prediction.decisions import decide
from tune_hmc.prediction.judging import judge
from tune_hmc.prediction.predictor import Predictor
from tune_hmc.prediction.voting import Mean, coherent_mean, vote
from tune_hmc.runs.artefacts import VALIDATION, Files
from tune_hmc.spaces.space import Protocol
from tune_hmc.training.final import in_use
from tune_hmc.training.phases import held_out_labels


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
    hierarchy, mean, step = Hierarchy(dataset.taxonomy), Mean("log"), chunk_rows(len(dataset.taxonomy))
    truth = torch.from_numpy(held_out_labels(dataset, protocol.folds).toarray())
    votes = {number: found for number, each in enumerate(candidates) if (found := _validation_vote(each)) is not None}

    def mixed(numbers: list[int]) -> Chunks:
        by_chunk = zip(truth.split(step), *(votes[number].split(step) for number in numbers), strict=True)
        return [(coherent_mean(scores, hierarchy), true) for true, *scores in by_chunk]

    def score(numbers: list[int]) -> float:
        return objective_score(protocol.objective, mixed(numbers), hierarchy, mean.decision_scores)

    if not votes or max_members < 2:
        return None
    chosen, validation_score = _best_subset(list(votes), score, max_members)
    # As many seeds of each, so that the mean stays the one that was validated.
    n_seeds = min(max_members // len(chosen), *(len(candidates[number].seeds) for number in chosen))
    parts = [Predictor.from_files(files) for number in chosen for files in candidates[number].seeds[:n_seeds]]
    if len(parts) < 2:
        return None
    validation = mixed(chosen)
    threshold = threshold_for(protocol.objective, validation, hierarchy)
    members = [
        p.manifest.members[0].model_copy(update={"calibration": p.manifest.decisions.calibration}) for p in parts
    ]
    decisions = decide(validation, mean, hierarchy, protocol.objective, threshold)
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


def _validation_vote(candidate: Candidate) -> Tensor | None:
    """None for a model that has no probabilities."""
    first = Predictor.from_files(candidate.seeds[0])
    scores = safetensors.torch.load(candidate.validation[VALIDATION])["scores"]
    return vote(scores, first.meaning, first.manifest.decisions.calibration) if first.gives_probabilities else None
