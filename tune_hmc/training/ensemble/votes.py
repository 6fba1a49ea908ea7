"""Several models' held-out scores as those of their mean, and what is chosen on those."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import safetensors.torch
import torch

from tune_hmc.data.dataset import Dataset
from tune_hmc.data.decisions import Calibration
from tune_hmc.data.walks import Walks
from tune_hmc.learners.base import Fitted
from tune_hmc.learners.registry import ModelSpec
from tune_hmc.learners.scored import KeptScores, Scored
from tune_hmc.metrics.coherence import Hierarchy
from tune_hmc.metrics.objectives import threshold_for
from tune_hmc.metrics.precision import Mapped
from tune_hmc.models.links import Linked
from tune_hmc.prediction.calibration import fit_calibration
from tune_hmc.prediction.decisions import decide
from tune_hmc.prediction.manifest import Manifest, Member
from tune_hmc.prediction.predictor import Predictor
from tune_hmc.prediction.probabilities import MEAN, combined, vote
from tune_hmc.prediction.rules import Rules
from tune_hmc.runs.entries import TrialEntry
from tune_hmc.spaces.space import Protocol
from tune_hmc.training.phases import held_out_truth, search_phases


@dataclass(frozen=True)
class Vote:
    """One model's scores as they enter a mean: log-probabilities, if any can be had."""

    scored: Scored
    calibration: Calibration | None = None

    @classmethod
    def of(cls, raw: Scored, calibration: Calibration | None = None) -> "Vote":
        votes = (torch.from_numpy(vote(scores.cpu().numpy(), raw.meaning, calibration)) for scores, _ in raw)
        meaning = MEAN if calibration or raw.meaning.link != "none" else raw.meaning
        return cls(Scored.of_chunks(votes, raw.truth, meaning), calibration)

    @classmethod
    def calibrated(cls, raw: Scored, hierarchy: Hierarchy) -> "Vote":
        coherent = Mapped(hierarchy.to(raw.truth.device).min_of_ancestors, raw.decided)
        return cls.of(raw, fit_calibration(coherent, raw.meaning.link))

    @property
    def gives_probabilities(self) -> bool:
        return self.scored.meaning.link != "none"


def mean_of(votes: Sequence[Vote], weights: Iterable[float] | None = None, walks: Walks | None = None) -> Scored:
    """With `walks`, each label is raised to its likeliest descendant, as a predictor of several members does."""
    first = votes[0].scored
    chunks = zip(*(each.scored for each in votes), strict=True)
    means = (combined([scores.cpu().numpy() for scores, _ in chunk], first.meaning.link, weights) for chunk in chunks)
    raised = map(walks.max_of_descendants, means) if walks else means
    return Scored.of_chunks(map(torch.from_numpy, raised), first.truth, first.meaning)


def rules_for(scored: Scored, dataset: Dataset, protocol: Protocol) -> Rules:
    hierarchy = Hierarchy(dataset.taxonomy).to(scored.truth.device)
    threshold = threshold_for(protocol.objective, scored.decided, hierarchy)
    return Rules(dataset.taxonomy, scored.meaning, threshold, decide(scored, dataset, protocol, threshold))


def assemble(
    dataset: Dataset,
    rules: Rules,
    members: Sequence[Member],
    models: Sequence[Fitted],
    calibrations: Sequence[Calibration | None],
    weights: Sequence[float],
) -> Predictor:
    members = [
        member.model_copy(update={"calibration": calibration, "weight": weight})
        for member, calibration, weight in zip(members, calibrations, weights, strict=True)
    ]
    return Predictor(Manifest.of(dataset, members, rules.threshold, rules.decisions), models)


@dataclass(frozen=True)
class Candidate:
    """A trial, whose scores for the rows that it held out stand for those of its final runs."""

    spec: ModelSpec
    protocol: Protocol
    trial: TrialEntry
    scores: bytes


def votes_of(dataset: Dataset, candidates: Sequence[Candidate]) -> list[Vote]:
    """A dataset's settings all hold out the same rows."""
    truth = held_out_truth(dataset, search_phases(dataset, candidates[0].protocol))
    votes = []
    for candidate in candidates:
        kept = KeptScores.restored(safetensors.torch.load(candidate.scores))
        meaning = Linked.of(candidate.trial.link or candidate.spec.learner().link)
        votes.append(Vote.of(Scored(kept, truth, meaning), candidate.trial.decisions.calibration))
    return votes
