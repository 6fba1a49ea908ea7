"""From saved final runs to their means: a setting's seed mean, and a dataset's ensemble."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pickle import PickleBuffer

import torch

from tune_hmc.data.dataset import Dataset
from tune_hmc.data.walks import Walks
from tune_hmc.learners.device import CPU
from tune_hmc.learners.registry import ModelSpec
from tune_hmc.metrics.coherence import Hierarchy
from tune_hmc.metrics.objectives import evaluate
from tune_hmc.prediction.judging import Judged, scored
from tune_hmc.prediction.manifest import weights_file
from tune_hmc.prediction.predictor import Predictor
from tune_hmc.prediction.saving import fitted_members, from_files
from tune_hmc.runs.entries import Part, Usage
from tune_hmc.support.memory import release_memory
from tune_hmc.support.storing import Files
from tune_hmc.training.ensemble.votes import Candidate, Vote, assemble, mean_of, rules_for, votes_of
from tune_hmc.training.final import in_use, information_of, recorded_rows, with_kept_promises
from tune_hmc.training.phases import make_room_for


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
    usage: Usage
    by_row: dict[str, str]


def score_seed_mean(dataset: Dataset, runs: Sequence[SavedRun], device: torch.device) -> dict[str, float]:
    """The test metrics of these final runs' mean. They are loaded one at a time, so that it fits where one does."""
    votes = [Vote.of(scored(run.predictor(device), dataset.test)) for run in runs]
    return evaluate(mean_of(votes), Hierarchy(dataset.taxonomy))


def build_ensemble(
    dataset: Dataset, parts: Sequence[Part], runs: Sequence[SavedRun], candidates: Sequence[Candidate]
) -> Ensemble:
    """Each part has its run. The thresholds and the calibration come from the held-out scores of the parts' trials."""
    by_trial = {each.trial.key[1:3]: vote for each, vote in zip(candidates, votes_of(dataset, candidates), strict=True)}
    votes = [by_trial[part.model, part.trial] for part in parts]
    weights = [part.weight for part in parts]
    make_room_for(sum(map(len, weights_of(runs).values())))
    rules = rules_for(mean_of(votes, weights, Walks(dataset.taxonomy)), dataset, candidates[0].protocol)
    release_memory()
    singles = [run.predictor() for run in runs]
    members = [single.manifest.members[0] for single in singles]
    models = [fitted_members(single)[0] for single in singles]
    predictor = assemble(dataset, rules, members, models, [vote.calibration for vote in votes], weights)

    start = time.perf_counter()
    tested = Judged(predictor.rules, scored(predictor, dataset.test))
    speed = len(dataset.test) / (time.perf_counter() - start)
    metrics = tested.metrics(information_of(dataset))
    return Ensemble(
        with_kept_promises(predictor, tested), metrics, in_use(tested, speed), recorded_rows(metrics, tested)
    )
