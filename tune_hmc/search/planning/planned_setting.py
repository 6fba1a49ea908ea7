"""A setting before it runs, with what its jobs are likely to cost."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from statistics import fmean

from tune_hmc.data.dataset import Size
from tune_hmc.learners.registry import ModelSpec
from tune_hmc.runs.entries import SettingEntry
from tune_hmc.runs.record import SettingRecord
from tune_hmc.search.methods.trial_costs import chance_of_a_trial
from tune_hmc.spaces.hyperparameters import CommonHyperparameters, Configuration
from tune_hmc.spaces.portfolio import starts

FEWEST_EPOCHS = 3
SECONDS_PER_CHARACTER = 2e-7
TYPICAL_EPOCHS = 40  # at which the authors' runs stopped, give or take
UNPRUNED_SHARE = 0.6  # of those epochs, which the average trial runs where there are rungs


@dataclass(frozen=True)
class PlannedSetting:
    entry: SettingEntry
    model: ModelSpec
    size: Size
    is_asked_for: bool = True
    """Otherwise it is an earlier search's, and is only kept whole for the ensemble."""
    _typical_epochs: dict[bool, float] = field(default_factory=dict, repr=False, compare=False)

    @property
    def key(self) -> tuple[str, str]:
        return self.entry.dataset, self.entry.model

    def epoch_seconds(self, configuration: Configuration, *, on_gpu: bool) -> float:
        return self.model.learner().epoch_seconds(self._hyperparameters(configuration), self.size, on_gpu=on_gpu)

    def final_seconds(self, trial_epoch_seconds: float, epochs: int) -> float:
        """Of a final run, from an epoch of a trial. It trains on more rows, and its metrics take half an epoch."""
        folds = self.entry.protocol.folds
        more_rows = 1 + self.size.valid / self.size.train if folds == 1 else 1 / (folds - 1)
        return trial_epoch_seconds * more_rows * (epochs + 0.5)

    def seconds(self, kind: str, *, on_gpu: bool = False) -> float:
        """Of a typical trial, or of a final run."""
        protocol = self.entry.protocol
        if on_gpu not in self._typical_epochs:
            self._typical_epochs[on_gpu] = self._typical_epoch(on_gpu) * self._rows_in_a_trial
        epoch = self._typical_epochs[on_gpu]
        is_given = protocol.method == "fixed"
        epochs = self._epochs(self._hyperparameters(self._starts[0]).epochs if is_given else TYPICAL_EPOCHS)
        if kind == "final":
            return self.final_seconds(epoch, epochs)
        return epoch * epochs * (UNPRUNED_SHARE if protocol.rungs and epochs > 1 else 1)

    def least_seconds(self, *, on_gpu: bool, epochs: int = FEWEST_EPOCHS) -> float:
        """Of its first trial, if that stops after so many epochs, and of one final run as long."""
        epochs = self._epochs(epochs)
        epoch = self.epoch_seconds(self._starts[0], on_gpu=on_gpu) * self._rows_in_a_trial
        counting_terms = SECONDS_PER_CHARACTER * self.size.characters
        trial = counting_terms + epochs * epoch
        return trial + (counting_terms + self.final_seconds(epoch, epochs) if self.entry.n_seeds else 0)

    def work_left(self, recorded: SettingRecord | None = None) -> tuple[int, int]:
        """Its trials and final runs, less those that are recorded. Further trials may find a new winner."""
        if recorded is None:
            return self.entry.n_trials, self.entry.n_seeds
        if n_trials := max(0, self.entry.n_trials - len(recorded.settled_proposals)):
            return n_trials, self.entry.n_seeds
        if recorded.best_number is None:
            return 0, 0
        return 0, max(0, self.entry.n_seeds - len(recorded.finals.get(recorded.best_number, {})))

    def total_seconds(self, recorded: SettingRecord | None = None, *, on_gpu: bool = False) -> float:
        n_trials, n_finals = self.work_left(recorded)
        return n_trials * self.seconds("trial", on_gpu=on_gpu) + n_finals * self.seconds("final", on_gpu=on_gpu)

    @cached_property
    def gpu_bytes(self) -> float | None:
        """Of the largest configuration in its space. None if its learner has no use for a GPU."""
        learner = self.model.learner()
        parameters = self.entry.parameters
        if not learner.uses_gpu:
            return None
        largest = {name: max(parameters[name].extremes) for name in learner.cost_depends_on if name in parameters}
        return learner.gpu_bytes(self._hyperparameters(largest), self.size, self.entry.protocol.folds)

    @property
    def memory_bytes(self) -> float:
        """Of its first trial. It is 0 where the learner states none."""
        return self.model.learner().memory_bytes(self._hyperparameters(self._starts[0]), self.size)

    @property
    def _rows_in_a_trial(self) -> float:
        """That all its folds train on, as a multiple of the training split."""
        folds = self.entry.protocol.folds
        return 1.0 if folds == 1 else (folds - 1) * (1 + self.size.valid / self.size.train)

    def _epochs(self, wanted: int) -> int:
        learner = self.model.learner()
        protocol = self.entry.protocol
        if not (learner.trains and learner.has_epochs):
            return 1
        return wanted if protocol.method == "fixed" else min(wanted, protocol.max_epochs)

    def _typical_epoch(self, on_gpu: bool) -> float:
        """The mean over its starts; with further trials, over every size that its space offers."""
        of_starts = [self.epoch_seconds(start, on_gpu=on_gpu) for start in self._starts]
        if self.entry.n_trials <= len(of_starts):
            return fmean(of_starts)
        parameters = self.entry.parameters
        names = self.model.learner().cost_depends_on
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
