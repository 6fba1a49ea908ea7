"""What the search, the final runs and the predictors ask of any kind of model."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor

from tune_hmc.data.dataset import Size
from tune_hmc.data.taxonomy import Taxonomy
from tune_hmc.learners.examples import Examples, Inputs
from tune_hmc.models.base import Task
from tune_hmc.models.links import Link, Linked
from tune_hmc.spaces.hyperparameters import Hyperparameters


class DivergedError(ArithmeticError):
    """Training produced a loss or a score that is not finite."""


class Fitted(Linked, ABC):
    sketches = False

    @abstractmethod
    def score(self, inputs: Inputs) -> Tensor:
        """[rows, labels]. A higher score means a likelier label."""

    @abstractmethod
    def state(self) -> dict[str, Tensor]:
        """What its learner needs to restore it."""

    def sketch(self, inputs: Inputs) -> Tensor:
        """If it `sketches`: cheaper scores, which are good enough to follow MAP from epoch to epoch."""
        return self.score(inputs)

    def analyse(self, taxonomy: Taxonomy) -> tuple[dict[str, float], dict[str, Any]]:
        """Figures and curves that only this kind of model has, for the report."""
        return {}, {}


class Learner(ABC):
    """The attributes mean what those of `Model` do."""

    link: Link = "logit"
    Hyper: type[Hyperparameters] = Hyperparameters
    space: Mapping[str, Any] = {}
    needs_taxonomy = False
    trains = True
    scoring_cost = 1.0
    layers_per_level = 0
    has_epochs = True
    ignores: frozenset[str] = frozenset()
    """Shared hyperparameters that mean nothing to it."""

    def operations(self, hyper: Hyperparameters, size: Size) -> float:
        """Without epochs: its cost, as so many multiply-adds of a network. It only orders and estimates."""
        return 0.0

    @abstractmethod
    def fit(self, examples: Examples, taxonomy: Taxonomy, hyper: Hyperparameters, seed: int) -> Iterator[Fitted]:
        """The model after each epoch, good until the next is asked for. A learner without epochs gives one."""

    @abstractmethod
    def restore(
        self, state: dict[str, Tensor], task: Task, hyper: Hyperparameters, seed: int, device: torch.device
    ) -> Fitted:
        """The model that gave this state. `task`, `hyper` and `seed` are those that it was fitted with."""
