"""`predictor.json`: all of a saved predictor but its weights. These fields are the format."""

import json
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from pydantic import AliasChoices, BaseModel, Field, ValidationError, model_validator

from tune_hmc.data.dataset import Dataset, Schema, Split
from tune_hmc.data.decisions import Calibration, Decisions
from tune_hmc.data.leaks import are_row_numbers, id_digests, row_digests, telling_digests
from tune_hmc.data.taxonomy import Taxonomy
from tune_hmc.features.preparation import Preparation
from tune_hmc.runs.artefacts import INDEX
from tune_hmc.runs.migrations import DAMAGE, in_effect
from tune_hmc.runs.packing import DIGESTS, packed, unpacked
from tune_hmc.support.errors import InputError, explain
from tune_hmc.support.files import read_bytes
from tune_hmc.support.storing import REMEDY, Files, Json, checksum, damaged, followed, parse_index, with_index

FORMAT_VERSION = 4
MANIFEST = "predictor.json"
_packed_rows: WeakKeyDictionary[Dataset, dict[str, Any]] = WeakKeyDictionary()


class Member(BaseModel):
    model: str
    base: str | None = None
    """Of a variant: the model that it varies."""
    model_code: str | None
    """The hash of the file of a user's own model."""
    hyperparameters: dict[str, Any]
    seed: int
    preparation: Preparation = Field(
        validation_alias=AliasChoices("encoding", "preparation"), serialization_alias="encoding"
    )
    n_features: int = Field(ge=0)
    label_frequencies: list[float] | None
    """Format 1 did not keep them."""
    made_up_scores: list[list[float]] | None = None
    """Of a user's own model, for a few made-up rows. It must give them again when it is loaded."""
    calibration: Calibration | None = None
    weight: float = Field(default=1.0, gt=0)
    """Both are of its vote in an ensemble."""


