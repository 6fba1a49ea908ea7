"""What the learners without epochs share. Their models are plain arrays, so that nothing is pickled."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import model_validator
from scipy import sparse
from threadpoolctl import threadpool_limits
from torch import Tensor

from tune_hmc.data.taxonomy import Taxonomy
from tune_hmc.features.blocks import Block, Features
from tune_hmc.learners.base import Fitted, Learner
from tune_hmc.learners.examples import Examples, Inputs
from tune_hmc.models.base import Task
from tune_hmc.spaces.hyperparameters import NETWORK_ONLY, CommonHyperparameters

Arrays = dict[str, NDArray[Any]]
SCALINGS = {"values": ["standard", "robust", "quantile"], "start": "robust"}


class Stored(Fitted):
    def __init__(self, arrays: Arrays) -> None:
        self._arrays = arrays

    @abstractmethod
    def scores(self, features: Features) -> NDArray[Any]: ...

    def score(self, inputs: Inputs) -> Tensor:
        return torch.from_numpy(np.asarray(self.scores(inputs.features), np.float32)).to(inputs.device)

    def state(self) -> dict[str, Tensor]:
        return {name: torch.from_numpy(np.ascontiguousarray(array)) for name, array in self._arrays.items()}

    def _block(self, name: str) -> Block:
        if name in self._arrays:
            return self._arrays[name]
        *parts, shape = (self._arrays[f"{name}.{part}"] for part in ("data", "indices", "indptr", "shape"))
        return sparse.csr_array(tuple(parts), shape=tuple(shape))


def stored(name: str, block: Block) -> Arrays:
    if isinstance(block, np.ndarray):
        return {name: block}
    return {f"{name}.{part}": np.asarray(getattr(block, part)) for part in ("data", "indices", "indptr", "shape")}


def for_scikit_learn(block: Block) -> Block:
    """Its solvers take only 32-bit indices."""
    if isinstance(block, np.ndarray):
        return block
    parts = block.data, block.indices.astype(np.int32, copy=False), block.indptr.astype(np.int32, copy=False)
    return sparse.csr_array(parts, shape=block.shape).sorted_indices()


class ClassicHyperparameters(CommonHyperparameters):
    @model_validator(mode="before")
    @classmethod
    def _drop_those_of_networks(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Released predictors and space files give these learners an `lr` and the like, which never had an effect."""
        return {name: value for name, value in given.items() if name not in NETWORK_ONLY}


class ClassicLearner(Learner):
    Model: type[Stored]
    has_epochs = False

    @abstractmethod
    def solve(self, examples: Examples, taxonomy: Taxonomy, hyper: Any, seed: int) -> Arrays: ...

    def fit(self, examples: Examples, taxonomy: Taxonomy, hyper: Any, seed: int) -> Iterator[Fitted]:
        with threadpool_limits(torch.get_num_threads()):
            arrays = self.solve(examples, taxonomy, hyper, seed)
        yield self.Model(arrays)

    def restore(self, state: dict[str, Tensor], task: Task, hyper: Any, seed: int, device: torch.device) -> Fitted:
        return self.Model({name: tensor.numpy() for name, tensor in state.items()})
