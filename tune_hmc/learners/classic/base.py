"""What the learners that are no networks share. Their models are plain arrays, so that nothing is pickled."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits
from torch import Tensor

from tune_hmc.data.taxonomy import Indices, Taxonomy
from tune_hmc.features.blocks import Block, Features
from tune_hmc.learners.base import Fitted, Learner
from tune_hmc.learners.classic.scoring import Arrays, Stored, for_scikit_learn
from tune_hmc.learners.examples import Examples, Inputs
from tune_hmc.models.base import Task
from tune_hmc.support.memory import release_memory

SCALINGS = {"values": ["standard", "robust", "quantile"], "start": "robust"}
FAIR_LABEL_ROWS = 20  # a label with more rows than this needs no help to stay among the stored ones
Item = TypeVar("Item")
Result = TypeVar("Result")


def in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """On as many cores as the job has. The results keep their order."""
    with ThreadPoolExecutor(torch.get_num_threads()) as threads:
        yield from threads.map(function, items)


class Solved(Fitted):
    def __init__(self, model: Stored) -> None:
        self.model = model
        self.link = model.link

    def score(self, inputs: Inputs) -> Tensor:
        return torch.from_numpy(self.model.scores(inputs.features)).to(inputs.device)

    def state(self) -> dict[str, Tensor]:
        return {name: torch.from_numpy(np.ascontiguousarray(array)) for name, array in self.model.arrays.items()}


class ArrayLearner(Learner):
    Model: type[Stored]

    def restore(self, state: dict[str, Tensor], task: Task, hyper: Any, seed: int, device: torch.device) -> Fitted:
        return Solved(self.Model({name: tensor.numpy() for name, tensor in state.items()}))


class ClassicLearner(ArrayLearner):
    has_epochs = False
    gains_from_seeds = False

    @abstractmethod
    def solve(self, examples: Examples, taxonomy: Taxonomy, hyper: Any, seed: int) -> Arrays: ...

    def fit(self, examples: Examples, taxonomy: Taxonomy, hyper: Any, seed: int) -> Iterator[Fitted]:
        with threadpool_limits(torch.get_num_threads()):
            arrays = self.solve(examples, taxonomy, hyper, seed)
        release_memory()
        yield Solved(self.Model(arrays))


def for_trees(features: Features) -> Block:
    """By column, as they read it. Otherwise each tree would convert it."""
    block = for_scikit_learn(features.matrix())
    return np.asfortranarray(block) if isinstance(block, np.ndarray) else block.tocsc()


class GrownTrees:
    """scikit-learn's trees as arrays. Their nodes are numbered through, from one tree to the next."""

    def __init__(self) -> None:
        self.n_nodes = 0
        self._roots: list[int] = []
        self._splits: list[Indices] = []
        self._thresholds: list[NDArray[np.float64]] = []

    def add(self, tree: Any) -> None:
        root = self.n_nodes
        self._roots.append(root)
        self._splits.append(np.column_stack([tree.feature, root + tree.children_left, root + tree.children_right]))
        self._thresholds.append(tree.threshold.copy())
        self.n_nodes += tree.node_count

    def arrays(self) -> Arrays:
        return {
            "roots": np.array(self._roots, np.int32),
            "splits": np.concatenate(self._splits).astype(np.int32),
            "thresholds": np.concatenate(self._thresholds),
        }


def commonest_labels(examples: Examples, n_labels: int) -> Indices:
    return np.sort(np.argsort(-examples.label_counts().numpy(), kind="stable")[:n_labels])


def stored_rows(examples: Examples, seed: int, n_most: int) -> Examples:
    """Those that a model of neighbours keeps. Of very many, rows with a rare label are the likelier to be drawn."""
    if len(examples) <= n_most:
        return examples
    rarity = examples.labels.multiply(1 / examples.label_counts().numpy().clip(min=1)).max(axis=1).toarray()
    waits = np.random.RandomState(seed).exponential(size=len(examples)) / np.maximum(rarity, 1 / FAIR_LABEL_ROWS)
    return examples.take(np.sort(np.argsort(waits)[:n_most]))
