"""A predictor on disk: JSON and safetensors, and no pickle. Loading gives the tested model, or says why not."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np
import safetensors.torch
import torch
from numpy.linalg import norm
from torch import Tensor

from tune_hmc.data.taxonomy import Taxonomy
from tune_hmc.features.blocks import Features
from tune_hmc.learners.base import Fitted
from tune_hmc.learners.device import CPU
from tune_hmc.learners.examples import Inputs
from tune_hmc.learners.parameters import hyperparameters
from tune_hmc.learners.registry import LEARNERS, ModelSpec
from tune_hmc.models.base import Task
from tune_hmc.prediction.manifest import MANIFEST, Manifest, Member
from tune_hmc.prediction.predictor import Predictor
from tune_hmc.prediction.probabilities import Array
from tune_hmc.support.errors import InputError
from tune_hmc.support.files import read_bytes
from tune_hmc.support.storing import Files, check_files

TOLERANCE = 1e-3  # of a row's scores, between a card's kernels and a CPU's
MADE_UP_ROWS = 3
MADE_UP_LABELS = 16


class UnfaithfulError(InputError):
    """A loaded model is not the one that was tested."""


def files_of(predictor: Predictor) -> Files:
    models = fitted_members(predictor)
    members = list(map(_with_made_up_scores, predictor.manifest.members, models))
    weights = {
        name: saved_tensors(model.state()) for name, model in zip(predictor.manifest.weights_files, models, strict=True)
    }
    return predictor.manifest.model_copy(update={"members": members}).with_files(weights)


def _with_made_up_scores(member: Member, model: Fitted) -> Member:
    """A model whose scores are random has none."""
    if not member.model_code:
        return member
    scores, again = (_made_up_scores(member, model) for _ in range(2))
    return member.model_copy(update={"made_up_scores": scores.tolist() if agree(scores, again) else None})


def _made_up_scores(member: Member, model: Fitted) -> Array:
    rows = np.random.RandomState(0).rand(MADE_UP_ROWS, member.n_features) < 0.5
    return model.scores(Features.of([rows]))[:, :MADE_UP_LABELS]


def agree(scores: Array, tested: Array) -> bool:
    return bool((norm(scores - tested, axis=1) <= TOLERANCE * (1 + norm(tested, axis=1))).all())


def from_files(files: Files, own_models: Sequence[ModelSpec] = (), device: torch.device = CPU) -> Predictor:
    return _restore_all(Manifest.parse(files[MANIFEST], Path()), files, own_models, device, Path())


def load(folder: Path, own_models: Sequence[ModelSpec] = ()) -> Predictor:
    manifest = Manifest.read(folder)
    files = {name: read_bytes(folder / name) for name in manifest.weights_files}
    check_files(files, manifest.sha256, folder)
    return _restore_all(manifest, files, own_models, CPU, folder)


def _restore_all(
    manifest: Manifest, files: Files, own_models: Sequence[ModelSpec], device: torch.device, folder: Path
) -> Predictor:
    members = [
        _restore(member, files[name], manifest.taxonomy, own_models, device, folder)
        for member, name in zip(manifest.members, manifest.weights_files, strict=True)
    ]
    return Predictor(manifest, members)


def fitted_members(predictor: Predictor) -> list[Fitted]:
    """Of any predictor but an export."""
    return cast(list[Fitted], predictor.members)


def saved_tensors(tensors: dict[str, Tensor]) -> bytes:
    """Those that share their memory are copied, since safetensors refuses them."""
    sharers = Counter(tensor.untyped_storage().data_ptr() for tensor in tensors.values())
    return safetensors.torch.save(
        {
            name: tensor.to(CPU, copy=sharers[tensor.untyped_storage().data_ptr()] > 1).contiguous()
            for name, tensor in tensors.items()
        }
    )


def _restore(
    member: Member,
    weights: bytes,
    taxonomy: Taxonomy,
    own_models: Sequence[ModelSpec],
    device: torch.device,
    place: object,
) -> Fitted:
    learner = spec_of(member, own_models, place).learner()
    hyper = hyperparameters(learner, member.hyperparameters, place)

    def with_frequencies(frequencies: list[float]) -> Fitted:
        task = task_of(member.model_copy(update={"label_frequencies": frequencies}), taxonomy)
        try:
            return learner.restore(safetensors.torch.load(bytes(weights)), task, hyper, member.seed, device)
        except (RuntimeError, safetensors.SafetensorError) as error:
            raise InputError(f"{place}: the weights are damaged or do not fit the model: {error}") from error

    fitted = with_frequencies(member.label_frequencies or [0.5] * len(taxonomy))
    if member.made_up_scores and not agree(_made_up_scores(member, fitted), np.array(member.made_up_scores)):
        raise UnfaithfulError(
            f"{place}: {member.model} no longer gives the scores that it gave when it was saved. A library, a file "
            "that it reads, or code that it imports by name has changed. Restore that, or search again"
        )
    if member.model_code and not member.label_frequencies:
        probe = Inputs(Features.of([np.ones((1, member.n_features), np.float32)]), device)
        other = with_frequencies(np.linspace(0.1, 0.3, len(taxonomy)).tolist())
        if not fitted.score(probe).allclose(other.score(probe)):
            warnings.warn(
                f"{place}: {member.model} needs the label frequencies, which format 1 did not keep, so its scores are "
                "not those that were tested. Delete its folders under the run's models/ and artefacts/, and make it "
                "anew with `tune-hmc search --out RUN`.",
                stacklevel=2,
            )
    return fitted


def task_of(member: Member, taxonomy: Taxonomy) -> Task:
    transformer = member.preparation.tokens.transformer if member.preparation.tokens else None
    known = taxonomy.partly_known(member.hyperparameters.get("taxonomy_share", 1), member.seed)
    return Task(member.n_features, known, torch.tensor(member.label_frequencies), transformer=transformer)


def spec_of(member: Member, own_models: Sequence[ModelSpec], place: object) -> ModelSpec:
    """A saved predictor contains no code, so the caller must pass the file of their own model again."""
    name = member.base or member.model
    if not member.model_code:
        if name not in LEARNERS:
            raise InputError(f"{place}: {MANIFEST} names the model {name!r}, which this tune_hmc lacks; upgrade")
        return ModelSpec(member.model, base=member.base)
    own = next((spec for spec in own_models if spec.path and spec.class_name == name), None)
    if not own:
        raise InputError(
            f"{place}: {name} is your own model; name its code with --model FILE.py:{name}, or with "
            f"--code FILE.py:{name} where it is part of an ensemble or a variant"
        )
    if not own.has_code(member.model_code):
        raise InputError(
            f"{place}: {own.path}{', or a file that it imports,' if own.code[1:] else ''} has changed since this model "
            "was trained. Search again, or name the code as it was; a run keeps its earlier versions under code/"
        )
    return replace(own, name=member.model, base=member.base)
