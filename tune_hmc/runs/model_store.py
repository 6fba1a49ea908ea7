"""Trained models in a run folder: the one that a setting keeps, and those that wait for its ensemble."""

import os
import shutil
from pathlib import Path
from urllib.parse import quote

from tune_hmc.runs.record import writing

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
