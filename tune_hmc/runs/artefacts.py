"""The files that jobs leave in a run folder: predictors, and trials' scores for the rows that they held out.

An artefact is a folder. Its name ends in a hash of its content, so it never changes once it is written.
"""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from tune_hmc.runs.entries import NO_TRIAL, Key
from tune_hmc.support.storing import PARTIAL, Files, checksum, checksums, setting_path, write_file

ARTEFACTS = "artefacts"
INDEX = "artefact.json"
VALIDATION = "validation.safetensors"
# Any other file in one of these folders is the user's.
_OWN_NAME = re.compile(rf"(artefact|predictor)\.json|(validation|weights(-\d+)?)\.safetensors|{re.escape(PARTIAL)}.*")


def as_artefact(key: Key, files: Files) -> tuple[str, Files]:
    """Its folder, relative to the run's, and its files with their index."""
    index = json.dumps({"trial": key.trial, "seed": key.seed, "sha256": checksums(files)}).encode()
    trial = "" if key.trial == NO_TRIAL else f"trial-{key.trial}-"
    seed = "" if key.seed is None else f"seed-{key.seed}-"
    folder = ARTEFACTS / setting_path(key.dataset, key.model) / f"{trial}{seed}{_short_hash(index)}"
    return folder.as_posix(), files | {INDEX: index}


def read_artefact(artefact: str, folder: Path) -> Files | None:
    """From its own folder or from a copy. None if any file is missing, damaged or another artefact's."""
    with suppress(OSError):
        return checked_files(artefact, lambda name: (folder / name).read_bytes())
    return None


def checked_files(artefact: str, read: Callable[[str], bytes | None]) -> Files | None:
    index = read(INDEX) or b""
    if not artefact.endswith(_short_hash(index)):
        return None
    saved = json.loads(index)["sha256"]
    files = {name: read(name) or b"" for name in saved}
    return files | {INDEX: index} if checksums(files) == saved else None


def is_copy(folder: Path, artefact: str) -> bool:
    """Whether this folder was copied from that artefact. It may have been damaged since."""
    return (folder / INDEX).is_file() and artefact.endswith(_short_hash((folder / INDEX).read_bytes()))


def write_artefact(folder: Path, files: Files) -> None:
    """The index comes last, so that a folder which has it is whole."""
    for name in sorted(files, key=lambda name: name == INDEX):
        write_file(folder / name, files[name])
    for path in own_files(folder):
        if path.name not in files:
            path.unlink()


def delete_artefact(folder: Path) -> None:
    for path in own_files(folder):
        path.unlink(missing_ok=True)
    with suppress(OSError):  # the user keeps something there
        folder.rmdir()


def own_files(folder: Path) -> list[Path]:
    return [path for path in folder.glob("*") if is_own_name(path.name) and path.is_file()]


def is_own_name(name: str) -> bool:
    return bool(_OWN_NAME.fullmatch(name))


def _short_hash(content: bytes) -> str:
    return checksum(content)[:12]
