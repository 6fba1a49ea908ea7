"""A model's scores for held-out rows."""

import os
import tempfile
from collections.abc import Callable, Iterator

import numpy as np
import psutil
import torch
from torch import Tensor

from tune_hmc import pulse
from tune_hmc.learners.base import DivergedError
from tune_hmc.learners.examples import Examples, Inputs

MAX_BYTES_IN_MEMORY = 2**30


class Scored:
    """Scores and truth in chunks, as the metrics take them, which go over them several times.

    The scores are computed here and now. Several chunks wait off the card: in memory if they fit, else in a file.
    """

    def __init__(self, score: Callable[[Inputs], Tensor], examples: Examples) -> None:
        self._chunks = examples.chunks
        if len(self._chunks) == 1:
            self.scores = _checked_scores(score, self._chunks[0])
            return
        self.scores = _room_for(len(examples), examples.n_labels)
        for place, chunk in zip(self._split(), self._chunks, strict=True):
            place.copy_(_checked_scores(score, chunk))

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        for scores, chunk in zip(self._split(), self._chunks, strict=True):
            pulse.beat()
            yield scores.to(chunk.device), chunk.truth()

    def _split(self) -> tuple[Tensor, ...]:
        return torch.split(self.scores, len(self._chunks[0]))


@torch.no_grad()
def _checked_scores(score: Callable[[Inputs], Tensor], chunk: Examples) -> Tensor:
    pulse.beat()
    scores = score(chunk).to(chunk.device, torch.float32, copy=True)  # a model may hand out a tensor of its own
    if scores.shape != chunk.labels.shape:
        raise ValueError(f"the model gave scores of shape {tuple(scores.shape)}, not {chunk.labels.shape}")
    if not torch.stack(scores.aminmax()).isfinite().all():
        raise DivergedError("diverged: a score is not finite")
    return scores


def _room_for(n_rows: int, n_labels: int) -> Tensor:
    # Each core may run a trial, which holds the scores of its best epoch and of its last.
    share = psutil.virtual_memory().available / (4 * (os.cpu_count() or 1))
    if 4 * n_rows * n_labels <= min(share, MAX_BYTES_IN_MEMORY):
        return torch.empty(n_rows, n_labels)
    with tempfile.TemporaryFile() as file:
        return torch.from_numpy(np.memmap(file, np.float32, "w+", shape=(n_rows, n_labels)))
