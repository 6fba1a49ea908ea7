"""Which way of sharing one card does the most work? About two minutes on a card, without Ray.

    python benchmarks/gpu_sharing.py             # on derisi_fun and derisi_go, at batch 64 and width 500
    python benchmarks/gpu_sharing.py streams     # some of the ways: processes, mps, streams, stacked

Each way trains 1, 4, 8 and 16 models at once, and gives their steps per second in all.

- processes: one for each model, as a search has them today.
- mps: the same under NVIDIA's MPS, whose daemon runs as this user, with folders of its own, and ends with the script.
  No setting of the card is changed.
- streams: one process replays each model's CUDA graph on a stream of its own.
- stacked: one process trains a setting's seeds as one model, by batched matrix products. Only MVM can be written so
  without new kernels, so the other ways train MVM as well as MBM.

Each measurement runs in fresh processes, so that one which fails spoils no other. Without a card the script runs on
the CPU with small models, which shows only that it runs.
"""

import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, nullcontext
from itertools import pairwise, product

import torch
from common import benchmark_data, hardware, hyperparameters

from tune_hmc.learners.neural.trainer import Trainer
from tune_hmc.learners.registry import MODELS
from tune_hmc.models.base import Model
from tune_hmc.spaces.hyperparameters import PLAIN
from tune_hmc.training.phases import phase_data

HAS_CARD = torch.cuda.device_count() > 0
DEVICE = torch.device("cuda" if HAS_CARD else "cpu")
DATASETS, COUNTS, WIDTH = (["derisi_fun", "derisi_go"], (1, 4, 8, 16), 500) if HAS_CARD else (["digits"], (1, 2), 16)
BATCH, SECONDS = 64, 0.5


def stacked_mvm(n_seeds):
    class Stacked(Model):
        """Every weight has a first axis of seeds, and a batch holds each seed's own rows."""

        replayable = True

        def __init__(self, task, hyper):
            super().__init__(task, hyper)
            widths = [task.n_features, *[hyper.hidden_dim] * hyper.layers]
            shapes = list(pairwise(widths))
            self.weights = torch.nn.ParameterList(torch.randn(n_seeds, *shape) / shape[0] ** 0.5 for shape in shapes)
            self.biases = torch.nn.ParameterList(torch.zeros(n_seeds, 1, width) for width in widths[1:])
            self.embedding = torch.nn.Parameter(0.02 * torch.randn(n_seeds, hyper.hidden_dim, task.n_labels))

        def forward(self, features):
            hidden = features.unflatten(0, (n_seeds, -1))
            for weight, bias in zip(self.weights, self.biases, strict=True):
                hidden = torch.nn.functional.softplus(torch.baddbmm(bias, hidden, weight))
            return torch.bmm(hidden, self.embedding).flatten(0, 1)

    return Stacked


def stepper(dataset, model, seed, n_stacked=None):
    """A function that trains one step, once its CUDA graph has been recorded."""
    examples, n_rows = phase_data(dataset, "search", PLAIN, DEVICE).training, BATCH * (n_stacked or 1)
    hyper = hyperparameters(model, batch_size=n_rows, hidden_dim=WIDTH)
    trainer = Trainer(stacked_mvm(n_stacked) if n_stacked else MODELS[model], hyper, examples, dataset.taxonomy, seed)
    rows = torch.randint(len(examples), (n_rows,), device=DEVICE)
    for _ in range(3):
        trainer.step(rows)
    return lambda: trainer.step(rows)


def rounds_per_second(one_round):
    wait = torch.cuda.synchronize if HAS_CARD else lambda: None
    wait()
    start, n_rounds = time.perf_counter(), 0
    while time.perf_counter() - start < SECONDS:
        for _ in range(25):  # a search waits for the card once an epoch, which is about this often
            one_round()
        wait()
        n_rounds += 25
    return n_rounds / (time.perf_counter() - start)


def one_of_several_processes(index, barrier):
    torch.set_num_threads(1)
    rates = {}
    for name, model in product(DATASETS, ("mbm", "mvm")):
        step = stepper(benchmark_data(name), model, seed=index)
        for count in COUNTS:
            barrier.wait(timeout=200)
            rates[name, model, count] = rounds_per_second(step) if index < count else 0
    return rates


def on_streams():
    rates = {}
    for name, model in product(DATASETS, ("mbm", "mvm")):
        dataset = benchmark_data(name)
        steps = [stepper(dataset, model, seed) for seed in range(max(COUNTS))]
        lanes = [(step, torch.cuda.Stream() if HAS_CARD else None) for step in steps]
        for count in COUNTS:

            def one_round(lanes=lanes[:count]):
                for step, stream in lanes:
                    with torch.cuda.stream(stream) if stream else nullcontext():
                        step()

            rates[name, model, count] = count * rounds_per_second(one_round)
    return rates


def stacked():
    return {
        (name, "mvm", count): count * rounds_per_second(stepper(benchmark_data(name), "mvm", 0, n_stacked=count))
        for name, count in product(DATASETS, COUNTS)
    }


def in_fresh_processes(function, calls=((),)):
    """The sum of the calls' rates."""
    with ProcessPoolExecutor(len(calls), multiprocessing.get_context("spawn")) as pool:
        results = [future.result() for future in [pool.submit(function, *arguments) for arguments in calls]]
    return {key: sum(rates[key] for rates in results) for key in results[0]}


def processes():
    with multiprocessing.get_context("spawn").Manager() as manager:
        barrier = manager.Barrier(max(COUNTS))
        return in_fresh_processes(one_of_several_processes, [(index, barrier) for index in range(max(COUNTS))])


@contextmanager
def mps_daemon():
    if not (control := shutil.which("nvidia-cuda-mps-control")):
        raise RuntimeError("nvidia-cuda-mps-control is not installed")
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(CUDA_MPS_PIPE_DIRECTORY=folder, CUDA_MPS_LOG_DIRECTORY=folder)
        subprocess.run([control, "-d"], check=True)
        try:
            yield
            # Processes that find no server run without one, and would be measured as if they had it.
            if not subprocess.check_output([control], input="get_server_list\n", text=True).strip():
                raise RuntimeError("no process reached the MPS server")
        finally:
            subprocess.run([control], input="quit\n", text=True, timeout=60)
            del os.environ["CUDA_MPS_PIPE_DIRECTORY"], os.environ["CUDA_MPS_LOG_DIRECTORY"]


def mps():
    with mps_daemon():
        return processes()


WAYS = {
    "processes": processes,
    "streams": lambda: in_fresh_processes(on_streams),
    "stacked": lambda: in_fresh_processes(stacked),
    "mps": mps,
}


def main():
    for way in sys.argv[1:] or WAYS:
        try:
            rates = WAYS[way]()
        except Exception as error:  # the other ways are still worth the card's time
            print(f"{way}: FAILED, {type(error).__name__}: {error}", flush=True)
            continue
        for name, model in dict.fromkeys(key[:2] for key in rates):
            figures = ", ".join(f"{count} at once {rates[name, model, count]:,.0f}" for count in COUNTS)
            gain = rates[name, model, COUNTS[-1]] / rates[name, model, 1]
            print(f"{way:<10} {name:<11} {model}: {figures} steps/s; {gain:.2f} times one alone", flush=True)
    print(hardware())  # last, since it opens the card in this process


if __name__ == "__main__":
    main()
