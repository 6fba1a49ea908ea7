"""Final runs: train on train + valid for a fixed number of epochs, then score the test split once."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from tune_hmc.data.dataset import Dataset
from tune_hmc.metrics.label_sets import label_set_metrics
from tune_hmc.metrics.precision import Mapped
from tune_hmc.metrics.summary import evaluate
from tune_hmc.models.base import EmbeddingModel, Model
from tune_hmc.models.registry import ModelSpec
from tune_hmc.spaces.hyperparameters import Hyperparameters
from tune_hmc.training import analysis
from tune_hmc.training.examples import Scored
from tune_hmc.training.predictor import Manifest, Predictor
from tune_hmc.training.prepared import prepare
from tune_hmc.training.trainer import Trainer


@dataclass(frozen=True)
class FinalRun:
    metrics: dict[str, float]
    curves: dict[str, Any]
    predictor: Predictor


def final_run(
    dataset: Dataset,
    spec: ModelSpec,
    hyper: Hyperparameters,
    *,
    seed: int,
    device: torch.device,
    threshold: float | None = None,
) -> FinalRun:
    data = prepare(dataset, "final", hyper.scaling, device)
    trainer = Trainer(spec.load(), hyper, data.training, dataset.taxonomy, seed)
    trainer.warm_up()
    for _ in range(hyper.epochs):
        trainer.run_epoch()
    model = trainer.model
    threshold = even_odds(model) if threshold is None else threshold
    scored = Scored(model, data.held_out)
    metrics = evaluate(scored, data.hierarchy)
    if threshold is not None:
        metrics |= label_set_metrics(Mapped(model.decision_scores, scored), data.hierarchy, threshold)
    metrics |= analysis.rare_labels(scored, data.training.label_counts() / len(data.training))
    curves: dict[str, Any] = {}
    if isinstance(model, EmbeddingModel) and dataset.taxonomy.edges.size:
        figures, curves = analysis.embeddings(model, dataset.taxonomy)
        metrics |= figures
    metrics |= {"epochs": trainer.epochs, "train_seconds": trainer.seconds}
    manifest = Manifest(
        dataset=dataset.name,
        model=spec.name,
        model_code=spec.code_digest,
        hyperparameters=hyper.model_dump(),
        seed=seed,
        threshold=threshold,
        n_features=data.training.features.shape[1],
        columns=dataset.schema,
        preparation=data.preparation,
        labels=dataset.taxonomy.labels,
        edges=dataset.taxonomy.named_edges,
    )
    return FinalRun(metrics, curves, Predictor(manifest, model, dataset.taxonomy))


def even_odds(model: Model) -> float | None:
    """The score of probability ½: the threshold where no search has chosen one."""
    return {"logit": 0.0, "log": math.log(0.5), "none": None}[model.link]


def score_ensemble(
    dataset: Dataset, members: Sequence[Model], hyper: Hyperparameters, device: torch.device
) -> dict[str, float]:
    """The test metrics of the members' mean probability; of their mean score, where that is no probability."""
    data = prepare(dataset, "final", hyper.scaling, device)

    def mean(features: Tensor) -> Tensor:
        # One member at a time, so that an ensemble fits where one model does.
        total = torch.zeros(len(features), len(dataset.taxonomy), dtype=torch.float64, device=device)
        for member in members:
            scores = member.to(device)(features).double()
            total += scores if member.link == "none" else member.log_probabilities(scores).exp()
            member.cpu()
        return total / len(members) if members[0].link == "none" else (total / len(members)).clamp(min=1e-300).log()

    return evaluate(Scored(mean, data.held_out), data.hierarchy)
