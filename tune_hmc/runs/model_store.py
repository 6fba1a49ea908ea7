"""Trained models in a run folder: the one that a setting keeps, and those that wait for its ensemble."""

import os
import shutil
from pathlib import Path
from urllib.parse import quote

from tune_hmc.errors import InputError
from tune_hmc.runs.record import read_history, writing

Files = dict[str, bytes]


class ModelStore:
    def __init__(self, run: Path, dataset: str, model: str) -> None:
        self._run = run
        place = Path(*(quote(name, safe=" ").replace("..", "%2E%2E") for name in (dataset, model)))
        self.kept = run / "models" / place
        self._waiting = run / ".ensemble-members" / place

    def keep(self, files: Files) -> None:
        self._write(self.kept, files)

    def add_member(self, seed: int, files: Files) -> None:
        self._write(self._waiting / str(seed), files)

    def members(self) -> list[Files]:
        folders = [self.kept, *sorted(self._waiting.glob("[0-9]*"))]
        return [{path.name: path.read_bytes() for path in folder.iterdir()} for folder in folders if folder.is_dir()]

    def drop_members(self) -> None:
        shutil.rmtree(self._waiting, ignore_errors=True)

    def _write(self, folder: Path, files: Files) -> None:
        """Whole or not at all."""
        partial = self._run / ".partial-model"
        with writing(self._run):
            partial.mkdir(exist_ok=True)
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


def find_saved_model(run: Path, dataset: str | None, model: str | None) -> Path:
    """The kept model of the named setting; without a model's name, the one that is best on validation."""
    kept = {key: setting for key, setting in read_history(run).settings.items() if ModelStore(run, *key).kept.is_dir()}
    if not kept:
        raise InputError(f"{run}: no saved model; that takes a final run, in a search without --no-save-models")
    for position, (flag, wanted) in enumerate([("--dataset", dataset), ("--model", model)]):
        names = list(dict.fromkeys(key[position] for key in kept))
        kept = {key: setting for key, setting in kept.items() if not wanted or key[position].lower() == wanted.lower()}
        is_open = len({key[position] for key in kept}) > 1
        if not kept or (is_open and (flag == "--dataset" or not any(setting.winner for setting in kept.values()))):
            raise InputError(f"{run}: choose with {flag} among {', '.join(names)}")
    best = max(kept, key=lambda key: ((winner := kept[key].winner) and winner.valid_map) or 0.0)
    return ModelStore(run, *best).kept
