"""Search methods replayed on the table, each dataset with a portfolio that has not seen it. It takes some minutes.

python benchmarks/search/replay.py [FIGURE.svg]

The goal is the expected best of 100 random trials, recorded or modelled, whichever is higher. Speed-ups are their CPU
time over a method's time to it: the median over seeds, and 0 where most seeds do not get there in half that time.
"""

import random
import sys
from functools import cache
from unittest import mock

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from portfolio import chosen
from record import SETTINGS, SPACE, draw
from studying import RANDOM_TRIALS, at, expected_best, seconds_to, steps
from surrogate import Surrogate

from tune_hmc.report.figures.drawing import BLUE, GREEN, ORANGE
from tune_hmc.spaces import portfolio

SEEDS, SIBLING_SHARE, MAX_SHARE = range(5), 0.2, 0.5
METHODS = {
    "auto": {"method": "auto"},
    "auto, with sharing": {"method": "auto", "shares": True},
    "tpe": {"method": "tpe", "rungs": [8, 24], "has_portfolio": False},
    "auto, with sharing and no portfolio": {"method": "auto", "has_portfolio": False, "shares": True},
    "random": {"method": "random"},
}
surrogate, chosen = cache(Surrogate), cache(chosen)


@cache
def baseline(dataset, model):
    """Random search's goal and seconds."""
    pool = surrogate(dataset, model)
    seconds = [sum(epoch[0] for epoch in pool(configuration)) for configuration in pool.random["configuration"]]
    generator = random.Random(0)
    drawn = ({name: draw(domain, generator) for name, domain in pool.domains.items()} for _ in range(500))
    modelled = [max((even + odd) / 2 for _, even, odd in pool(configuration)) for configuration in drawn]
    return max(map(expected_best, (pool.random["score"], modelled))), RANDOM_TRIALS * np.mean(seconds)


def replayed(dataset, model, seed, share=MAX_SHARE, *, has_portfolio=True, shares=False, unseen=None, **options):
    """With `shares`, the other datasets have been searched before it, for a fifth of random search's time each."""
    siblings = [other for other in SPACE.datasets if shares and other != dataset]
    winners = [
        replayed(other, model, seed, SIBLING_SHARE, has_portfolio=has_portfolio, unseen=dataset, **options)[-1].winner
        for other in np.random.RandomState(seed).permutation(siblings).tolist()
    ]
    run, seconds = surrogate(dataset, model), share * baseline(dataset, model)[1]
    with mock.patch.object(portfolio, "learnt", lambda _: chosen(model, unseen or dataset) if has_portfolio else [{}]):
        protocol = {"max_epochs": SPACE.max_epochs, "search_seed": seed, **options}
        return steps(dataset, model, run.domains, run, seconds, siblings=lambda: winners, **protocol)


def speed_up(setting, runs):
    goal, seconds = baseline(*setting)
    return np.median([seconds / seconds_to(goal, run) for run in runs])


def plot(runs, path):
    figure, shares = Figure(figsize=(5.6, 3.3), layout="constrained"), np.geomspace(0.03, MAX_SHARE, 40)
    axes = figure.subplots()
    for name, colour in {"auto": BLUE, "tpe": ORANGE, "random": GREEN}.items():
        gaps = [
            [at(share * baseline(*setting)[1], run).best - baseline(*setting)[0] for share in shares]
            for setting in SETTINGS
            for run in runs[name, setting]
        ]
        axes.plot(RANDOM_TRIALS * shares, np.nanmedian(gaps, axis=0), color=colour, label=name)
    axes.axhline(0, color="#888888", linestyle=":")
    axes.set(xscale="log", ylim=(-3, 1), xlabel="CPU time, in random trials", ylabel="Best MAP, less the goal")
    axes.set_xticks(ticks := [3, 5, 10, 20, 50], ticks)
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(path, metadata={"Date": None})


def main():
    runs = {(name, s): [replayed(*s, seed, **how) for seed in SEEDS] for name, how in METHODS.items() for s in SETTINGS}
    found = (
        pd.Series({(name, "/".join(s)): speed_up(s, each) for (name, s), each in runs.items()}).unstack(sort=False).T
    )
    print(pd.concat([found, found.median().to_frame("median").T]).round(1).to_string())
    if sys.argv[1:]:
        plot(runs, sys.argv[1])


if __name__ == "__main__":
    main()
