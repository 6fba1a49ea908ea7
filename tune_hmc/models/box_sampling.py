"""MBM on a sample of the cells. Estimates at the price of a matrix product choose those that are worth the real price.

A label's estimate is the tangent plane of its score at the mean point. The score is concave, so the plane lies too
high, and a few exact rows tell by how much.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from tune_hmc import kernels

MIN_ESTIMATED_ROWS = 16  # fewer are scored sooner than estimated
EXACT_ROWS = 2
EXACT_SKETCHED_ROWS = 16
SLOPE_STEPS = 12
MIN_CHANCE = 1e-3
LIKELY = 0.005
Boxes = tuple[Tensor, Tensor, float]
"""Centres, half-widths and the temperature."""


class NegativeSampler:
    def __init__(self, below: float) -> None:
        self._below = below
        self._steps = 0

    def losses(
        self, points: Tensor, boxes: Boxes, truth: Tensor, log_loss: Callable[[Tensor, Tensor], Tensor]
    ) -> tuple[Tensor, Tensor]:
        """Weighted losses whose means by row are unbiased, and the scores of the rows that were scored whole."""
        if len(points) < MIN_ESTIMATED_ROWS:
            scores = kernels.mbm_log_probability(points, *boxes)
            return log_loss(scores, truth) * self.weights(scores.detach(), truth), scores
        estimates = _estimates(points, boxes, self._recent_slopes(points, boxes), EXACT_ROWS)
        weights = self.weights(estimates, truth)
        scores = kernels.mbm_log_probability(points, *boxes, weights > 0)
        if not scores.is_cpu:  # a GPU must keep its shapes
            return log_loss(scores, truth) * weights, estimates[:EXACT_ROWS]
        cells = weights.nonzero(as_tuple=True)
        sums = scores.new_zeros(len(scores)).index_add(
            0, cells[0], log_loss(scores[cells], truth[cells]) * weights[cells]
        )
        return sums[:, None] / scores.shape[1], estimates[:EXACT_ROWS]

    def weights(self, estimates: Tensor, truth: Tensor) -> Tensor:
        """Most are 0, and each has the mean 1, whatever the estimates."""
        chance = (estimates.exp() / self._below + truth).clamp(MIN_CHANCE, 1)
        return (torch.rand_like(chance) < chance) / chance

    def _recent_slopes(self, points: Tensor, boxes: Boxes) -> Tensor:
        """They change slowly. A GPU replays one step, so there each step has its own."""
        if not points.is_cpu:
            return _tangent_slopes(points, boxes)
        if self._steps % SLOPE_STEPS == 0:
            self._slopes = _tangent_slopes(points, boxes)
        self._steps += 1
        return self._slopes


def sketched_scores(points: Tensor, boxes: Boxes) -> Tensor:
    """Exact for each row's likely labels, on which its average precision mostly rests."""
    estimates = _estimates(points, boxes, _tangent_slopes(points, boxes), EXACT_SKETCHED_ROWS)
    wanted = estimates > math.log(LIKELY)
    return torch.where(wanted, kernels.mbm_log_probability(points, *boxes, wanted), estimates)


@torch.enable_grad()
def _tangent_slopes(points: Tensor, boxes: Boxes) -> Tensor:
    """[labels, width]."""
    centre = boxes[0].detach().requires_grad_()
    mean = points.detach().mean(0, keepdim=True)
    scores = kernels.mbm_log_probability(mean, centre, boxes[1].detach(), boxes[2])
    return torch.autograd.grad(-scores.sum(), centre)[0]  # a score depends on point − centre


@torch.no_grad()
def _estimates(points: Tensor, boxes: Boxes, slopes: Tensor, n_exact: int) -> Tensor:
    """[rows, labels], of which the first rows are exact."""
    exact = kernels.mbm_log_probability(points[:n_exact], *boxes)
    planes = points @ slopes.T
    estimates = planes.add_((exact - planes[:n_exact]).mean(0))
    estimates[:n_exact] = exact
    return estimates
