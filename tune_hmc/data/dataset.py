"""A dataset in memory: typed feature columns, label sets closed under the taxonomy, and three splits."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy import sparse

from tune_hmc.data.taxonomy import Indices, Taxonomy

Kind = Literal[
    "number",
    "category",
    "text",
    "sentence",
    "text and sentence",
    "vector",
    "sparse",
    "date",
    "code",
    "list",
    "sequence",
]
Decimal = Literal[".", ","]
DateOrder = Literal["dmy", "mdy"]
NEARLY_ALL = 0.98
VALUE_BREAK = "\x1f"  # between the values of a list


class Column(BaseModel, frozen=True):
    """A feature. Numbers are floats with NaN where missing; categories and texts are strings, or "".

    A vector or an embedded sentence becomes the numbers `name[0]`, `name[1]` and so on, and a date `name[days]` and
    others. Codes, lists and sequences are strings.
    """

    name: str
    kind: Kind = "number"
    categories: tuple[str, ...] | None = None
    """As the file declares them; without a declaration, those of the training rows."""
    width: int = 1
    """Of a vector, or the usual digits of a code."""
    unit: str = ""
    """What may stand beside a number, such as a currency."""
    decimal: Decimal | None = None
    """Of a number whose training cells had the other mark between their thousands."""
    date_order: DateOrder | None = None
    separator: str = "|"
    """Between the values of a list."""
    joins_tokens: bool = False
    """Of a text: whether a cell that is a list holds its words."""
    na_is_missing: bool = False
    """Whether a string such as NA counts as an empty cell."""


class Labelling(BaseModel, frozen=True):
    """Where a table has its labels."""

    columns: list[str] = []
    """One, or one per level."""
    indicators: dict[str, str] = {}
    """Or a 0/1 column for each, by the column's name."""
    path_separator: str | None = None
    aliases: dict[str, str] = {}
    """Other names that the taxonomy's file has for the labels."""
    lists_levels: bool = False
    """Whether a cell's list is one path, and not several labels."""
    renamings: list[dict[str, str]] = []
    """Each has the new names of old ones. The earliest comes first."""

    def renamed(self, name: str, since: int = 0) -> str:
        """After the renamings from this one on. In a path, what lies below a renamed label moves with it."""
        separator = self.path_separator
        for renaming in self.renamings[since:]:
            levels = name.split(separator) if separator else [name]
            for depth in range(len(levels), 0, -1):
                if new := renaming.get((separator or "").join(levels[:depth])):
                    name = (separator or "").join([new, *levels[depth:]])
                    break
        return name


class Embedder(BaseModel, frozen=True):
    """How sentences are embedded."""

    model: str
    """With its revision."""
    prompt: str | None = None
    """None leaves it to the model."""


class Schema(BaseModel, frozen=True):
    """What a predictor must know to read new rows and to write their labels."""

    columns: tuple[Column, ...]
    id_column: str | None = None
    label_separator: str = "|"
    decimal: Decimal | None = None
    trained_decimal: Decimal | None = None
    """The training file's mark. It decides where a new file's own numbers cannot."""
    knows_thousands: bool = False
    """Earlier releases took 1.250 for a decimal number, whatever stood beside it."""
    time: Column | None = None
    """It says when each row arrived, and is no feature."""
    sentence_model: str | None = None
    embedder: Embedder | None = None
    """The first releases had none. They took any revision of `sentence_model`, and only the start of a long text."""
    labelling: Labelling | None = None
    drops_unlabelled: bool = False
    """Whether any row without a label is one that nobody has labelled yet."""
    drops_blank: bool = False
    """Whether a row with a blank cell of labels is."""

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def columns_of(self, features: Iterable[str]) -> dict[str, Column]:
        """The column that each of these features comes from."""
        by_name = {column.name: column for column in self.columns}
        return {name: by_name.get(name) or by_name[name.rpartition("[")[0]] for name in features}

    def last_level(self, label: str) -> str:
        """`Tents`, of `Sport/Tents`."""
        separator = self.labelling and self.labelling.path_separator
        return label.rpartition(separator or " > ")[2].strip()

    @property
    def has_numbers(self) -> bool:
        return any(column.kind in ("number", "vector", "sentence", "date") for column in self.columns)

    @property
    def text_columns(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns if column.kind.startswith("text"))

    @property
    def has_text(self) -> bool:
        return bool(self.text_columns)


