"""An export's folder, and loading it. It holds `predictor.json`, `export.json`, and a few files for each member."""

import hashlib
import json
from pathlib import Path

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, ValidationError

from tune_hmc.errors import InputError, explain, needing_extra
from tune_hmc.features.blocks import Features
from tune_hmc.files import read_bytes
from tune_hmc.learners.classic import scoring
from tune_hmc.models.links import Link
from tune_hmc.prediction.manifest import MANIFEST, Manifest
from tune_hmc.prediction.predictor import Predictor, Scorer
from tune_hmc.prediction.probabilities import Array
from tune_hmc.runs.artefacts import Files

FORMAT_VERSION = 1
EXPORT = "export.json"
CLASSIC: dict[str, type[scoring.Stored]] = {
    "linear": scoring.Weights,
    "kernel": scoring.Expansion,
    "forest": scoring.Trees,
    "label-tree": scoring.Paths,
}


class ExportedMember(BaseModel):
    kind: str
    """`onnx`, or the name of a classic learner."""
    link: Link
    arrays: str | None = None
    """The file of a classic learner's model, or of a network's first layer if that takes sparse features."""
    graph: str | None = None
    rows_at_once: int = 1


class Contents(BaseModel):
    """`export.json`. These fields are the format."""

    format_version: int = FORMAT_VERSION
    members: list[ExportedMember]
    sha256: dict[str, str]


class Graph:
    """A network in ONNX. Sparse features pass through its first layer beforehand, which ONNX would make dense."""

    def __init__(self, member: ExportedMember, graph: bytes, first_layer: scoring.Arrays, n_labels: int) -> None:
        with needing_extra("export", "an exported network"):
            import onnxruntime
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # idle threads would hold cores
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        self.link, self._step, self._first_layer = member.link, member.rows_at_once, first_layer
        self._no_rows = np.zeros((0, n_labels), np.float32)

    def scores(self, features: Features) -> Array:
        parts = (features[start : start + self._step] for start in range(0, len(features), self._step))
        scores = (self._session.run(None, {"features": self._inputs(part)})[0] for part in parts)
        return np.concatenate([self._no_rows, *scores], dtype=np.float32)

    def _inputs(self, features: Features) -> Array:
        if not self._first_layer:
            return features.dense()
        return np.asarray(features.matrix() @ self._first_layer["weights"] + self._first_layer["bias"])


def is_export(folder: Path) -> bool:
    return (folder / EXPORT).is_file()


def load(folder: Path) -> Predictor:
    contents = _parse(read_bytes(folder / EXPORT), folder)
    files = {name: read_bytes(folder / name) for name in [MANIFEST, *contents.sha256]}
    for name, checksum in contents.sha256.items():
        if hashlib.sha256(files[name]).hexdigest() != checksum:
            raise InputError(f"{folder / name} is damaged: its checksum is not the one that was saved; copy it again")
    return from_files(files, contents.members, folder)


def from_files(files: Files, members: list[ExportedMember], place: object) -> Predictor:
    manifest, scorers = Manifest.parse(files[MANIFEST], place), list[Scorer]()
    for member in members:
        arrays = safetensors.numpy.load(files[member.arrays]) if member.arrays else {}
        if member.graph:
            scorers.append(Graph(member, files[member.graph], arrays, len(manifest.labels)))
        else:
            scorers.append(CLASSIC[member.kind](arrays))
    return Predictor(manifest, scorers)


def _parse(content: bytes, folder: Path) -> Contents:
    try:
        if (version := json.loads(content)["format_version"]) > FORMAT_VERSION:
            raise InputError(f"{folder}: exported by a later tune_hmc, in format {version}; upgrade")
        return Contents.model_validate_json(content)
    except ValidationError as error:
        raise explain(error, f"{folder}: {EXPORT} is damaged") from error
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError) as error:
        raise InputError(f"{folder}: {EXPORT} is damaged; copy the export again") from error
