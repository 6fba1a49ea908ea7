"""`--backup`: restoring a run from its copy, and keeping that copy up with the search."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Self

from tune_hmc.errors import InputError, RunError, first_line
from tune_hmc.formatting import counted, duration
from tune_hmc.runs.backup import copying, lease
from tune_hmc.runs.backup.lease import Lease, TakenError
from tune_hmc.runs.backup.store import Store, is_uri
from tune_hmc.runs.record import Record
from tune_hmc.runs.record_file import has_record, record_so_far
from tune_hmc.runs.writer import RecordWriter

UPLOAD_SECONDS, REMINDER_SECONDS = 15.0, 600.0


class Backup:
    """Entering restores the run, if the copy is further on. Leaving brings the copy up to date a last time."""

    def __init__(self, uri: str, folder: Path, say: Callable[[str], None]) -> None:
        if not is_uri(uri) and Path(uri).expanduser().resolve() == folder.resolve():
            raise InputError(f"--backup {uri} is the run folder itself; choose another place")
        self._store, self._folder, self._say = Store(uri), folder, say
        self._lease = Lease(self._store)
        self._writer: RecordWriter | None = None
        self._may_upload = False
        self._n_uploaded_writes = 0
        self._outage_began = self._outage_told = 0.0
        self._is_ending, self._has_ended = threading.Event(), threading.Event()
        # Two threads, since the lease must be renewed during a long upload too.
        self._uploader = threading.Thread(target=self._keep_uploading, daemon=True)
        self._renewer = threading.Thread(target=self._keep_renewing, daemon=True)

    def __enter__(self) -> Self:
        self._renewer.start()
        try:
            self._restore()
        except BaseException:
            self._sign_off()
            raise
        return self

    def follow(self, writer: RecordWriter) -> None:
        self._writer = writer
        self._uploader.start()

    def __exit__(self, *_: object) -> None:
        self._is_ending.set()
        if self._writer:
            self._uploader.join()
            if self._n_uploaded_writes != self._writer.n_writes:
                self._say(
                    f"Warning: {self._store.uri} lacks the last results, which are only in {self._folder}. The same "
                    "command uploads them."
                )
        self._sign_off()

    def _restore(self) -> None:
        try:
            if further := self._claim():
                n_local = record_so_far(self._folder).n_jobs if has_record(self._folder) else None
                copying.download(self._store, further, self._folder)
                replaced = (
                    ""
                    if n_local is None
                    else f" The record that was here had {n_local:,}; it is now {copying.REPLACED}."
                )
                self._say(f"Restored {counted(further.n_jobs, 'finished job')} from {self._store.uri}.{replaced}")
            self._may_upload = True
        except OSError as error:
            if not has_record(self._folder):  # to start afresh might repeat a whole run
                raise RunError(
                    f"--backup {self._store.uri} cannot be reached, and may hold a run to resume: {first_line(error)}"
                ) from error
            self._tell_of_outage(error)

    def _claim(self) -> Record | None:
        """Become the backup's only driver. Gives its record, if that is further on than the folder's."""
        self._lease.take(self._say)
        theirs = copying.backed_up_record(self._store)
        if theirs is None:
            return None
        ours = record_so_far(self._folder)
        if "id" not in theirs.meta or (ours.settings and ours.meta.get("id") != theirs.meta["id"]):
            raise TakenError(f"{self._store.uri} holds another run than {self._folder}; change --backup or --out")
        return theirs if theirs.n_jobs > ours.n_jobs or not ours.settings else None

    def _keep_uploading(self) -> None:
        while True:
            is_last = self._is_ending.is_set()
            try:
                self._upload()
            except InputError as error:
                self._say(f"Warning: this search is no longer backed up. {error}.")
                return
            except OSError as error:
                self._tell_of_outage(error)
            if is_last:
                return
            self._is_ending.wait(UPLOAD_SECONDS)

    def _upload(self) -> None:
        assert self._writer is not None
        if not self._may_upload and self._claim():  # the store was down when the search began
            raise TakenError(f"{self._store.uri} is further on than {self._folder}; start again to go on from there")
        self._may_upload = True
        if (n_writes := self._writer.n_writes) != self._n_uploaded_writes:
            with self._writer.deleting:
                copying.upload(self._folder, self._store, self._lease)
            self._n_uploaded_writes = n_writes
            if self._outage_began:
                self._say(f"The backup works again, after {duration(time.monotonic() - self._outage_began)}.")
                self._outage_began = 0.0

    def _tell_of_outage(self, error: OSError) -> None:
        now = time.monotonic()
        if not self._outage_began or now > self._outage_told + REMINDER_SECONDS:
            self._outage_began, self._outage_told = self._outage_began or now, now
            self._say(
                f"Warning: the backup to {self._store.uri} fails: {first_line(error)}. The search goes on, and the "
                "backup will catch up."
            )

    def _keep_renewing(self) -> None:
        while not self._has_ended.wait(lease.RENEWAL_SECONDS):
            with suppress(OSError, TakenError):  # the uploader tells of both
                if self._lease.is_held:
                    self._lease.renew()

    def _sign_off(self) -> None:
        self._has_ended.set()
        self._renewer.join()
        with suppress(OSError, TakenError):  # a lease that stays behind only makes the next driver wait
            if self._lease.is_held:
                self._lease.release()
