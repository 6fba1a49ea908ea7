"""What applies a model's gradients: the trainer's AdamW, or the optimiser and the schedule that the model brings."""

from dataclasses import dataclass

import torch
from torch.optim.lr_scheduler import LRScheduler

from tune_hmc.learners.neural.adamw import AdamW
from tune_hmc.learners.neural.fine_tuned import FineTuned
from tune_hmc.models.base import Model
from tune_hmc.spaces.hyperparameters import Hyperparameters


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
    groups = model.parameter_groups(hyper.lr)
    chooser = model.head if isinstance(model, FineTuned) else model
    optimiser = chooser.optimiser(groups, hyper)
    if optimiser is None and type(chooser).schedule is Model.schedule:
        return AdamW(groups, lr=hyper.lr, weight_decay=hyper.weight_decay)
    optimiser = optimiser or torch.optim.AdamW(groups, hyper.lr, weight_decay=hyper.weight_decay)
    return OwnOptimiser(optimiser, chooser.schedule(optimiser, steps_per_epoch))
