"""What a job costs besides its training: `job_cost.py`.

In a warm worker, a trial and a final run of one step on 40 rows, with and without a share of a made-up GPU. Then the
operations in a training step of `full`'s first configurations, counted on meta tensors. A GPU replays about one kernel
for each. `scheduling.py many` has the driver's part.
"""

import statistics
import time
from contextlib import ExitStack
from types import SimpleNamespace
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tune_hmc import kernels
from tune_hmc.learners.neural import optimisers
from tune_hmc.learners.neural.trainer import Trainer
from tune_hmc.learners.parameters import setting_parameters
from tune_hmc.learners.registry import ModelSpec
from tune_hmc.readers.benchmarks.builtin import make_dataset
from tune_hmc.runs.entries import Key
from tune_hmc.spaces.space import Protocol, load_preset, start_configuration
from tune_hmc.training import worker
from tune_hmc.training.jobs import FinalJob, TrialJob
from tune_hmc.training.phases import phase_data

DATASET = make_dataset(n_rows=40, n_labels=12, n_features=5)
TINY = {"hidden_dim": 4, "layers": 1, "batch_size": 64}


def made_up_gpu():
    """The worker claims it as it would a real one, and then trains on the CPU."""
    stack = ExitStack()
    claim = worker._claim_device
    answers = {"device_count": 1, "get_device_properties": SimpleNamespace(total_memory=80 * 2**30)}
    for name in "device_count", "get_device_properties", "set_per_process_memory_fraction":
        stack.enter_context(mock.patch.object(torch.cuda, name, return_value=answers.get(name)))
    stack.enter_context(mock.patch.object(worker, "_claim_device", lambda job: claim(job) and torch.device("cpu")))
    return stack


def milliseconds(job):
    times = []
    for _ in range(21):
        start = time.perf_counter()
        *_, outcome = worker.work(job, DATASET)
        times.append(time.perf_counter() - start)
        assert not outcome.entry.error, outcome.entry.error
    return 1e3 * statistics.median(times[1:])


def jobs(gpu_share):
    common = {"key": Key("", "mvm", 0, 0), "model": ModelSpec("mvm"), "gpu_share": gpu_share}
    trial = {"configuration": TINY, "protocol": Protocol(max_epochs=1), **common}
    final = {"configuration": TINY | {"epochs": 1}, "returns_model": True, **common}
    yield "a trial", TrialJob(to_beat=101, **trial)
    yield "the best trial so far", TrialJob(returns_scores=True, **trial)
    yield "a final run", FinalJob(is_described=False, **final)
    yield "the final run that is served", FinalJob(**final)


class Operations(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        self.count += not (operation.is_view or "empty" in operation.__name__ or "unsafe_view" in operation.__name__)
        return operation(*arguments, **keywords or {})


def operations_in_a_step(name):
    """Without those of our own kernels: the box scores, and AdamW's one for each tensor."""
    spec = ModelSpec(name)
    configuration = start_configuration(setting_parameters(load_preset("full"), "", spec, 1, "full"))
    hyper = spec.learner().Hyper(**configuration)
    rows = phase_data(DATASET, "search", hyper.recipe, torch.device("meta")).training
    trainer = Trainer(spec.learner().model_class, hyper, rows, DATASET.taxonomy, 0)
    batch = torch.arange(8, device="meta")
    backend = SimpleNamespace(
        adamw=lambda *_: None, mbm_log_probability=lambda x, centre, width, *_: x @ (centre + width).T
    )
    with (
        mock.patch.object(kernels, "backend_for", lambda _: backend),
        mock.patch.object(optimisers, "backend_for", lambda _: backend),
    ):
        trainer.step(batch)
        with Operations() as operations:
            trainer.step(batch)
    return operations.count


if __name__ == "__main__":
    for (name, on_cpu), (_, on_gpu) in zip(jobs(0), jobs(0.125), strict=True):
        alone = milliseconds(on_cpu)
        with made_up_gpu():
            print(f"{name}: {alone:.1f} ms, and {milliseconds(on_gpu):.1f} ms with a share of a GPU")
    for name in "mvm", "mhm", "mbm", "chmcnn", "mvm-t", "mhm-t":
        print(f"{name}: {operations_in_a_step(name)} operations a step")
