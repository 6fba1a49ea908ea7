"""Several models as one: the mean of their probabilities, or of their scores where those are no probabilities."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from tune_hmc.learners.base import Fitted
from tune_hmc.learners.examples import Inputs
from tune_hmc.models.links import Link, Linked


class Mean(Linked):
    """What the combined scores of these members mean."""

    def __init__(self, members: Sequence[Fitted]) -> None:
        if len({member.link == "none" for member in members}) > 1:
            raise ValueError("scores that only rank cannot be averaged with probabilities")
        self.link = "none" if members[0].link == "none" else "log"


def vote(member: Fitted, inputs: Inputs) -> Tensor:
    scores = member.score(inputs)
    return scores if member.link == "none" else member.log_probabilities(scores)


def combined(votes: Sequence[Tensor], link: Link) -> Tensor:
    total = votes[0].double()
    for scores in votes[1:]:
        total = total + scores if link == "none" else torch.logaddexp(total, scores.double())
    return (total / len(votes) if link == "none" else total - math.log(len(votes))).float()
