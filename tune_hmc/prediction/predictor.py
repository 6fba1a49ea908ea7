"""Trained models with all that they need to label new rows. On disk: JSON and safetensors, no pickle."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import safetensors.torch
import torch
from torch import Tensor

from tune_hmc.errors import InputError
from tune_hmc.files import reading
from tune_hmc.learners.base import Fitted
from tune_hmc.learners.device import CPU
from tune_hmc.learners.examples import Inputs, chunk_rows
from tune_hmc.learners.registry import ModelSpec
from tune_hmc.metrics.coherence import Hierarchy
from tune_hmc.prediction.ensemble import Mean, combined, vote
from tune_hmc.prediction.manifest import MANIFEST, Manifest
from tune_hmc.prediction.restoring import restore
from tune_hmc.readers.columns import typed_features
from tune_hmc.readers.table import Table
from tune_hmc.runs.artefacts import Files


class Predictor:
    """Takes a DataFrame with the training data's columns, matched by name, and keeps its index."""

    def __init__(self, manifest: Manifest, members: Sequence[Fitted], device: torch.device) -> None:
        self.manifest, self.members, self.taxonomy, self._device = manifest, members, manifest.taxonomy, device
        self._meaning = members[0] if len(members) == 1 else Mean(members)
        self._hierarchy = Hierarchy(self.taxonomy)

    @property
    def gives_probabilities(self) -> bool:
        return self._meaning.link != "none"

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
            scores = self._meaning.log_probabilities(scores).exp().clamp(max=1)
        return pd.DataFrame(scores.numpy(), index=_index(rows), columns=list(self.taxonomy.labels))

    def raw_scores(self, features: pd.DataFrame) -> Tensor:
        """As the metrics take them, for a few rows of typed features."""
        inputs = [Inputs(member.encoding(features), self._device) for member in self.manifest.members]
        if len(self.members) == 1:
            return self.members[0].score(inputs[0]).cpu()
        return combined(list(map(vote, self.members, inputs)), self._meaning.link).cpu()

    def _cut(self, threshold: float | None) -> float:
        if threshold is None:
            if self.manifest.threshold is None:
                raise InputError(
                    f"no search chose a threshold for this {self.manifest.name}, and its scores are not "
                    "probabilities; give a threshold, or ask for the scores"
                )
            return self.manifest.threshold
        if not self.gives_probabilities:
            return threshold
        if not 0 < threshold < 1:
            raise InputError(f"the threshold is a probability, between 0 and 1; got {threshold}")
        return float(np.log(threshold) - (np.log1p(-threshold) if self._meaning.link == "logit" else 0))

    @torch.no_grad()
    def _chunks(self, rows: pd.DataFrame | Table, coherent: bool) -> Iterator[Tensor]:
        table = rows if isinstance(rows, Table) else Table.of_frame(rows)
        features = typed_features(table, self.manifest.columns)
        step = chunk_rows(len(self.taxonomy))
        for start in range(0, max(1, len(features)), step):
            scores = self._meaning.decision_scores(self.raw_scores(features.iloc[start : start + step]))
            yield self._hierarchy.min_of_ancestors(scores) if coherent else scores

    def files(self) -> Files:
        weights = [saved_tensors(member.state()) for member in self.members]
        members = [
            member.model_copy(update={"weights_sha256": hashlib.sha256(content).hexdigest()})
            for member, content in zip(self.manifest.members, weights, strict=True)
        ]
        manifest = self.manifest.model_copy(update={"members": members})
        return {
            MANIFEST: manifest.model_dump_json().encode(),
            **dict(zip(manifest.weights_files, weights, strict=True)),
        }

    @classmethod
    def from_files(
        cls, files: Files, own_model: ModelSpec | None = None, place: object = "", device: torch.device = CPU
    ) -> "Predictor":
        manifest = Manifest.parse(files[MANIFEST], place)
        members = [
            restore(member, files[name], manifest.taxonomy, own_model, device, place)
            for member, name in zip(manifest.members, manifest.weights_files, strict=True)
        ]
        return cls(manifest, members, device)

    @classmethod
    def load(cls, folder: Path, own_model: ModelSpec | None = None) -> "Predictor":
        def read(name: str) -> bytes:
            with reading(folder / name):
                return (folder / name).read_bytes()

        names = [MANIFEST, *Manifest.parse(read(MANIFEST), folder).weights_files]
        return cls.from_files({name: read(name) for name in names}, own_model, folder)


def saved_tensors(tensors: dict[str, Tensor]) -> bytes:
    """Copies, since safetensors refuses tensors that share memory."""
    return safetensors.torch.save({name: tensor.to("cpu", copy=True).contiguous() for name, tensor in tensors.items()})


def _index(rows: pd.DataFrame | Table) -> pd.Index:
    return (rows.cells if isinstance(rows, Table) else rows).index
