"""Ten times the labels, ten times the rows, and both: seconds and peak memory, each size in a fresh process."""

import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from common import hardware, hyperparameters

from tune_hmc import load_dataset
from tune_hmc.learners.neural.learner import Network
from tune_hmc.learners.neural.trainer import Trainer
from tune_hmc.learners.registry import MODELS
from tune_hmc.learners.scored import Scored
from tune_hmc.metrics.objectives import evaluate
from tune_hmc.readers.benchmarks.builtin import make_dataset
from tune_hmc.spaces.hyperparameters import PLAIN
from tune_hmc.training.phases import phase_data

SIZES = [(2_500, 4_000), (2_500, 40_000), (25_000, 4_000), (25_000, 40_000)]


def write_arff(path, n_rows, n_labels):
    dataset = make_dataset(n_rows=n_rows, n_labels=n_labels, n_features=64, dag=True)
    names, rows = np.array(dataset.taxonomy.labels), dataset.train + dataset.valid + dataset.test
    edges = [("root", name) for name in names[dataset.taxonomy.levels == 0]] + dataset.taxonomy.named_edges
    lines = [f"@attribute {name} numeric" for name in rows.features]
    lines += ["@attribute class hierarchical " + ",".join(map("/".join, edges)), "@data"]
    for features, labels in zip(
        rows.features.to_numpy(), np.split(rows.labels.indices, rows.labels.indptr[1:-1]), strict=True
    ):
        lines.append(",".join([*map(str, features), "@".join(names[labels])]))
    path.write_text("\n".join(lines))


def measure(path):
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    start = time.perf_counter()
    dataset = load_dataset(path)
    data = phase_data(dataset, "final", PLAIN, torch.device("cpu"))
    figures = {"read": time.perf_counter() - start}
    for model in "chmcnn", "mbm":
        trainer = Trainer(MODELS[model], hyperparameters(model, hidden_dim=128), data.training, dataset.taxonomy, 0)
        trainer.warm_up()
        start = time.perf_counter()
        for rows in torch.randint(len(data.training), (50, 64)):
            trainer.step(rows)
        figures[f"50 {model} steps"] = time.perf_counter() - start
    start = time.perf_counter()
    evaluate(Scored.of(Network(trainer.model, False, torch.device("cpu")), data.held_out), data.hierarchy)
    figures["all metrics"] = time.perf_counter() - start
    return figures, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)


def main():
    print(hardware())
    first = None
    with (
        tempfile.TemporaryDirectory() as folder,
        multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool,
    ):
        for n_rows, n_labels in SIZES:
            write_arff(path := Path(folder, "data.arff"), n_rows, n_labels)
            figures, gigabytes = pool.apply(measure, [path])
            first = first or figures
            times = ", ".join(
                f"{name} {seconds:.1f} s ({seconds / first[name]:.1f}x)" for name, seconds in figures.items()
            )
            print(f"{n_rows:,} rows x {n_labels:,} labels: {times}, {gigabytes:.1f} GB")


if __name__ == "__main__":
    main()
