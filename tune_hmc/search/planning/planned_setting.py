"""A setting before it runs, with what its jobs are likely to cost."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from statistics import fmean

from tune_hmc.data.dataset import Size
from tune_hmc.learners.registry import ModelSpec
from tune_hmc.runs.entries import SettingEntry
from tune_hmc.runs.record import SettingRecord
from tune_hmc.search.methods.thrift import chance_of_a_trial
from tune_hmc.spaces.hyperparameters import CommonHyperparameters, Configuration
from tune_hmc.spaces.portfolio import starts

FEWEST_EPOCHS, SECONDS_PER_CHARACTER = 3, 2e-7
TYPICAL_EPOCHS = 40  # at which the authors' runs stopped, give or take
UNPRUNED_SHARE = 0.6  # of those epochs, which the average trial runs where there are rungs


@dataclass(frozen=True)
class PlannedSetting:
    entry: SettingEntry
    model: ModelSpec
    size: Size
    _seconds: dict[bool, tuple[float, float]] = field(default_factory=dict, repr=False, compare=False)

    def epoch_seconds(self, configuration: Configuration, *, on_gpu: bool) -> float:
        return self.model.learner().epoch_seconds(self._hyperparameters(configuration), self.size, on_gpu=on_gpu)

    def seconds(self, *, on_gpu: bool) -> tuple[float, float]:
        """Of a typical search trial, and of a final run."""
        if on_gpu not in self._seconds:
            self._seconds[on_gpu] = self._estimate(on_gpu)
        return self._seconds[on_gpu]

    def least_seconds(self, *, on_gpu: bool) -> float:
        """Of its first trial, if that stops after a few epochs, and of one final run as long."""
        epochs = min(FEWEST_EPOCHS, self.entry.protocol.max_epochs) if self.model.learner().has_epochs else 1
        trial = epochs * self.epoch_seconds(self._starts[0], on_gpu=on_gpu) + self._preparing_seconds
        return trial * (self.entry.protocol.folds + (1.5 if self.entry.n_seeds else 0))

    @property
    def _preparing_seconds(self) -> float:
        """Of counting the texts' terms, which a worker does once."""
        return SECONDS_PER_CHARACTER * self.size.characters

    def work_left(self, recorded: SettingRecord | None = None) -> tuple[int, int]:
        """Its trials and final runs, less those that are recorded. Further trials may find a new winner."""
        if recorded is None:
            return self.entry.n_trials, self.entry.n_seeds
        n_settled = sum(trial.state != "cut short" for trial in recorded.trials.values())
        if n_trials := max(0, self.entry.n_asked - n_settled):
            return n_trials, self.entry.n_seeds
        if recorded.best_number is None:
            return 0, 0
        return 0, max(0, self.entry.n_seeds - len(recorded.finals.get(recorded.best_number, {})))

    def total_seconds(self, recorded: SettingRecord | None = None, *, on_gpu: bool) -> float:
        (n_trials, n_finals), (trial, final) = self.work_left(recorded), self.seconds(on_gpu=on_gpu)
        return n_trials * trial + n_finals * final

    @cached_property
    def gpu_bytes(self) -> float | None:
        """Of the largest configuration in its space. None if its learner has no use for a GPU."""
        learner, parameters = self.model.learner(), self.entry.parameters
        if not learner.uses_gpu:
            return None
        largest = {name: max(parameters[name].extremes) for name in learner.cost_depends_on if name in parameters}
        return learner.gpu_bytes(self._hyperparameters(largest), self.size, self.entry.protocol.folds)

    def _estimate(self, on_gpu: bool) -> tuple[float, float]:
        learner, protocol, epoch = self.model.learner(), self.entry.protocol, self._typical_epoch(on_gpu)
        if not (learner.trains and learner.has_epochs):
            return protocol.folds * epoch, 1.5 * epoch
        if protocol.method == "fixed":
            epochs = self._hyperparameters(self._starts[0]).epochs
        else:
            epochs = min(protocol.max_epochs, TYPICAL_EPOCHS)
        return protocol.folds * epoch * epochs * (UNPRUNED_SHARE if protocol.rungs else 1), 1.2 * epoch * epochs

    def _typical_epoch(self, on_gpu: bool) -> float:
        """The mean over its starts; with further trials, over every size that its space offers."""
        of_starts = [self.epoch_seconds(start, on_gpu=on_gpu) for start in self._starts]
        if self.entry.n_trials <= len(of_starts):
            return fmean(of_starts)
        parameters, names = self.entry.parameters, self.model.learner().cost_depends_on
        choices = {name: parameters[name].choices for name in names if name in parameters and parameters[name].choices}
        sizes = (dict(zip(choices, values, strict=True)) for values in product(*choices.values()))
        costs = [self.epoch_seconds(self._starts[0] | size, on_gpu=on_gpu) for size in sizes]
        if self.entry.protocol.weigh_cost:
            return fmean(costs, [chance_of_a_trial(cost, earned=fmean(of_starts)) for cost in costs])
        return fmean(costs)

    @cached_property
    def _starts(self) -> list[Configuration]:
        entry = self.entry
        return starts(entry.parameters, entry.tuned_as, entry.protocol.method)[: max(1, entry.n_trials)]

    def _hyperparameters(self, configuration: Configuration) -> CommonHyperparameters:
        return self.model.learner().Hyper.model_validate(configuration)
