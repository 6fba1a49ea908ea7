"""How this program stores things: whole or not at all, and with checksums.

A stored folder has an index, a JSON file whose `sha256` gives the checksum of each of its other files.
"""

import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from tune_hmc.support.errors import InputError
from tune_hmc.support.files import reading, short_name

Files = dict[str, bytes]
Json = dict[str, Any]
PARTIAL = ".partial-"
HOME = "home"
OWN_CHECKSUM = "own_sha256"
REMEDY = "Copy it again. In a run, `tune-hmc search --out RUN` makes it again."


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a file to write, which takes the place of `path` once it is whole."""
    partial = path.with_name(short_name(f"{PARTIAL}{os.getpid()}-{path.name}"))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()


def write_file(path: Path, content: bytes) -> None:
    """It also outlasts a power cut."""
    with replacing(path) as partial, partial.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def check_is_new(folder: Path) -> None:
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise InputError(f"--out {folder} already exists, and is never overwritten; choose a new folder")


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """Gives a draft beside it, which takes its name once it is whole."""
    check_is_new(folder)
    with reading(folder):
        folder.parent.mkdir(parents=True, exist_ok=True)
        draft = folder.parent / f"{PARTIAL}{uuid.uuid4().hex}"
        draft.mkdir()
    try:
        yield draft
        with reading(folder):
            draft.replace(folder)  # which fails if something has been put there meanwhile
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def write_files(folder: Path, files: Files) -> None:
    with reading(folder.parent):
        for name, content in files.items():
            write_file(folder / name, content)


def setting_path(dataset: str, model: str) -> Path:
    """Any two names, as folder names that a file system takes."""
    return Path(*(short_name(quote(name, safe=" ").replace("..", "%2E%2E")) for name in (dataset, model)))


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def checksums(files: Files) -> dict[str, str]:
    return {name: checksum(content) for name, content in sorted(files.items())}


def with_index(name: str, fields: Json, files: Files) -> Files:
    """These files, and an index of this name. It holds the `fields`, and a checksum of itself too."""
    fields = fields | {"sha256": checksums(files)}
    sealed = fields | {OWN_CHECKSUM: _checksum_of_values(fields)}
    return files | {name: json.dumps(sealed, ensure_ascii=False, separators=(",", ":")).encode()}


def parse_index(content: bytes, path: Path, newest: int, checked_since: int) -> Json:
    """`newest` is today's format. Formats before `checked_since` had no checksum of their own."""
    try:
        fields: Json = json.loads(content)
        version = fields["format_version"]
        if version > newest:
            raise InputError(f"{path}: saved by a later tune_hmc, in format {version}; upgrade")
        saved = fields.pop(OWN_CHECKSUM, None)
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged. {REMEDY}") from error
    if (saved or version >= checked_since) and saved != _checksum_of_values(fields):
        raise damaged(path)
    return fields


def check_files(files: Files, sha256: dict[str, str], folder: Path) -> None:
    for name, content in files.items():
        if name in sha256 and checksum(content) != sha256[name]:
            raise damaged(folder / name)


def damaged(path: Path) -> InputError:
    return InputError(f"{path} is damaged or was edited: its checksum is not the one that was saved. {REMEDY}")


def _checksum_of_values(fields: Json) -> str:
    """An editor may change the spaces and the line ends, but nothing else."""
    return checksum(json.dumps(fields).encode())


def with_home(fields: Json, folder: Path) -> Json:
    """Note where these fields are stored, so that `followed` can tell where their paths lead from there."""
    return fields | {HOME: str(folder.resolve())}


def followed(fields: Json, folder: Path) -> Json:
    """A folder that has been copied or moved together with its files takes those that are now beside it."""
    now = folder.resolve()
    fields = dict(fields)
    then = fields.pop(HOME, str(now))

    def follow(file: Path) -> Path:
        beside = Path(os.path.normpath(now / os.path.relpath(file, then)))
        return beside if (beside.parent if "*" in beside.name else beside).exists() else file

    return fields if then == str(now) else dict(_with_paths(fields, follow))


def paths_in(fields: Any) -> list[Path]:
    """The files that these stored fields name."""
    found: list[Path] = []

    def note(file: Path) -> Path:
        found.append(file)
        return file

    _with_paths(fields, note)
    return found


def _with_paths(value: Any, change: Callable[[Path], Path]) -> Any:
    if isinstance(value, dict):
        return {key: _with_paths(each, change) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_with_paths(each, change) for each in value]
    if not (isinstance(value, str) and (found := re.fullmatch(r"(/[^/\n]+/.+?)((?<=\.py):\w+)?", value))):
        return value
    return f"{change(Path(found[1]))}{found[2] or ''}"
