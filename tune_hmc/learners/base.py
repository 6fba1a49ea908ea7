"""What the search, the final runs and the predictors ask of any kind of model."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from tune_hmc.data.dataset import Size
from tune_hmc.data.taxonomy import Taxonomy
from tune_hmc.features.blocks import Features
from tune_hmc.learners.device import CPU
from tune_hmc.learners.examples import Examples, Inputs
from tune_hmc.models.base import Task
from tune_hmc.models.links import Link, Linked
from tune_hmc.spaces.hyperparameters import CommonHyperparameters
from tune_hmc.support.errors import InputError

SECONDS_PER_OPERATION = 1.2e-10  # of a multiply-add on one core


class DivergedError(ArithmeticError):
    """Training produced a loss or a score that is not finite."""


class UntrainedError(InputError):
    """A model has weights that its optimiser lacks."""


class Fitted(Linked, ABC):
    sketches = False
    device = CPU
    """Where it takes its inputs."""
    training_loss: float | None = None
    """Of the epoch that gave it, for the learning curves."""

    @abstractmethod
    def score(self, inputs: Inputs) -> Tensor:
        """[rows, labels]. A higher score means a likelier label."""

    @abstractmethod
    def state(self) -> dict[str, Tensor]:
        """What its learner needs to restore it."""

    @torch.no_grad()
    def scores(self, features: Features) -> NDArray[Any]:
        """`score`, as a predictor asks for it."""
        return self.score(Inputs(features, self.device)).to(CPU, torch.float32, copy=True).numpy()

    def sketch(self, inputs: Inputs) -> Tensor:
        """If it `sketches`: cheaper scores, which are good enough to follow MAP from epoch to epoch."""
        return self.score(inputs)

    def analyse(self, taxonomy: Taxonomy, rows: Examples) -> tuple[dict[str, float], dict[str, Any]]:
        """Figures and curves that only this kind of model has, for the report. `rows` are some of the test rows."""
        return {}, {}


class Learner(ABC):
    """A kind of model. It states its hyperparameters, its device and its cost; the search assumes none of them."""

    link: Link = "logit"
    Hyper: type[CommonHyperparameters] = CommonHyperparameters
    space: Mapping[str, Any] = {}
    """Domains as in a space file. They replace the space's shared ones."""
    space_without_text: Mapping[str, Any] = {}
    """These replace some of those, on a dataset that has no text."""
    needs_taxonomy = False
    needs_label_names = False
    trains = True
    """A learner that does not train has nothing to tune either."""
    has_epochs = True
    joins_ensemble = False
    """Of a user's own. Its code must then be named whenever the ensemble is loaded."""
    gains_from_seeds = True
    """Whether the mean of several seeds is clearly better than one."""
    uses_gpu = False
    """Whether its jobs should get a share of a GPU, where there is one."""
    cost_depends_on: tuple[str, ...] = ()
    """The hyperparameters that change its time or its memory much."""

    def epoch_seconds(self, hyper: Any, size: Size, *, on_gpu: bool) -> float:
        """A rough estimate for one epoch and its validation, or for the whole fit if it has no epochs.

        It orders the work and gives the first forecasts. Measured times soon replace it.
        """
        return SECONDS_PER_OPERATION * size.train * size.values_per_row * size.labels

    def memory_bytes(self, hyper: Any, size: Size) -> float:
        """The most that one fit holds in main memory, besides its features."""
        return 0.0

    def gpu_bytes(self, hyper: Any, size: Size, folds: int = 1) -> float:
        """The most memory that a job will hold on its card."""
        return 0.0

    @abstractmethod
    def fit(self, examples: Examples, taxonomy: Taxonomy, hyper: Any, seed: int) -> Iterator[Fitted]:
        """The model after each epoch, good until the next is asked for. A learner without epochs gives one."""

    @abstractmethod
    def restore(self, state: dict[str, Tensor], task: Task, hyper: Any, seed: int, device: torch.device) -> Fitted:
        """The model that gave this state. `task`, `hyper` and `seed` are those that it was fitted with."""
