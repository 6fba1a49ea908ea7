"""On a CUDA card, without Ray: steps beside plain PyTorch, and epochs and memory beside their estimates."""

from unittest import mock

import torch
from common import benchmark_data, hardware, hyperparameters, our_step, plain_step, side_by_side

from tune_hmc.learners.device import CUDA_CONTEXT_BYTES, GIB
from tune_hmc.learners.registry import LEARNERS, MODELS, PAPER_MODELS
from tune_hmc.readers.benchmarks.catalogue import PAPER
from tune_hmc.search.checks.device import measured_peak_bytes
from tune_hmc.spaces.space import Protocol
from tune_hmc.training.trial import SearchTrial

CARD = torch.device("cuda")
BRIEFLY = {"rounds": 3, "seconds": 0.03}
TUNED = {"dropout": 0.1, "input_dropout": 0.1, "averaging_epochs": 3, "row_weighting": 0.5}


def validated_epoch(dataset, model, **values):
    hyper = hyperparameters(model, **TUNED | values)
    return iter(SearchTrial(dataset, LEARNERS[model], hyper, Protocol(max_epochs=10**6, patience=10**6), CARD)).__next__


def steps(dataset):
    for model in PAPER_MODELS:
        with mock.patch.object(MODELS[model], "replayable", False):
            launched = our_step(dataset, model, 64, "cuda")
        plain, replayed = (make(dataset, model, 64, "cuda") for make in (plain_step, our_step))
        times = " ".join(f"{1e3 * t:6.2f}" for t in side_by_side(plain, launched, replayed, **BRIEFLY))
        print(f"{dataset.name:<10} {model:<6} ms a step, plain, launched and replayed: {times}")


def sampling(dataset):
    for width in 500, 1750:
        kinds = (validated_epoch(dataset, "mbm", hidden_dim=width, lr=2e-3, sample_negatives_below=p) for p in (0, 0.1))
        exact, sampled = side_by_side(*kinds, rounds=3, seconds=0.2)
        print(f"{dataset.name} MBM, width {width}: {1e3 * exact:.1f} ms an exact epoch, {1e3 * sampled:.1f} sampled")


def estimates(dataset):
    """Measured over estimated: the time of a validated epoch, and the peak memory."""
    for width, batch_size in (128, 128), (500, 16), (1750, 64):
        values, size, ratios = {"hidden_dim": width, "batch_size": batch_size}, PAPER[dataset.name], []
        for model in [*PAPER_MODELS, "hmcn-f"]:
            hyper = hyperparameters(model, **TUNED | values)
            peak = measured_peak_bytes(dataset, model, hyper, CARD)
            (epoch,) = side_by_side(validated_epoch(dataset, model, **values), rounds=1, seconds=0.01)
            ratios += [
                f"{model} {epoch / LEARNERS[model].epoch_seconds(hyper, size, on_gpu=True):.2f}/"
                f"{peak / (LEARNERS[model].gpu_bytes(hyper, size) - CUDA_CONTEXT_BYTES):.2f}"
            ]
        print(f"{dataset.name}, width {width}, batch {batch_size}, time/memory over estimate: {' '.join(ratios)}")


def main():
    print(hardware())
    fun, go = benchmark_data("derisi_fun"), benchmark_data("derisi_go")
    for dataset in fun, go:
        steps(dataset)
    sampling(go)
    for dataset in fun, go, benchmark_data("imclef07a"):
        estimates(dataset)
    free, total = torch.cuda.mem_get_info()
    print(f"CUDA context: {(total - free - torch.cuda.memory_reserved()) / GIB:.2f} GiB")


if __name__ == "__main__":
    main()
