"""A tuned predictor's models, trained again on other rows: for `refit` and `review`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from tune_hmc.data.dataset import Dataset
from tune_hmc.errors import InputError
from tune_hmc.learners.registry import ModelSpec
from tune_hmc.learners.scored import Labelled, Scored
from tune_hmc.metrics.coherence import Hierarchy
from tune_hmc.metrics.kept_scores import KeptScores
from tune_hmc.metrics.objectives import threshold_for
from tune_hmc.metrics.precision import Chunks, Mapped
from tune_hmc.models.links import Linked
from tune_hmc.prediction.calibration import fit_calibration
from tune_hmc.prediction.decisions import decide
from tune_hmc.prediction.evaluation import named
from tune_hmc.prediction.judging import Answers
from tune_hmc.prediction.manifest import Manifest
from tune_hmc.prediction.predictor import Predictor
from tune_hmc.prediction.rules import Rules
from tune_hmc.prediction.voting import MEAN
from tune_hmc.runs.entries import Calibration
from tune_hmc.spaces.hyperparameters import CommonHyperparameters
from tune_hmc.spaces.space import Protocol
from tune_hmc.training.ensemble import mean_of, votes_of
from tune_hmc.training.final import train
from tune_hmc.training.phases import Fold, Phase, held_out_labels, held_out_rows, phase_data

N_FOLDS = 5
ENOUGH_ROWS = 5000  # to calibrate on. Of more data, fewer than all the folds are trained


@dataclass(frozen=True)
class Tuned:
    """A member of a predictor, without its weights."""

    spec: ModelSpec
    hyper: CommonHyperparameters
    seed: int


@dataclass(frozen=True)
class OutOfFold:
    """A predictor's scores for rows that it was not trained on, and what is chosen on those."""

    chunks: Chunks
    rules: Rules
    calibrations: dict[str, Calibration | None]
    """Of an ensemble's models, by name."""


@dataclass(frozen=True)
class Retraining:
    dataset: Dataset
    """With all its rows in the training split."""
    members: Sequence[Tuned]
    protocol: Protocol
    device: torch.device
    say: Callable[[str], None]

    def refit(self) -> Predictor:
        """The thresholds and the calibration come from folds, so they suit today's rows and labels."""
        folds = self._folds()
        held_out = self._out_of_fold(folds[: -(-ENOUGH_ROWS * len(folds) // len(self.dataset.train))])
        members, models = [], []
        for number, tuned in enumerate(self.members, start=1):
            self.say(f"Training {tuned.spec.name} on all the rows ({number} of {len(self.members)}).")
            data = phase_data(self.dataset, "final", tuned.hyper.recipe, self.device)
            models.append(train(data, self.dataset.taxonomy, tuned.spec, tuned.hyper, tuned.seed)[2])
            member = data.member(tuned.spec, tuned.hyper, tuned.seed)
            members.append(member.model_copy(update={"calibration": held_out.calibrations.get(tuned.spec.name)}))
        manifest = Manifest.of(self.dataset, members[0], held_out.rules.threshold, held_out.rules.decisions)
        return Predictor(manifest.model_copy(update={"members": members}), models)

    def review(self) -> pd.DataFrame:
        """A row is suspect if one of its labels is unlikely, or one that it lacks is likely."""
        held_out = self._out_of_fold(folds := self._folds())
        rules, answers = held_out.rules, Answers.of(held_out.rules, held_out.chunks)
        support = np.concatenate([rules.support(scores.numpy(), truth.numpy()) for scores, truth in held_out.chunks])
        sets = {"labels": answers.truth, "suggested": answers.predicted}
        frame = pd.DataFrame({name: named(each, rules.taxonomy) for name, each in sets.items()})
        id_name, ids = self.dataset.train.id_column(self.dataset.schema)
        frame.insert(0, id_name, ids[held_out_rows(self.dataset, folds)], allow_duplicates=True)
        return frame.assign(suspicion=1 - support).iloc[np.argsort(support, kind="stable")].reset_index(drop=True)

    def _folds(self) -> list[Phase]:
        if (n_groups := self.dataset.train.n_groups) < N_FOLDS:
            raise InputError(f"{self.dataset.name} has {n_groups} rows or groups, too few for {N_FOLDS} folds")
        return [Fold(number, N_FOLDS) for number in range(N_FOLDS)]

    def _out_of_fold(self, folds: list[Phase]) -> OutOfFold:
        """As in a search, one seed of each model stands for all."""
        taxonomy, truth = self.dataset.taxonomy, held_out_labels(self.dataset, folds)
        hierarchy, models = Hierarchy(taxonomy), {tuned.spec.name: tuned for tuned in reversed(self.members)}
        scored = {name: self._scores(tuned, folds, truth) for name, tuned in models.items()}
        calibrations = {}
        if len(self.members) == 1:
            ((chunks, meaning),) = scored.values()
        else:
            for name, (raw, own) in scored.items():
                coherent = Mapped(hierarchy.min_of_ancestors, Mapped(own.decision_scores, raw))
                calibrations[name] = fit_calibration(coherent, own.link)
                if own.link == "none" and not calibrations[name]:
                    raise InputError(f"{self.dataset.name} has too few rows to calibrate {name}; name one --model")
            votes = [votes_of(raw, own, calibrations[name], truth) for name, (raw, own) in scored.items()]
            chunks, meaning = mean_of(votes, taxonomy, truth), MEAN
        threshold = threshold_for(self.protocol.objective, Mapped(meaning.decision_scores, chunks), hierarchy)
        decisions = decide(chunks, meaning, self.dataset, self.protocol, threshold)
        return OutOfFold(chunks, Rules(taxonomy, meaning, threshold, decisions), calibrations)

    def _scores(self, tuned: Tuned, folds: list[Phase], truth: sparse.csr_array) -> tuple[Chunks, Linked]:
        parts = []
        for number, fold in enumerate(folds, start=1):
            self.say(f"Training {tuned.spec.name} without one fold ({number} of {len(folds)}).")
            data = phase_data(self.dataset, fold, tuned.hyper.recipe, self.device)
            model = train(data, self.dataset.taxonomy, tuned.spec, tuned.hyper, tuned.seed)[2]
            parts.append(Scored(model.score, data.held_out, truth.shape[0]).kept)
        kept = KeptScores({name: tensor.cpu() for name, tensor in KeptScores.joined(parts).tensors.items()})
        return Labelled(kept, truth), Linked.of(model.link)
