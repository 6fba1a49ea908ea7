"""From saved trials and final runs to their means: a selection's votes, a setting's seed mean, a dataset's ensemble."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pickle import PickleBuffer

import safetensors.torch
import torch

from tune_hmc.data.dataset import Dataset
from tune_hmc.data.walks import Walks
from tune_hmc.learners.device import CPU
from tune_hmc.learners.examples import Truth
from tune_hmc.learners.registry import ModelSpec
from tune_hmc.learners.scored import Scored
from tune_hmc.memory import release_memory
from tune_hmc.metrics.coherence import Hierarchy
from tune_hmc.metrics.kept_scores import KeptScores
from tune_hmc.metrics.summary import evaluate
from tune_hmc.models.links import Linked
from tune_hmc.prediction.evaluation import scored
from tune_hmc.prediction.judging import Answers, judge
from tune_hmc.prediction.manifest import weights_file
from tune_hmc.prediction.predictor import Predictor
from tune_hmc.prediction.saving import fitted_members, from_files
from tune_hmc.runs.entries import TrialEntry
from tune_hmc.spaces.space import Protocol
from tune_hmc.storing import Files
from tune_hmc.training.averaging import Vote, assemble, mean_of, rules_for
from tune_hmc.training.final import in_use, information_of, recorded_rows
from tune_hmc.training.phases import held_out_labels, search_phases


@dataclass(frozen=True)
class Candidate:
    """A trial, whose scores for the rows that it held out stand for those of its final runs."""

    spec: ModelSpec
    trial: TrialEntry
    scores: bytes


@dataclass(frozen=True)
class SavedRun:
    spec: ModelSpec
    files: Files

    def predictor(self, device: torch.device = CPU) -> Predictor:
        return from_files(self.files, [self.spec], device)

    def __getstate__(self) -> dict[str, object]:
        """A worker reads a buffer where Ray has put it. Of bytes, both ends would make a copy."""
        weights = weights_file(0)
        return {"spec": self.spec, "files": self.files | {weights: PickleBuffer(self.files[weights])}}


def weights_of(runs: Sequence[SavedRun]) -> Files:
    """The files of their ensemble's weights, which are those that the runs saved."""
    return {weights_file(number): run.files[weights_file(0)] for number, run in enumerate(runs)}


@dataclass(frozen=True)
class Ensemble:
    predictor: Predictor
    metrics: dict[str, float]
    curves: dict[str, object]
    by_row: dict[str, str]


def votes_of(dataset: Dataset, protocol: Protocol, candidates: Sequence[Candidate]) -> list[Vote]:
    truth = Truth(held_out_labels(dataset, search_phases(dataset, protocol)), CPU)
    votes = []
    for candidate in candidates:
        kept = KeptScores.restored(safetensors.torch.load(candidate.scores))
        meaning = Linked.of(candidate.trial.link or candidate.spec.learner().link)
        votes.append(Vote.of(Scored(kept, truth, meaning), candidate.trial.decisions.calibration))
    return votes


def score_seed_mean(dataset: Dataset, runs: Sequence[SavedRun], device: torch.device) -> dict[str, float]:
    """The test metrics of these final runs' mean. They are loaded one at a time, so that it fits where one does."""
    votes = [Vote.of(scored(run.predictor(device), dataset.test)) for run in runs]
    return evaluate(mean_of(votes), Hierarchy(dataset.taxonomy))


def build_ensemble(
    dataset: Dataset, protocol: Protocol, runs: Sequence[SavedRun], votes: Sequence[Vote], weights: Sequence[float]
) -> Ensemble:
    """Each final run comes with its trial's vote, and with its weight."""
    rules = rules_for(mean_of(votes, weights, Walks(dataset.taxonomy)), dataset, protocol)
    release_memory()
    singles = [run.predictor() for run in runs]
    members = [single.manifest.members[0] for single in singles]
    models = [fitted_members(single)[0] for single in singles]
    predictor = assemble(dataset, rules, members, models, [vote.calibration for vote in votes], weights)

    start = time.perf_counter()
    tested = scored(predictor, dataset.test)
    speed = {"rows_per_second": len(dataset.test) / (time.perf_counter() - start)}
    hierarchy = Hierarchy(dataset.taxonomy)
    metrics = judge(tested, predictor.rules, hierarchy, information_of(dataset))
    answers = Answers.of(predictor.rules, tested)
    rows = recorded_rows(metrics, tested, answers, hierarchy)
    return Ensemble(predictor, metrics, in_use(predictor, tested, answers) | speed, rows)