@dataclass(frozen=True, eq=False)
class Split:
    features: pd.DataFrame
    labels: sparse.csr_array
    groups: Indices | None = None
    """Rows with one number are never parted."""
    ids: NDArray[Any] | None = None
    """From the id column, or else the rows' numbers in their file."""
    times: NDArray[np.float64] | None = None
    """Where these are given, the latest rows are the ones to hold out."""

    def __len__(self) -> int:
        return len(self.features)

    def take(self, rows: Indices) -> "Split":
        extras = (None if values is None else values[rows] for values in self._extras)
        return Split(self.features.take(rows).reset_index(drop=True), self.labels[rows], *extras)

    @property
    def _extras(self) -> list[NDArray[Any] | None]:
        return [self.groups, self.ids, self.times]

    def labelled(self) -> "Split":
        """Its rows that have a label."""
        return self.take(np.flatnonzero(np.diff(self.labels.indptr)))

    def id_column(self, schema: Schema) -> tuple[str, NDArray[Any]]:
        """The name and the values of the column by which an output names these rows."""
        ids = np.arange(1, len(self) + 1) if self.ids is None else self.ids
        return schema.id_column if schema.id_column and ids.dtype == object else "row", ids

    @property
    def group_numbers(self) -> Indices:
        return np.arange(len(self)) if self.groups is None else self.groups

    def by_group(self) -> tuple[Indices, Indices]:
        """The rows, group by group, and the place at which each group starts among them; then their number."""
        groups = self.group_numbers
        rows = np.argsort(groups, kind="stable")
        return rows, np.r_[0, np.flatnonzero(np.diff(groups[rows])) + 1, len(rows)]

    @property
    def n_groups(self) -> int:
        return len(self.by_group()[1]) - 1

    def __add__(self, other: "Split") -> "Split":
        features = pd.concat([self.features, other.features], ignore_index=True)
        pairs = zip(self._extras, other._extras, strict=True)
        extras = (None if a is None or b is None else np.concatenate([a, b]) for a, b in pairs)
        return Split(features, sparse.vstack([self.labels, other.labels], format="csr"), *extras)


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
    label_names: Split | None = None
    """A further row to train on for each label, whose texts are its name. These rows are never scored."""
    lists_labels: bool = False
    """Whether a file lists the labels. If not, a label that only held-out rows have is unknown, and so is its name."""
    derived_columns: tuple[str, ...] = ()
    """Features that follow from the others, such as embeddings. Their last bits vary, so they are never hashed."""
    drawn: Indices | None = None
    """Where splits were drawn from the training file: the split of each of its rows, as `draw_splits` gives it."""
    folds: dict[int, Indices] = field(default_factory=dict)
    """By their number, where a run has settled them: the fold of each training and validation row."""
    source: str | dict[str, Any] | None = None
    """The name or the keys by which it can be read again."""
    telltales: tuple[str, ...] = ()
    """The columns that give the labels away, unless the user has kept them."""

    @property
    def splits(self) -> dict[str, Split]:
        return {"train": self.train, "valid": self.valid, "test": self.test}

    def without_test(self) -> "Dataset":
        return replace(self, test=self.test.take(np.arange(0)))

    def undivided(self) -> "Dataset":
        """With all its rows for training."""
        no_rows = self.train.take(np.arange(0))
        return replace(self, train=self.train + self.valid + self.test, valid=no_rows, test=no_rows, folds={})

    @cached_property
    def is_single_path(self) -> bool:
        """Whether the labels of each training and validation row lie on one path from the top."""
        return all(self.taxonomy.n_branches(split.labels).max(initial=0) <= 1 for split in (self.train, self.valid))

    @cached_property
    def ends_at_leaves(self) -> bool:
        """Whether that path also reaches a leaf, in all but a stray few."""
        is_leaf = self.taxonomy.n_descendants == 0
        reaches = np.concatenate([split.labels @ is_leaf for split in (self.train, self.valid)])
        return self.is_single_path and bool(reaches.mean() >= NEARLY_ALL)

    @cached_property
    def stops(self) -> list[int]:
        """Where each row has one path: the labels above the leaves at which some end."""
        ends = self.taxonomy.deepest(sparse.vstack([self.train.labels, self.valid.labels], format="csr"))
        if not self.is_single_path or ends.nnz < NEARLY_ALL * ends.shape[0]:
            return []
        return [label for label in np.unique(ends.indices).tolist() if self.taxonomy.n_descendants[label]]

    @cached_property
    def fingerprint(self) -> dict[str, str]:
        """A hash of each part's content: the same for the same data, however its files are spelt."""
        parts = {"taxonomy": _digest(json.dumps(self.taxonomy.labels).encode(), self.taxonomy.edges.tobytes())}
        kinds = [column.kind for column in self.schema.columns]
        parts["kinds of column"] = _digest(json.dumps([kinds, self.schema.sentence_model]).encode())
        meaning = {"name", "kind", "categories", "width"}  # the other fields are of their spelling
        parts["columns"] = _digest(
            *(column.model_dump_json(include=meaning).encode() for column in self.schema.columns)
        )
        for name, split in self.splits.items():
            labels = np.stack(split.labels.nonzero()).astype("<i8")
            given = split.features.drop(columns=list(self.derived_columns))
            parts[f"{name} rows"] = _digest(labels.tobytes(), *(_content(column) for _, column in given.items()))
        if self.schema.embedder:
            parts["sentence model's revision or prompt"] = _digest(self.schema.embedder.model_dump_json().encode())
        if self.label_names:
            parts["label names"] = _digest(*(_content(column) for _, column in self.label_names.features.items()))
        # They decide the folds. Only which rows share a number counts, and not the numbers.
        groups = [split.group_numbers for split in (self.train, self.valid)]
        parts["groups"] = _digest(*(pd.factorize(numbers)[0].astype("<i8").tobytes() for numbers in groups))
        return parts


@dataclass(frozen=True)
class Size:
    """What the cost of training on a dataset depends on."""

    train: int
    valid: int
    features: int
    labels: int
    levels: int
    stored_values: float | None = None
    """Per row, where some features are sparse."""
    characters: int = 0
    """Of all the training texts."""

    @property
    def is_sparse(self) -> bool:
        return self.stored_values is not None

    @property
    def values_per_row(self) -> float:
        return self.features if self.stored_values is None else self.stored_values


def _content(column: pd.Series) -> bytes:
    if column.dtype in (np.float32, np.float64):
        return bytes(np.nan_to_num(column.to_numpy(), nan=np.inf).astype(column.dtype.newbyteorder("<")).tobytes())
    return json.dumps(column.tolist(), default=lambda row: _digest(row.indices, row.values)).encode()


def _digest(*parts: bytes) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()[:16]
