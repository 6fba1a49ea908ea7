"""What a model's scores mean."""

from typing import Any, Literal, TypeVar

Link = Literal["logit", "log", "none"]
Scores = TypeVar("Scores", bound=Any)  # [rows, labels], as a tensor or an array


class Linked:
    link: Link = "logit"
    """Whether scores are logits, log-probabilities, or no probabilities at all."""

    @staticmethod
    def of(link: Link) -> "Linked":
        meaning = Linked()
        meaning.link = link
        return meaning

    def decision_scores(self, scores: Scores) -> Scores:
        """What a threshold applies to. Scores that only rank drift from row to row, so their mean is taken off."""
        decided: Scores = scores - scores.mean(1)[:, None] if self.link == "none" else scores
        return decided
