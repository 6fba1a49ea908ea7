"""How a user names a dataset: a catalogue name, a suite, a path, or the content of a dataset file."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, NamedTuple

import pandas as pd
from pydantic import ConfigDict, Field, ValidationError, field_validator, model_validator

from tune_hmc.data.dataset import Kind, Schema, Split
from tune_hmc.data.taxonomy import Taxonomy
from tune_hmc.readers import old_splits
from tune_hmc.readers.benchmarks import catalogue
from tune_hmc.readers.benchmarks.builtin import BUILT_IN
from tune_hmc.readers.formats import parquet
from tune_hmc.readers.table_options import TableOptions
from tune_hmc.readers.taxonomies.graph import Graph
from tune_hmc.support.errors import InputError, explain
from tune_hmc.support.files import read_yaml, unpacked
from tune_hmc.support.storing import checksum, write_file

_SPLIT = r"(?P<train>train(?:valid)?|trn)|(?P<valid>valid(?:ation)?|val|dev)|(?P<test>test|tst)"
_SHARD = r"-\d+-of-\d+"  # as Hugging Face numbers the files of one split
_SPLIT_FILE = re.compile(rf"(?i)(?:^|[._-])(?:{_SPLIT})(?:[._-]x|{_SHARD}\S*)?\.\w+(?:\.(?:gz|bz2|xz|zip))?$")
FRAME_NAME = "data"
FILE_KEYS = ("train", "valid", "test", "taxonomy", "label_names", "rename_labels")
_LABEL_MATRIX = re.compile(r"(?i)(?<![a-z])y(?![a-z]).*\.npz$")


class DatasetSpec(TableOptions):
    """The keys of a dataset file. Without `train`, `name` is a benchmark or a built-in dataset."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    name: str
    train: Path | None = None
    valid: Path | None = None
    test: Path | None = None
    added: list[tuple[Path, str | None]] = []
    """Further files of training rows, each with its encoding. `refit --add` gives them."""
    label_columns: list[str] = []
    text_features: Literal["tfidf", "sentence", "both"] = "tfidf"
    sentence_model: str = "sentence-transformers/all-MiniLM-L6-v2"
    sentence_prompt: str | None = None
    split_seed: int = Field(default=0, ge=0)
    as_format: Literal[1, 2, 3, 4] | None = None
    """Split the rows as a run of this record format did, and add no labels or names to those that it had."""

    @model_validator(mode="before")
    @classmethod
    def _as_of_today(cls, keys: dict[str, Any]) -> dict[str, Any]:
        return old_splits.with_one_key(keys)

    @field_validator("label_column", mode="before")
    @classmethod
    def _levels(cls, names: Any) -> Any:
        return ",".join(map(str, names)) if isinstance(names, list | tuple) else names

    @property
    def declared_kinds(self) -> dict[str, Kind]:
        listed: dict[Kind, list[str]] = {
            "number": self.number_columns,
            "category": self.category_columns,
            "text": self.text_columns,
        }
        return {name: kind for kind, names in listed.items() for name in names}

    @property
    def paths(self) -> dict[str, Path]:
        given = {"train": self.train, "valid": self.valid, "test": self.test}
        return {split: path for split, path in given.items() if path}

    @property
    def source(self) -> str | dict[str, Any]:
        """What `resolve` turns into this spec again, in any working directory."""
        return self.model_dump(mode="json", exclude_defaults=True) if self.train or self.split_seed else self.name


class Read(NamedTuple):
    """What a spec's files hold."""

    taxonomy: Taxonomy
    schema: Schema
    splits: dict[str, Split]
    keys: dict[str, pd.DataFrame]
    """By split: each row's `id` and `group`, where there are any."""
    graph: Graph | None = None
    """All that the taxonomy's file has, in the rows' spelling."""


class Known(NamedTuple):
    """Of a predictor, like whose training rows further ones are to be read."""

    schema: Schema
    taxonomy: Taxonomy


def resolve(sources: Iterable[str | Path | dict[str, Any]], **options: Any) -> list[DatasetSpec]:
    """One spec per dataset. `options` are keys of a dataset file, and apply to every dataset given by path.

    A benchmark or a built-in dataset takes only `split_seed`. Other options are an error unless a path takes them.
    """
    options = _anchored({key: value for key, value in options.items() if value is not None}, Path.cwd())
    specs: dict[str, DatasetSpec] = {}
    for source in sources:
        for spec in _resolve(source, options):
            if specs.setdefault(spec.name, spec) != spec:
                raise InputError(f"two datasets are named {spec.name!r}; give one a dataset file with another `name`")
    if options and not any(spec.train for spec in specs.values()):
        for name in specs:
            _named(name, options)
    return list(specs.values())


