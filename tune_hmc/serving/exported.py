"""An export's folder, and loading it. It holds `predictor.json`, `export.json`, and a few files for each member."""

from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, ValidationError

from tune_hmc.features.blocks import Features
from tune_hmc.learners.classic import matching, nearest, scoring
from tune_hmc.models.links import Link
from tune_hmc.prediction.manifest import MANIFEST, Manifest
from tune_hmc.prediction.predictor import Predictor, Scorer
from tune_hmc.prediction.probabilities import Array
from tune_hmc.support.errors import explain, needing_extra
from tune_hmc.support.files import read_bytes
from tune_hmc.support.storing import Files, check_files, parse_index

FORMAT_VERSION = 2
EXPORT = "export.json"
_MODELS: list[Any] = [
    *scoring.Stored.__subclasses__(),
    *nearest.Voting.__subclasses__(),
    matching.Matches,
    scoring.WholePaths,
]
KINDS = {model.kind: model for model in _MODELS if hasattr(model, "kind")}


class ExportedMember(BaseModel):
    kind: str
    """`onnx`, or the kind of a classic learner's model."""
    link: Link
    arrays: str | None = None
    """The file of a classic learner's model, or of a network's first layer if that takes sparse features."""
    graph: str | None = None
    graph_data: list[str] = []
    """The files of its weights, where those are not in the graph."""
    rows_at_once: int = 1


class Contents(BaseModel):
    """`export.json`. These fields are the format."""

    format_version: int = FORMAT_VERSION
    members: list[ExportedMember]
    sha256: dict[str, str] = {}


class Graph:
    """A network in ONNX. Sparse features pass through its first layer beforehand, which ONNX would make dense."""

    def __init__(self, member: ExportedMember, files: Files, first_layer: scoring.Arrays, n_labels: int) -> None:
        with needing_extra("export", "an exported network"):
            import onnxruntime
        onnxruntime.disable_telemetry_events()  # where it was loaded before this package, or on Windows
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # idle threads would hold cores
        if weights := [files[name] for name in member.graph_data]:
            options.add_external_initializers_from_files_in_memory(member.graph_data, weights, list(map(len, weights)))
        graph = files[str(member.graph)]
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        self.link = member.link
        self._step = member.rows_at_once
        self._first_layer = first_layer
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
    try:
        fields = parse_index(read_bytes(folder / EXPORT), folder / EXPORT, FORMAT_VERSION, checked_since=2)
        contents = Contents.model_validate(fields)
    except ValidationError as error:
        raise explain(error, f"{folder / EXPORT} is damaged") from error
    files = {name: read_bytes(folder / name) for name in [MANIFEST, *contents.sha256]}
    check_files(files, contents.sha256, folder)
    return from_files(files, contents.members, folder)


def from_files(files: Files, members: list[ExportedMember], folder: Path) -> Predictor:
    manifest = Manifest.parse(files[MANIFEST], folder)
    scorers: list[Scorer] = []
    for member in members:
        arrays = safetensors.numpy.load(files[member.arrays]) if member.arrays else {}
        if member.graph:
            scorers.append(Graph(member, files, arrays, len(manifest.labels)))
        else:
            scorers.append(KINDS[member.kind](arrays))
    return Predictor(manifest, scorers)