class Manifest(BaseModel):
    dataset: str
    threshold: float | None
    """In the decision scores: logits, log-probabilities, or scores less their row's mean."""
    decisions: Decisions = Decisions()
    columns: Schema
    labels: tuple[str, ...] = Field(min_length=1)
    edges: list[tuple[str, str]]
    members: list[Member] = Field(min_length=1)
    """Several are averaged, by their weights."""
    source: str | dict[str, Any] | None = None
    """How its training rows were read, for a refit."""
    seen_rows: str = ""
    """A digest of each of those, packed. There are none where they would not tell rows apart."""
    seen_ids: str = ""
    """Likewise of their ids."""
    n_rows: int = 0
    sha256: dict[str, str] = {}
    """Of its weights' files, once it has been saved."""
    checksum: str = Field(default="", exclude=True)
    """Of the file that it was read from."""

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.taxonomy.labels != self.labels:  # the weights know a label by its position alone
            raise ValueError("its labels and edges do not belong together")
        if len(self.decisions.label_thresholds or self.labels) != len(self.labels):
            raise ValueError("its thresholds are not one for each label")
        for member in self.members:
            if member.preparation.width != member.n_features:
                raise ValueError(f"its preparation gives {member.preparation.width} features, not {member.n_features}")
            if member.label_frequencies is not None and len(member.label_frequencies) != len(self.labels):
                raise ValueError(f"{len(member.label_frequencies)} label frequencies for {len(self.labels)} labels")
            names = {column.name for column in self.columns.columns}
            if {step if step in names else step.rpartition("[")[0] for step in member.preparation.columns} != names:
                raise ValueError("its preparation is not of its columns")
        return self

    @cached_property
    def taxonomy(self) -> Taxonomy:
        return Taxonomy.from_edges(self.edges, self.labels)

    @property
    def models(self) -> str:
        return " + ".join(dict.fromkeys(member.model for member in self.members))

    @property
    def name(self) -> str:
        return f"{self.models if len(self.members) == 1 else f'the ensemble ({self.models})'} of {self.dataset}"

    @property
    def weights_files(self) -> list[str]:
        return list(map(weights_file, range(len(self.members))))

    @classmethod
    def of(cls, dataset: Dataset, members: list[Member], threshold: float | None, decisions: Decisions) -> "Manifest":
        return cls(
            dataset=dataset.name,
            threshold=threshold,
            decisions=decisions,
            columns=dataset.schema,
            labels=dataset.taxonomy.labels,
            edges=dataset.taxonomy.named_edges,
            members=members,
            source=dataset.source,
            **_seen_rows(dataset),
        )

    def has_seen(self, split: Split) -> NDArray[np.bool_]:
        """For each row: whether it was trained on, by its features or by its id."""
        is_seen = np.isin(row_digests(split, self.columns), _digests(self.seen_rows))
        if len(ids := id_digests(split)) and not are_row_numbers(split.ids):
            is_seen |= np.isin(ids, _digests(self.seen_ids)) & (ids != 0)
        return is_seen

    def n_missing_from(self, split: Split) -> int:
        """Of the rows that it was trained on. One that has only been edited is still there, if it has an id."""
        counts = [len(np.setdiff1d(_digests(self.seen_rows), row_digests(split, self.columns)))]
        if self.seen_ids and len(ids := id_digests(split)) and not are_row_numbers(split.ids):
            counts.append(len(np.setdiff1d(_digests(self.seen_ids), ids)))
        return max(min(counts), self.n_rows - len(split))

    def with_files(self, files: Files) -> Files:
        fields = {"format_version": FORMAT_VERSION} | json.loads(self.model_dump_json(by_alias=True))
        return with_index(MANIFEST, fields, files)

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        return cls.parse(read_bytes(folder / MANIFEST), folder)

    @classmethod
    def parse(cls, content: bytes, folder: Path) -> "Manifest":
        fields = parse_index(content, folder / MANIFEST, FORMAT_VERSION, checked_since=3)
        try:
            if fields["format_version"] < 3:
                fields = _from_format_1_or_2(fields, folder, content)
            if isinstance(fields.get("source"), dict):
                fields["source"] = followed(fields["source"], folder)
            return cls.model_validate(fields | {"checksum": checksum(content)})
        except ValidationError as error:
            raise explain(error, f"{folder / MANIFEST} is damaged") from error
        except (KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{folder / MANIFEST} is damaged. {REMEDY}") from error


def weights_file(member: int) -> str:
    return f"weights-{member + 1}.safetensors" if member else "weights.safetensors"


def _seen_rows(dataset: Dataset) -> dict[str, Any]:
    if dataset not in _packed_rows:
        rows = dataset.train + dataset.valid
        digests = {"seen_rows": telling_digests(rows, dataset.schema), "seen_ids": np.unique(id_digests(rows))}
        _packed_rows[dataset] = {name: packed(each, DIGESTS) for name, each in digests.items() if len(each)}
        _packed_rows[dataset]["n_rows"] = len(rows)
    return _packed_rows[dataset]


def _digests(text: str) -> NDArray[np.int64]:
    return unpacked(text, DIGESTS) if text else np.zeros(0, np.int64)


def _from_format_1_or_2(fields: Json, folder: Path, content: bytes) -> Json:
    """`content` is the bytes of its `predictor.json`."""
    # Format 1 had its one member's fields at the top.
    members: list[Json] = fields["members"] if fields["format_version"] == 2 else [fields | {"label_frequencies": None}]
    # Only a run's index has their checksum. Users were told to edit those of their own models.
    if not any(member["model_code"] for member in members):
        saved = None
        with suppress(*DAMAGE):
            saved = json.loads((folder / INDEX).read_bytes())["sha256"][MANIFEST]
        if saved and saved != checksum(content):
            raise damaged(folder / MANIFEST)
    sums = {weights_file(number): member.get("weights_sha256") for number, member in enumerate(members)}
    members = [member | {"hyperparameters": in_effect(member["hyperparameters"], member)} for member in members]
    decisions = fields.get("decisions", {})
    is_favouring = decisions.get("favours_rare_labels", False)
    objective = "macro_f1" if decisions.get("label_thresholds") and not is_favouring else "map"
    fields = fields | {"decisions": decisions | {"objective": objective, "may_favour_rare_labels": is_favouring}}
    return fields | {"members": members, "sha256": {name: saved for name, saved in sums.items() if saved}}
