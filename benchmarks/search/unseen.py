"""What the time of a `laptop` search gains on rows that took no part in it: `unseen.py [EXPERIMENT ...]`.

Each split shuffles a dataset's training and validation rows: half to train on, a quarter to choose by, and a quarter
unseen. The test split is not used. Each way of searching gets final runs with new seeds, as in a search, and those are
scored on the unseen rows.

The results are added to unseen.jsonl, and what is already there is not run again. Without an argument, it only sums up.
"""

import json
import sys
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from statistics import fmean

import numpy as np
import pandas as pd
import torch
from scipy import stats

from tune_hmc import load_dataset
from tune_hmc.features.preparation import measure
from tune_hmc.learners.device import CPU
from tune_hmc.learners.registry import ModelSpec
from tune_hmc.learners.scored import Scored
from tune_hmc.metrics.precision import mean_average_precision
from tune_hmc.runs.entries import TrialEntry
from tune_hmc.search.methods.study import Study
from tune_hmc.search.planning.definition import define_setting
from tune_hmc.spaces.space import load_preset
from tune_hmc.training.fitting import Configured, train
from tune_hmc.training.trial import SearchTrial

RESULTS = Path(__file__).with_suffix(".jsonl")
SPACE = load_preset("laptop").model_copy(update={"max_work": None})
MAX_ROWS = 4000
FINAL_SEEDS = range(1000, 1003)
WAYS = {
    "starts": {"trials": 3},
    "ten trials": {},
    "with the portfolio": {"portfolio": True},
    "with it, and no rungs": {"portfolio": True, "rungs": []},
    "with it, and three folds": {"portfolio": True, "folds": 3},
}
BUT_FOLDS = list(WAYS)[:-1]
TWO_MODELS = ["mlp", "chmcnn"]
# Each line has a dataset, its models, the ways of searching, and the numbers of its splits.
EXPERIMENTS = {
    "design": [
        ("enron", TWO_MODELS, list(WAYS), range(3)),
        ("cellcycle_fun", TWO_MODELS, BUT_FOLDS, range(2)),
        *((dataset, TWO_MODELS, BUT_FOLDS, range(1)) for dataset in ("spo_fun", "derisi_fun")),
        *((dataset, ["mlp"], BUT_FOLDS, range(1)) for dataset in ("diatoms", "imclef07d")),
    ],
    "go": [
        (dataset, ["mlp"], ["starts", "ten trials"], range(5)) for dataset in ("cellcycle_go", "spo_go", "derisi_go")
    ],
}
GAINS = [
    ("design", "ten trials", "starts"),
    ("design", "with the portfolio", "starts"),
    ("design", "with it, and no rungs", "with the portfolio"),
    ("design", "with it, and three folds", "with the portfolio"),
    ("go", "ten trials", "starts"),
]


class Trial:
    """One configuration, trained as far as any study has wanted it."""

    def __init__(self, dataset, model, configuration, seed, folds):
        self._dataset, self._spec = dataset, ModelSpec(model)
        learner = self._spec.learner()
        protocol = SPACE.protocol.model_copy(update={"search_seed": seed, "folds": folds})
        self._hyper = learner.Hyper(**configuration)
        self._run = SearchTrial(dataset, learner, self._hyper, protocol, CPU)
        self._rungs = {}

    def rungs(self):
        """Each one's epoch and score. It trains on only when the next is asked for."""
        yield from self._rungs.items()
        for _ in self._run:
            if self._run.epochs in SPACE.rungs and not self._run.is_finished:
                self._rungs[self._run.epochs] = self.score
                yield self._run.epochs, self.score

    @property
    def score(self):
        return self._run.best().score

    @cached_property
    def unseen_map(self):
        """The mean of its final runs."""
        hyper = self._hyper.model_copy(update={"epochs": self._run.best_epoch})
        finals = (train(self._dataset, Configured(self._spec, hyper, seed), "final", CPU) for seed in FINAL_SEEDS)
        return fmean(mean_average_precision(Scored.of(final.model, final.held_out)) for final in finals)


def shuffled(dataset, seed):
    known = dataset.train + dataset.valid
    quarters = np.array_split(np.random.default_rng(seed).permutation(len(known))[:MAX_ROWS], 4)
    train, valid, unseen = map(known.take, (np.concatenate(quarters[:2]), *quarters[2:]))
    return replace(dataset, train=train, valid=valid, test=unseen)


def finished_trials(dataset, model, space, known):
    """Those of one study that no rung stopped. `known` has the trials of other studies, so that none is run twice."""
    entry = define_setting(space, "laptop", dataset.name, ModelSpec(model), measure(dataset), dataset.schema, None)
    study = Study(entry, [])
    for number in range(entry.n_trials):
        configuration, rungs, state = study.ask(number), {}, "complete"
        if (key := (model, space.folds, *sorted(configuration.items()))) not in known:
            known[key] = Trial(dataset, model, configuration, space.search_seed, space.folds)
        for epoch, score in known[key].rungs():
            rungs[epoch] = score
            if space.rungs and not study.survives(number, epoch, score):
                state = "pruned"
                break
        else:
            score = known[key].score
            yield known[key]
        names = {"dataset": dataset.name, "model": model, "trial": number, "proposal": number}
        study.tell(TrialEntry(**names, configuration=configuration, state=state, score=score, rungs=rungs))


def run_split(dataset, models, ways, seed):
    """Gives each way, with the unseen MAP of each model."""
    known = {}
    for way in ways:
        space = SPACE.model_copy(update=WAYS[way] | {"search_seed": seed})
        studies = {model: list(finished_trials(dataset, model, space, known)) for model in models}
        winners = {model: max(trials, key=lambda trial: trial.score) for model, trials in studies.items()}
        yield way, {model: winner.unseen_map for model, winner in winners.items()}


def recorded():
    return list(map(json.loads, RESULTS.read_text().splitlines())) if RESULTS.exists() else []


def run(experiment):
    for name, models, ways, splits in EXPERIMENTS[experiment]:
        dataset = load_dataset(name).without_test()
        for seed in splits:
            split = {"experiment": experiment, "dataset": name, "split": seed}
            if any(split.items() <= row.items() for row in recorded()):
                continue
            found = run_split(shuffled(dataset, seed), models, ways, seed)
            rows = [split | {"way": way, "map": pd.Series(scores).round(3).to_dict()} for way, scores in found]
            with RESULTS.open("a") as file:
                file.writelines(json.dumps(row) + "\n" for row in rows)


def sum_up():
    """A split is one sample, with the mean over its models."""
    rows = pd.DataFrame(row | {"map": fmean(row["map"].values())} for row in recorded())
    table = rows.pivot(index=["experiment", "dataset", "split"], columns="way", values="map")
    for experiment, way, baseline in GAINS:
        if experiment in table.index:
            gains = (table[way] - table[baseline])[experiment].dropna()
            low, high = stats.ttest_1samp(gains, 0).confidence_interval()
            print(
                f"{experiment}: '{way}' less '{baseline}' is {gains.mean():+.2f} [{low:+.2f}, {high:+.2f}]; better on "
                f"{(gains > 0).sum()} and worse on {(gains < 0).sum()} of {len(gains)} splits"
            )


if __name__ == "__main__":
    torch.set_num_threads(1)
    for experiment in sys.argv[1:]:
        run(experiment)
    sum_up()
