"""`--backup`: restoring a run from its copy, and keeping that copy up with the search."""

import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Self

from tune_hmc.runs.artefacts import delete_artefact
from tune_hmc.runs.backup import copying, lease
from tune_hmc.runs.backup.copying import BackedUp
from tune_hmc.runs.backup.lease import Lease
from tune_hmc.runs.backup.store import Store, is_uri
from tune_hmc.runs.record import Record
from tune_hmc.runs.record_file import FILE_NAME, record_so_far
from tune_hmc.runs.writer import RecordWriter
from tune_hmc.search.watchers.follower import Follower
from tune_hmc.support.errors import InputError, RunError, first_line
from tune_hmc.support.formatting import counted


class Backup(Follower):
    """Entering restores the run, if the copy is further on."""

    def __init__(self, uri: str, folder: Path, say: Callable[[str], None]) -> None:
        super().__init__("backup", uri, say)
        if not is_uri(uri) and Path(uri).expanduser().resolve() == folder.resolve():
            raise InputError(f"--backup {uri} is the run folder itself; choose another place")
        self._store = Store(uri)
        self._folder = folder
        self._lease = Lease(self._store)
        self._is_claimed = False
        self._outdated: list[str] = []
        """The backup's records whose jobs the folder has."""
        self._has_ended = threading.Event()
        self._renewer = threading.Thread(target=self._keep_renewing, daemon=True)  # also during a long upload

    def __enter__(self) -> Self:
        self._renewer.start()
        try:
            self._restore()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._has_ended.set()
        self._renewer.join()
        with suppress(OSError):  # a lease that stays behind only makes the next driver wait
            self._lease.release()

    def catch_up(self, writer: RecordWriter) -> None:
        if not (self._is_claimed and self._lease.is_held()):  # the store was down, or this driver was paused
            self._is_claimed = False
            if self._claim(record_so_far(self._folder)):
                raise InputError(f"{self._place} is further on than {self._folder}; start again to go on from there")
            self._is_claimed = True
        with writer.deleting:
            self._outdated = [copying.upload(self._folder, self._store, self._outdated)]

    def _restore(self) -> None:
        ours = record_so_far(self._folder)
        try:
            if further := self._claim(ours):
                copying.download(self._store, further, self._folder)
                for spare in set(ours.artefacts.values()) - set(further.record.artefacts.values()):
                    delete_artefact(self._folder / spare)
                self._say(f"Restored {counted(further.record.n_jobs, 'finished job')} from {self._place}.")
            else:
                copying.download_artefacts(self._store, ours, self._folder)
            self._is_claimed = True
        except OSError as error:
            if not ours.settings:  # to start afresh might repeat a whole run
                raise RunError(
                    f"--backup {self._place} cannot be reached, and may hold a run to resume: {first_line(error)}"
                ) from error
            self.tell_of_outage(error)

    def _claim(self, ours: Record) -> BackedUp | None:
        """Become the backup's only driver. Gives its record, if that is further on than ours."""
        self._lease.take(self._say)
        if not (found := copying.backed_up_records(self._store)):
            return None
        theirs = found[0].record
        if not theirs.run.id or (ours.settings and ours.run.id != theirs.run.id):
            raise InputError(f"{self._place} holds another run than {self._folder}; change --backup or --out")
        only_here = ours.finished - theirs.finished
        only_there = theirs.finished - ours.finished
        if only_here and only_there:
            raise InputError(
                f"{self._folder} and its backup {self._place} have each gone on: the folder has "
                f"{counted(len(only_here), 'finished job')} that the backup lacks, and the backup {len(only_there):,} "
                "that the folder lacks. Both stay as they are. To go on with the folder's, give another --backup, or "
                "--backup none; to go on with the backup's, give it with a new --out"
            )
        is_further = not only_here and (only_there or not ours.settings or theirs.n_jobs > ours.n_jobs)
        known = theirs.finished if is_further else ours.finished
        self._outdated = [each.name for each in found if each.name != FILE_NAME and each.record.finished <= known]
        return found[0] if is_further else None

    def _keep_renewing(self) -> None:
        while not self._has_ended.wait(lease.RENEWAL_SECONDS):
            with suppress(OSError):  # `catch_up` tells of it
                self._lease.renew()
