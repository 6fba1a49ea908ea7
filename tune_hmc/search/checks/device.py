"""Checking a device by using it. It runs as a program of its own, since a card's faults outlast their handling."""

import sys
from collections.abc import Iterator

import torch

from tune_hmc.data.dataset import Dataset
from tune_hmc.features.preparation import measure
from tune_hmc.kernels.dispatch import checked_backend
from tune_hmc.learners.device import CUDA_CONTEXT_BYTES, GIB
from tune_hmc.learners.registry import LEARNERS, ModelSpec
from tune_hmc.readers.benchmarks.builtin import make_dataset
from tune_hmc.search.checks.machine import DeviceReport, Problem
from tune_hmc.spaces.hyperparameters import CommonHyperparameters
from tune_hmc.spaces.space import Protocol
from tune_hmc.support.errors import first_line
from tune_hmc.training.final import final_run
from tune_hmc.training.trial import SearchTrial

# On a card, the widest trial of `full` on a taxonomy as large as GO's.
LARGE = {"n_rows": 2500, "n_labels": 4100, "dag": True}, {"hidden_dim": 1750, "layers": 4, "batch_size": 128}
SMALL = {"n_rows": 200, "n_labels": 30, "dag": True}, {"hidden_dim": 16}


def examine(device: torch.device, *, thorough: bool) -> DeviceReport:
    report = DeviceReport(name="CPU")
    if device.type == "cuda":
        report.name = f"GPU {device.index}"
        try:
            properties = torch.cuda.get_device_properties(device)
            report.name = f"{report.name} ({properties.name})"
            report.memory_gib = properties.total_memory / GIB
            torch.cuda.set_device(device)
            torch.ones(2, 2, device=device).matrix_power(2).sum().item()
        except Exception as error:
            report.problems.append(_unusable(report.name, error))
            return report
    report.problems += _kernel_problems(report.name, device)
    if thorough:
        report.problems += _training_problems(report, device)
    return report


def _unusable(name: str, error: Exception) -> Problem:
    if "out of memory" in str(error) or "busy" in str(error):  # as when our own trials came first
        return Problem(
            message=f"{name} is taken, and was not checked: {first_line(error)}. `nvidia-smi` shows by what."
        )
    return Problem(
        message=f"{name} cannot be used: {first_line(error)}. This torch is built for CUDA {torch.version.cuda}; "
        "CUDA 13 needs driver 580 and compute capability 7.5, or later. Update the driver, install a torch that is "
        "built for an older CUDA, or hide the card with CUDA_VISIBLE_DEVICES.",
        stops="gpu",
    )


def _kernel_problems(name: str, device: torch.device) -> Iterator[Problem]:
    try:
        checked_backend(device)
    except Exception as error:
        failure = f"{name} cannot run the fused kernels: {first_line(error)}."
        if device.type == "cpu":
            yield Problem(message=f"{failure} Install the Numba that constraints.txt names.", stops="everything")
        else:
            yield Problem(
                message=f"{failure} The box models will be many times slower. Triton comes with torch on Linux, and "
                "needs a C compiler and Python's headers: `apt-get install build-essential python3-dev`."
            )


def _training_problems(report: DeviceReport, device: torch.device) -> Iterator[Problem]:
    shape, values = LARGE if device.type == "cuda" else SMALL
    dataset = make_dataset(**shape)  # type: ignore[arg-type]
    size = measure(dataset)
    for name, model in ((name, model) for name, model in LEARNERS.items() if model.uses_gpu):
        hyper = model.Hyper.model_validate(values | {"lr": 1e-4, "dropout": 0.1, "averaging_epochs": 2})
        try:
            peak = measured_peak_bytes(dataset, name, hyper, device) / GIB
        except torch.OutOfMemoryError:
            yield Problem(
                message=f"{report.name} has too little free memory for the widest {name}. Limit `hidden_dim`."
            )
            continue
        except Exception as error:
            yield Problem(
                message=f"{report.name} fails to train {name}: {first_line(error)}. Install the versions that "
                "constraints.txt names; if it still fails, do without this device.",
                stops="gpu" if device.type == "cuda" else "everything",
            )
            return  # the other models would only repeat it
        if peak:
            report.peak_gib[name] = peak, (model.gpu_bytes(hyper, size) - CUDA_CONTEXT_BYTES) / GIB
    if over := [name for name, (peak, estimate) in report.peak_gib.items() if peak > estimate]:
        yield Problem(
            message=f"{report.name} needs more memory than estimated for {', '.join(over)}, so that trials may have to "
            "run again with a larger share. A larger --gpus-per-trial avoids that."
        )


def measured_peak_bytes(dataset: Dataset, model: str, hyper: CommonHyperparameters, device: torch.device) -> int:
    """Run a short trial and a final run, and give the most that torch held on the card; 0 on a CPU."""
    if is_card := device.type == "cuda":
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    trial = SearchTrial(dataset, LEARNERS[model], hyper, Protocol(max_epochs=2), device)
    list(trial)
    trial.best()
    del trial
    if is_card:
        torch.cuda.empty_cache()
    final_run(dataset, ModelSpec(model), hyper.model_copy(update={"epochs": 1}), seed=0, device=device)
    return torch.cuda.max_memory_reserved() if is_card else 0


if __name__ == "__main__":
    print(examine(torch.device(sys.argv[1]), thorough=sys.argv[2] == "thorough").model_dump_json())
