"""Which configuration a setting tries next, and which trials it stops early. Rebuilt from the record."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice, zip_longest

import numpy as np
import optuna
from optuna.samplers import BaseSampler, RandomSampler, TPESampler
from optuna.trial import TrialState

from tune_hmc.runs.entries import SettingEntry, TrialEntry
from tune_hmc.runs.optuna_view import as_optuna_trial
from tune_hmc.search.methods.grid import grid_point, n_points
from tune_hmc.spaces import portfolio
from tune_hmc.spaces.distributions import distributions
from tune_hmc.spaces.hyperparameters import Configuration
from tune_hmc.spaces.space import start_configuration

RANDOM_TRIALS = 5  # before TPE has anything to learn from
MIN_RIVALS = 2
OPENING = 3  # of the portfolio, which do better than a sibling's winner
REDRAWS = 8


class Study:
    def __init__(
        self,
        setting: SettingEntry,
        finished: Iterable[TrialEntry],
        siblings_winners: Callable[[], list[Configuration]] = list,
    ) -> None:
        self._setting, self._siblings_winners = setting, siblings_winners
        self._starts = portfolio.starts(setting.parameters, setting.model, setting.protocol.method)
        self._distributions = distributions(setting.parameters)
        self._asked: dict[int, optuna.Trial] = {}
        self._tried: dict[int, Configuration] = {}
        self._rungs: defaultdict[int, dict[int, float]] = defaultdict(dict)
        self._cut_short: set[int] = set()
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._study = optuna.create_study(direction="maximize")
        for trial in finished:
            self.tell(trial)

    def ask(self, proposal: int) -> Configuration:
        """The same finished trials give the same answer, whether or not the run was interrupted."""
        if proposal not in self._cut_short:
            self._tried[proposal] = self._propose(proposal)
        return self._tried[proposal]

    def tell(self, trial: TrialEntry) -> None:
        self._tried[trial.proposal] = trial.configuration
        if trial.state == "cut short":
            self._cut_short.add(trial.proposal)
        for epoch, score in trial.rungs.items():
            self._rungs[epoch][trial.proposal] = score
        self._forget_placeholder(trial.proposal)
        if self._setting.protocol.method in ("tpe", "auto"):
            self._study.add_trial(as_optuna_trial(trial, self._distributions))

    def survives(self, proposal: int, epoch: int, score: float) -> bool:
        """ASHA: go on if among the best 1 / reduction_factor so far. A restarted trial replaces its own entry."""
        rung = self._rungs[epoch]
        rivals = [theirs for other, theirs in rung.items() if other != proposal]
        rung[proposal] = score
        if proposal < len(self._starts):  # known to be good, and some of them start slowly
            return True
        share = 1 - 1 / self._setting.protocol.reduction_factor
        return len(rivals) < MIN_RIVALS or bool(score >= np.quantile(rivals, share))

    def _propose(self, proposal: int) -> Configuration:
        setting, protocol = self._setting, self._setting.protocol
        seed = zlib.crc32(f"{setting.dataset}/{setting.model}/{protocol.search_seed}/{proposal}".encode())
        if protocol.method == "auto":
            return next(new for new in self._candidates(proposal, seed) if new not in self._tried.values())
        if protocol.method == "grid":
            return grid_point(setting.parameters, proposal)
        if proposal < len(self._starts):
            return self._starts[proposal]
        is_random = protocol.method == "random"
        sampler = RandomSampler(seed) if is_random else TPESampler(seed=seed, n_startup_trials=RANDOM_TRIALS)
        return next(self._samples(proposal, sampler))

    def _candidates(self, proposal: int, seed: int) -> Iterator[Configuration]:
        """`auto`'s, in the order of its preference. What has won elsewhere opens, and then takes turns with TPE."""
        parameters = self._setting.parameters
        samples = self._samples(proposal, TPESampler(seed=seed, n_startup_trials=RANDOM_TRIALS))
        yield from self._starts[proposal : proposal + 1]
        if proposal < RANDOM_TRIALS or proposal % 2:
            learnt = portfolio.learnt(self._setting.model)
            pairs = learnt[:OPENING], *zip_longest(self._siblings_winners(), learnt[OPENING:])
            for known in filter(None, chain(*pairs)):
                part = portfolio.nearest(known, {name: parameters[name] for name in parameters.keys() & known})
                if not any(part.items() <= tried.items() for tried in self._tried.values()):
                    yield next(samples) | part  # TPE chooses what it says nothing of, such as a model's own
        yield from islice(samples, REDRAWS)
        yield from (grid_point(parameters, number) for number in range(n_points(parameters)))
        yield from self._samples(proposal, RandomSampler(seed))

    def _samples(self, proposal: int, sampler: BaseSampler) -> Iterator[Configuration]:
        self._study.sampler = sampler
        while True:
            self._forget_placeholder(proposal)
            self._asked[proposal] = self._study.ask(self._distributions)
            yield start_configuration(self._setting.parameters) | self._asked[proposal].params

    def _forget_placeholder(self, proposal: int) -> None:
        """It kept parallel trials apart. TPE ignores it from here on."""
        if proposal in self._asked:
            self._study.tell(self._asked.pop(proposal), state=TrialState.FAIL)
