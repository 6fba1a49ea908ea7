"""How a user names a dataset: a catalogue name, a suite, a path, or the content of a dataset file."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, Field, ValidationError

from tune_hmc.errors import InputError, explain
from tune_hmc.files import read_yaml
from tune_hmc.readers import catalogue
from tune_hmc.readers.builtin import BUILT_IN
from tune_hmc.readers.table_options import TableOptions

_SPLIT_FILE = re.compile(r"(?:^|[._-])(train|valid|test)(?:valid|ation)?\.arff$", re.IGNORECASE)


class DatasetSpec(TableOptions):
    """The keys of a dataset file. Without `train`, `name` is a benchmark or a built-in dataset."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    name: str
    train: Path | None = None
    valid: Path | None = None
    test: Path | None = None
    label_columns: list[str] = []
    ignore_columns: list[str] = []
    number_columns: list[str] = []
    category_columns: list[str] = []
    text_columns: list[str] = []
    text_features: Literal["tfidf", "sentence"] = "tfidf"
    sentence_model: str = "sentence-transformers/all-MiniLM-L6-v2"
    decimal: Literal[".", ","] | None = None
    split_seed: int = Field(default=0, ge=0)
    test_spares_labels: bool = False
    """Draw the test split as runs of format 1 did: it never takes a label's last row, which flatters a model."""

    @property
    def paths(self) -> dict[str, Path]:
        given = {"train": self.train, "valid": self.valid, "test": self.test}
        return {split: path for split, path in given.items() if path}

    @property
    def source(self) -> str | dict[str, Any]:
        """What `resolve` turns into this spec again, in any working directory."""
        return self.model_dump(mode="json", exclude_defaults=True) if self.train else self.name


def resolve(sources: Iterable[str | Path | dict[str, Any]], **options: Any) -> list[DatasetSpec]:
    """One spec per dataset. `options` are keys of a dataset file, and apply to every dataset given by path."""
    options = _anchored({key: value for key, value in options.items() if value is not None}, Path.cwd())
    specs: dict[str, DatasetSpec] = {}
    for source in sources:
        for spec in _resolve(source, options):
            if specs.setdefault(spec.name, spec) != spec:
                raise InputError(f"two datasets are named {spec.name!r}; give one a dataset file with another `name`")
    return list(specs.values())


def _resolve(source: str | Path | dict[str, Any], options: dict[str, Any]) -> list[DatasetSpec]:
    if isinstance(source, dict):
        return [_spec("dataset", _anchored(source, Path.cwd()) | options)]
    if isinstance(source, str):
        name = source.lower()
        if name in catalogue.suites() or name in catalogue.files() or name in BUILT_IN:
            return [DatasetSpec(name=member) for member in catalogue.suites().get(name, [name])]
    path = Path(source).expanduser().resolve()
    if not path.exists():
        known = ", ".join([*catalogue.suites(), *BUILT_IN, *catalogue.files()])
        raise InputError(f"{source}: no such file or folder, and not a known dataset ({known})")
    path = path / "dataset.yaml" if (path / "dataset.yaml").is_file() else path
    if path.is_dir():
        keys: dict[str, Any] = {"name": path.name, **_split_files(path)}
    elif path.suffix.lower() in (".yaml", ".yml"):
        keys = {"name": path.parent.name if path.stem == "dataset" else path.stem}
        keys |= _anchored(read_yaml(path), path.parent)
    else:
        keys = {"name": path.stem, "train": path}
    spec = _spec(source, keys | options)
    if not spec.train:
        raise InputError(f"{source}: `train` must name the file with the rows")
    return [spec]


def _spec(place: object, keys: dict[str, Any]) -> DatasetSpec:
    try:
        return DatasetSpec.model_validate(keys)
    except ValidationError as error:
        raise explain(error, place) from error


def _anchored(keys: dict[str, Any], folder: Path) -> dict[str, Any]:
    paths = ("train", "valid", "test", "taxonomy")
    return keys | {key: (folder / Path(str(keys[key])).expanduser()).resolve() for key in paths if keys.get(key)}


def _split_files(folder: Path) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        if (match := _SPLIT_FILE.search(path.name)) and found.setdefault(match[1].lower(), path) != path:
            raise InputError(
                f"{folder}: both {found[match[1].lower()].name} and {path.name}; keep one dataset per folder"
            )
    if "train" not in found:
        raise InputError(f"{folder}: neither a *.train.arff file nor a dataset.yaml in this folder")
    return found
