"""The files that jobs leave in a run folder: predictors, and the validation scores of the best trials.

An artefact is a folder. Its name ends in a hash of its content, so it never changes once it is written. The record
says which artefacts a run has; any other folder there is left over, and is deleted.
"""

import hashlib
import json
import os
import shutil
from pathlib import Path
from urllib.parse import quote

from tune_hmc.files import short_name
from tune_hmc.runs.entries import NO_TRIAL, Key
from tune_hmc.runs.folder import writing

Files = dict[str, bytes]
ARTEFACTS, INDEX, VALIDATION = "artefacts", "artefact.json", "validation.safetensors"


def setting_path(dataset: str, model: str) -> Path:
    """Any two names, as folder names that a file system takes."""
    return Path(*(short_name(quote(name, safe=" ").replace("..", "%2E%2E")) for name in (dataset, model)))


def write_artefact(run: Path, key: Key, files: Files) -> str:
    """Gives its folder, relative to the run's."""
    index = json.dumps({"trial": key.trial, "seed": key.seed, "sha256": _checksums(files)}).encode()
    trial = "" if key.trial == NO_TRIAL else f"trial-{key.trial}-"
    seed = "" if key.seed is None else f"seed-{key.seed}-"
    folder = ARTEFACTS / setting_path(key.dataset, key.model) / f"{trial}{seed}{_short_hash(index)}"
    write_folder(run, run / folder, files | {INDEX: index})
    return folder.as_posix()


def write_folder(run: Path, folder: Path, files: Files) -> None:
    """Whole or not at all."""
    partial = run / ".partial-artefact"
    with writing(run):
        shutil.rmtree(partial, ignore_errors=True)  # of a driver that was killed
        partial.mkdir()
        try:
            for name, content in files.items():
                with (partial / name).open("wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
            folder.parent.mkdir(parents=True, exist_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            partial.rename(folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)


def read_files(folder: Path) -> Files | None:
    """All but the index. None if any is missing or damaged."""
    try:
        checksums = json.loads((folder / INDEX).read_bytes())["sha256"]
        files = {name: (folder / name).read_bytes() for name in checksums}
    except (OSError, ValueError, LookupError, TypeError):
        return None
    return files if _checksums(files) == checksums else None


def is_copy(folder: Path, artefact: str) -> bool:
    """Whether this folder was copied from that artefact. It may have been damaged since."""
    return (folder / INDEX).is_file() and artefact.endswith(_short_hash((folder / INDEX).read_bytes()))


def _checksums(files: Files) -> dict[str, str]:
    return {name: hashlib.sha256(content).hexdigest() for name, content in sorted(files.items())}


def _short_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]
