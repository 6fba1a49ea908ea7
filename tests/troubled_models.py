"""Models that misbehave on purpose. Like any user's model, they reach the workers as source code."""

import os
import time
from pathlib import Path

import torch

from tune_hmc import Hyperparameters
from tune_hmc.models.mlp import MLP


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


class Gated(MLP):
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


class Hungry(MLP):
    """Runs out of memory on less than half a GPU."""

    def __init__(self, task, hyper):
        super().__init__(task, hyper)
        import ray

        if ray.get_runtime_context().get_assigned_resources()["GPU"] < 0.5:
            raise torch.OutOfMemoryError("CUDA out of memory")
