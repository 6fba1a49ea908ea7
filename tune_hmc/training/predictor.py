"""A trained model with all that it needs to label new rows. On disk: JSON and safetensors, no pickle."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors.torch
import torch
from pydantic import BaseModel, ValidationError
from torch import Tensor

from tune_hmc.data.columns import typed_features
from tune_hmc.data.dataset import Schema
from tune_hmc.data.preparation import Preparation
from tune_hmc.data.table import Table
from tune_hmc.data.taxonomy import Taxonomy
from tune_hmc.errors import InputError, explain
from tune_hmc.files import reading
from tune_hmc.metrics.coherence import Hierarchy
from tune_hmc.models.base import Model, Task
from tune_hmc.models.parameters import hyperparameters
from tune_hmc.models.registry import MODELS, ModelSpec
from tune_hmc.training.examples import chunk_rows

FORMAT_VERSION = 1
MANIFEST, WEIGHTS = "predictor.json", "weights.safetensors"


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    dataset: str
    model: str
    model_code: str | None
    """The hash of the file of a user's own model."""
    hyperparameters: dict[str, Any]
    seed: int
    threshold: float | None
    """In the model's decision scores: logits, log-probabilities, or scores less their row's mean."""
    n_features: int
    columns: Schema
    preparation: Preparation
    labels: tuple[str, ...]
    edges: list[tuple[str, str]]


class Predictor:
    """Takes a DataFrame with the training data's columns, matched by name, and keeps its index."""

    def __init__(self, manifest: Manifest, model: Model, taxonomy: Taxonomy) -> None:
        self.manifest, self.model, self.taxonomy = manifest, model.cpu().eval(), taxonomy
        self._hierarchy = Hierarchy(taxonomy)

    @property
    def gives_probabilities(self) -> bool:
        return self.model.link != "none"

    def predict(
        self, rows: pd.DataFrame | Table, *, threshold: float | None = None, coherent: bool = True
    ) -> pd.Series:
        """Each row's list of labels, general ones first. `threshold` is in the units of `scores`."""
        cut = self._cut(threshold)
        labels = np.array(self.taxonomy.labels, dtype=object)
        sets = [list(labels[row]) for chunk in self._chunks(rows, coherent) for row in (chunk >= cut).numpy()]
        return pd.Series(sets, index=_index(rows), name="labels", dtype=object)

    def scores(self, rows: pd.DataFrame | Table, *, coherent: bool = True) -> pd.DataFrame:
        """A column per label: probabilities if `gives_probabilities`, else scores that only rank."""
        scores = torch.cat(list(self._chunks(rows, coherent))).double()
        if self.gives_probabilities:
            scores = self.model.log_probabilities(scores).exp().clamp(max=1)
        return pd.DataFrame(scores.numpy(), index=_index(rows), columns=list(self.taxonomy.labels))

    def _cut(self, threshold: float | None) -> float:
        if threshold is None:
            if self.manifest.threshold is None:
                raise InputError(
                    f"no search chose a threshold for this {self.manifest.model}, and its scores are not "
                    "probabilities; give a threshold, or ask for the scores"
                )
            return self.manifest.threshold
        if not self.gives_probabilities:
            return threshold
        if not 0 < threshold < 1:
            raise InputError(f"the threshold is a probability, between 0 and 1; got {threshold}")
        return float(np.log(threshold) - (np.log1p(-threshold) if self.model.link == "logit" else 0))

    @torch.no_grad()
    def _chunks(self, rows: pd.DataFrame | Table, coherent: bool) -> Iterator[Tensor]:
        table = rows if isinstance(rows, Table) else Table.of_frame(rows)
        features = typed_features(table, self.manifest.columns)
        step = chunk_rows(len(self.taxonomy))
        for start in range(0, max(1, len(features)), step):
            prepared = torch.from_numpy(self.manifest.preparation(features.iloc[start : start + step]))
            scores = self.model.decision_scores(self.model(prepared))
            yield self._hierarchy.min_of_ancestors(scores) if coherent else scores

    def files(self) -> dict[str, bytes]:
        weights = {name: tensor.clone().contiguous() for name, tensor in self.model.state_dict().items()}
        return {MANIFEST: self.manifest.model_dump_json().encode(), WEIGHTS: safetensors.torch.save(weights)}

    @classmethod
    def from_files(cls, files: dict[str, bytes], own_model: ModelSpec | None = None, place: object = "") -> "Predictor":
        """A user's own model is never loaded on the word of a file: the caller must name its code."""
        manifest = _manifest(files[MANIFEST], place)
        if manifest.model_code and not (own_model and own_model.path):
            raise InputError(f"{place}: this is your own model; name its code with --model FILE.py:{manifest.model}")
        model_class = own_model.load() if own_model and manifest.model_code else MODELS[manifest.model]
        taxonomy = Taxonomy.from_edges(manifest.edges, manifest.labels)
        task = Task(manifest.n_features, taxonomy, torch.full((len(taxonomy),), 0.5))
        with torch.random.fork_rng([]):
            model = model_class(task, hyperparameters(model_class, manifest.hyperparameters, place))
        try:
            model.load_state_dict(safetensors.torch.load(files[WEIGHTS]))
        except (RuntimeError, safetensors.SafetensorError) as error:
            raise InputError(f"{place}: the weights are damaged or do not fit the model: {error}") from error
        return cls(manifest, model, taxonomy)

    @classmethod
    def load(cls, folder: Path, own_model: ModelSpec | None = None) -> "Predictor":
        files = {}
        for name in MANIFEST, WEIGHTS:
            with reading(folder / name):
                files[name] = (folder / name).read_bytes()
        return cls.from_files(files, own_model, folder)


def _index(rows: pd.DataFrame | Table) -> pd.Index:
    return (rows.cells if isinstance(rows, Table) else rows).index


def _manifest(content: bytes, place: object) -> Manifest:
    try:
        fields = json.loads(content)
        if fields["format_version"] > FORMAT_VERSION:
            raise InputError(f"{place}: saved by a later tune_hmc, in format {fields['format_version']}; upgrade")
        return Manifest.model_validate(fields)
    except ValidationError as error:
        raise explain(error, place) from error
    except (json.JSONDecodeError, KeyError, TypeError) as error:
        raise InputError(f"{place}: {MANIFEST} is damaged") from error
