"""Which configuration a setting tries next, and which trials it stops early. Rebuilt from the record."""

import math
import random
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice, zip_longest

import numpy as np
import optuna
from optuna.samplers import BaseSampler, RandomSampler, TPESampler
from optuna.trial import TrialState

from tune_hmc.runs.entries import DatasetEntry, SettingEntry, TrialEntry
from tune_hmc.runs.optuna_view import as_optuna_trial, distributions
from tune_hmc.runs.record import Record
from tune_hmc.search.methods import trial_costs
from tune_hmc.search.methods.grid import grid_point, n_points
from tune_hmc.spaces import portfolio
from tune_hmc.spaces.conditions import applying
from tune_hmc.spaces.hyperparameters import Configuration

N_SIBLINGS = 4  # more would crowd out a study's own trials
RANDOM_TRIALS = 5  # before TPE has anything to learn from
TRUSTED_STARTS = 3  # a space that does without the portfolio trusts its starts, so TPE begins after this many
MIN_RIVALS = 2
OPENING = 3  # of the portfolio, which do better than a sibling's winner
REDRAWS = 8


class Study:
    def __init__(
        self,
        setting: SettingEntry,
        finished: Iterable[TrialEntry],
        siblings_winners: Callable[[], list[Configuration]] = list,
        cost: trial_costs.Cost = lambda _: 1.0,
    ) -> None:
        self._setting = setting
        self._siblings_winners = siblings_winners
        self._cost = cost
        self._starts = portfolio.starts(setting.parameters, setting.tuned_as, setting.protocol.method)
        self._distributions = distributions(setting.parameters)
        self._finished: list[TrialEntry] = []
        # These are by proposal. `_rungs` has each one's score, by epoch.
        self._placeholders: dict[int, optuna.Trial] = {}
        self._tried: dict[int, Configuration] = {}
        self._rungs: defaultdict[int, dict[int, float]] = defaultdict(dict)
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._study = optuna.create_study(direction="maximize")
        for trial in finished:
            self.tell(trial)

    def ask(self, proposal: int) -> Configuration:
        """The same finished trials give the same answer, whether or not the run was interrupted."""
        if proposal not in self._tried:  # else its trial was lost, or cut short
            self._tried[proposal] = self._propose(proposal)
        return self._tried[proposal]

    def tell(self, trial: TrialEntry) -> None:
        self._finished.append(trial)
        self._tried[trial.proposal] = trial.configuration
        for epoch, score in trial.rungs.items():
            self._rungs[epoch][trial.proposal] = score
        if trial.state == "failed":  # it cannot win, so it must not stop those that can
            for scores in self._rungs.values():
                scores.pop(trial.proposal, None)
        self._forget_placeholder(trial.proposal)
        if self._setting.protocol.method in ("tpe", "auto"):
            self._study.add_trial(as_optuna_trial(trial, self._distributions))

    def survives(self, proposal: int, epoch: int, score: float) -> bool:
        """ASHA: go on if among the best 1 / reduction_factor so far. A restarted trial replaces its own entry."""
        rung = self._rungs[epoch]
        rivals = [theirs for other, theirs in rung.items() if other != proposal]
        rung[proposal] = score
        is_start = proposal < len(self._starts)  # known to be good, and some of them start slowly
        # Its rivals may yet fail. A winner must have run to its end, where its calibration is fitted.
        could_win = all(trial.score is None or score >= trial.score for trial in self._finished)
        if is_start or could_win or len(rivals) < MIN_RIVALS:
            return True
        return bool(score >= np.quantile(rivals, 1 - 1 / self._setting.protocol.reduction_factor))

    def _propose(self, proposal: int) -> Configuration:
        setting = self._setting
        protocol = self._setting.protocol
        seed = zlib.crc32(f"{setting.dataset}/{setting.tuned_as}/{protocol.search_seed}/{proposal}".encode())
        if protocol.method == "auto":
            candidates = (applying(each, setting.parameters) for each in self._candidates(proposal, seed))
            return next(new for new in candidates if new not in self._tried.values())
        if protocol.method == "grid":
            return grid_point(setting.parameters, proposal)
        if proposal < len(self._starts):
            return self._starts[proposal]
        is_random = protocol.method == "random"
        sampler = RandomSampler(seed) if is_random else TPESampler(seed=seed, n_startup_trials=RANDOM_TRIALS)
        return next(self._samples(proposal, sampler))

    def _candidates(self, proposal: int, seed: int) -> Iterator[Configuration]:
        """What `auto` would try, best first. Configurations that have won elsewhere take turns with TPE's."""
        parameters = self._setting.parameters
        n_before_tpe = RANDOM_TRIALS if self._setting.protocol.portfolio else TRUSTED_STARTS
        samples = self._samples(proposal, TPESampler(seed=seed, n_startup_trials=n_before_tpe))
        if proposal < len(self._starts):
            yield self._starts[proposal]
        if proposal < n_before_tpe or proposal % 2:
            for known in self._winners_elsewhere():
                part = portfolio.nearest(known, {name: parameters[name] for name in parameters.keys() & known})
                if not any(applying(tried | part, parameters) == tried for tried in self._tried.values()):
                    yield next(samples) | part  # TPE chooses what it says nothing of, such as a model's own
        if self._setting.protocol.weigh_cost:
            yield from trial_costs.one_step_dearer(self._finished, parameters, self._cost)
            earned = trial_costs.earned_cost(self._finished, self._cost) or self._cost(self._starts[0])
            allowed = trial_costs.allowance(earned, random.Random(seed))
            samples = (trial_costs.economised(sample, parameters, self._cost, allowed) for sample in samples)
        yield from islice(samples, REDRAWS)
        yield from (grid_point(parameters, number) for number in range(n_points(parameters)))
        yield from self._samples(proposal, RandomSampler(seed))

    def _winners_elsewhere(self) -> list[Configuration]:
        """The portfolio's first few, and then its others in turn with the winners of this run's other datasets."""
        learnt = portfolio.learnt(self._setting.tuned_as) if self._setting.protocol.portfolio else []
        in_turn = chain.from_iterable(zip_longest(self._siblings_winners(), learnt[OPENING:]))
        return [*learnt[:OPENING], *filter(None, in_turn)]

    def _samples(self, proposal: int, sampler: BaseSampler) -> Iterator[Configuration]:
        self._study.sampler = sampler
        while True:
            self._forget_placeholder(proposal)
            self._placeholders[proposal] = self._study.ask(self._distributions)
            yield applying(self._placeholders[proposal].params, self._setting.parameters)

    def _forget_placeholder(self, proposal: int) -> None:
        """While a trial runs, an open Optuna trial keeps others away from it. TPE ignores a failed one."""
        if proposal in self._placeholders:
            self._study.tell(self._placeholders.pop(proposal), state=TrialState.FAIL)


def siblings_winners(setting: SettingEntry, history: Record) -> list[Configuration]:
    """The best configuration so far on each of the other datasets that are nearest in size, the nearest first."""
    if not setting.protocol.sharing:
        return []
    winners = {
        dataset: other.best.configuration
        for (dataset, _), other in history.settings.items()
        if other.entry.name == setting.name and dataset != setting.dataset and other.best
    }
    own = _size(history.datasets[setting.dataset])
    nearest = sorted(winners, key=lambda name: math.dist(own, _size(history.datasets[name])))
    return [winners[name] for name in nearest[:N_SIBLINGS]]


def _size(dataset: DatasetEntry) -> list[float]:
    return [math.log1p(count) for count in (dataset.rows["train"], dataset.features, dataset.labels)]
