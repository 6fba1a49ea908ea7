"""What `weigh_cost` saves on `full`, and what it loses: `thrift.py RESULTS.jsonl`.

It trains for real: 100 trials a study, with and without `weigh_cost`, on two settings with three search seeds. So that
a CPU can do this, widths are limited to 128 and 250. Costs are weighed as on a GPU. Only `weigh_cost` has a reason to
try batches of 256 and 512, so the baseline goes without them. Studies that the file already has are not run again.
"""

import json
import math
import sys
from collections import Counter
from itertools import product
from pathlib import Path

import pandas as pd
import torch

from tune_hmc import load_dataset
from tune_hmc.features.preparation import measure
from tune_hmc.learners.base import DivergedError
from tune_hmc.learners.device import default_device
from tune_hmc.learners.parameters import setting_parameters
from tune_hmc.learners.registry import LEARNERS, ModelSpec
from tune_hmc.runs.entries import SettingEntry, TrialEntry
from tune_hmc.search.methods.study import Study
from tune_hmc.spaces.domain import Domain
from tune_hmc.spaces.space import load_preset
from tune_hmc.training.trial import SearchTrial

SETTINGS = [("derisi_fun", "mvm"), ("spo_fun", "mlp")]
SPACE = load_preset("full")


def run_trial(study, number, dataset, learner, protocol):
    """Gives what the record would hold of it."""
    configuration, rungs = study.ask(number), {}
    trial = SearchTrial(dataset, learner, learner.Hyper(**configuration), protocol, default_device())
    state = "complete"
    try:
        for _ in trial:
            if trial.epochs in protocol.rungs and not trial.is_finished:
                rungs[trial.epochs] = trial.best().score
                if not study.survives(number, trial.epochs, trial.best().score):
                    state = "pruned"
                    break
    except DivergedError:
        state = "failed"
    score = None if state == "failed" else trial.best().score
    return {"configuration": configuration, "state": state, "score": score, "rungs": rungs, "epochs": trial.epochs}


def run_study(name, model, seed, weigh_cost):
    dataset, learner = load_dataset(name).without_test(), LEARNERS[model]
    size, names = measure(dataset), {"dataset": name, "model": model}
    parameters = setting_parameters(SPACE, name, ModelSpec(model), 0, "full")
    parameters["hidden_dim"] = Domain(values=[128, 250], start=250)
    if not weigh_cost:
        parameters["batch_size"] = Domain(values=[4, 16, 32, 64, 128], start=64)
    protocol = SPACE.protocol.model_copy(update={"search_seed": seed, "weigh_cost": weigh_cost})
    budget = {"n_trials": SPACE.trials, "n_seeds": 0}
    entry = SettingEntry(
        **names,
        **budget,
        plain_name=model,
        model_source=model,
        model_code=None,
        protocol=protocol,
        parameters=parameters,
    )
    study = Study(entry, [], cost=lambda values: learner.epoch_seconds(learner.Hyper(**values), size, on_gpu=True))
    trials = []
    for number in range(SPACE.trials):
        ran = run_trial(study, number, dataset, learner, protocol)
        trials.append(TrialEntry(**names, **ran, trial=number, proposal=number))
        study.tell(trials[-1])
    batches = [trial.configuration["batch_size"] for trial in trials]
    return {
        "steps": sum(
            trial.epochs * math.ceil(size.train / batch) for trial, batch in zip(trials, batches, strict=True)
        ),
        "valid_map": round(max(trial.score or 0 for trial in trials), 3),
        "trials_by_batch": dict(sorted(Counter(batches).items())),
    }


def main(path):
    torch.set_num_threads(1)
    keys = ["dataset", "model", "seed", "weigh_cost"]
    rows = list(map(json.loads, path.read_text().splitlines())) if path.exists() else []
    for seed, (dataset, model), weigh_cost in product(range(3), SETTINGS, (True, False)):
        study = dict(zip(keys, (dataset, model, seed, weigh_cost), strict=True))
        if not any(study.items() <= row.items() for row in rows):
            rows.append(study | run_study(*study.values()))
            path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    groups = pd.DataFrame(rows).groupby(["dataset", "model", "weigh_cost"])
    print(groups.agg({"steps": "mean", "valid_map": ["mean", "std"]}).round(2))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
