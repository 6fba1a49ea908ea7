"""The floor against which every table should be read."""

from torch import Tensor

from tune_hmc.models.base import Model, Task
from tune_hmc.spaces.hyperparameters import Hyperparameters


class Prior(Model):
    """Every row gets the label frequencies of the training rows."""

    trains = False
    logits: Tensor

    def __init__(self, task: Task, hyper: Hyperparameters) -> None:
        super().__init__(task, hyper)
        self.register_buffer("logits", task.label_frequencies.logit())

    def forward(self, features: Tensor) -> Tensor:
        return self.logits.repeat(features.shape[0], 1)
