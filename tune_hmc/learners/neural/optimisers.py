"""What applies a model's gradients: the trainer's AdamW, or the optimiser and the schedule that the model brings."""

from dataclasses import dataclass
from typing import Any

import torch
from torch.optim.lr_scheduler import LRScheduler

from tune_hmc.kernels import backend_for
from tune_hmc.kernels.optimiser import AdamWGroup, AdamWState
from tune_hmc.learners.base import UntrainedError
from tune_hmc.learners.neural.fine_tuned import FineTuned
from tune_hmc.models.base import Model
from tune_hmc.spaces.hyperparameters import Hyperparameters


class AdamW:
    """Its state and its groups. Its arithmetic is in `kernels`."""

    def __init__(self, groups: list[dict[str, Any]], *, lr: float, weight_decay: float) -> None:
        defaults = AdamWGroup(lr, weight_decay)
        self._groups = [
            (list(group["params"]), defaults._replace(**{key: group[key] for key in defaults._fields & group.keys()}))
            for group in groups
        ]
        self._moments = {
            weight: (torch.zeros_like(weight), torch.zeros_like(weight), torch.zeros((), device=weight.device))
            for weights, _ in self._groups
            for weight in weights
        }

    @torch.no_grad()
    def step(self) -> None:
        """Apply the gradients, and clear them."""
        states = {w: AdamWState(w, w.grad, *moments) for w, moments in self._moments.items() if w.grad is not None}
        for weights, group in self._groups:
            if members := [states[weight] for weight in weights if weight in states]:
                backend_for(weights[0].device).adamw(members, group)
        for weight in states:
            weight.grad = None


@dataclass(frozen=True)
class OwnOptimiser:
    optimiser: torch.optim.Optimizer
    schedule: LRScheduler | None

    def step(self) -> None:
        self.optimiser.step()
        self.optimiser.zero_grad()
        if self.schedule:
            self.schedule.step()


def optimiser_for(model: Model, hyper: Hyperparameters, steps_per_epoch: int) -> AdamW | OwnOptimiser:
    groups = [group | {"params": list(group["params"])} for group in model.parameter_groups(hyper.lr)]
    chooser = model.head if isinstance(model, FineTuned) else model
    optimiser = chooser.optimiser(groups, hyper)
    trained = {weight for group in (optimiser.param_groups if optimiser else groups) for weight in group["params"]}
    if left_out := [
        name for name, weight in model.named_parameters() if weight.requires_grad and weight not in trained
    ]:
        raise UntrainedError(
            f"{type(chooser).__name__} would never train {', '.join(left_out)}, since no group of its optimiser has "
            "them. Add them in `parameter_groups`, or freeze them with `requires_grad_(False)`"
        )
    if optimiser is None and type(chooser).schedule is Model.schedule:
        return AdamW(groups, lr=hyper.lr, weight_decay=hyper.weight_decay)
    optimiser = optimiser or torch.optim.AdamW(groups, hyper.lr, weight_decay=hyper.weight_decay)
    return OwnOptimiser(optimiser, chooser.schedule(optimiser, steps_per_epoch))
