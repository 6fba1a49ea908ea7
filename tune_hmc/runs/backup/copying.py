"""Copying a run to its backup, and back.

Artefacts go first and the record last, in both directions. So a record never names a file that is not there, wherever
a kill falls. Artefacts never change, so one that the other side has is not sent again.
"""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path, PurePosixPath

from tune_hmc.errors import InputError, first_line
from tune_hmc.runs import record_file
from tune_hmc.runs.artefacts import ARTEFACTS, read_files, write_folder
from tune_hmc.runs.backup.lease import Lease
from tune_hmc.runs.backup.store import Store, is_uri
from tune_hmc.runs.folder import writing
from tune_hmc.runs.record import Record
from tune_hmc.runs.record_file import FILE_NAME, read_record

REPLACED = "record.replaced.sqlite"


def read_run(place: str | Path, *, missing_ok: bool = False) -> Record:
    """The record of a run folder, or of a backup."""
    if not is_uri(place):
        return record_file.record_so_far(Path(place)) if missing_ok else read_record(Path(place))
    try:
        record = backed_up_record(Store(str(place)))
    except OSError as error:
        raise InputError(f"{place} cannot be read: {first_line(error)}") from error
    if record is None and not missing_ok:
        raise InputError(f"{place}: not the backup of a run, since it has no {FILE_NAME}")
    return record or Record()


def backed_up_record(store: Store) -> Record | None:
    if (content := store.read(FILE_NAME)) is None:
        return None
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, FILE_NAME).write_bytes(content)
        try:
            return read_record(Path(scratch))
        except InputError as error:
            raise InputError(str(error).replace(scratch, store.uri)) from error


def download(store: Store, record: Record, run: Path) -> None:
    """`record` is the backup's. One that the folder already has is set aside, not deleted."""
    by_folder: dict[str, list[PurePosixPath]] = {}
    for path in map(PurePosixPath, store.names(ARTEFACTS)):
        by_folder.setdefault(str(path.parent), []).append(path)
    for folder in by_folder.keys() & record.artefacts.values():
        if not read_files(run / folder):
            write_folder(run, run / folder, {path.name: store.read(str(path)) or b"" for path in by_folder[folder]})
    content, partial = store.read(FILE_NAME), run / ".partial-record"
    with writing(run):
        partial.write_bytes(content or b"")
        if record_file.has_record(run):
            (run / FILE_NAME).replace(run / REPLACED)
        partial.replace(run / FILE_NAME)


def upload(run: Path, store: Store, lease: Lease) -> None:
    """No artefact may be deleted from the run meanwhile."""
    with record_file.snapshot(run) as copy:
        folders = {folder for (folder,) in copy.execute("SELECT folder FROM artefacts")}
        content = _as_bytes(copy)
    lease.check()
    present = store.names(ARTEFACTS)
    for path in (path for folder in sorted(folders) for path in (run / folder).glob("*")):
        if (name := path.relative_to(run).as_posix()) not in present:
            store.write(name, path.read_bytes())
    lease.check()
    store.write(FILE_NAME, content)
    for folder in {str(PurePosixPath(name).parent) for name in present} - folders:
        if len(PurePosixPath(folder).parts) == 4:  # artefacts/DATASET/MODEL/NAME; anything else is not ours
            store.delete_folder(folder)


def _as_bytes(database: sqlite3.Connection) -> bytes:
    """Through a file, since `serialize` needs a newer SQLite than the record does."""
    with tempfile.TemporaryDirectory() as scratch:
        with closing(sqlite3.connect(Path(scratch, FILE_NAME))) as file:
            database.backup(file)
        return Path(scratch, FILE_NAME).read_bytes()