def is_own(source: Any) -> bool:
    """Whether it is a user's data, and not a benchmark, a suite or a built-in dataset."""
    if isinstance(source, dict):
        return "train" in source
    return not (isinstance(source, str) and source.lower() in (*catalogue.suites(), *catalogue.files(), *BUILT_IN))


def _named(name: str, keys: dict[str, Any]) -> DatasetSpec:
    """A benchmark or a built-in dataset, which is read in one way only."""
    spec = _spec(name, keys | {"name": name})
    is_drawn = name in BUILT_IN or all(file.split != "valid" for file in catalogue.files()[name])
    allowed = {"name", "split_seed"} if is_drawn else {"name"}
    if unused := sorted(spec.model_dump(exclude_defaults=True).keys() - allowed):
        raise InputError(
            f"{name} has its own columns, labels and splits, so `{unused[0]}` would have no effect. Leave it out, or "
            "name the dataset's files by their path"
        )
    return spec


def _resolve(source: str | Path | dict[str, Any], options: dict[str, Any]) -> list[DatasetSpec]:
    seed = {"split_seed": options["split_seed"]} if "split_seed" in options else {}
    if isinstance(source, dict):
        keys = _anchored(source, Path.cwd())
        if keys.get("train"):
            return [_spec("dataset", {"name": unpacked(keys["train"]).stem} | keys | options)]
        if str(keys.get("name")).lower() not in (*catalogue.files(), *BUILT_IN):
            raise InputError(f"{keys.get('name', 'dataset')}: `train` must name the file with the rows")
        return [_named(keys["name"].lower(), keys | seed)]
    if not is_own(source):
        return [_named(member, seed) for member in catalogue.suites().get(str(source).lower(), [str(source).lower()])]
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"a dataset is a name, a path, a DataFrame or a dict of keys, and not a {type(source).__name__}"
        )
    path = Path(source).expanduser().resolve()
    if not path.exists():
        known = ", ".join([*catalogue.suites(), *BUILT_IN, *catalogue.files()])
        raise InputError(f"{source}: no such file or folder, and not a known dataset ({known})")
    path = path / "dataset.yaml" if (path / "dataset.yaml").is_file() else path
    if path.is_dir():
        keys = {"name": path.name, **_split_files(path)}
    elif path.suffix.lower() in (".yaml", ".yml"):
        keys = {"name": path.parent.name if path.stem == "dataset" else path.stem}
        keys |= _anchored(read_yaml(path), path.parent)
    else:
        keys = {"name": unpacked(path).stem, "train": path}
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
    return keys | {key: (folder / Path(str(keys[key])).expanduser()).resolve() for key in FILE_KEYS if keys.get(key)}


def _split_files(folder: Path) -> dict[str, Path]:
    """ARFF files come first, as their tools leave others beside them."""
    found: dict[str, Path] = {}
    if not any(map(_SPLIT_FILE.search, (path.name for path in folder.iterdir()))) and (folder / "data").is_dir():
        return _split_files(folder / "data")  # as in a Hugging Face repository
    paths = [
        path
        for path in sorted(folder.iterdir())
        if not path.name.startswith(".") and not _LABEL_MATRIX.search(path.name)
    ]
    for path in [path for path in paths if ".arff" in path.name.lower()] or paths:
        split = (
            "train" if path.name.lower() == "x.npz" else (match := _SPLIT_FILE.search(path.name)) and match.lastgroup
        )
        path = path.with_name(re.sub(r"-\d+(-of-\d+)[^.]*", r"-*\1*", path.name))
        if split and found.setdefault(split, path) != path:
            raise InputError(f"{folder}: both {found[split].name} and {path.name}; keep one dataset per folder")
    if "train" not in found:
        raise InputError(f"{folder}: no dataset.yaml in this folder, and no file such as train.csv or x.train.arff")
    return found


def as_file(rows: Any, folder: Path) -> Any:
    """A DataFrame is kept in this folder, and is then read like any other file. Anything else is given back.

    It may also stand for a split among the keys of a dataset file.
    """
    if isinstance(rows, dict):
        return (
            {"name": FRAME_NAME} | {key: as_file(value, folder) for key, value in rows.items()}
            if has_frame(rows)
            else rows
        )
    if not has_frame(rows):
        return rows
    content = parquet.as_bytes(rows)
    path = (folder / "data" / checksum(content)[:16] / f"{FRAME_NAME}.parquet").resolve()
    write_file(path, content)
    return path


def has_frame(source: Any) -> bool:
    return any(isinstance(each, pd.DataFrame) for each in (source.values() if isinstance(source, dict) else [source]))
