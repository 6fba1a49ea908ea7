"""A dataset and a model, with what their jobs are likely to cost."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from statistics import fmean

from tune_hmc.data.dataset import Size
from tune_hmc.learners.neural import cost
from tune_hmc.learners.registry import ModelSpec
from tune_hmc.runs.entries import SettingEntry
from tune_hmc.spaces.hyperparameters import Hyperparameters
from tune_hmc.spaces.portfolio import starts

TYPICAL_EPOCHS = 40  # at which the authors' runs stopped, give or take
SIZING = ("hidden_dim", "layers", "batch_size")


@dataclass(frozen=True)
class Setting:
    entry: SettingEntry
    model: ModelSpec
    size: Size

    def seconds(self, speed: cost.Speed = cost.CPU_CORE) -> tuple[float, float]:
        """Of a typical search trial, and of a final run."""
        model, protocol = self.model.learner(), self.entry.protocol
        if not model.trains:
            return speed.step, speed.step
        if not model.has_epochs:  # on a core, wherever it runs
            once = cost.CPU_CORE.operation * model.operations(self._shapes[0], self.size)
            return protocol.folds * once, once * 1.5
        epoch = fmean(cost.epoch_seconds(model, hyper, self.size, speed) for hyper in self._shapes)
        epochs = self._shapes[0].epochs if protocol.method == "fixed" else min(protocol.max_epochs, TYPICAL_EPOCHS)
        return protocol.folds * epoch * epochs * (0.6 if protocol.rungs else 1), epoch * epochs * 1.2

    def total_seconds(self, speed: cost.Speed = cost.CPU_CORE) -> float:
        trial, final = self.seconds(speed)
        return self.entry.n_trials * trial + self.entry.n_seeds * final

    @cached_property
    def peak_bytes(self) -> float:
        """Of the largest configuration in its space."""
        sizing = (name for name in SIZING if name in self.entry.parameters)
        largest = {name: max(self.entry.parameters[name].extremes) for name in sizing}
        learner = self.model.learner()
        return cost.peak_bytes(learner, learner.Hyper.model_validate(largest), self.size, self.entry.protocol.folds)

    @cached_property
    def _shapes(self) -> list[Hyperparameters]:
        """Configurations of the sizes that its trials will have: its starts, or with further trials every choice."""
        parameters, n_trials = self.entry.parameters, self.entry.n_trials
        configurations = starts(parameters, self.entry.model, self.entry.protocol.method)[: max(1, n_trials)]
        if n_trials > len(configurations):
            choices = {
                name: parameters[name].choices for name in SIZING if name in parameters and parameters[name].choices
            }
            configurations = [
                configurations[0] | dict(zip(choices, sizes, strict=True)) for sizes in product(*choices.values())
            ]
        return [self.model.learner().Hyper.model_validate(configuration) for configuration in configurations]
