"""What a model's scores mean."""

from typing import Literal

from torch import Tensor
from torch.nn import functional

Link = Literal["logit", "log", "none"]


class Linked:
    link: Link = "logit"
    """Whether scores are logits, log-probabilities, or no probabilities at all."""

    def decision_scores(self, scores: Tensor) -> Tensor:
        """What a threshold applies to. Scores that only rank drift from row to row, so their mean is taken off."""
        return scores - scores.mean(1, keepdim=True) if self.link == "none" else scores

    def log_probabilities(self, scores: Tensor) -> Tensor:
        return functional.logsigmoid(scores) if self.link == "logit" else scores
