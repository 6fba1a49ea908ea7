"""Means of saved final runs: a setting's seed mean, and the ensemble of those models that together are best."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import safetensors.torch
import torch

from tune_hmc.data.dataset import Dataset
from tune_hmc.data.walks import Walks
from tune_hmc.learners.device import CPU
from tune_hmc.learners.examples import Truth
from tune_hmc.learners.registry import ModelSpec
from tune_hmc.learners.scored import Scored
from tune_hmc.metrics.coherence import Hierarchy
from tune_hmc.metrics.kept_scores import KeptScores
from tune_hmc.metrics.objectives import objective_score
from tune_hmc.metrics.summary import evaluate
from tune_hmc.models.links import Linked
from tune_hmc.prediction.evaluation import scored
from tune_hmc.prediction.judging import Answers, judge
from tune_hmc.prediction.predictor import Predictor
from tune_hmc.prediction.saving import fitted_members, from_files
from tune_hmc.prediction.voting import MEAN
from tune_hmc.runs.artefacts import VALIDATION
from tune_hmc.spaces.space import Protocol
from tune_hmc.storing import Files
from tune_hmc.training.averaging import Vote, assemble, mean_of, rules_for
from tune_hmc.training.final import in_use
from tune_hmc.training.phases import held_out_labels, search_phases


@dataclass(frozen=True)
class Candidate:
    spec: ModelSpec
    seeds: dict[int, Files]
    validation: Files | None = None
    """Of its winning trial, whose scores stand for those of its final runs."""

    def predictor(self, seed: int, device: torch.device = CPU) -> Predictor:
        return from_files(self.seeds[seed], [self.spec], device)

    def held_out(self, truth: Truth) -> Scored:
        assert self.validation is not None
        kept = KeptScores(safetensors.torch.load(self.validation[VALIDATION]))
        return Scored(kept, truth, Linked.of(self.predictor(min(self.seeds)).members[0].link))


@dataclass(frozen=True)
class Ensemble:
    predictor: Predictor
    score: float
    metrics: dict[str, float]
    curves: dict[str, object]


def score_seed_mean(dataset: Dataset, candidate: Candidate, device: torch.device) -> dict[str, float]:
    """The test metrics of its final runs' mean. They are loaded one at a time, so that it fits where one does."""
    votes = [Vote.of(scored(candidate.predictor(seed, device), dataset.test)) for seed in candidate.seeds]
    return evaluate(mean_of(votes), Hierarchy(dataset.taxonomy))


def build_ensemble(
    dataset: Dataset, protocol: Protocol, candidates: Sequence[Candidate], max_members: int
) -> Ensemble | None:
    """None unless it has two members or more."""
    hierarchy = Hierarchy(dataset.taxonomy)
    walks = Walks(dataset.taxonomy)
    truth = Truth(held_out_labels(dataset, search_phases(dataset, protocol)), CPU)
    votes = [Vote.calibrated(candidate.held_out(truth), hierarchy) for candidate in candidates]

    def mixed(numbers: list[int]) -> Scored:
        return mean_of([votes[number] for number in numbers], walks)

    def score(numbers: list[int]) -> float:
        return objective_score(protocol.objective, mixed(numbers), hierarchy, MEAN.decision_scores)

    if not (usable := [number for number, each in enumerate(votes) if each.gives_probabilities]):
        return None
    chosen, validation_score = best_subset(usable, score, max_members)
    # As many seeds of each, so that the mean stays the one that was validated.
    n_seeds = min(max_members // len(chosen), *(len(candidates[number].seeds) for number in chosen))
    if len(chosen) * n_seeds < 2:
        return None
    parts = []
    for number in chosen:
        for single in map(candidates[number].predictor, list(candidates[number].seeds)[:n_seeds]):
            parts.append((single.manifest.members[0], fitted_members(single)[0], votes[number].calibration))
    predictor = assemble(dataset, rules_for(mixed(chosen), dataset, protocol), parts)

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
