"""A tuned predictor's models, trained again on other rows: for `refit` and `review`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch

from tune_hmc.data.dataset import Dataset
from tune_hmc.data.decisions import Calibration
from tune_hmc.data.walks import Walks
from tune_hmc.learners.device import CPU
from tune_hmc.learners.scored import Scored
from tune_hmc.metrics.coherence import Hierarchy
from tune_hmc.prediction.answers import Answers
from tune_hmc.prediction.evaluation import named
from tune_hmc.prediction.predictor import Predictor
from tune_hmc.spaces.space import Protocol
from tune_hmc.support.errors import InputError
from tune_hmc.training.ensemble.votes import Vote, assemble, mean_of, rules_for
from tune_hmc.training.fitting import Configured, train
from tune_hmc.training.phases import Fold, Phase, held_out_rows

N_FOLDS = 5
N_LATEST_FOLDS = 2
ENOUGH_ROWS = 5000  # to calibrate on. Of more data, fewer than all the folds are trained


@dataclass(frozen=True)
class Retraining:
    dataset: Dataset
    """With all its rows in the training split."""
    members: Sequence[Configured]
    weights: Sequence[float]
    protocol: Protocol
    device: torch.device
    say: Callable[[str], None]

    def refit(self) -> Predictor:
        """The thresholds and the calibration come from folds, so they suit today's rows and labels."""
        folds = self._folds()
        if self.dataset.train.times is not None:  # the earlier ones would train on far fewer rows than the predictor
            folds = folds[::-1][:N_LATEST_FOLDS]
        rows_per_fold = len(self.dataset.train) / N_FOLDS
        scored, calibrations = self._out_of_fold(folds[: math.ceil(ENOUGH_ROWS / rows_per_fold)])
        rules = rules_for(scored, self.dataset, self.protocol)
        members = []
        models = []
        for number, configured in enumerate(self.members, start=1):
            self.say(f"Training {configured.spec.name} on all the rows ({number} of {len(self.members)}).")
            trained = train(self.dataset, configured, "final", self.device)
            members.append(trained.member)
            models.append(trained.model)
        return assemble(self.dataset, rules, members, models, calibrations, self.weights)

    def review(self) -> pd.DataFrame:
        """A row is suspect if one of its labels is unlikely, or one that it lacks is likely."""
        folds = self._folds()
        scored, _ = self._out_of_fold(folds)
        rules = rules_for(scored, self.dataset, self.protocol)
        answers = Answers.of(rules, scored)
        support = np.concatenate([rules.support(scores.cpu().numpy(), truth.cpu().numpy()) for scores, truth in scored])
        sets = {"labels": answers.truth, "suggested": answers.predicted}
        frame = pd.DataFrame({name: named(each, rules.taxonomy) for name, each in sets.items()})
        id_name, ids = self.dataset.train.id_column(self.dataset.schema)
        frame.insert(0, id_name, ids[held_out_rows(self.dataset, folds)], allow_duplicates=True)
        return frame.assign(suspicion=1 - support).iloc[np.argsort(support, kind="stable")].reset_index(drop=True)

    def _folds(self) -> list[Phase]:
        if (n_groups := self.dataset.train.n_groups) < N_FOLDS:
            raise InputError(f"{self.dataset.name} has {n_groups} rows or groups, too few for {N_FOLDS} folds")
        return [Fold(number, N_FOLDS) for number in range(N_FOLDS)]

    def _out_of_fold(self, folds: list[Phase]) -> tuple[Scored, list[Calibration | None]]:
        """The predictor's scores, and the calibration of each member's vote."""
        if len(self.members) == 1:
            return self._scored(self.members[0], folds), [None]
        votes: list[Vote] = []
        for number, configured in enumerate(self.members):
            # As in a search, one seed of each configuration stands for all.
            first = [other._replace(seed=configured.seed) for other in self.members].index(configured)
            if first < number:
                votes.append(votes[first])
                continue
            votes.append(Vote.calibrated(self._scored(configured, folds), Hierarchy(self.dataset.taxonomy)))
            if not votes[-1].gives_probabilities:
                name = configured.spec.name
                raise InputError(f"{self.dataset.name} has too few rows to calibrate {name}; name one --model")
        return mean_of(votes, self.weights, Walks(self.dataset.taxonomy)), [each.calibration for each in votes]

    def _scored(self, configured: Configured, folds: list[Phase]) -> Scored:
        n_rows = len(held_out_rows(self.dataset, folds))
        parts = []
        for number, fold in enumerate(folds, start=1):
            self.say(f"Training {configured.spec.name} without one fold ({number} of {len(folds)}).")
            trained = train(self.dataset, configured, fold, self.device)
            parts.append(Scored.of(trained.model, trained.held_out, n_rows))
        scored = Scored.joined(parts)
        return replace(scored, truth=replace(scored.truth, device=CPU))
