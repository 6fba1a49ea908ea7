"""MBM's scores at the price of a matrix product. They choose the cells that are worth the real price.

A label's estimate is the tangent plane of its score at the mean point. The score is concave, so the plane lies too
high, and a few exact rows tell by how much.
"""

import torch
from torch import Tensor

from tune_hmc import kernels

Boxes = tuple[Tensor, Tensor, float]
"""Centres, half-widths and the temperature."""


@torch.enable_grad()
def tangent_slopes(points: Tensor, boxes: Boxes) -> Tensor:
    """[labels, width]."""
    centre, mean = boxes[0].detach().requires_grad_(), points.detach().mean(0, keepdim=True)
    scores = kernels.mbm_log_probability(mean, centre, boxes[1].detach(), boxes[2])
    return torch.autograd.grad(-scores.sum(), centre)[0]  # a score depends on point − centre


@torch.no_grad()
def estimated_scores(points: Tensor, boxes: Boxes, slopes: Tensor, n_exact: int) -> Tensor:
    """[rows, labels], of which the first rows are exact."""
    exact, planes = kernels.mbm_log_probability(points[:n_exact], *boxes), points @ slopes.T
    estimates = planes.add_((exact - planes[:n_exact]).mean(0))
    estimates[:n_exact] = exact
    return estimates
