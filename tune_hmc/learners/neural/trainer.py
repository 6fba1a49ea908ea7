"""The one training loop. It knows no model by name."""

import copy
import math
import weakref
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from tune_hmc.data.taxonomy import Taxonomy
from tune_hmc.learners.base import DivergedError
from tune_hmc.learners.examples import Examples
from tune_hmc.learners.neural.fine_tuned import build
from tune_hmc.learners.neural.optimisers import AdamW, optimiser_for
from tune_hmc.learners.randomness import RandomStream
from tune_hmc.models.base import Model
from tune_hmc.spaces.hyperparameters import Hyperparameters
from tune_hmc.support import pulse

ALIGNMENT = 64  # in values. Matrix products are slower on weights that start elsewhere
# Graphs use the cuBLAS workspace of the stream that recorded them. Newer torch frees it with the first of them, so
# live trainers must not share a stream; older torch never frees it, so streams are used again.
_spare_streams: defaultdict[torch.device, list[torch.cuda.Stream]] = defaultdict(list)


class Trainer:
    """AdamW on shuffled batches. On a CPU, the same seed and number of threads give the same weights."""

    def __init__(
        self, model_class: type[Model], hyper: Hyperparameters, examples: Examples, taxonomy: Taxonomy, seed: int
    ) -> None:
        torch.manual_seed(seed)
        device = examples.device
        self.is_sparse = model_class.takes_sparse and examples.features.is_wide_and_sparse and not hyper.pretrained
        self._live = build(model_class, replace(examples.task(taxonomy), is_sparse=self.is_sparse), hyper).to(device)
        self._examples = examples
        self._batch_size = hyper.batch_size
        self._loss_sum = torch.zeros((), device=device)
        self._window = torch.ones((), device=device)
        self._averaged_steps = hyper.averaging_epochs * len(examples) / hyper.batch_size
        self._averaged = copy.deepcopy(self._live) if self._averaged_steps > 1 else None
        if self._averaged is not None:
            as_one = self._live.replayable and device.type != "cpu"
            both = (_weights(model, as_one=as_one) for model in (self._averaged, self._live))
            self._weight_pairs = list(zip(*both, strict=True))
        self._steps_per_epoch = math.ceil(len(examples) / hyper.batch_size)
        self._optimiser = optimiser_for(self._live, hyper, self._steps_per_epoch)
        has_fixed_shapes = not (self.is_sparse or examples.features.is_bulky)
        is_replayed = self._live.replayable and has_fixed_shapes and isinstance(self._optimiser, AdamW)
        self._graphs = StepGraphs(device) if is_replayed and device.type == "cuda" else None

    @property
    def model(self) -> Model:
        """What to score with: the weights' moving average if there is one, else the weights."""
        return (self._live if self._averaged is None else self._averaged).eval()

    def warm_up(self) -> None:
        """Load or compile the kernels, so that no epoch's time includes that. It changes no result."""
        if self._live.trains:
            with RandomStream(0, self._loss_sum.device).in_use():
                copy.deepcopy(self.model).loss(
                    *self._examples.batch(slice(self._batch_size), as_sparse=self.is_sparse)
                ).backward()

    def run_epoch(self) -> float:
        """Gives its mean loss."""
        self._loss_sum.zero_()
        if self._live.trains:
            torch.set_flush_denormal(True)  # they slow some CPUs severalfold
            try:
                self.run_steps()
            finally:
                torch.set_flush_denormal(False)
        if not math.isfinite(loss := self._loss_sum.item()):  # the epoch's only wait for the device
            raise DivergedError("diverged: the loss is not finite")
        return loss / self._steps_per_epoch

    def run_steps(self) -> None:
        self._live.train()
        for rows in torch.randperm(len(self._examples), device=self._loss_sum.device).split(self._batch_size):
            self.step(rows)

    def step(self, rows: Tensor) -> None:
        pulse.beat()
        if self._graphs is None:
            self._step(rows)
        else:
            self._graphs.run(self._step, rows)

    def _step(self, rows: Tensor) -> None:
        loss = self._live.loss(*self._examples.batch(rows, as_sparse=self.is_sparse))
        loss.backward()
        self._optimiser.step()
        self._loss_sum += loss.detach()
        if self._averaged is not None:
            self._update(self._averaged)

    @torch.no_grad()
    def _update(self, averaged: Model) -> None:
        # The window grows with the steps, so that the untrained weights are soon forgotten.
        self._window += 1 / 4
        weight = self._window.clamp(max=self._averaged_steps).reciprocal()
        for average, live in self._weight_pairs:
            average.lerp_(live, weight)
        for buffer, live_buffer in zip(averaged.buffers(), self._live.buffers(), strict=True):
            if buffer.is_floating_point():
                buffer.copy_(live_buffer)


def _weights(model: Model, *, as_one: bool) -> list[Tensor]:
    """As one, they become views of one tensor, which a GPU averages by one kernel."""
    weights = list[Tensor](model.parameters())
    if not as_one or len({weight.dtype for weight in weights}) != 1:
        return weights
    sizes = [ALIGNMENT * math.ceil(weight.numel() / ALIGNMENT) for weight in weights]
    whole = weights[0].new_zeros(sum(sizes))
    for weight, part in zip(model.parameters(), whole.split(sizes), strict=True):
        weight.data = part[: weight.numel()].view_as(weight).copy_(weight.data)
    return [whole]


class StepGraphs:
    """Records a step the first time that it sees a batch size, and from then on replays it in one launch."""

    def __init__(self, device: torch.device) -> None:
        spare = _spare_streams[device]
        self._stream = spare.pop() if spare else torch.cuda.Stream(device)
        weakref.finalize(self, spare.append, self._stream)
        self._graphs: dict[int, tuple[torch.cuda.CUDAGraph, Tensor]] = {}
        self._pool = torch.cuda.graph_pool_handle()  # shared, as no step leaves a tensor behind

    def run(self, step: Callable[[Tensor], None], rows: Tensor) -> None:
        if len(rows) in self._graphs:
            graph, recorded_rows = self._graphs[len(rows)]
            recorded_rows.copy_(rows)
            graph.replay()
            return
        graph = torch.cuda.CUDAGraph()
        recorded_rows = rows.clone()
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream):
            step(rows)  # the real one: it also loads the kernels, which a recording may not do
        with torch.cuda.graph(graph, self._pool, self._stream):
            step(recorded_rows)
        self._graphs[len(rows)] = graph, recorded_rows
