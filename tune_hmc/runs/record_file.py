"""The record on disk: one SQLite file, whose rows are JSON."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from tune_hmc.errors import InputError, first_line
from tune_hmc.runs import migration
from tune_hmc.runs.entries import (
    DatasetEntry,
    EnsembleEntry,
    FinalEntry,
    JobEntry,
    Key,
    SeedMeanEntry,
    SettingEntry,
    TrialEntry,
)
from tune_hmc.runs.record import Record, SettingRecord

FORMAT_VERSION = 3
FILE_NAME = "record.sqlite"
KINDS: dict[str, type[JobEntry]] = {
    "trial": TrialEntry,
    "final": FinalEntry,
    "seed mean": SeedMeanEntry,
    "ensemble": EnsembleEntry,
}
_TABLES = [
    "meta (key TEXT PRIMARY KEY, body TEXT NOT NULL)",
    "datasets (name TEXT PRIMARY KEY, body TEXT NOT NULL)",
    "settings (dataset TEXT, model TEXT, body TEXT NOT NULL, PRIMARY KEY (dataset, model))",
    """jobs (dataset TEXT, model TEXT, kind TEXT, trial INTEGER, seed INTEGER, failed INTEGER NOT NULL,
             body TEXT NOT NULL, PRIMARY KEY (dataset, model, kind, trial, seed))""",
    "artefacts (dataset TEXT, model TEXT, trial INTEGER, seed INTEGER, folder TEXT PRIMARY KEY)",
]


def has_record(folder: Path) -> bool:
    return (folder / FILE_NAME).is_file()


def read_record(folder: Path) -> Record:
    """A consistent view, also while a search is writing. An earlier format is migrated in memory alone."""
    with snapshot(folder) as copy:
        version = format_version(copy, folder)
        upgrade(copy, version)
        record = parse(copy)
        if version < FORMAT_VERSION:
            record.artefacts = migration.find_artefacts(folder, record)
        return record


def record_so_far(folder: Path | None) -> Record:
    """An empty one where no run has begun."""
    return read_record(folder) if folder and has_record(folder) else Record()


@contextmanager
def snapshot(folder: Path) -> Iterator[sqlite3.Connection]:
    """A copy of the file in memory, as it was between two transactions."""
    if not folder.exists():
        raise InputError(f"{folder}: no such folder")
    if not has_record(folder):
        raise InputError(f"{folder}: not a run folder, since it has no {FILE_NAME}")
    with explaining_damage(folder), closing(sqlite3.connect(":memory:")) as copy:
        # Not read-only: after a kill, whoever comes first must roll the journal back.
        with closing(connect(folder)) as file:
            file.backup(copy)
        yield copy


@contextmanager
def explaining_damage(folder: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (sqlite3.DatabaseError, ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"{folder / FILE_NAME} cannot be read: {first_line(error)}. If it is a copy, copy it again; else start a "
            "new run with --out. The predictors under models/ load without it."
        ) from error


def connect(folder: Path) -> sqlite3.Connection:
    # SQLite's default journal, unlike WAL, also works on network file systems and in read-only folders.
    return sqlite3.connect(folder / FILE_NAME, timeout=120)


def format_version(database: sqlite3.Connection, place: object) -> int:
    """0 for an empty file."""
    version: int = database.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT_VERSION:
        raise InputError(f"{place}: written by a later tune_hmc, in format {version}; upgrade to open it")
    return version


def upgrade(database: sqlite3.Connection, version: int) -> None:
    """Bring the tables of an empty or earlier file to today's format. The caller commits."""
    if version == FORMAT_VERSION:
        return
    database.execute("BEGIN")
    for table in _TABLES:
        database.execute(f"CREATE TABLE IF NOT EXISTS {table}")
    if version:
        migration.migrate_tables(database, version)
    database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def parse(database: sqlite3.Connection) -> Record:
    def rows(columns: str, table: str) -> sqlite3.Cursor:
        return database.execute(f"SELECT {columns} FROM {table} ORDER BY rowid")

    settings = (SettingEntry.model_validate_json(body) for (body,) in rows("body", "settings"))
    record = Record(
        datasets={name: DatasetEntry.model_validate_json(body) for name, body in rows("*", "datasets")},
        settings={(entry.dataset, entry.model): SettingRecord(entry) for entry in settings},
        meta={key: json.loads(body) for key, body in rows("*", "meta")},
        artefacts={Key(*key): folder for *key, folder in rows("*", "artefacts")},
    )
    for kind, body in rows("kind, body", "jobs"):
        record.add(KINDS[kind].model_validate_json(body))
    return record
