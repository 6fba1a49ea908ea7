"""A torch `Model` as a learner."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from tune_hmc.data.dataset import Size
from tune_hmc.data.taxonomy import Taxonomy
from tune_hmc.learners.base import Fitted, Learner
from tune_hmc.learners.examples import Examples, Inputs
from tune_hmc.learners.neural import cost
from tune_hmc.learners.neural.embeddings import boxes_in_the_plane, embeddings
from tune_hmc.learners.neural.fine_tuned import FineTuned, build
from tune_hmc.learners.neural.trainer import Trainer
from tune_hmc.learners.randomness import RandomStream
from tune_hmc.models.base import EmbeddingModel, Model, Task
from tune_hmc.models.mbm import MBM
from tune_hmc.spaces.hyperparameters import Hyperparameters


class Network(Fitted):
    def __init__(self, model: Model, is_sparse: bool, device: torch.device) -> None:
        self.device = device
        self.model = model.head if isinstance(model, FineTuned) else model
        self.whole = model
        self.link = self.model.link
        self.is_sparse = is_sparse
        self.sketches = isinstance(model, EmbeddingModel) and model.sketches

    @torch.no_grad()
    def score(self, inputs: Inputs) -> Tensor:
        return torch.cat([self.whole(part) for part in inputs.parts(as_sparse=self.is_sparse)])

    def sketch(self, inputs: Inputs) -> Tensor:
        assert isinstance(self.model, EmbeddingModel)
        return torch.cat([self.model.sketch(part) for part in inputs.parts(as_sparse=self.is_sparse)])

    def state(self) -> dict[str, Tensor]:
        return self.whole.state_dict()

    def analyse(self, taxonomy: Taxonomy, rows: Examples) -> tuple[dict[str, float], dict[str, Any]]:
        if not (isinstance(self.model, EmbeddingModel) and taxonomy.edges.size):
            return {}, {}
        figures, curves = embeddings(self.model, taxonomy)
        if isinstance(self.whole, MBM) and self.whole.centre.shape[1] == 2:
            curves["boxes"] = boxes_in_the_plane(
                self.whole, taxonomy, *rows.batch(slice(None), as_sparse=self.is_sparse)
            )
        return figures, curves


class NeuralLearner(Learner):
    uses_gpu = True
    cost_depends_on = ("hidden_dim", "layers", "batch_size", "pretrained", "max_tokens")

    def __init__(self, model_class: type[Model]) -> None:
        self.model_class = model_class
        self.Hyper = model_class.Hyper
        self.space = model_class.space
        self.trains = model_class.trains
        self.link = model_class.link
        self.needs_taxonomy = model_class.needs_taxonomy
        self.joins_ensemble = model_class.joins_ensemble

    def epoch_seconds(self, hyper: Hyperparameters, size: Size, *, on_gpu: bool) -> float:
        speed = cost.GPU if on_gpu else cost.CPU_CORE
        return cost.epoch_seconds(self.model_class, hyper, size, speed) if self.trains else speed.step

    def gpu_bytes(self, hyper: Hyperparameters, size: Size, folds: int = 1) -> float:
        return cost.gpu_bytes(self.model_class, hyper, size, folds)

    def fit(self, examples: Examples, taxonomy: Taxonomy, hyper: Hyperparameters, seed: int) -> Iterator[Fitted]:
        trainer = Trainer(self.model_class, hyper, examples, taxonomy, seed)
        trainer.warm_up()  # before the first epoch is asked for, and timed

        def epochs() -> Iterator[Fitted]:
            while True:
                loss = trainer.run_epoch()
                network = Network(trainer.model, trainer.is_sparse, examples.device)
                network.training_loss = loss if self.trains else None
                yield network

        return epochs()

    def restore(
        self, state: dict[str, Tensor], task: Task, hyper: Hyperparameters, seed: int, device: torch.device
    ) -> Fitted:
        task = replace(task, is_sparse=self.model_class.takes_sparse and "encoder.0.feature_weights" in state)
        with RandomStream(seed, device).in_use():  # for what a model draws once, and keeps outside its state
            model = build(self.model_class, task, hyper)
        model.load_state_dict(state)
        return Network(model.to(device).eval(), task.is_sparse, device)
