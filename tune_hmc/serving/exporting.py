"""Writing a predictor so that it runs without torch, Ray or Numba, and checking that it scores as before."""

import copy
import logging
import string
import tempfile
import warnings
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors.numpy
import torch
from scipy import sparse
from torch import nn

from tune_hmc.data.sparse_rows import MAX_WIDTH, as_column
from tune_hmc.features.preparation import Step
from tune_hmc.features.text import Text
from tune_hmc.features.transforms import Category, Number, Parts
from tune_hmc.learners.base import Fitted
from tune_hmc.learners.classic.base import Solved
from tune_hmc.learners.neural.fine_tuned import ROWS_AT_ONCE
from tune_hmc.learners.neural.learner import Network
from tune_hmc.models.encoder import SparseLinear
from tune_hmc.prediction.manifest import Manifest, Member
from tune_hmc.prediction.predictor import Predictor
from tune_hmc.prediction.saving import fitted_members
from tune_hmc.readers.spec import FILE_KEYS
from tune_hmc.serving import exported
from tune_hmc.serving.exported import EXPORT, Contents, ExportedMember
from tune_hmc.support.errors import InputError, RunError, first_line, needing_extra
from tune_hmc.support.storing import Files, check_is_new, new_folder, with_index, write_files

TOLERANCE = 1e-4
VALUES_AT_ONCE = 2**22  # in the largest tensor of a graph, such as a box model's rows × labels × width
RUNTIME = [
    "filelock",
    "numpy",
    "pandas",
    "pyarrow",
    "pydantic",
    "rich",
    "ruamel.yaml",
    "safetensors",
    "scipy",
    "tqdm",
    "typer",
]
N_ROWS = 128
VALUES_PER_ROW = 12


def export(predictor: Predictor, out: Path) -> float:
    """Gives the largest difference that was found between the two predictors' scores."""
    check_is_new(out)
    manifest = predictor.manifest
    if any("sentence" in column.kind for column in manifest.columns.columns):
        raise InputError(
            f"{manifest.name} embeds sentences, which takes torch, so it cannot be exported. Serve it as it is, or "
            "tune a model with the hyperparameter `pretrained`, which can be"
        )
    files: Files = {}
    pairs = enumerate(zip(manifest.members, fitted_members(predictor), strict=True), start=1)
    members = [
        _member(member, fitted, f"member-{number}", len(manifest.labels), files) for number, (member, fitted) in pairs
    ]
    if isinstance(manifest.source, dict):  # an export goes to other people and machines
        keys = {key: value for key, value in manifest.source.items() if key not in (*FILE_KEYS, "added")}
        manifest = manifest.model_copy(update={"source": keys})
    manifest_file = manifest.with_files({})
    difference = _largest_difference(predictor, exported.from_files(files | manifest_file, members, out))
    if not difference <= TOLERANCE:
        raise RunError(f"the export of {manifest.name} is not written: its scores differ by up to {difference:.1e}")
    files = with_index(EXPORT, Contents(members=members).model_dump(), files) | manifest_file
    files["requirements.txt"] = _requirements(manifest, members).encode()
    with new_folder(out) as draft:
        write_files(draft, files)
    holding = (
        member.model
        for member, fitted in zip(manifest.members, fitted_members(predictor), strict=True)
        if _holds_rows(fitted)
    )
    if names := ", ".join(dict.fromkeys(holding)):
        warnings.warn(
            f"{out} holds the features of training rows, which {names} compares new rows with. Share it only with "
            "those who may see them.",
            stacklevel=3,
        )
    return difference


def _member(member: Member, fitted: Fitted, stem: str, n_labels: int, files: Files) -> ExportedMember:
    """Adds its files to `files`."""
    arrays_file = f"{stem}.safetensors"
    graph_file = f"{stem}.onnx"
    if isinstance(fitted, Solved) and type(fitted.model) in exported.KINDS.values():
        files[arrays_file] = safetensors.numpy.save(fitted.model.arrays)
        return ExportedMember(kind=fitted.model.kind, link=fitted.link, arrays=arrays_file)
    if not isinstance(fitted, Network):
        raise InputError(f"{member.model} cannot be exported, since it is no torch model. Serve it as it is")
    model = copy.deepcopy(fitted.whole).cpu()
    n_inputs = member.n_features
    if fitted.is_sparse:
        first: SparseLinear = model.get_submodule("encoder.0")  # type: ignore[assignment]
        arrays = {"weights": first.feature_weights.detach().numpy(), "bias": first.bias.detach().numpy()}
        files[arrays_file] = safetensors.numpy.save(arrays)
        n_inputs = len(first.bias)
        model.set_submodule("encoder.0", nn.Identity())
    program, takes_many_rows = _graph(model, n_inputs, member.model)
    graph_files = _files_of(program, graph_file)
    files |= graph_files
    width = member.hyperparameters["hidden_dim"] if fitted.model.scoring_cost > 1 else 1
    n_rows = ROWS_AT_ONCE if member.preparation.tokens else VALUES_AT_ONCE // max(n_inputs, n_labels * width)
    return ExportedMember(
        kind="onnx",
        link=fitted.link,
        arrays=arrays_file if fitted.is_sparse else None,
        graph=graph_file,
        graph_data=sorted(graph_files.keys() - {graph_file}),
        rows_at_once=max(1, n_rows) if takes_many_rows else 1,
    )


