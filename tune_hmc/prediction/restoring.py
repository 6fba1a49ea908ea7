"""From a member's saved weights to the model that was tested, or to the reason why not."""

import hashlib
import warnings

import numpy as np
import safetensors.torch
import torch

from tune_hmc.data.taxonomy import Taxonomy
from tune_hmc.errors import InputError
from tune_hmc.features.blocks import Features
from tune_hmc.learners.base import Fitted, Learner
from tune_hmc.learners.examples import Inputs
from tune_hmc.learners.parameters import hyperparameters
from tune_hmc.learners.registry import LEARNERS, ModelSpec
from tune_hmc.models.base import Task
from tune_hmc.prediction.manifest import MANIFEST, Member

REMEDY = "Copy it again. In a run, `tune-hmc search --out RUN` mends it."


def restore(
    member: Member, weights: bytes, taxonomy: Taxonomy, own_model: ModelSpec | None, device: torch.device, place: object
) -> Fitted:
    learner = _learner(member, own_model, place)
    hyper = hyperparameters(learner, member.hyperparameters, place)
    if member.weights_sha256 not in (None, hashlib.sha256(weights).hexdigest()):
        raise InputError(f"{place}: the weights are damaged: their checksum is not the one that was saved. {REMEDY}")

    transformer = member.preparation.tokens.transformer if member.preparation.tokens else None

    def with_frequencies(frequencies: list[float]) -> Fitted:
        task = Task(member.n_features, taxonomy, torch.tensor(frequencies), transformer=transformer)
        try:
            return learner.restore(safetensors.torch.load(weights), task, hyper, member.seed, device)
        except (RuntimeError, safetensors.SafetensorError) as error:
            raise InputError(f"{place}: the weights are damaged or do not fit the model: {error}") from error

    fitted = with_frequencies(member.label_frequencies or [0.5] * len(taxonomy))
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


def _learner(member: Member, own_model: ModelSpec | None, place: object) -> Learner:
    """A saved predictor contains no code, so the caller must pass the file of their own model again."""
    if not member.model_code:
        if member.model not in LEARNERS:
            raise InputError(
                f"{place}: {MANIFEST} names the model {member.model!r}, which this tune_hmc lacks; upgrade"
            )
        return LEARNERS[member.model]
    if not (own_model and own_model.path and own_model.name == member.model):
        raise InputError(f"{place}: this is your own model; name its code with --model FILE.py:{member.model}")
    if not own_model.has_code(member.model_code):
        raise InputError(
            f"{place}: {own_model.path} has changed since this model was trained. Name the file as it was. If the "
            f"change alters no score, set `model_code` in {MANIFEST} to {own_model.code_digest}."
        )
    return own_model.learner()
