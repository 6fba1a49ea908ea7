"""Scores against the taxonomy: making them coherent, and counting where they are not."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from tune_hmc.data.taxonomy import Taxonomy
from tune_hmc.support.jit import kernel

_CHUNK_ELEMENTS = 2**24


@kernel
def _best_source(
    scores: NDArray[np.float32], groups: NDArray[np.bool_], targets: NDArray[np.int64], sources: NDArray[np.int64]
) -> NDArray[np.int32]:
    """Pass scores along the edges, in their order, where both ends are in one group and the score is higher.

    Gives the label that each score came from. All are [labels, rows], so that rows vectorise.
    """
    best = scores.copy()
    origin = np.empty(scores.shape, np.int32)
    for label in range(len(scores)):
        origin[label] = label
    for edge in range(len(targets)):
        to = targets[edge]
        by = sources[edge]
        for row in range(scores.shape[1]):
            held = (best[to, row], origin[to, row])
            offered = (best[by, row], origin[by, row])
            wins = (offered[0] > held[0]) & (groups[to, row] == groups[by, row])
            best[to, row], origin[to, row] = offered if wins else held
    return origin


@kernel
def _count_violations(scores: NDArray[np.float32], pairs: NDArray[np.int64]) -> NDArray[np.int32]:
    counts = np.zeros(scores.shape[1], np.int32)
    for pair in range(pairs.shape[1]):
        ancestor = scores[pairs[0, pair]]
        descendant = scores[pairs[1, pair]]
        for row in range(len(ancestor)):
            counts[row] += descendant[row] > ancestor[row]
    return counts


class Hierarchy(nn.Module):
    """A taxonomy on a device. A CPU walks its edges once; a GPU takes all ancestor pairs at once."""

    edges: Tensor
    pairs: Tensor

    def __init__(self, taxonomy: Taxonomy) -> None:
        super().__init__()
        self.n_labels = len(taxonomy)
        self.register_buffer("edges", torch.tensor(taxonomy.edges), persistent=False)
        self.register_buffer("pairs", torch.tensor(taxonomy.pairs), persistent=False)

    @property
    def is_leaf(self) -> Tensor:
        return torch.ones(self.n_labels, dtype=torch.bool, device=self.edges.device).index_fill_(
            0, self.edges[0], False
        )

    def max_of_descendants(self, scores: Tensor, truth: Tensor | None = None) -> Tensor:
        """Each label takes the highest of itself and its descendants; a true one, of its true descendants."""
        if not self.edges.numel():
            return scores
        if scores.is_cpu and not torch.compiler.is_exporting():
            return self._walk(scores, truth, *self.edges.flip(1))
        return self._scatter(scores, truth, *self.pairs)

    def min_of_ancestors(self, scores: Tensor) -> Tensor:
        """Each label takes the lowest of itself and its ancestors."""
        if not self.edges.numel():
            return scores
        if scores.is_cpu and not torch.compiler.is_exporting():
            return -self._walk(-scores, None, *self.edges.flip(0))
        return -self._scatter(-scores, None, *self.pairs.flip(0))

    def violations_by_row(self, scores: Tensor) -> Tensor:
        """How many pairs of each row have the descendant strictly above the ancestor."""
        if scores.is_cpu:
            return torch.from_numpy(_count_violations(scores.T.contiguous().numpy(), self.pairs.numpy()))
        steps = self.pairs.split(max(1, _CHUNK_ELEMENTS // len(scores)), dim=1)
        return torch.stack([(scores[:, below] > scores[:, above]).sum(1) for above, below in steps]).sum(0)

    @staticmethod
    def _walk(scores: Tensor, groups: Tensor | None, targets: Tensor, sources: Tensor) -> Tensor:
        groups = torch.zeros_like(scores, dtype=torch.bool) if groups is None else groups
        arrays = (tensor.contiguous().numpy() for tensor in (scores.detach().T, groups.T, targets, sources))
        return scores.gather(1, torch.from_numpy(_best_source(*arrays)).T.contiguous().long())

    @staticmethod
    def _scatter(scores: Tensor, groups: Tensor | None, targets: Tensor, sources: Tensor) -> Tensor:
        offered = scores.index_select(1, sources)
        if groups is not None:
            offered = offered.masked_fill(groups[:, targets] != groups[:, sources], -torch.inf)
        return scores.scatter_reduce(1, targets.expand_as(offered), offered, "amax")
