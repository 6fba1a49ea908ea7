"""Made-up text and sparse rows, 20,000 and ten times as many: seconds and peak memory, each in a fresh process."""

import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from common import hardware

from tune_hmc import load_dataset
from tune_hmc.learners.registry import LEARNERS
from tune_hmc.spaces.space import Protocol
from tune_hmc.training.trial import SearchTrial

HYPER = {"word_ngrams": 2, "char_ngrams": 5, "max_terms": 20_000, "layers": 1, "batch_size": 256}


def write(path, n_rows):
    random = np.random.default_rng(0)
    labels, terms = random.integers(100, size=n_rows), random.zipf(1.2, (n_rows, 30)) % 50_000
    if path.suffix == ".csv":
        rows = (
            f"w{label} {' '.join(f'w{n}' for n in row)},{label % 10}/{label}"
            for label, row in zip(labels, terms, strict=True)
        )
        path.write_text("\n".join(["text,tags", *rows]))
    else:
        rows = (
            f"{label} {' '.join(f'{n}:1' for n in sorted({label, *row}))}"
            for label, row in zip(labels, terms, strict=True)
        )
        path.write_text("\n".join(rows))


def measure(path):
    torch.set_num_threads(1)
    clock = [time.process_time()]
    dataset = load_dataset(path, label_column="tags" if path.suffix == ".csv" else None)
    clock.append(time.process_time())
    learner = LEARNERS["mlp"]
    trial = SearchTrial(
        dataset, learner, learner.Hyper(**HYPER), Protocol(max_epochs=1, patience=1), torch.device("cpu")
    )
    clock.append(time.process_time())
    list(trial)
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    return *np.diff([*clock, time.process_time()]), gigabytes


if __name__ == "__main__":
    print(hardware())
    with (
        tempfile.TemporaryDirectory() as folder,
        multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool,
    ):
        for path, n_rows in ((Path(folder, name), n) for name in ("text.csv", "sparse.svm") for n in (20_000, 200_000)):
            write(path, n_rows)
            figures = "reading {:.1f} s, encoding {:.1f} s, an epoch {:.1f} s, {:.1f} GB".format(
                *pool.apply(measure, [path])
            )
            print(f"{path.name}, {n_rows:,} rows: {figures}", flush=True)
