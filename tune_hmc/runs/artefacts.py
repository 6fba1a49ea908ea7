"""The files that jobs leave in a run folder: final runs' predictors, and search trials' validation scores."""

import hashlib
import json
import os
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from tune_hmc.files import short_name
from tune_hmc.runs.entries import ENSEMBLE
from tune_hmc.runs.folder import writing
from tune_hmc.runs.record import SettingRecord

Files = dict[str, bytes]
INDEX, VALIDATION = "artefact.json", "validation.safetensors"
BLENDED_SEEDS = 3  # whose predictors are kept for a dataset's ensemble
MAX_KEPT_SCORES = 2**25  # of a trial's validation rows × labels


class Key(NamedTuple):
    trial: int
    seed: int | None = None
    """Of a final run with that trial's configuration. None is the search trial itself."""


class Artefacts:
    """Of one setting. Each is a folder, whose index has its key and its files' checksums."""

    def __init__(self, run: Path, setting: SettingRecord) -> None:
        self._run, self._setting = run, setting
        self.place = _place(setting.entry.dataset, setting.entry.model)
        self.served = run / "models" / self.place
        """The one that is meant for users: the predictor of the winner's first seed."""
        self._others = run / "artefacts" / self.place

    def write(self, key: Key, files: Files, *, serve: bool = False) -> None:
        write_files(self._run, self.served if serve else self._folder(key), key, files)

    def read(self, key: Key) -> Files | None:
        return read_files(self.served if self.key_of(self.served) == key else self._folder(key))

    def keep_only(self, keys: Collection[Key]) -> None:
        """The served one stays until it is replaced."""
        for folder in set(self._others.glob("*")) - set(map(self._folder, keys)):
            shutil.rmtree(folder, ignore_errors=True)

    def key_of(self, folder: Path) -> Key | None:
        try:
            if not (folder / INDEX).exists():
                return self._format_1_key(folder)
            index = json.loads((folder / INDEX).read_bytes())
            return Key(index["trial"], index["seed"])
        except (OSError, ValueError, LookupError, TypeError):
            return None

    def _format_1_key(self, folder: Path) -> Key | None:
        """It had no index, but a predictor's hyperparameters tell its trial."""
        manifest, setting = json.loads((folder / "predictor.json").read_bytes()), self._setting
        for trial in reversed(setting.finals):
            configuration = setting.final_configuration(setting.trials.get(trial))
            if len(setting.finals) == 1 or configuration.items() <= manifest["hyperparameters"].items():
                return Key(trial, manifest["seed"])
        return None

    def _folder(self, key: Key) -> Path:
        return self._others / (f"trial-{key.trial}" + ("" if key.seed is None else f"-seed-{key.seed}"))


def blend_folder(run: Path, dataset: str) -> Path:
    return run / "models" / _place(dataset, ENSEMBLE)


def _place(*names: str) -> Path:
    return Path(*(short_name(quote(name, safe=" ").replace("..", "%2E%2E")) for name in names))


def write_files(run: Path, folder: Path, key: Key, files: Files) -> None:
    """Whole or not at all."""
    partial = run / ".partial-artefact"
    with writing(run):
        shutil.rmtree(partial, ignore_errors=True)  # of a driver that was killed
        partial.mkdir()
        try:
            for name, content in (files | {INDEX: index_of(key, files)}).items():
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
    """None if they are missing or damaged."""
    try:
        checksums = json.loads((folder / INDEX).read_bytes())["sha256"]
        files = {name: (folder / name).read_bytes() for name in checksums}
    except (OSError, ValueError, LookupError, TypeError):
        return None
    return files if _checksums(files) == checksums else None


def index_of(key: Key, files: Files) -> bytes:
    return json.dumps(key._asdict() | {"sha256": _checksums(files)}).encode()


def _checksums(files: Files) -> dict[str, str]:
    return {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
