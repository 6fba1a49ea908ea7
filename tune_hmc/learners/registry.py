"""Learners by name: the built-in ones, and a user's own as `file.py:Class`."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from tune_hmc.errors import InputError
from tune_hmc.files import read_text
from tune_hmc.learners import own_code
from tune_hmc.learners.base import Learner
from tune_hmc.learners.classic.forest import Forest
from tune_hmc.learners.classic.kernel import Kernel
from tune_hmc.learners.classic.label_tree import LabelTree
from tune_hmc.learners.classic.linear import Linear
from tune_hmc.learners.neural.learner import NeuralLearner
from tune_hmc.models.base import Model
from tune_hmc.models.registry import MODELS, PAPER_MODELS

LEARNERS: dict[str, Learner] = {name: NeuralLearner(model) for name, model in MODELS.items()}
LEARNERS |= {"linear": Linear(), "kernel": Kernel(), "forest": Forest(), "label-tree": LabelTree()}
SUITES = {"paper": list(PAPER_MODELS), "all": list(LEARNERS)}


@dataclass(frozen=True)
class ModelSpec:
    """A model as it travels to a worker: a user's own takes its source code along."""

    name: str
    path: str | None = None
    code: str = field(default="", repr=False)

    @property
    def source(self) -> str:
        """What `resolve_models` turns into this spec again."""
        return f"{self.path}:{self.name}" if self.path else self.name

    @property
    def code_digest(self) -> str | None:
        """Of the code that a user's model depends on."""
        return own_code.digest(own_code.code_behind(self.name, self.code)) if self.path else None

    def has_code(self, digest: str | None) -> bool:
        """Whether this is the model that was recorded with that digest. Earlier releases hashed the whole file."""
        return digest == self.code_digest or digest == own_code.digest(self.code)

    @property
    def parent(self) -> str | None:
        """The built-in model that a user's class derives from. It is tuned in that model's space."""
        if not self.path:
            return None
        names = {model_class: name for name, model_class in MODELS.items()}
        return next((names[base] for base in _own_class(self).__mro__ if base in names), None)

    def learner(self) -> Learner:
        return NeuralLearner(_own_class(self)) if self.path else LEARNERS[self.name]


def resolve_models(sources: Iterable[str]) -> list[ModelSpec]:
    specs: dict[str, ModelSpec] = {}
    for source in sources:
        for member in SUITES.get(source.lower(), [source]):
            spec = _resolve(member)
            if specs.setdefault(spec.name.lower() if spec.name.lower() in LEARNERS else spec.name, spec) != spec:
                raise InputError(f"two models are named {spec.name!r}; rename one of the classes")
    return list(specs.values())


def _resolve(source: str) -> ModelSpec:
    if source.lower() in LEARNERS:
        return ModelSpec(source.lower())
    file, _, name = source.rpartition(":")
    if not file.endswith(".py"):
        raise InputError(
            f"unknown model {source!r}; choose from {', '.join([*LEARNERS, *SUITES])}, or give FILE.py:Class"
        )
    if name.lower() in MODELS:
        raise InputError(f"{source}: {name.lower()!r} is a built-in model; rename the class")
    path = Path(file).expanduser().resolve()
    spec = ModelSpec(name, str(path), read_text(path))
    spec.learner()
    return spec


def _own_class(spec: ModelSpec) -> type[Model]:
    found = getattr(own_code.module_of(str(spec.path), spec.code), spec.name, None)
    if not (isinstance(found, type) and issubclass(found, Model)):
        raise InputError(f"{spec.path}: no subclass of tune_hmc.Model named {spec.name!r}")
    return found
