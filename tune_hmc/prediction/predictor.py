"""Trained models with all that they need to label new rows. On disk: JSON and safetensors, no pickle."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import safetensors.torch
import torch
from torch import Tensor

from tune_hmc import pulse
from tune_hmc.data.dataset import Split
from tune_hmc.errors import InputError
from tune_hmc.features.sentences import with_embeddings
from tune_hmc.files import reading
from tune_hmc.learners.base import Fitted
from tune_hmc.learners.device import CPU
from tune_hmc.learners.examples import Inputs, chunk_rows
from tune_hmc.learners.registry import ModelSpec
from tune_hmc.learners.scored import Labelled
from tune_hmc.metrics.coherence import Hierarchy
from tune_hmc.metrics.kept_scores import KeptScores
from tune_hmc.metrics.precision import Chunks
from tune_hmc.models.links import Linked
from tune_hmc.prediction.decisions import margins, probabilities
from tune_hmc.prediction.manifest import MANIFEST, Manifest
from tune_hmc.prediction.restoring import restore
from tune_hmc.prediction.row_checks import RowChecks, known_categories, spelt_as_known
from tune_hmc.prediction.voting import Mean, coherent_mean, vote
from tune_hmc.runs.artefacts import Files
from tune_hmc.tables.table import Table
from tune_hmc.tables.typed import typed_features

PREPARED_ROWS = 8192


class Predictor:
    """Takes a DataFrame with the training data's columns, matched by name, and keeps its index."""

    def __init__(self, manifest: Manifest, members: Sequence[Fitted], device: torch.device) -> None:
        self.manifest, self.members, self.taxonomy, self._device = manifest, members, manifest.taxonomy, device
        self.meaning: Linked = members[0] if len(members) == 1 else Mean("log")
        self._hierarchy = Hierarchy(self.taxonomy)
        preparations = [member.preparation for member in manifest.members]
        self._first_alike = list(map(preparations.index, preparations))

    @property
    def gives_probabilities(self) -> bool:
        return self.meaning.link != "none" or self.manifest.decisions.calibration is not None

    def predict(
        self,
        rows: pd.DataFrame,
        *,
        threshold: float | None = None,
        coherent: bool = True,
        precision: float | None = None,
        top_k: int | None = None,
        leaves: bool = False,
    ) -> pd.Series:
        """Each row's list of labels, general ones first.

        `threshold` is in the units of `scores`, and `precision` asks for one that reached it on validation. `top_k`
        keeps the likeliest, best first; alone, it needs no threshold. `leaves` keeps only a row's deepest labels.
        """
        rules = {"threshold": threshold, "precision": precision, "top_k": top_k, "leaves": leaves, "coherent": coherent}
        return pd.Series(self.label_sets(self._features(rows), **rules), index=rows.index, name="labels", dtype=object)  # type: ignore[arg-type]

    def label_sets(
        self,
        features: pd.DataFrame,
        *,
        threshold: float | None = None,
        coherent: bool = True,
        precision: float | None = None,
        top_k: int | None = None,
        leaves: bool = False,
    ) -> list[list[str]]:
        if top_k is not None and top_k < 1:
            raise InputError(f"top_k is a number of labels, 1 or more; got {top_k}")
        labels, sets = np.array(self.taxonomy.labels, dtype=object), []
        for scores in self.raw_chunks(features):
            if top_k and threshold is None and precision is None:
                chosen = torch.ones_like(scores, dtype=torch.bool)
            else:
                chosen = self.chosen(scores, threshold=threshold, precision=precision, coherent=coherent)
            kept = (self._hierarchy.deepest(chosen) if leaves else chosen).numpy()
            if top_k:  # of equal scores the ancestor comes first, so the top of coherent scores is coherent
                orders = self.decided(scores, coherent=coherent).argsort(dim=1, descending=True, stable=True).numpy()
                sets += [list(labels[order[row[order]][:top_k]]) for row, order in zip(kept, orders, strict=True)]
            else:
                sets += [list(labels[row]) for row in kept]
        return sets

    def scores(self, rows: pd.DataFrame, *, coherent: bool = True) -> pd.DataFrame:
        """A column per label: probabilities if `gives_probabilities`, else scores that only rank."""
        return self.score_table(self._features(rows), coherent=coherent).set_axis(rows.index)

    def score_table(self, features: pd.DataFrame, *, coherent: bool = True) -> pd.DataFrame:
        chunks = [self.in_units(self.decided(scores, coherent=coherent)) for scores in self.raw_chunks(features)]
        return pd.DataFrame(torch.cat(chunks).numpy(), columns=list(self.taxonomy.labels))

    def raw_scores(self, features: pd.DataFrame) -> Tensor:
        """As the metrics take them, for a few rows of typed features."""
        return torch.cat(list(self.raw_chunks(features)))

    def raw_chunks(self, features: pd.DataFrame) -> Iterator[Tensor]:
        """Texts are prepared faster in large parts, while scores must come in small ones."""
        members, step = self.manifest.members, chunk_rows(len(self.taxonomy))
        for start in range(0, max(1, len(features)), PREPARED_ROWS):
            part = features.iloc[start : start + PREPARED_ROWS]
            prepared = {first: members[first].preparation(part) for first in set(self._first_alike)}
            for row in range(0, max(1, len(part)), step):
                yield self._score(
                    {first: Inputs(whole[row : row + step], self._device) for first, whole in prepared.items()}
                )

    @torch.no_grad()
    def _score(self, inputs: dict[int, Inputs]) -> Tensor:
        """`inputs` are by the first member that has their preparation."""
        pulse.beat()
        scores = [
            fitted.score(inputs[first]).cpu() for fitted, first in zip(self.members, self._first_alike, strict=True)
        ]
        if len(scores) == 1:
            return scores[0]
        votes = list(map(vote, scores, self.members, (member.calibration for member in self.manifest.members)))
        return coherent_mean(votes, self._hierarchy)

    def scored(self, split: Split) -> Chunks:
        """Its raw scores beside its truth."""
        n_cells = len(split) * len(self.taxonomy)
        return Labelled(KeptScores.of(self.raw_chunks(split.features), n_cells), split.labels)

    def decided(self, scores: Tensor, *, coherent: bool = True) -> Tensor:
        decided = self.meaning.decision_scores(scores)
        return self._hierarchy.min_of_ancestors(decided) if coherent else decided

    def in_units(self, decided: Tensor) -> Tensor:
        return (
            probabilities(decided, self.meaning, self.manifest.decisions)
            if self.gives_probabilities
            else decided.double()
        )

    def chosen(
        self, scores: Tensor, *, threshold: float | None = None, precision: float | None = None, coherent: bool = True
    ) -> Tensor:
        """[rows, labels], boolean, from raw scores."""
        manifest, decided = self.manifest, self.decided(scores, coherent=coherent)
        if precision is not None:
            if threshold is not None:
                raise InputError("give a threshold or a precision, not both")
            return decided >= self._threshold_for(precision)
        if threshold is not None:
            if self.gives_probabilities and not 0 < threshold < 1:
                raise InputError(f"the threshold is a probability, between 0 and 1; got {threshold}")
            return self.in_units(decided) >= threshold
        if manifest.threshold is None:
            raise InputError(
                f"no search chose a threshold for this {manifest.name}, and its scores are not "
                "probabilities; give a threshold, or ask for the scores"
            )
        if coherent:
            return margins(decided, self._hierarchy, manifest.threshold, manifest.decisions) >= 0
        return decided >= decided.new_tensor(manifest.decisions.label_thresholds or manifest.threshold)

    def _threshold_for(self, precision: float) -> float:
        if not 0 < precision <= 1:
            raise InputError(f"the precision is a share, above 0 and at most 1; got {precision}")
        reached = self.manifest.decisions.precisions
        if (threshold := next((threshold for share, threshold in reached if share >= precision), None)) is None:
            cause = f"reached at most {reached[-1][0]:g}" if reached else "has no record of its precision"
            raise InputError(f"a precision of {precision:g} cannot be had: on validation, {self.manifest.name} {cause}")
        return threshold

    def features(self, table: Table, checks: RowChecks) -> pd.DataFrame:
        """The table's columns as the members take them."""
        features = typed_features(table, self.manifest.columns)
        for name, known in known_categories(self.manifest.members[0].preparation).items():
            features[name] = spelt_as_known(features[name], known)
        checks.look_at(table, features)
        return with_embeddings(features, self.manifest.columns)

    def new_checks(self) -> RowChecks:
        return RowChecks(self.manifest.columns, self.manifest.members[0].preparation)

    def _features(self, rows: pd.DataFrame) -> pd.DataFrame:
        features = self.features(table := Table.of_frame(rows), checks := self.new_checks())
        checks.warn(table.source)
        return features

    def files(self) -> Files:
        weights = [saved_tensors(member.state()) for member in self.members]
        members = [
            member.model_copy(update={"weights_sha256": hashlib.sha256(content).hexdigest()})
            for member, content in zip(self.manifest.members, weights, strict=True)
        ]
        manifest = self.manifest.model_copy(update={"members": members})
        return {
            MANIFEST: manifest.model_dump_json(by_alias=True).encode(),
            **dict(zip(manifest.weights_files, weights, strict=True)),
        }

    @classmethod
    def from_files(
        cls, files: Files, own_model: ModelSpec | None = None, place: object = "", device: torch.device = CPU
    ) -> Self:
        manifest = Manifest.parse(files[MANIFEST], place)
        members = [
            restore(member, files[name], manifest.taxonomy, own_model, device, place)
            for member, name in zip(manifest.members, manifest.weights_files, strict=True)
        ]
        return cls(manifest, members, device)

    @classmethod
    def load(cls, folder: Path, own_model: ModelSpec | None = None) -> Self:
        def read(name: str) -> bytes:
            with reading(folder / name):
                return (folder / name).read_bytes()

        names = [MANIFEST, *Manifest.parse(read(MANIFEST), folder).weights_files]
        return cls.from_files({name: read(name) for name in names}, own_model, folder)


def saved_tensors(tensors: dict[str, Tensor]) -> bytes:
    """Copies, since safetensors refuses tensors that share memory."""
    return safetensors.torch.save({name: tensor.to("cpu", copy=True).contiguous() for name, tensor in tensors.items()})
