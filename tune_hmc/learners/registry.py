"""Learners by name: the built-in ones, and a user's own as `file.py:Class`."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from tune_hmc.learners.base import Learner
from tune_hmc.learners.classic.boosting import Boosting
from tune_hmc.learners.classic.forest import Forest
from tune_hmc.learners.classic.kernel import Kernel
from tune_hmc.learners.classic.label_tree import LabelTree
from tune_hmc.learners.classic.linear import Linear
from tune_hmc.learners.classic.names import Names
from tune_hmc.learners.classic.neighbours import Neighbours
from tune_hmc.learners.classic.paths import PathLearner
from tune_hmc.learners.classic.whitened import Whitened
from tune_hmc.learners.neural.learner import NeuralLearner
from tune_hmc.learners.old_digests import old_digests
from tune_hmc.learners.own_code import OwnCode, digest_of, module_of, read_code
from tune_hmc.models.base import Model
from tune_hmc.models.boxe import BoxE
from tune_hmc.models.chmcnn import CHMCNN
from tune_hmc.models.hmcnf import HMCNF
from tune_hmc.models.mbm import MBM, MBMT
from tune_hmc.models.mhm import MHM, MHMT
from tune_hmc.models.mlp import MLP
from tune_hmc.models.mvm import MVM, MVMT
from tune_hmc.models.prior import Prior
from tune_hmc.runs.entries import ENSEMBLE
from tune_hmc.spaces.sweeps import Point, point_of
from tune_hmc.support.errors import InputError

PAPER_MODELS: dict[str, type[Model]] = {
    "boxe": BoxE, "mvm": MVM, "mhm": MHM, "mbm": MBM, "mvm-t": MVMT, "mhm-t": MHMT, "mbm-t": MBMT, "chmcnn": CHMCNN,
}  # fmt: skip
MODELS = PAPER_MODELS | {"hmcn-f": HMCNF, "mlp": MLP, "prior": Prior}
LEARNERS: dict[str, Learner] = {name: NeuralLearner(model) for name, model in MODELS.items()}
LEARNERS |= {"linear": Linear(), "kernel": Kernel(), "forest": Forest(), "label-tree": LabelTree()}
LEARNERS |= {"neighbours": Neighbours(), "whitened": Whitened(), "boosting": Boosting(), "names": Names()}
LEARNERS["paths"] = PathLearner()
SUITES = {"paper": list(PAPER_MODELS), "all": list(LEARNERS)}


@dataclass(frozen=True)
class ModelSpec:
    """A model as it travels to a worker: a user's own takes its source code along."""

    name: str
    code: OwnCode = field(default=(), repr=False)
    base: str | None = None
    """Of a variant: the model that it varies."""
    point: Point | None = None

    @property
    def path(self) -> str | None:
        return self.code[0].path if self.code else None

    @property
    def class_name(self) -> str:
        return self.base or self.name

    @property
    def source(self) -> str:
        """What `resolve_models` turns into this spec again."""
        return self.name if self.base else self.class_source

    @property
    def class_source(self) -> str:
        return f"{self.path}:{self.class_name}" if self.path else self.class_name

    @property
    def unswept_name(self) -> str:
        return self.point.model if self.point else self.name

    @property
    def joins_ensemble(self) -> bool:
        """A user's model must ask to."""
        return not self.path or self.learner().joins_ensemble

    @property
    def code_digest(self) -> str | None:
        """Of the code that a user's model depends on."""
        return digest_of(self.code) if self.code else None

    def has_code(self, recorded: str | None) -> bool:
        """Whether this is the model that has that digest."""
        return recorded == self.code_digest or bool(self.code and recorded in old_digests(self.class_name, self.code))

    @property
    def parent(self) -> str | None:
        """The model in whose space it is tuned: the built-in one that its class derives from, or a variant's base."""
        if not self.path:
            return self.base
        names: dict[type, str] = {model_class: name for name, model_class in MODELS.items()}
        names |= {type(learner): name for name, learner in LEARNERS.items() if name not in MODELS}
        return next((names[base] for base in _own_class(self).__mro__ if base in names), self.base)

    def learner(self) -> Learner:
        if not self.path:
            return LEARNERS[self.class_name]
        own = _own_class(self)
        return NeuralLearner(own) if issubclass(own, Model) else own()


def resolve_models(sources: Iterable[str], variants: Mapping[str, str] = {}) -> list[ModelSpec]:
    """`variants` has the source of each variant's model, by the variant's name."""
    for name, base in variants.items():
        if name.lower() in (*LEARNERS, *SUITES, ENSEMBLE) or re.search("[,:]|^$", name):
            raise InputError(f"a variant cannot be named {name!r}; choose a new name, without a comma or a colon")
        if base in variants:
            raise InputError(f"the variant {name} varies another variant; give it the model {variants[base]}")
    specs: dict[str, ModelSpec] = {}
    for source in sources:
        for member in SUITES.get(source.lower(), [source]):
            spec = _resolve(variants.get(member, member), variants)
            spec = replace(spec, name=member, base=spec.name, point=point_of(member)) if member in variants else spec
            if specs.setdefault(spec.name.lower() if spec.name.lower() in LEARNERS else spec.name, spec) != spec:
                raise InputError(f"two models are named {spec.name!r}; rename one of the classes")
    return list(specs.values())


def _resolve(source: str, variants: Iterable[str]) -> ModelSpec:
    if source.lower() in LEARNERS:
        return ModelSpec(source.lower())
    file, _, name = source.rpartition(":")
    if not file.endswith(".py"):
        raise InputError(
            f"unknown model {source!r}; choose from {', '.join([*LEARNERS, *SUITES, *variants])}, or give FILE.py:Class"
        )
    if name.lower() in MODELS:
        raise InputError(f"{source}: {name.lower()!r} is a built-in model; rename the class")
    spec = ModelSpec(name, read_code(Path(file).expanduser().resolve()))
    spec.learner()
    return spec


def _own_class(spec: ModelSpec) -> type[Model] | type[Learner]:
    found = getattr(module_of(spec.code), spec.class_name, None)
    if not (isinstance(found, type) and issubclass(found, Model | Learner)):
        raise InputError(f"{spec.path}: no subclass of tune_hmc.Model named {spec.class_name!r}, and no such Learner")
    if missing := sorted(getattr(found, "__abstractmethods__", ())):
        raise InputError(f"{spec.path}: {spec.class_name} lacks the method `{missing[0]}`")
    return found