def _holds_rows(fitted: Fitted) -> bool:
    arrays = fitted.model.arrays if isinstance(fitted, Solved) else {}
    return any(name.partition(".")[0] in ("landmarks", "rows", "training") for name in arrays)


def _graph(model: nn.Module, n_inputs: int, name: str) -> tuple["torch.onnx.ONNXProgram", bool]:
    """Also whether it takes any number of rows. One that calls `len` on its input is traced for a single row."""
    with needing_extra("export", "exporting a network"):
        import onnxscript  # noqa: F401  # torch would ask for it only later
    for n_rows, shapes in (2, ({0: torch.export.Dim("rows")},)), (1, None):
        try:
            with torch.no_grad(), warnings.catch_warnings(action="ignore"):
                logging.disable(logging.ERROR)  # torch logs pages about each graph
                traced = torch.export.export(model, (torch.ones(n_rows, n_inputs),), dynamic_shapes=shapes)
                program = torch.onnx.export(traced, input_names=["features"], verbose=False)
        except Exception as error:  # a user's model may do anything
            failure = error
        else:
            assert program is not None
            return program, shapes is not None
        finally:
            logging.disable(logging.NOTSET)
    raise InputError(f"{name} cannot be traced for ONNX ({first_line(failure)}). Serve it as it is") from failure


def _files_of(program: "torch.onnx.ONNXProgram", name: str) -> Files:
    """An ONNX file cannot pass 2 GB, so the weights lie in a file beside it."""
    with tempfile.TemporaryDirectory() as folder:
        program.save(Path(folder, name), external_data=True)
        return {path.name: content for path in Path(folder).iterdir() if (content := path.read_bytes())}


def _largest_difference(original: Predictor, export: Predictor) -> float:
    features = made_up_features(original.manifest)
    ours, theirs = (predictor.score_table(features, coherent=False).to_numpy() for predictor in (original, export))
    return float(np.abs(ours - theirs).max())


def _requirements(manifest: Manifest, members: list[ExportedMember]) -> str:
    names = list(RUNTIME)
    if any(member.graph for member in members):
        names.append("onnxruntime")
    if any(member.preparation.tokens for member in manifest.members):
        names.append("tokenizers")
    heading = "# Install these, and then tune_hmc with --no-deps. `serve` also needs fastapi and uvicorn.\n"
    return heading + "".join(f"{name}=={version(name)}\n" for name in sorted(names))


def made_up_features(manifest: Manifest) -> pd.DataFrame:
    random = np.random.default_rng(0)
    columns = dict[str, Any]()
    for preparation in (member.preparation for member in manifest.members):
        for name in preparation.tokens.columns if preparation.tokens else ():
            columns.setdefault(name, _texts(list(string.ascii_lowercase), random))
        if pooled := preparation.pooled:
            columns |= {name: _values(pooled.text, random) for name in pooled.columns}
        columns |= {name: _values(step, random) for name, step in preparation.steps.items()}
    return pd.DataFrame(columns)


def _values(step: Step, random: np.random.Generator) -> Any:
    if isinstance(step, Number):
        if step.knots:
            return random.choice(step.knots[0], N_ROWS)
        return step.mean + step.scale * random.normal(size=N_ROWS)
    if isinstance(step, Category):
        return random.choice(np.array([*step.categories, ""], object), N_ROWS)
    if isinstance(step, Parts):
        return random.choice(np.array([*step.parts, ""], object), N_ROWS)
    if isinstance(step, Text):
        return _texts(["", *step.idf], random)
    places = random.integers(len(step.columns), size=N_ROWS * VALUES_PER_ROW)
    entries = np.take(step.scales, places), np.take(step.columns, places), np.arange(N_ROWS + 1) * VALUES_PER_ROW
    return as_column(sparse.csr_array(entries, shape=(N_ROWS, MAX_WIDTH)))


def _texts(words: list[str], random: np.random.Generator) -> list[str]:
    lengths = random.integers(1, VALUES_PER_ROW, N_ROWS)
    return [" ".join(words[number] for number in random.integers(len(words), size=length)) for length in lengths]
