"""The record on disk: one SQLite file, whose rows are JSON.

`jobs` only grows: a job that is done again gets another row, and the last one counts. `artefacts` has every folder that
the run has written, also those that it no longer keeps, since only those may be deleted.
"""

import json
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from pydantic import BaseModel

from tune_hmc.runs import migrations
from tune_hmc.runs.entries import KINDS, DatasetEntry, JobEntry, Key, RunEntry, SettingEntry
from tune_hmc.runs.record import Record, SettingRecord
from tune_hmc.support.errors import InputError, first_line
from tune_hmc.support.storing import followed, with_home

FORMAT_VERSION = 5
FILE_NAME = "record.sqlite"
_TABLES = [
    "run (body TEXT NOT NULL)",
    "datasets (name TEXT PRIMARY KEY, body TEXT NOT NULL)",
    "settings (dataset TEXT, model TEXT, body TEXT NOT NULL, PRIMARY KEY (dataset, model))",
    "jobs (dataset TEXT, model TEXT, kind TEXT, failed INTEGER NOT NULL, body TEXT NOT NULL)",
    "artefacts (dataset TEXT, model TEXT, trial INTEGER, seed INTEGER, folder TEXT PRIMARY KEY, is_kept INTEGER)",
]


def has_record(folder: Path) -> bool:
    return (folder / FILE_NAME).is_file()


def read_record(folder: Path) -> Record:
    """A consistent view, also while a search is writing. An earlier format is upgraded in memory alone."""
    with snapshot(folder) as copy:
        upgrade(copy, folder)
        return parse(copy, folder)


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


def as_bytes(database: sqlite3.Connection) -> bytes:
    """Through a file, since `serialize` needs a newer SQLite than the record does."""
    with tempfile.TemporaryDirectory() as scratch:
        with closing(connect(Path(scratch))) as file:
            database.backup(file)
        return Path(scratch, FILE_NAME).read_bytes()


def from_bytes(content: bytes, place: str) -> Record:
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, FILE_NAME).write_bytes(content)
        try:
            return read_record(Path(scratch))
        except InputError as error:
            raise InputError(str(error).replace(scratch, place)) from error


@contextmanager
def explaining_damage(folder: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (sqlite3.DatabaseError, ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"{folder / FILE_NAME} cannot be read: {first_line(error)}. If the run has a backup, move this file away "
            "and give --backup; else start a new run with --out. The predictors under models/ load without it."
        ) from error


def connect(folder: Path) -> sqlite3.Connection:
    # SQLite's default journal, unlike WAL, also works on network file systems and in read-only folders.
    return sqlite3.connect(folder / FILE_NAME, timeout=120)


def declare(
    database: sqlite3.Connection,
    folder: Path,
    run: RunEntry | None = None,
    datasets: Iterable[DatasetEntry] = (),
    settings: Iterable[SettingEntry] = (),
) -> None:
    def body(entry: BaseModel) -> str:
        return json.dumps(with_home(json.loads(entry.model_dump_json()), folder), ensure_ascii=False)

    if run:
        database.execute("INSERT OR REPLACE INTO run (rowid, body) VALUES (1, ?)", [body(run)])
    update = "ON CONFLICT DO UPDATE SET body = excluded.body"
    database.executemany(f"INSERT INTO datasets VALUES (?, ?) {update}", [(each.name, body(each)) for each in datasets])
    database.executemany(
        f"INSERT INTO settings VALUES (?, ?, ?) {update}", [(each.dataset, each.model, body(each)) for each in settings]
    )


def add_job(database: sqlite3.Connection, job: JobEntry) -> None:
    row = job.dataset, job.model, job.kind, job.error is not None, job.model_dump_json()
    database.execute("INSERT INTO jobs VALUES (?, ?, ?, ?, ?)", row)


def list_artefact(database: sqlite3.Connection, key: Key, folder: str, *, is_kept: bool) -> None:
    database.execute("INSERT OR REPLACE INTO artefacts VALUES (?, ?, ?, ?, ?, ?)", (*key, folder, is_kept))


def parse(database: sqlite3.Connection, folder: Path) -> Record:
    record = Record()
    for (body,) in _rows(database, "body", "run"):
        record.run = RunEntry.model_validate(followed(json.loads(body), folder))
    for name, body in _rows(database, "*", "datasets"):
        record.datasets[name] = DatasetEntry.model_validate(followed(json.loads(body), folder))
    for dataset, model, body in _rows(database, "*", "settings"):
        record.settings[dataset, model] = SettingRecord(SettingEntry.model_validate(followed(json.loads(body), folder)))
    for kind, body in _rows(database, "kind, body", "jobs"):
        record.add(KINDS[kind].model_validate_json(body))
    record.artefacts, record.discarded = listed_artefacts(database)
    return record


def listed_artefacts(database: sqlite3.Connection) -> tuple[dict[Key, str], set[str]]:
    """The folders that the run keeps, and those that it has discarded."""
    rows = _rows(database, "*", "artefacts")
    kept = {Key(*key): folder for *key, folder, is_kept in rows if is_kept}
    return kept, {folder for *_, folder, is_kept in rows if not is_kept}


def upgrade(database: sqlite3.Connection, folder: Path) -> bool:
    """Bring an empty or earlier file to today's format. The caller commits.

    Gives whether its artefacts lie where an earlier release put them.
    """
    version = database.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT_VERSION:
        raise InputError(f"{folder}: written by a later tune_hmc, in format {version}; upgrade to open it")
    if version == FORMAT_VERSION:
        return False
    tables = migrations.record(database, version) if version else migrations.Tables({}, [], [], [])
    is_listed = bool(_rows(database, "name", "sqlite_master WHERE name = 'artefacts'"))
    artefacts = _rows(database, "*", "artefacts") if is_listed else migrations.artefacts(folder, tables)
    database.execute("BEGIN")
    for name in ("meta", "run", "datasets", "settings", "jobs", "artefacts") if version else ():
        database.execute(f"DROP TABLE IF EXISTS {name}")
    for table in _TABLES:
        database.execute(f"CREATE TABLE {table}")
    datasets = map(DatasetEntry.model_validate, tables.datasets)
    declare(database, folder, RunEntry(**tables.run), datasets, map(SettingEntry.model_validate, tables.settings))
    for job in tables.jobs:
        add_job(database, KINDS[job["kind"]].model_validate(job))
    for row in artefacts:
        list_artefact(database, Key(*row[:4]), row[4], is_kept=version < 4 or row[5])
    database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    return not is_listed


def _rows(database: sqlite3.Connection, columns: str, table: str) -> list[sqlite3.Row]:
    return database.execute(f"SELECT {columns} FROM {table} ORDER BY rowid").fetchall()
