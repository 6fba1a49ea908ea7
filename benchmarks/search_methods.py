"""On validation data: `laptop`'s TPE and ASHA against random search of equal CPU time, and what ASHA cuts.

Give settings as DATASET/MODEL. Each is searched with three seeds.
"""

import sys
import time
from itertools import count
from statistics import fmean

import numpy as np
from common import hardware

from tune_hmc.search.jobs import TrialJob
from tune_hmc.search.methods.study import Study
from tune_hmc.search.plan import make_plan
from tune_hmc.search.request import Request
from tune_hmc.search.worker import work
from tune_hmc.spaces.space import load_preset

SETTINGS = ["cellcycle_fun/mbm", "spo_fun/chmcnn", "enron/mlp"]
SEEDS, ORDERS = range(3), 200


def planned(name, **changes):
    dataset, model = name.split("/")
    plan = make_plan(Request(datasets=dataset, models=model), "laptop", load_preset("laptop"), changes)
    return plan.settings[0], plan.datasets[dataset]


def trials(setting, dataset, *, asha):
    """A study's trials one after another, each with its CPU seconds."""
    entry, study = setting.entry, Study(setting.entry, [])
    for number in count():
        start, configuration = time.process_time(), study.ask(number)
        names = {"dataset": entry.dataset, "model": setting.model, "trial": number, "proposal": number}
        for outcome in work(TrialJob(**names, protocol=entry.protocol, configuration=configuration), dataset):
            trial = outcome.entry
            if asha and outcome.state == "at rung" and not study.survives(number, trial.epochs, trial.score):
                break
        trial.seconds = time.process_time() - start
        study.tell(trial)
        yield trial


def within(seconds, stream):
    """Trials up to the end that lies nearest to this much time."""
    for trial in stream:
        if trial.seconds / 2 < seconds:
            yield trial
        if (seconds := seconds - trial.seconds) <= 0:
            return


def best(finished):
    return max(trial.valid_map for trial in finished)


def lost_to_asha(setting, finished, generator):
    """Replay unpruned trials in a random order: how much lower is the best that survives every rung?"""
    study, scores = Study(setting.entry, []), []
    for number, index in enumerate(generator.permutation(len(finished))):
        trial = finished[index]
        cuts = (score for epoch, score in trial.rungs.items() if not study.survives(number, epoch, score))
        scores.append(next(cuts, trial.valid_map))
    return best(finished) - max(scores)


def main():
    print(hardware())
    generator = np.random.default_rng(0)
    for name in sys.argv[1:] or SETTINGS:
        rows, losses = [], []
        for seed in SEEDS:
            setting, dataset = planned(name, search_seed=seed)
            stream = trials(setting, dataset, asha=True)
            ours = [next(stream) for _ in range(setting.entry.n_trials)]
            seconds = sum(trial.seconds for trial in ours)
            random = list(within(seconds, trials(*planned(name, search_seed=seed, method="random"), asha=False)))
            rows.append((seconds, len(random), ours[0].valid_map, best(ours), best(random), best(ours) > best(random)))
            losses += [lost_to_asha(setting, random, generator) for _ in range(ORDERS)]
        seconds, n_random, first, tpe, rival, wins = map(fmean, zip(*rows, strict=True))
        print(
            f"{name}, {seconds:.0f} s: first trial {first:.2f}; {len(ours)} trials of TPE and ASHA {tpe:.2f}; "
            f"{n_random:.0f} random trials {rival:.2f}; TPE ahead with {wins * len(rows):.0f} of {len(rows)} seeds. "
            f"ASHA cuts the best trial in {np.mean(np.array(losses) > 0):.0%} of orders, and loses {fmean(losses):.2f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
