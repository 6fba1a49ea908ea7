"""Trained models with all that they need to label new rows. Nothing here needs torch, so an export uses it too."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np
import pandas as pd
from pydantic import ValidationError

from tune_hmc.features.blocks import Features, chunk_rows
from tune_hmc.features.preparation import count_for
from tune_hmc.features.sentences import with_embeddings
from tune_hmc.models.links import Link, Linked
from tune_hmc.prediction.manifest import Manifest
from tune_hmc.prediction.probabilities import MEAN, Array, combined, vote
from tune_hmc.prediction.row_checks import RowChecks, known_categories, spelt_as_known
from tune_hmc.prediction.rules import Rules, Wanted
from tune_hmc.support import pulse
from tune_hmc.support.errors import explain
from tune_hmc.tables.records import Rows, table_of
from tune_hmc.tables.table import Table
from tune_hmc.tables.typed import typed_features

PREPARED_ROWS = 8192


class Scorer(Protocol):
    """A member: a fitted model, or its export."""

    link: Link

    def scores(self, features: Features) -> Array:
        """[rows, labels], in float32."""


class Predictor:
    """Takes a DataFrame or a list of dicts with the training data's columns, matched by name. It keeps the index."""

    def __init__(self, manifest: Manifest, members: Sequence[Scorer]) -> None:
        self.manifest = manifest
        self.members = members
        self.taxonomy = manifest.taxonomy
        meaning = Linked.of(members[0].link) if len(members) == 1 else MEAN
        self.rules = Rules(self.taxonomy, meaning, manifest.threshold, manifest.decisions, manifest.name)
        preparations = [member.preparation.model_dump() for member in manifest.members] if len(members) > 1 else [{}]
        self._first_alike = list(map(preparations.index, preparations))
        self._names = np.array(self.taxonomy.labels, object)

    @property
    def gives_probabilities(self) -> bool:
        return self.rules.gives_probabilities

    def predict(
        self,
        rows: Rows,
        *,
        threshold: float | None = None,
        coherent: bool = True,
        precision: float | None = None,
        top_k: int | None = None,
        leaves: bool = False,
        paths: int | None = None,
        stop_at_parent: bool = False,
    ) -> pd.Series:
        """Each row's list of labels, general ones first.

        `threshold` is in the units of `scores`, and `precision` asks for one that reached it on validation. `top_k`
        keeps the likeliest labels, best first, and `paths` the likeliest leaves with their ancestors; alone, neither
        needs a threshold. `leaves` keeps only a row's deepest labels. `stop_at_parent` spares an unsure leaf.
        """
        limits = {"threshold": threshold, "precision": precision, "top_k": top_k, "paths": paths}
        wanted = _wanted(**limits, leaves=leaves, coherent=coherent, stop_at_parent=stop_at_parent)
        return self._column("labels", rows, wanted)

    def confidence(self, rows: Rows, **options: Any) -> pd.Series:
        """The chance that the label set which `predict` gives a row, with these options, is exactly right."""
        wanted = _wanted(**options)
        self.rules.check_confidence(wanted)
        return self._column("confidence", rows, wanted)

    def scores(self, rows: Rows, *, coherent: bool = True) -> pd.DataFrame:
        """A column per label: probabilities if `gives_probabilities`, else scores that only rank."""
        features = self._features(rows)
        return self.score_table(features, coherent=coherent).set_axis(features.index)

    def answer(self, rows: Rows, **options: Any) -> pd.DataFrame:
        """The columns that `tune-hmc predict --confidence` writes. It takes that command's options."""
        wanted = _wanted(**options)
        features = self._features(rows)
        return pd.DataFrame(
            self.answers(features, wanted, confidence=self.rules.has_confidence(wanted)), features.index
        )

    def answers(self, features: pd.DataFrame, wanted: Wanted, *, confidence: bool = False) -> dict[str, list[Any]]:
        """The columns `labels`, and where they apply, `probabilities`, `confidence` and `needs_review`."""
        wanted.check()
        columns: defaultdict[str, list[Any]] = defaultdict(list)
        for scores in self.raw_chunks(features):
            label_sets = self.rules.label_sets(scores, wanted)
            columns["labels"] += [self._names[numbers].tolist() for numbers in label_sets]
            if (wanted.top_k or wanted.paths) and self.gives_probabilities:
                columns["probabilities"] += self.rules.chances_of(scores, label_sets, wanted) if label_sets else []
            if confidence and not wanted.are_suggestions:
                columns["confidence"] += self.rules.confidence_in(scores, label_sets, wanted).tolist()
            if wanted.min_confidence is not None:  # which was chosen for the usual answers
                usual = self.rules.confidence(self.rules.support(scores, self.rules.chosen(scores)))
                columns["needs_review"] += (usual < wanted.min_confidence).tolist()
        return dict(columns)

    def score_table(self, features: pd.DataFrame, *, coherent: bool = True) -> pd.DataFrame:
        decided = (self.rules.decided(scores, coherent=coherent) for scores in self.raw_chunks(features))
        return pd.DataFrame(np.concatenate(list(map(self.rules.in_units, decided))), columns=list(self._names))

    def raw_scores(self, features: pd.DataFrame) -> Array:
        """As the metrics take them, for a few rows of typed features."""
        return np.concatenate(list(self.raw_chunks(features)))

    def raw_chunks(self, features: pd.DataFrame) -> Iterator[Array]:
        """Texts are prepared faster in large parts, while scores must come in small ones."""
        preparations = {first: self.manifest.members[first].preparation for first in self._first_alike}
        for part in _parts(features, PREPARED_ROWS):
            counted = count_for(preparations.values(), part)
            prepared = {first: preparation(part, counted) for first, preparation in preparations.items()}
            by_preparation = (_parts(whole, chunk_rows(len(self.taxonomy))) for whole in prepared.values())
            for chunks in zip(*by_preparation, strict=True):
                yield self._score(dict(zip(prepared, chunks, strict=True)))

    def features(self, table: Table, checks: RowChecks) -> pd.DataFrame:
        """The table's columns as the members take them."""
        features = typed_features(table, self.manifest.columns)
        for name, known in known_categories(self.manifest.members[0].preparation).items():
            features[name] = spelt_as_known(features[name], known)
        checks.look_at(table, features)
        return with_embeddings(features, self.manifest.columns)

    def new_checks(self) -> RowChecks:
        return RowChecks(self.manifest.columns, self.manifest.members[0].preparation)

    def _column(self, name: str, rows: Rows, wanted: Wanted) -> pd.Series:
        features = self._features(rows)
        values = self.answers(features, wanted, confidence=name == "confidence")[name]
        return pd.Series(values, features.index, object if name == "labels" else float, name)

    def _features(self, rows: Rows) -> pd.DataFrame:
        table = table_of(rows, self.manifest.columns.names)
        features = self.features(table, checks := self.new_checks())
        checks.warn(table.source)
        return features.set_axis(table.cells.index)

    def _score(self, inputs: dict[int, Features]) -> Array:
        """`inputs` are by the first member that has their preparation."""
        pulse.beat()
        scores = [member.scores(inputs[first]) for member, first in zip(self.members, self._first_alike, strict=True)]
        if len(scores) == 1:
            return scores[0]
        meanings = (Linked.of(member.link) for member in self.members)
        votes = list(map(vote, scores, meanings, (member.calibration for member in self.manifest.members)))
        weights = (member.weight for member in self.manifest.members)
        # On validation, raising the ancestors ranks better than lowering the descendants.
        return self.rules.walks.max_of_descendants(combined(votes, MEAN.link, weights))


def _wanted(**options: Any) -> Wanted:
    try:
        return Wanted(**options)
    except ValidationError as error:
        raise explain(error, "predict") from error


def _parts(rows: Any, size: int) -> list[Any]:
    """At least one, since a table without rows still has columns."""
    return [rows] if len(rows) <= size else [rows[start : start + size] for start in range(0, len(rows), size)]
