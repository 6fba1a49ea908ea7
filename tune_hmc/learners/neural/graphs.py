"""Training steps as CUDA graphs. A step is a hundred small kernels, which Python launches slower than they run."""

import weakref
from collections import defaultdict
from collections.abc import Callable

import torch
from torch import Tensor

# Graphs use the cuBLAS workspace of the stream that recorded them. Newer torch frees it with the first of them, so
# live trainers must not share a stream; older torch never frees it, so streams are used again.
_spare_streams: defaultdict[torch.device, list[torch.cuda.Stream]] = defaultdict(list)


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
