"""Several models as one: the mean of their probabilities, or of their scores where those are no probabilities."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from tune_hmc.metrics.coherence import Hierarchy
from tune_hmc.models.links import Link, Linked
from tune_hmc.prediction.calibration import calibrated_logits
from tune_hmc.runs.entries import Calibration


class Mean(Linked):
    """What the combined votes mean."""

    def __init__(self, link: Link) -> None:
        self.link = link


def vote(scores: Tensor, meaning: Linked, calibration: Calibration | None = None) -> Tensor:
    """Log-probabilities, if any can be had."""
    if calibration:
        return logsigmoid(calibrated_logits(meaning.decision_scores(scores), meaning.link, calibration)).float()
    return scores if meaning.link == "none" else meaning.log_probabilities(scores)


def combined(votes: Sequence[Tensor], link: Link) -> Tensor:
    total = votes[0].double()
    for scores in votes[1:]:
        total = total + scores if link == "none" else torch.logaddexp(total, scores.double())
    return (total / len(votes) if link == "none" else total - math.log(len(votes))).float()


def coherent_mean(votes: Sequence[Tensor], hierarchy: Hierarchy) -> Tensor:
    """Of a dataset's ensemble. On validation, raising the ancestors ranks better than lowering the descendants."""
    return hierarchy.max_of_descendants(combined(votes, "log"))
