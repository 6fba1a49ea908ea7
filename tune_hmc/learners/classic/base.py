"""What the learners without epochs share. Their models are plain arrays, so that nothing is pickled."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from tune_hmc.data.taxonomy import Taxonomy
from tune_hmc.learners.base import Fitted, Learner
from tune_hmc.learners.classic.scoring import Arrays, Stored
from tune_hmc.learners.examples import Examples, Inputs
from tune_hmc.memory import release_memory
from tune_hmc.models.base import Task

SCALINGS = {"values": ["standard", "robust", "quantile"], "start": "robust"}
Item = TypeVar("Item")
Result = TypeVar("Result")


def in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """On as many cores as the job has. The results keep their order."""
    with ThreadPoolExecutor(torch.get_num_threads()) as threads:
        yield from threads.map(function, items)


class Solved(Fitted):
    def __init__(self, model: Stored) -> None:
        self.model, self.link = model, model.link

    def score(self, inputs: Inputs) -> Tensor:
        return torch.from_numpy(self.model.scores(inputs.features)).to(inputs.device)

    def state(self) -> dict[str, Tensor]:
        return {name: torch.from_numpy(np.ascontiguousarray(array)) for name, array in self.model.arrays.items()}


class ClassicLearner(Learner):
    Model: type[Stored]
    has_epochs = False

    @abstractmethod
    def solve(self, examples: Examples, taxonomy: Taxonomy, hyper: Any, seed: int) -> Arrays: ...

    def fit(self, examples: Examples, taxonomy: Taxonomy, hyper: Any, seed: int) -> Iterator[Fitted]:
        with threadpool_limits(torch.get_num_threads()):
            arrays = self.solve(examples, taxonomy, hyper, seed)
        release_memory()
        yield Solved(self.Model(arrays))

    def restore(self, state: dict[str, Tensor], task: Task, hyper: Any, seed: int, device: torch.device) -> Fitted:
        return Solved(self.Model({name: tensor.numpy() for name, tensor in state.items()}))
