"""A whole `laptop` search of MBM on derisi_fun, against one plain run of the authors' setting."""

import math
import tempfile
import threading
import time
from contextlib import suppress

import psutil
import torch
from common import benchmark_data, hardware, hyperparameters, plain_step

from tune_hmc import run_search
from tune_hmc.learners.registry import LEARNERS
from tune_hmc.spaces.space import Protocol
from tune_hmc.training.trial import SearchTrial

AUTHORS_EPOCHS = 41


def search():
    """Its best validation MAP, and the CPU seconds of this process and of all that Ray starts."""
    spent, done, start = {}, threading.Event(), time.process_time()

    def watch():  # Ray's processes are not waited for, so the system never adds their time to ours
        while not done.wait(0.5):
            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    spent[process.pid] = sum(process.cpu_times()[:2])

    threading.Thread(target=watch, daemon=True).start()
    with tempfile.TemporaryDirectory() as folder:
        results = run_search(
            preset="laptop", datasets="derisi_fun", models="mbm", out=folder, gpus_per_trial=0, quiet=True
        )
    done.set()
    return results.best["valid_map"].item(), time.process_time() - start + sum(spent.values())


def main():
    torch.set_num_threads(1)
    print(hardware())
    dataset = benchmark_data("derisi_fun")
    step = plain_step(dataset, "mbm", 4)
    torch.set_flush_denormal(True)
    step()
    start = time.process_time()
    for _ in range(50):
        step()
    plain = (time.process_time() - start) / 50 * AUTHORS_EPOCHS * math.ceil(len(dataset.train) / 4)
    torch.set_flush_denormal(False)

    valid_map, seconds = search()
    print(f"The search: {seconds:.0f} CPU s, {seconds / plain:.3f} of one plain run's {plain:.0f} s (at most 0.1)")

    authors = SearchTrial(
        dataset,
        LEARNERS["mbm"],
        hyperparameters("mbm", batch_size=4),
        Protocol(max_epochs=AUTHORS_EPOCHS, patience=AUTHORS_EPOCHS),
        torch.device("cpu"),
    )
    best = max(authors)
    print(f"Validation MAP: {valid_map:.2f}; the authors' setting at its best epoch has {best:.2f}")


if __name__ == "__main__":
    main()
