"""Record a table of trials on `wide.yaml`, with their validation curves.

python benchmarks/search/record.py TRIALS.jsonl --seconds 3000 --workers 2

It appends to the file. A trial's `origin` says where its configuration is from:

- `random`: drawn from the space, and the same on every dataset;
- a dataset's name: made by changing one of that dataset's best, so that the table is dense where searches end up.
  The best of these also run on the other datasets, at the end;
- `hand`: one of `hand-picked.yaml`, for comparison.
"""

import argparse
import json
import math
import multiprocessing
import random
import time
from collections import defaultdict
from concurrent.futures import FIRST_COMPLETED, ProcessPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import count
from pathlib import Path

import numpy as np
import torch

from tune_hmc.learners.base import DivergedError
from tune_hmc.learners.device import default_device
from tune_hmc.learners.parameters import setting_parameters
from tune_hmc.learners.registry import LEARNERS, ModelSpec
from tune_hmc.learners.scored import Scored
from tune_hmc.metrics.precision import row_average_precision
from tune_hmc.readers.loading import load
from tune_hmc.readers.spec import resolve
from tune_hmc.spaces.space import load_space, n_starts, start_configuration
from tune_hmc.training.phases import phase_data

SPACE = load_space(Path(__file__).with_name("wide.yaml"))
SETTINGS = [(dataset, model) for dataset in SPACE.datasets for model in SPACE.models]
SHARE_FOR_SIBLINGS = 0.13
MAX_ROWS = 2000


@cache
def parameters(model, space=None):
    return setting_parameters(load_space(space) if space else SPACE, "", ModelSpec(model), 0, "the space")


@cache
def loaded(dataset):
    whole = load(resolve([dataset])[0])
    splits = {"train": whole.train, "valid": whole.valid}
    rows = {
        name: np.sort(np.random.default_rng(0).permutation(len(split))[:MAX_ROWS]) for name, split in splits.items()
    }
    return replace(whole, **{name: split.take(rows[name]) for name, split in splits.items()})


def epochs(dataset, model, configuration, space=SPACE, seed=0):
    """Each one's MAP on the even and on the odd validation rows."""
    torch.set_num_threads(1)
    learner, curves = LEARNERS[model], []
    hyper = learner.Hyper(**configuration)
    data = phase_data(loaded(dataset), "search", hyper.recipe, default_device())
    with suppress(DivergedError):
        for fitted in learner.fit(data.training, loaded(dataset).taxonomy, hyper, seed):
            precision = torch.cat([row_average_precision(*chunk) for chunk in Scored.of(fitted, data.held_out)])
            curves.append([round(100 * precision[half::2].mean().item(), 2) for half in (0, 1)])
            yield curves[-1]
            if len(curves) >= min(space.max_epochs, curves.index(max(curves, key=sum)) + 1 + space.patience):
                return


def with_curves(trial):
    start = time.process_time()
    curves = list(epochs(trial["dataset"], trial["model"], trial["configuration"]))
    return trial | {"curves": curves, "seconds": round(time.process_time() - start, 2)}


def draw(domain, generator, near=None):
    if domain.choices:
        return generator.choice(domain.choices)
    to_scale, back = (math.log, math.exp) if domain.is_log else (float, float)
    low, high = map(to_scale, domain.bounds)
    value = generator.uniform(low, high) if near is None else generator.gauss(to_scale(near), (high - low) / 6)
    return domain.nearest(float(f"{back(value):.3g}"))


def changed(configuration, model, generator):
    return {
        name: draw(domain, generator, configuration[name])
        if generator.random() < (0.2 if domain.choices else 0.5)
        else configuration[name]
        for name, domain in parameters(model).items()
    }


def proposals(finished, until):
    def trial(setting, origin, configuration):
        return {"dataset": setting[0], "model": setting[1], "origin": origin, "configuration": configuration}

    def ranked(setting):
        own = (trial for trial in finished[setting] if trial["origin"] in ("random", setting[0]))
        return sorted(own, key=lambda trial: -max(map(sum, trial["curves"]), default=0))

    def is_new(setting, configuration):
        return all(trial["configuration"] != configuration for trial in finished[setting])

    for setting in SETTINGS:
        picked = parameters(setting[1], Path(__file__).with_name("hand-picked.yaml"))
        starts = (start_configuration(picked, number) for number in range(n_starts(picked)))
        yield from (trial(setting, "hand", start) for start in starts if is_new(setting, start))
    generator = random.Random()
    for number in count(sum(trial["origin"] == "random" for trial in finished[SETTINGS[0]])):
        if time.monotonic() > until:
            break
        for setting in SETTINGS:
            shared = random.Random(f"{setting[1]}/{number}")
            yield trial(setting, "random", {name: draw(d, shared) for name, d in parameters(setting[1]).items()})
            if len(best := ranked(setting)) > 10:
                parent = generator.choice(best[:4])["configuration"]
                yield trial(setting, setting[0], changed(parent, setting[1], generator))
    for rank in count():
        for dataset, model in SETTINGS:
            for best in ranked((dataset, model))[rank : rank + 1]:
                siblings = (other for other in SPACE.datasets if is_new((other, model), best["configuration"]))
                yield from (trial((other, model), best["origin"], best["configuration"]) for other in siblings)
        if rank > max(map(len, finished.values())):
            return


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--workers", type=int, default=1)
    options = parser.parse_args()
    options.file.touch()
    finished, running, end = defaultdict(list), set(), time.monotonic() + options.seconds
    for trial in map(json.loads, options.file.read_text().splitlines()):
        finished[trial["dataset"], trial["model"]].append(trial)
    stream = proposals(finished, until=end - SHARE_FOR_SIBLINGS * options.seconds)
    pool = ProcessPoolExecutor(options.workers, multiprocessing.get_context("spawn"))
    with pool, options.file.open("a", buffering=1) as file:
        while time.monotonic() < end or running:
            while time.monotonic() < end and len(running) <= options.workers and (trial := next(stream, None)):
                running.add(pool.submit(with_curves, trial))
            done, running = wait(running, return_when=FIRST_COMPLETED)
            for trial in (future.result() for future in done):
                finished[trial["dataset"], trial["model"]].append(trial)
                print(json.dumps(trial), file=file)
    print(f"{sum(map(len, finished.values())):,} trials in {options.file}")


if __name__ == "__main__":
    main()
