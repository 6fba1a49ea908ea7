"""Copying a run to its backup, and back.

Artefacts go first and the record last, in both directions. So a record never names a file that is not there, wherever
a kill falls. Artefacts never change, so one that the other side has is not sent again.

A driver that was paused may write at any later time, and these stores cannot refuse that. So each record also goes
under a name that is never used again, and that file is deleted only by a driver that has all its jobs.
"""

import secrets
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from tune_hmc.runs import record_file
from tune_hmc.runs.artefacts import ARTEFACTS, checked_files, is_own_name, read_artefact, write_artefact
from tune_hmc.runs.backup.store import Store, is_uri
from tune_hmc.runs.folder import writing
from tune_hmc.runs.record import Record
from tune_hmc.runs.record_file import FILE_NAME
from tune_hmc.support.errors import InputError, first_line
from tune_hmc.support.storing import write_file

RECORDS = "records"
SUFFIX = ".record"


@dataclass(frozen=True)
class BackedUp:
    name: str
    content: bytes
    record: Record


def read_run(place: str | Path, *, missing_ok: bool = False) -> Record:
    """The record of a run folder, or of a backup."""
    if not is_uri(place):
        return record_file.record_so_far(Path(place)) if missing_ok else record_file.read_record(Path(place))
    try:
        found = backed_up_records(Store(str(place)))
    except OSError as error:
        raise InputError(f"{place} cannot be read: {first_line(error)}") from error
    if not found and not missing_ok:
        raise InputError(f"{place}: not the backup of a run, since it has no {FILE_NAME}")
    return found[0].record if found else Record()


def backed_up_records(store: Store) -> list[BackedUp]:
    """Those that can be read, with the one that is furthest on first."""
    found = []
    damage = None
    parsed: dict[bytes, Record] = {}
    for name in [*sorted(name for name in store.names(RECORDS) if name.endswith(SUFFIX)), FILE_NAME]:
        if content := store.read(name):
            try:
                parsed[content] = parsed.get(content) or record_file.from_bytes(content, store.uri)
                found.append(BackedUp(name, content, parsed[content]))
            except InputError as error:
                damage = error
    if damage and not found:
        raise damage
    return sorted(found, key=lambda backed_up: -len(backed_up.record.log))


def download(store: Store, backed_up: BackedUp, run: Path) -> None:
    download_artefacts(store, backed_up.record, run)
    with writing(run):
        write_file(run / FILE_NAME, backed_up.content)


def download_artefacts(store: Store, record: Record, run: Path) -> None:
    """Those that the run folder lacks. One that is damaged in the backup is deleted there, so that it is sent again."""
    present = _by_folder(store)
    for folder in present.keys() & record.artefacts.values():
        if read_artefact(folder, run / folder):
            continue
        if files := checked_files(folder, lambda name: store.read(f"{folder}/{name}")):  # noqa: B023
            with writing(run):
                write_artefact(run / folder, files)
        else:
            for name in present[folder]:
                store.delete(f"{folder}/{name}")


def upload(run: Path, store: Store, outdated: list[str]) -> str:
    """No artefact may be deleted from the run meanwhile. `outdated` are records whose jobs the run has.

    Gives the name of the new record.
    """
    with record_file.snapshot(run) as copy:
        kept, discarded = record_file.listed_artefacts(copy)
        content = record_file.as_bytes(copy)
    present = _by_folder(store)
    for folder in sorted(kept.values()):
        there = present.get(folder, set())
        if any(is_own_name(path.name) and path.name not in there for path in (run / folder).glob("*")):
            for name, file in (read_artefact(folder, run / folder) or {}).items():
                if name not in there:
                    store.write(f"{folder}/{name}", file)
    new_record = f"{RECORDS}/{secrets.token_hex(8)}{SUFFIX}"
    store.write(new_record, content)
    store.write(FILE_NAME, content)
    for name in [*outdated, *(f"{folder}/{name}" for folder in discarded for name in present.get(folder, ()))]:
        store.delete(name)
    return new_record


def _by_folder(store: Store) -> dict[str, set[str]]:
    """The names of the artefacts' files."""
    found: dict[str, set[str]] = {}
    for path in map(PurePosixPath, store.names(ARTEFACTS)):
        if is_own_name(path.name):
            found.setdefault(str(path.parent), set()).add(path.name)
    return found
