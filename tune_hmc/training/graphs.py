"""Training steps as CUDA graphs. A step is a hundred small kernels, which Python launches slower than they run."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor


@cache
def _recording_stream(device: torch.device) -> torch.cuda.Stream:
    """One for the process, since cuBLAS keeps a workspace for every stream that it has seen."""
    return torch.cuda.Stream(device)


class StepGraphs:
    """Records a step the first time that it sees a batch size, and from then on replays it in one launch."""

    def __init__(self) -> None:
        self._graphs: dict[int, tuple[torch.cuda.CUDAGraph, Tensor]] = {}
        self._pool = torch.cuda.graph_pool_handle()  # shared, as no step leaves a tensor behind

    def run(self, step: Callable[[Tensor], None], rows: Tensor) -> None:
        if len(rows) in self._graphs:
            graph, recorded_rows = self._graphs[len(rows)]
            recorded_rows.copy_(rows)
            graph.replay()
            return
        graph, recorded_rows, stream = torch.cuda.CUDAGraph(), rows.clone(), _recording_stream(rows.device)
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            step(rows)  # the real one: it also loads the kernels, which a recording may not do
        with torch.cuda.graph(graph, self._pool, stream):
            step(recorded_rows)
        self._graphs[len(rows)] = graph, recorded_rows
