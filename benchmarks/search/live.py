"""`auto` against random search, by training, on settings outside the table: `live.py SPACE DATASET/MODEL ...`.

SPACE is a preset or a file. Random search is one pool of 100 unpruned trials. `auto` gets five seeds, each with its
own initial weights, and a fifth of the pool's time. Both choose by the even validation rows alone.
"""

import random
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
from record import draw, epochs, loaded
from studying import RANDOM_TRIALS, at, expected_best, seconds_to, steps

from tune_hmc.learners.parameters import setting_parameters
from tune_hmc.learners.registry import ModelSpec
from tune_hmc.spaces.space import load_preset, load_space

SEEDS, SHARE = range(5), 0.2


def timed(dataset, model, space, seed, configuration):
    start = time.process_time()
    for halves in epochs(dataset, model, configuration, space, seed):
        yield time.process_time() - start, *halves
        start = time.process_time()


def compare(space, dataset, model):
    data, generator = loaded(dataset), random.Random(0)
    domains = setting_parameters(space, dataset, ModelSpec(model), len(data.train) * len(data.taxonomy), "the space")
    drawn = ({name: draw(domain, generator) for name, domain in domains.items()} for _ in range(RANDOM_TRIALS + 1))
    # The first loads the kernels, and is dropped.
    _, *pool = (
        np.array([(0, 0, 0), *timed(dataset, model, space, n % len(SEEDS), each)]) for n, each in enumerate(drawn)
    )
    even, odd = np.array([trial[trial[:, 1].argmax(), 1:] for trial in pool]).T
    seconds, goal = sum(trial[:, 0].sum() for trial in pool), expected_best(even)
    protocol = space.protocol.model_dump(exclude={"search_seed"})
    runs = [
        steps(
            dataset,
            model,
            domains,
            partial(timed, dataset, model, space, seed),
            SHARE * seconds,
            by_even_rows=True,
            search_seed=seed,
            **protocol,
        )
        for seed in SEEDS
    ]
    speed_ups = sorted(seconds / seconds_to(goal, run) for run in runs)
    ours = np.array([at(SHARE * seconds, run)[1:3] for run in runs]) - (goal, expected_best(even, odd))
    gains = (
        f"{gain.mean():+.2f} ± {2.776 * gain.std(ddof=1) / len(SEEDS) ** 0.5:.2f}" for gain in ours.T
    )  # Student's t
    print(
        f"{dataset}/{model}: random search reaches {goal:.2f} in {seconds:.0f} s. Speed-ups, 0 if below 5: "
        f"{np.round(speed_ups, 1)}. In a fifth of the time, with a 95% interval: "
        f"{' on the even rows, '.join(gains)} on the odd",
        flush=True,
    )


if __name__ == "__main__":
    for setting in sys.argv[2:]:
        compare(
            load_space(Path(sys.argv[1])) if sys.argv[1].endswith(".yaml") else load_preset(sys.argv[1]),
            *setting.split("/"),
        )
