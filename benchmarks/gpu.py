"""On a CUDA card, without Ray: a step beside plain PyTorch, an epoch, memory, and trials side by side."""

import multiprocessing
import time

import torch
from common import benchmark_data, hardware, hyperparameters, our_step, plain_step, side_by_side

from tune_hmc.data.catalogue import PAPER
from tune_hmc.models.registry import MODELS
from tune_hmc.search import cost
from tune_hmc.training.trial import SearchTrial

CARD = torch.device("cuda")


def trial(dataset, model, **values):
    hyper = hyperparameters(model, **values)
    return SearchTrial(dataset, MODELS[model], hyper, max_epochs=10**6, patience=10**6, device=CARD)


def train_along(barrier, rounds, index, rates):
    search = trial(benchmark_data("derisi_fun"), "mbm", batch_size=64)
    for _ in range(4):
        search.run_epoch()
    for n_trials in rounds:
        barrier.wait()
        start, epochs = time.perf_counter(), 0
        while index < n_trials and time.perf_counter() - start < 3:
            search.run_epoch()
            epochs += 1
        rates.put((n_trials, epochs / (time.perf_counter() - start)))


def throughput(rounds=(1, 4, 8)):
    context = multiprocessing.get_context("spawn")
    barrier, rates = context.Barrier(max(rounds)), context.Queue()
    for index in range(max(rounds)):
        context.Process(target=train_along, args=(barrier, rounds, index, rates)).start()
    measured = [rates.get(timeout=300) for _ in range(len(rounds) * max(rounds))]
    for n_trials in rounds:
        total = sum(rate for n, rate in measured if n == n_trials)
        print(f"{n_trials} MBM trials on the card, derisi_fun, batch 64: {total:.0f} validated epochs/s in all")


def main():
    print(hardware())
    fun, go = benchmark_data("derisi_fun"), benchmark_data("derisi_go")
    for dataset, model in (go, "mbm"), (go, "boxe"), (fun, "mbm"):
        steps = (make(dataset, model, 64, "cuda") for make in (plain_step, our_step))
        plain, ours = side_by_side(*steps, rounds=3, seconds=0.2)
        print(f"{model} step, {dataset.name}: {1e3 * plain:.2f} ms plain, {1e3 * ours:.3f} ms, {plain / ours:.1f}x")
    (epoch,) = side_by_side(trial(fun, "mbm", batch_size=4).trainer.run_epoch, rounds=3)
    print(f"An epoch of the authors' derisi_fun setting: {epoch:.3f} s")
    for model in "mbm-t", "mvm-t", "chmcnn", "hmcn-f":
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        values = {"hidden_dim": 1750, "batch_size": 64, "averaging_epochs": 2}
        search = trial(go, model, **values)
        for _ in range(4):
            search.run_epoch()
            search.best()
        used = torch.cuda.max_memory_reserved() / cost.GIB
        estimate = (
            cost.peak_bytes(hyperparameters(model, **values), PAPER["derisi_go"]) - cost.CUDA_CONTEXT_BYTES
        ) / cost.GIB
        print(f"{model}, derisi_go, width 1750: {used:.2f} GiB at most, estimated {estimate:.2f}")
        del search
    free, total = torch.cuda.mem_get_info()
    print(f"CUDA context: {(total - free - torch.cuda.memory_reserved()) / cost.GIB:.2f} GiB")
    throughput()


if __name__ == "__main__":
    main()
