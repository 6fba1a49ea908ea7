"""Models that misbehave on purpose. Like any user's model, they reach the workers as source code."""

import gc
import os
import signal
import time
from pathlib import Path

import torch

from tune_hmc import Hyperparameters
from tune_hmc.data.dataset import Dataset
from tune_hmc.models.mlp import MLP


class OnWorker(MLP):
    """It stays out of the driver, where a search takes one step of each model."""

    def __init__(self, task, hyper):
        assert "RAY_RAYLET_PID" in os.environ
        super().__init__(task, hyper)


class Broken(MLP):
    def loss(self, features, truth):
        raise KeyError("no such layer")


class Diverging(MLP):
    """Diverges at high learning rates."""

    def __init__(self, task, hyper):
        super().__init__(task, hyper)
        self.factor = torch.nan if hyper.lr > 6e-3 else 1.0

    def loss(self, features, truth):
        return super().loss(features, truth) * self.factor


class Gated(OnWorker):
    """Leaves a file named after its process and its card in the folder `gate`, and waits for `gate/open`."""

    class Hyper(Hyperparameters):
        gate: str = ""

    def __init__(self, task, hyper):
        super().__init__(task, hyper)
        import ray

        node = ray.get_runtime_context().get_node_id()
        Path(hyper.gate, f"{os.getpid()}_{node}_{os.environ.get('CUDA_VISIBLE_DEVICES', '')}").touch()
        while not Path(hyper.gate, "open").exists():
            time.sleep(0.1)


class Hungry(OnWorker):
    """Runs out of memory on less than half a GPU."""

    def __init__(self, task, hyper):
        super().__init__(task, hyper)
        import ray

        if ray.get_runtime_context().get_assigned_resources()["GPU"] < 0.5:
            raise torch.OutOfMemoryError("CUDA out of memory")


class Frequent(MLP):
    """Keeps the label frequencies and a random projection outside its state."""

    def __init__(self, task, hyper):
        super().__init__(task, hyper)
        self.bias, self.projection = task.label_frequencies.logit(), torch.randn(task.n_features, task.n_features)

    def forward(self, features):
        return super().forward(features @ self.projection) + self.bias


class Forgetful(MLP):
    """Learns something that its state lacks."""

    shift = 0

    def loss(self, features, truth):
        self.shift = truth.float().mean(0)
        return super().loss(features, truth)

    def forward(self, features):
        return super().forward(features) + self.shift


class Spy(OnWorker):
    """Leaves a file that tells the most test rows of any dataset in its process."""

    class Hyper(Hyperparameters):
        gate: str = ""

    def __init__(self, task, hyper):
        super().__init__(task, hyper)
        seen = max(len(found.test) for found in gc.get_objects() if type(found) is Dataset)
        Path(hyper.gate, f"{'final' if 'epochs' in hyper.model_fields_set else 'trial'} {seen}").touch()


class OutOfBounds(MLP):
    """On a card, this is a device-side assertion, after which the process cannot use the card."""

    def loss(self, features, truth):
        return super().loss(features, truth) + features[torch.full((1,), 10**6, device=features.device)].sum()


class Poisoning(OnWorker):
    """Meets a fatal CUDA error in the first process that runs it, or always on a node with the resource `bad`."""

    class Hyper(Hyperparameters):
        gate: str = ""

    def __init__(self, task, hyper):
        super().__init__(task, hyper)
        import ray

        node = ray.get_runtime_context().get_node_id()
        if hyper.gate and not list(Path(hyper.gate).iterdir()):
            Path(hyper.gate, str(os.getpid())).touch()
        is_bad = any(found["NodeID"] == node and "bad" in found["Resources"] for found in ray.nodes())
        if is_bad or Path(hyper.gate, str(os.getpid())).exists():
            raise torch.AcceleratorError("CUDA error: an illegal memory access was encountered")
        time.sleep(0.5)


class Stuck(OnWorker):
    """By its learning rate: it stops its whole process, takes slow steps, takes one long step, or waits for ever."""

    def __init__(self, task, hyper):
        super().__init__(task, hyper)
        self.lr = hyper.lr
        computes_until = time.monotonic() + (20 if self.lr == 0.05 else 0)
        while time.monotonic() < computes_until:  # on a tenth of a core, as beside much other work
            sum(range(10**6))
            time.sleep(0.1)

    def loss(self, features, truth):
        if self.lr < 1e-3:
            os.kill(os.getpid(), signal.SIGSTOP)
        time.sleep({1e-2: 2, 0.05: 0}.get(self.lr, 10**6))
        return super().loss(features, truth)
