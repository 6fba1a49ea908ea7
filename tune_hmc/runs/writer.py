"""Writing to a run: only the driver does. It deletes only what the record says that the run wrote."""

import sqlite3
import threading
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tune_hmc import old_formats
from tune_hmc.runs import record_file, shipping
from tune_hmc.runs.artefacts import as_artefact, delete_artefact, is_copy, read_artefact, write_artefact
from tune_hmc.runs.entries import ENSEMBLE, DatasetEntry, JobEntry, Key, RunEntry, SettingEntry
from tune_hmc.runs.folder import writing
from tune_hmc.runs.record import Renaming
from tune_hmc.storing import Files, write_file


class RecordWriter:
    """Keeps the file, the artefacts and `record` in step. Hold the folder's `exclusive` lock."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.n_writes = 0
        """By this a watcher tells that something has changed."""
        self.deleting = threading.Lock()
        """No artefact is deleted while a watcher holds this."""
        with record_file.explaining_damage(folder), writing(folder):
            self._connection = record_file.connect(folder)
            self._upgrade()
        self.reload()
        self._lost: set[Key] = set()
        for key in self.record.artefacts:
            self.read(key)
        self._to_delete = set(self.record.discarded)  # a driver that was killed may have left some
        self._delete_discarded()

    def close(self) -> None:
        self._connection.close()
        self._delete_discarded()

    def reload(self) -> None:
        """`declare` and `forget_failures` change only the file. Call this after them."""
        self.record = record_file.read_record(self.folder)

    def declare(
        self, run: RunEntry | None = None, datasets: Iterable[DatasetEntry] = (), settings: Iterable[SettingEntry] = ()
    ) -> None:
        with self._transaction() as database:
            record_file.declare(database, run, datasets, settings)

    def rename(self, renaming: Renaming) -> None:
        if renaming:
            with self._transaction() as database:
                record_file.rewrite(database, self.record.renamed(renaming))
            self.reload()
            self._lost = {key for key in self.record.artefacts if not self.read(key)}

    def forget_failures(self, settings: Iterable[tuple[str, str]]) -> None:
        with self._transaction() as database:
            database.executemany("DELETE FROM jobs WHERE failed AND dataset = ? AND model = ?", settings)

    def add(self, job: JobEntry, files: Files | None = None, *, only_files: bool = False) -> None:
        """The files come first, so that the record never keeps what is not there."""
        folder = self._write(job.key, files) if files else None
        with self._transaction() as database:
            if not only_files:
                record_file.add_job(database, job)
            if folder:
                self._unlist(job.key)
                record_file.list_artefact(database, job.key, folder, is_kept=True)
                self.record.artefacts[job.key] = folder
        if not only_files:
            self.record.add(job)
        self._delete_discarded()

    def has(self, key: Key) -> bool:
        """Whether the run has this artefact, and it was whole when it was last read."""
        return key in self.record.artefacts and key not in self._lost

    def read(self, key: Key) -> Files | None:
        """None if it is missing or damaged."""
        artefact = self.record.artefacts[key]
        files = read_artefact(artefact, self.folder / artefact)
        if files is None:
            self._lost.add(key)
        return files

    def discard(self, keys: Collection[Key]) -> None:
        if keys:
            with self._transaction():
                for key in keys:
                    self._unlist(key)
            self._delete_discarded()

    def is_published(self, key: Key) -> bool:
        return is_copy(shipping.copy_folder(self.folder, key), self.record.artefacts[key])

    def publish(self, dataset: str, model: str) -> None:
        """Copy the predictor that the record serves for this model into models/. Nothing else writes there."""
        served = shipping.predictor_of(self.record, dataset, model)
        copy = shipping.copy_folder(self.folder, Key(dataset, model))
        ensemble = self.record.ensembles.get(dataset) if model == ENSEMBLE else None
        with writing(self.folder):
            if served and self.has(served.key):
                if not read_artefact(self.record.artefacts[served.key], copy) and (files := self.read(served.key)):
                    write_artefact(copy, files)
            elif (ensemble and not ensemble.members) or self._is_of_another_version(copy, Key(dataset, model)):
                delete_artefact(copy)

    def publish_code(self) -> None:
        """That of the superseded versions, which their predictors need. No file is overwritten."""
        for entry in (setting.entry for setting in self.record.settings.values() if setting.entry.is_superseded):
            for name, text in self.record.run.code.get(entry.class_version, {}).items():
                path = shipping.code_folder(self.folder, entry) / name
                if not path.exists() and path.resolve().is_relative_to(self.folder.resolve()):
                    with writing(self.folder):
                        write_file(path, text.encode())

    def _is_of_another_version(self, copy: Path, key: Key) -> bool:
        others = (other for other in self.record.artefacts_of(key.dataset) if other.model != key.model)
        return copy.is_dir() and any(self.has(each) and is_copy(copy, self.record.artefacts[each]) for each in others)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with writing(self.folder), self._connection as database:
            yield database
        self.n_writes += 1

    def _write(self, key: Key, files: Files) -> str:
        folder, files = as_artefact(key, files)
        if folder != self.record.artefacts.get(key):  # so that it is known as ours, if a kill leaves half of it
            with self._transaction() as database:
                record_file.list_artefact(database, key, folder, is_kept=False)
        with writing(self.folder):
            write_artefact(self.folder / folder, files)
        return folder

    def _unlist(self, key: Key) -> None:
        self._lost.discard(key)
        if folder := self.record.artefacts.pop(key, None):
            record_file.list_artefact(self._connection, key, folder, is_kept=False)
            self._to_delete.add(folder)

    def _delete_discarded(self) -> None:
        if self._to_delete and self.deleting.acquire(blocking=False):  # else a later write does it
            try:
                with writing(self.folder):
                    for folder in self._to_delete - set(self.record.artefacts.values()):
                        delete_artefact(self.folder / folder)
                self._to_delete.clear()
            finally:
                self.deleting.release()

    def _upgrade(self) -> None:
        """Old artefacts are copied before the file changes, so that a kill at any moment loses nothing."""
        with self._connection as database:
            if not record_file.upgrade(database, self.folder):
                return
            old_folders, _ = record_file.listed_artefacts(database)
            database.execute("DELETE FROM artefacts")
            for key, old_folder in old_folders.items():
                if old_files := old_formats.artefact_files(self.folder / old_folder):
                    folder, files = as_artefact(key, old_files)
                    write_artefact(self.folder / folder, files)
                    if self.folder / old_folder != shipping.copy_folder(self.folder, key):
                        record_file.list_artefact(database, key, old_folder, is_kept=False)
                    record_file.list_artefact(database, key, folder, is_kept=True)
