"""A dataset in memory: typed feature columns, label sets closed under the taxonomy, and three splits."""

import hashlib
import json
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel
from scipy import sparse

from tune_hmc.data.taxonomy import Indices, Taxonomy

Kind = Literal["number", "category", "text", "sentence"]


class Column(BaseModel, frozen=True):
    """A feature. Numbers are float32 with NaN where missing; categories and texts are strings, or ""."""

    name: str
    kind: Kind = "number"
    categories: tuple[str, ...] | None = None
    """As the file declares them; without a declaration, those of the training rows."""


class Schema(BaseModel, frozen=True):
    """What a predictor must know to read new rows and to write their labels."""

    columns: tuple[Column, ...]
    id_column: str | None = None
    label_separator: str = "|"
    decimal: Literal[".", ","] | None = None
    sentence_model: str | None = None


@dataclass(frozen=True, eq=False)
class Split:
    features: pd.DataFrame
    labels: sparse.csr_array

    def __len__(self) -> int:
        return len(self.features)

    def take(self, rows: Indices) -> "Split":
        return Split(self.features.iloc[rows].reset_index(drop=True), self.labels[rows])

    def __add__(self, other: "Split") -> "Split":
        features = pd.concat([self.features, other.features], ignore_index=True)
        return Split(features, sparse.vstack([self.labels, other.labels], format="csr"))


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    taxonomy: Taxonomy
    schema: Schema
    train: Split
    valid: Split
    test: Split
    notes: tuple[str, ...] = field(default=())
    """What the reader decided on the user's behalf."""

    @property
    def splits(self) -> dict[str, Split]:
        return {"train": self.train, "valid": self.valid, "test": self.test}

    def without_test(self) -> "Dataset":
        return replace(self, test=self.test.take(np.arange(0)))

    @cached_property
    def fingerprint(self) -> dict[str, str]:
        """A hash of each part's content: the same for the same data, however its files are spelt."""
        parts = {"taxonomy": _digest(json.dumps(self.taxonomy.labels).encode(), self.taxonomy.edges.tobytes())}
        kinds = [column.kind for column in self.schema.columns]
        parts["kinds of column"] = _digest(json.dumps([kinds, self.schema.sentence_model]).encode())
        for name, split in self.splits.items():
            labels = np.stack(split.labels.nonzero()).astype("<i8")
            parts[f"{name} rows"] = _digest(labels.tobytes(), *(_content(c) for _, c in split.features.items()))
        return parts


@dataclass(frozen=True)
class Size:
    train: int
    valid: int
    features: int
    labels: int
    levels: int

    @classmethod
    def of(cls, dataset: Dataset, n_features: int) -> "Size":
        taxonomy = dataset.taxonomy
        return cls(len(dataset.train), len(dataset.valid), n_features, len(taxonomy), int(taxonomy.levels.max()) + 1)


def _content(column: pd.Series) -> bytes:
    if column.dtype == np.float32:
        return bytes(np.nan_to_num(column.to_numpy(), nan=np.inf).astype("<f4").tobytes())
    return json.dumps(column.tolist()).encode()


def _digest(*parts: bytes) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()[:16]
