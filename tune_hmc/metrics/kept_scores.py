"""Scores that are kept for the metrics, which go over them several times."""

from collections.abc import Iterator

import torch
from torch import Tensor

from tune_hmc.support.memory import releasing

MAX_WHOLE_CELLS = 2**25
N_BEST = 128
MAX_EXACT_CELLS = 2**19
MAX_STORED_CELLS = 2**23


class KeptScores:
    """Up to 2²⁵ scores are kept whole. Of more, only each row's best are, and its others all get their mean.

    The metrics of the first few labels are then exact. MAP is a little low, since true labels far down are tied.
    """

    def __init__(self, tensors: dict[str, Tensor]) -> None:
        self.tensors = tensors
        """`scores`; and where only the best are kept, their `labels` and the `rest`."""

    @classmethod
    def of(cls, chunks: Iterator[Tensor], n_cells: int) -> "KeptScores":
        """`n_cells` is the rows × labels of all the chunks, and of any others that these will be joined with."""
        if n_cells > MAX_WHOLE_CELLS:
            return cls.joined([cls(_best(scores)) for scores in releasing(chunks)])
        return cls.joined([cls({"scores": scores}) for scores in chunks])

    @classmethod
    def joined(cls, parts: list["KeptScores"]) -> "KeptScores":
        """Several parts wait off the card."""
        if len(parts) == 1:
            return parts[0]
        return cls({name: torch.cat([part.tensors[name].cpu() for part in parts]) for name in parts[0].tensors})

    def for_storing(self) -> dict[str, Tensor]:
        """Many scores are stored in 16 bits, and of very many only each row's best."""
        tensors = self.tensors
        if "labels" not in tensors and tensors["scores"].numel() > MAX_STORED_CELLS:
            return _best(tensors["scores"])
        if "labels" not in tensors and tensors["scores"].numel() > MAX_EXACT_CELLS:
            return {"scores": tensors["scores"].clamp(-6e4, 6e4).half()}
        return tensors

    @classmethod
    def restored(cls, stored: dict[str, Tensor]) -> "KeptScores":
        return cls(stored | {"scores": stored["scores"].float()})

    def take(self, rows: Tensor) -> "KeptScores":
        return KeptScores({name: tensor[rows] for name, tensor in self.tensors.items()})

    def chunks(self, n_rows: int, n_labels: int) -> Iterator[Tensor]:
        """[rows, labels], for so many rows at a time."""
        if "labels" not in self.tensors:
            yield from torch.split(self.tensors["scores"], n_rows)
            return
        parts = (torch.split(self.tensors[name], n_rows) for name in ("scores", "labels", "rest"))
        for scores, labels, rest in releasing(zip(*parts, strict=True)):
            yield rest.repeat(1, n_labels).scatter_(1, labels.long(), scores)


def _best(scores: Tensor) -> dict[str, Tensor]:
    if (n_others := scores.shape[1] - N_BEST) < 2 * N_BEST:  # it would save little
        return {"scores": scores}
    best, labels = scores.topk(N_BEST, dim=1, sorted=False)
    mean = (scores.sum(1, keepdim=True) - best.sum(1, keepdim=True)) / n_others
    below_the_best = best.amin(1, keepdim=True).nextafter(best.new_tensor(-torch.inf))  # rounding must not lift it
    return {"scores": best.cpu(), "labels": labels.int().cpu(), "rest": mean.minimum(below_the_best).cpu()}
