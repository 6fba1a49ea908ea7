"""Which configuration a setting tries next, and which trials it stops early. Rebuilt from the record."""

import math
import zlib
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import optuna
from optuna.trial import TrialState

from tune_hmc.runs.entries import SettingEntry, TrialEntry
from tune_hmc.runs.optuna_view import as_optuna_trial
from tune_hmc.spaces.distributions import distributions
from tune_hmc.spaces.hyperparameters import Configuration
from tune_hmc.spaces.space import n_starts, start_configuration

RANDOM_TRIALS = 5  # before TPE has anything to learn from
MIN_RIVALS = 2


class Study:
    def __init__(self, setting: SettingEntry, finished: Iterable[TrialEntry]) -> None:
        self._setting = setting
        self._n_starts = n_starts(setting.parameters)
        self._distributions = distributions(setting.parameters)
        self._asked: dict[int, optuna.Trial] = {}
        self._rungs: defaultdict[int, dict[int, float]] = defaultdict(dict)
        self._cut_short: dict[int, Configuration] = {}
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._study = optuna.create_study(direction="maximize")
        for trial in finished:
            self.tell(trial)

    def ask(self, proposal: int) -> Configuration:
        """The same finished trials give the same answer, whether or not the run was interrupted."""
        setting, protocol = self._setting, self._setting.protocol
        if proposal in self._cut_short:
            return self._cut_short[proposal]
        if protocol.method == "grid":
            return self._grid_point(proposal)
        if proposal < self._n_starts:
            return start_configuration(setting.parameters, proposal)
        seed = zlib.crc32(f"{setting.dataset}/{setting.model}/{protocol.search_seed}/{proposal}".encode())
        if protocol.method == "random":
            self._study.sampler = optuna.samplers.RandomSampler(seed)
        else:
            self._study.sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=RANDOM_TRIALS)
        self._asked[proposal] = self._study.ask(self._distributions)
        return start_configuration(setting.parameters) | self._asked[proposal].params

    def tell(self, trial: TrialEntry) -> None:
        if trial.state == "cut short":
            self._cut_short[trial.proposal] = trial.configuration
        for epoch, score in trial.rungs.items():
            self._rungs[epoch][trial.proposal] = score
        if trial.proposal in self._asked:
            # Its placeholder kept parallel trials apart. TPE ignores it from here on, and sees the entry instead.
            self._study.tell(self._asked.pop(trial.proposal), state=TrialState.FAIL)
        if self._setting.protocol.method == "tpe":
            self._study.add_trial(as_optuna_trial(trial, self._distributions))

    def survives(self, proposal: int, epoch: int, score: float) -> bool:
        """ASHA: go on if among the best 1 / reduction_factor so far. A restarted trial replaces its own entry."""
        rung = self._rungs[epoch]
        rivals = [theirs for other, theirs in rung.items() if other != proposal]
        rung[proposal] = score
        if proposal < self._n_starts:  # known to be good, and some of them start slowly
            return True
        share = 1 - 1 / self._setting.protocol.reduction_factor
        return len(rivals) < MIN_RIVALS or bool(score >= np.quantile(rivals, share))

    def _grid_point(self, proposal: int) -> Configuration:
        """Visit the grid in strides, so that a part of it is spread over the whole."""
        parameters = self._setting.parameters
        n_points = math.prod(len(domain.choices) for domain in parameters.values())
        stride = next(n for n in range(int(0.618 * n_points), n_points + 2) if math.gcd(n, n_points) == 1)
        rest, point = proposal * stride % n_points, {}
        for name, domain in parameters.items():
            rest, digit = divmod(rest, len(domain.choices))
            point[name] = domain.choices[digit]
        return point
