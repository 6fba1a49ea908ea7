"""Writing to a run: only the driver does. It deletes only what the record says that the run wrote."""

import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tune_hmc.runs import migrations, record_file, served
from tune_hmc.runs.artefacts import as_artefact, delete_artefact, is_copy, read_artefact, write_artefact
from tune_hmc.runs.entries import DatasetEntry, JobEntry, Key, RunEntry, SettingEntry, StopCause
from tune_hmc.runs.folder import writing
from tune_hmc.runs.record import SettingRecord
from tune_hmc.support.storing import Files, write_file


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
        self._lost: dict[Key, str] = {}
        self.reload()
        self._to_delete = set(self.record.discarded)  # a driver that was killed may have left some
        for key in list(self.record.artefacts):
            self.read(key)
        self._delete_discarded()

    def close(self) -> None:
        self._connection.close()
        self._delete_discarded()

    def reload(self) -> None:
        """`declare` and `forget_failures` change only the file. Call this after them."""
        self.record = record_file.read_record(self.folder)
        for key in self._lost:
            self.record.artefacts.pop(key, None)

    def declare(
        self, run: RunEntry | None = None, datasets: Iterable[DatasetEntry] = (), settings: Iterable[SettingEntry] = ()
    ) -> None:
        with self._transaction() as database:
            record_file.declare(database, self.folder, run, datasets, settings)

    def forget_failures(self, settings: Iterable[tuple[str, str]]) -> None:
        with self._transaction() as database:
            database.executemany("DELETE FROM jobs WHERE failed AND dataset = ? AND model = ?", settings)

    def reopen_trials(self, setting: SettingRecord, max_epochs: int) -> None:
        """Those that a lower limit of epochs has ended count as cut short, and so run again."""
        entry = setting.entry
        if max_epochs > entry.protocol.max_epochs:
            with self._transaction() as database:
                database.execute(
                    "UPDATE jobs SET body = json_set(body, '$.state', 'cut short') WHERE kind = 'trial' AND NOT failed "
                    "AND dataset = ? AND model = ? AND json_extract(body, '$.epochs') = ?",
                    (entry.dataset, entry.model, entry.protocol.max_epochs),
                )

    def add(self, job: JobEntry, files: Files | None = None) -> None:
        """The files come first, so that the record never keeps what is not there.

        A trial that was run again for its scores keeps its entry, since its study and its final runs rest on that.
        """
        folder = self._write(job.key, files) if files else None
        is_new = not (job.kind == "trial" and self.record.entry_of(job.key))
        with self._transaction() as database:
            if is_new:
                record_file.add_job(database, job)
            if folder:
                self._unlist(job.key)
                record_file.list_artefact(database, job.key, folder, is_kept=True)
                self.record.artefacts[job.key] = folder
        if is_new:
            self.record.add(job)
        self._delete_discarded()

    def read(self, key: Key) -> Files | None:
        """One that is missing or damaged leaves `record`, so that a search which needs it does its job again.

        The file lists it until then, since it may be whole in the backup, or unreadable only for a moment.
        """
        artefact = self.record.artefacts[key]
        files = read_artefact(artefact, self.folder / artefact)
        if files is None:
            self._lost[key] = self.record.artefacts.pop(key)
        return files

    def sweep(self, dataset: str, keeps: Callable[[Key], bool]) -> None:
        """Even with --no-save-models, a predictor that an earlier search has put under models/ stays served."""
        listed = {key: folder for key, folder in (self._lost | self.record.artefacts).items() if key.dataset == dataset}
        if spare := [key for key, folder in listed.items() if not (keeps(key) or self._is_served(key, folder))]:
            with self._transaction():
                for key in spare:
                    self._unlist(key)
            self._delete_discarded()

    def _is_served(self, key: Key, artefact: str) -> bool:
        """Whether this is the predictor of its model, with a copy under models/."""
        found = served.predictor_of(self.record, key.dataset, key.model)
        return bool(found and found.key == key) and is_copy(self._copy_of(key), artefact)

    def stop(self, settings: list[SettingRecord], cause: StopCause) -> None:
        """These get no further trial in this search."""
        for setting in settings:
            setting.entry.stopped_by = cause
        self.declare(settings=[setting.entry for setting in settings])

    def publish(self, dataset: str, model: str) -> None:
        """Copy the predictor that the record serves for this model into models/. Nothing else writes there."""
        setting = self.record.settings.get((dataset, model))
        copy = self._copy_of(Key(dataset, model))
        found = served.predictor_of(self.record, dataset, model)
        with writing(self.folder):
            if not (setting or found) and dataset in self.record.ensembles:  # one model alone is now best
                delete_artefact(copy)
            if not (found and (artefact := self.record.artefacts.get(found.key))):
                return
            if not read_artefact(artefact, copy) and (files := self.read(found.key)):
                write_artefact(copy, files)
            for name in (
                {setting.entry.plain_name, setting.entry.versioned_name} - {setting.entry.name} if setting else ()
            ):
                if is_copy(outdated := served.copy_folder(self.folder, dataset, name), artefact):
                    delete_artefact(outdated)

    def publish_code(self) -> None:
        """That of the superseded versions, which their predictors need. No file is overwritten."""
        for entry in (setting.entry for setting in self.record.settings.values() if setting.entry.is_superseded):
            for name, text in self.record.run.code.get(entry.class_version, {}).items():
                path = served.code_folder(self.folder, entry) / name
                if not path.exists() and path.resolve().is_relative_to(self.folder.resolve()):
                    with writing(self.folder):
                        write_file(path, text.encode())

    def _copy_of(self, key: Key) -> Path:
        setting = self.record.settings.get(key[:2])
        return served.copy_folder(self.folder, key.dataset, setting.entry.name if setting else key.model)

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
        if folder := self.record.artefacts.pop(key, None) or self._lost.pop(key, None):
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
                if old_files := migrations.artefact_files(self.folder / old_folder):
                    folder, files = as_artefact(key, old_files)
                    write_artefact(self.folder / folder, files)
                    if self.folder / old_folder != served.copy_folder(self.folder, key.dataset, key.model):
                        record_file.list_artefact(database, key, old_folder, is_kept=False)
                    record_file.list_artefact(database, key, folder, is_kept=True)
