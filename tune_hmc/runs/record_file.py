"""The record: one SQLite file, written by the driver alone, one transaction per finished job."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from tune_hmc.errors import InputError, first_line
from tune_hmc.runs.entries import (
    DatasetEntry,
    EnsembleEntry,
    FinalEntry,
    JobEntry,
    SeedMeanEntry,
    SettingEntry,
    TrialEntry,
)
from tune_hmc.runs.folder import writing
from tune_hmc.runs.migration import migrate_models, migrate_record
from tune_hmc.runs.record import BLEND_KEY, Record, SettingRecord

FORMAT_VERSION = 2
FILE_NAME = "record.sqlite"
_KINDS: dict[str, type[JobEntry]] = {"trial": TrialEntry, "final": FinalEntry, "ensemble": SeedMeanEntry}
_SCHEMA = f"""
    BEGIN;
    CREATE TABLE meta (key TEXT PRIMARY KEY, body TEXT NOT NULL);
    CREATE TABLE datasets (name TEXT PRIMARY KEY, body TEXT NOT NULL);
    CREATE TABLE settings (dataset TEXT, model TEXT, body TEXT NOT NULL, PRIMARY KEY (dataset, model));
    CREATE TABLE jobs (
        dataset TEXT, model TEXT, kind TEXT, trial INTEGER, seed INTEGER, failed INTEGER NOT NULL,
        body TEXT NOT NULL, PRIMARY KEY (dataset, model, kind, trial, seed)
    );
    PRAGMA user_version = {FORMAT_VERSION};
    COMMIT;
"""


def has_record(folder: Path) -> bool:
    return (folder / FILE_NAME).is_file()


def read_record(folder: Path) -> Record:
    """A consistent view, also while a search is writing."""
    if not has_record(folder):
        raise InputError(f"{folder}: not a run folder, since it has no {FILE_NAME}")
    # Not read-only: after a kill, whoever comes first must roll the journal back.
    with _reading(folder), closing(_connect(folder)) as file, closing(sqlite3.connect(":memory:")) as copy:
        file.backup(copy)  # only a search may migrate the file itself
        if (version := _version(copy, folder)) == 1:
            migrate_record(copy)
        return _history(copy) if version else Record()


@contextmanager
def _reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (sqlite3.DatabaseError, ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"{folder / FILE_NAME} cannot be read: {first_line(error)}. If it is a copy, copy it again; else start a "
            "new run with --out. The predictors under models/ load without it."
        ) from error


def _history(database: sqlite3.Connection) -> Record:
    meta, datasets, settings = (
        database.execute(f"SELECT * FROM {table} ORDER BY rowid").fetchall()
        for table in ("meta", "datasets", "settings")
    )
    jobs = database.execute("SELECT dataset, model, kind, body FROM jobs ORDER BY rowid")
    history = Record(
        {name: DatasetEntry.model_validate_json(body) for name, body in datasets},
        {(dataset, model): SettingRecord(SettingEntry.model_validate_json(body)) for dataset, model, body in settings},
        {key: json.loads(body) for key, body in meta},
    )
    for dataset, model, kind, body in jobs:
        history.settings[dataset, model].add(_KINDS[kind].model_validate_json(body))
    return history


def _connect(folder: Path) -> sqlite3.Connection:
    # SQLite's default journal, unlike WAL, also works on network file systems and in read-only folders.
    return sqlite3.connect(folder / FILE_NAME, timeout=120)


def _version(connection: sqlite3.Connection, folder: Path) -> int:
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT_VERSION:
        raise InputError(f"{folder}: written by a later tune_hmc, in format {version}; upgrade to open it")
    return version


class RecordWriter:
    """The writing end. Hold the folder's `exclusive` lock."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with _reading(folder), writing(folder):
            self._connection = _connect(folder)
            if not (version := _version(self._connection, folder)):
                self._connection.executescript(_SCHEMA)
            elif version == 1:
                migrate_models(folder, read_record(folder))
                migrate_record(self._connection)

    def close(self) -> None:
        self._connection.close()

    def declare(
        self, datasets: Iterable[DatasetEntry] = (), settings: Iterable[SettingEntry] = (), **meta: Any
    ) -> None:
        update = "ON CONFLICT DO UPDATE SET body = excluded.body"
        with writing(self.folder), self._connection as database:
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

    def add(self, job: JobEntry) -> None:
        """A final run that was made again for its predictor replaces the first, whose scores may differ a little."""
        kind = next(kind for kind, entry in _KINDS.items() if isinstance(job, entry))
        row = job.dataset, job.model, kind, job.trial, getattr(job, "seed", 0), job.error is not None
        with writing(self.folder), self._connection as database:
            database.execute("INSERT OR REPLACE INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?)", (*row, job.model_dump_json()))

    def add_blend(self, blend: EnsembleEntry) -> None:
        self.declare(**{BLEND_KEY + blend.dataset: blend.model_dump(mode="json")})  # type: ignore[arg-type]

    def forget_failures(self, settings: Iterable[tuple[str, str]]) -> None:
        with writing(self.folder), self._connection as database:
            database.executemany("DELETE FROM jobs WHERE failed AND dataset = ? AND model = ?", settings)
