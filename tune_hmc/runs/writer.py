"""Writing to a run: only the driver does, with one transaction per finished job."""

import json
import shutil
import sqlite3
import threading
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tune_hmc.runs import migration, record_file, shipping
from tune_hmc.runs.artefacts import ARTEFACTS, INDEX, Files, is_copy, read_files, write_artefact, write_folder
from tune_hmc.runs.entries import DatasetEntry, JobEntry, Key, SeedMeanEntry, SettingEntry
from tune_hmc.runs.folder import writing


class RecordWriter:
    """Keeps the file, the artefacts and `record` in step. Hold the folder's `exclusive` lock."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.n_writes = 0
        """By this a watcher tells that something has changed."""
        self.deleting = threading.Lock()
        """No artefact's folder is deleted while a watcher holds this."""
        self._forgotten: list[str] = []
        with record_file.explaining_damage(folder), writing(folder):
            self._connection = record_file.connect(folder)
            self._migrate()
        self.reload()
        self._delete_leftovers()

    def close(self) -> None:
        self._connection.close()

    def reload(self) -> None:
        """`declare` and `forget_failures` change only the file. Call this after them."""
        self.record = record_file.read_record(self.folder)

    def declare(
        self, datasets: Iterable[DatasetEntry] = (), settings: Iterable[SettingEntry] = (), **meta: Any
    ) -> None:
        update = "ON CONFLICT DO UPDATE SET body = excluded.body"
        with self._transaction() as database:
            database.executemany(
                f"INSERT INTO meta VALUES (?, ?) {update}", [(key, json.dumps(value)) for key, value in meta.items()]
            )
            database.executemany(
                f"INSERT INTO datasets VALUES (?, ?) {update}",
                [(entry.name, entry.model_dump_json()) for entry in datasets],
            )
            database.executemany(
                f"INSERT INTO settings VALUES (?, ?, ?) {update}",
                [(entry.dataset, entry.model, entry.model_dump_json()) for entry in settings],
            )

    def forget_failures(self, settings: Iterable[tuple[str, str]]) -> None:
        with self._transaction() as database:
            database.executemany("DELETE FROM jobs WHERE failed AND dataset = ? AND model = ?", settings)

    def add(self, job: JobEntry, files: Files | None = None) -> None:
        """The files come first, so that the record never names what is not there.

        A job that was done again replaces the first, with its artefact.
        """
        folder = write_artefact(self.folder, job.key, files) if files else None
        replaced = None if isinstance(job, SeedMeanEntry) else self.record.artefacts.get(job.key)
        kind = next(kind for kind, entry in record_file.KINDS.items() if isinstance(job, entry))
        row = job.dataset, job.model, kind, job.trial, job.key.seed or 0, job.error is not None, job.model_dump_json()
        with self._transaction() as database:
            database.execute("INSERT OR REPLACE INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?)", row)
            if replaced:
                self._unlist(job.key)
            if folder:
                database.execute("INSERT INTO artefacts VALUES (?, ?, ?, ?, ?)", (*job.key, folder))
                self.record.artefacts[job.key] = folder
        self.record.add(job)
        self._delete_forgotten()

    def read(self, key: Key) -> Files | None:
        """None if the run has no such artefact, or if it is damaged."""
        return read_files(self.folder / self.record.artefacts[key]) if key in self.record.artefacts else None

    def forget_artefacts(self, keys: Collection[Key]) -> None:
        if keys:
            with self._transaction():
                for key in keys:
                    self._unlist(key)
            self._delete_forgotten()

    def check_artefacts(self) -> None:
        """Mend a damaged one from its copy under models/, or else forget it, so that its job can be done again."""
        lost = []
        for key in [key for key in self.record.artefacts if not self.read(key)]:
            if self.has_copy(key) and (files := read_files(shipping.copy_folder(self.folder, key))):
                write_artefact(self.folder, key, files)
            else:
                lost.append(key)
        self.forget_artefacts(lost)

    def has_copy(self, key: Key) -> bool:
        return is_copy(shipping.copy_folder(self.folder, key), self.record.artefacts[key])

    def update_copy(self, dataset: str, model: str) -> None:
        """Copy the predictor that the record serves for this model into models/, where users find it."""
        served = shipping.predictor_of(self.record, dataset, model)
        if not (served and served.is_saved):
            return
        copy = shipping.copy_folder(self.folder, served.key)
        if not (self.has_copy(served.key) and read_files(copy)) and (files := self.read(served.key)):
            index = (self.folder / self.record.artefacts[served.key] / INDEX).read_bytes()
            write_folder(self.folder, copy, files | {INDEX: index})

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with writing(self.folder), self._connection as database:
            yield database
        self.n_writes += 1

    def _unlist(self, key: Key) -> None:
        self._forgotten.append(self.record.artefacts.pop(key))
        self._connection.execute("DELETE FROM artefacts WHERE folder = ?", (self._forgotten[-1],))

    def _delete_forgotten(self) -> None:
        if self._forgotten and self.deleting.acquire(blocking=False):  # else a later write does it
            for folder in set(self._forgotten) - set(self.record.artefacts.values()):
                shutil.rmtree(self.folder / folder, ignore_errors=True)
            self._forgotten.clear()
            self.deleting.release()

    def _migrate(self) -> None:
        """Old artefacts are copied before the file changes, so that a kill at any moment loses nothing."""
        version = record_file.format_version(self._connection, self.folder)
        is_old = 0 < version < record_file.FORMAT_VERSION
        rows = []
        for key, folder in record_file.read_record(self.folder).artefacts.items() if is_old else ():
            if files := migration.old_files(self.folder / folder):
                rows.append((*key, write_artefact(self.folder, key, files)))
        with self._connection as database:
            record_file.upgrade(database, version)
            database.executemany("INSERT INTO artefacts VALUES (?, ?, ?, ?, ?)", rows)

    def _delete_leftovers(self) -> None:
        """Of a driver that was killed, or of an earlier format."""
        listed = {self.folder / folder for folder in self.record.artefacts.values()}
        for folder in {*self.folder.glob(f"{ARTEFACTS}/*/*/*"), self.folder / migration.WAITING_SEEDS} - listed:
            shutil.rmtree(folder, ignore_errors=True)
