"""Replaying a training step as a CUDA graph. These models are so small that launches are most of its time."""

from collections import Counter
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

WARM_UP_STEPS = 2


@cache
def _side_stream() -> torch.cuda.Stream:
    # One for the process: cuBLAS keeps a workspace for every stream that it has seen.
    return torch.cuda.Stream()


class GraphedStep:
    """Keeps a graph per batch size. The steps before a capture run eagerly and train like any other."""

    def __init__(self) -> None:
        self._calls: Counter[int] = Counter()
        self._graphs: dict[int, tuple[torch.cuda.CUDAGraph, Tensor]] = {}

    def __call__(self, step: Callable[[Tensor], None], rows: Tensor) -> None:
        size = len(rows)
        self._calls[size] += 1
        if self._calls[size] <= WARM_UP_STEPS:
            _side_stream().wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(_side_stream()):
                step(rows)
            torch.cuda.current_stream().wait_stream(_side_stream())
            return
        if size not in self._graphs:
            graph, graph_rows = self._graphs[size] = torch.cuda.CUDAGraph(), rows.clone()
            with torch.cuda.graph(graph, stream=_side_stream()):
                step(graph_rows)
        graph, graph_rows = self._graphs[size]
        graph_rows.copy_(rows)
        graph.replay()
