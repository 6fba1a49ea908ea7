"""Keeping a second driver away from a backup.

The holder rewrites a file every few seconds. A newcomer watches that file: if it changes, the holder is alive. No
clocks are compared, since two machines' may differ.
"""

import json
import secrets
import socket
import time
from collections.abc import Callable

from tune_hmc.runs.backup.store import Store
from tune_hmc.support.errors import InputError

FILE_NAME = "driver.json"
RENEWAL_SECONDS = 5.0
SILENT_SECONDS = 30.0
SETTLING_SECONDS = 1.0  # by then, a driver that began at the same moment has written too


class Lease:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._token = secrets.token_hex(8)

    def take(self, say: Callable[[str], None]) -> None:
        if (seen := self._store.read(FILE_NAME)) and not self._is_ours(seen):
            say(f"{self._store.uri} was last used by a search that has not signed off. Checking whether it still runs.")
            deadline = time.monotonic() + SILENT_SECONDS
            while time.monotonic() < deadline and (now := self._store.read(FILE_NAME)):
                if now != seen:
                    raise self._taken(now)
                time.sleep(RENEWAL_SECONDS / 5)
        self._write()
        time.sleep(SETTLING_SECONDS)
        if (holder := self._store.read(FILE_NAME)) and not self._is_ours(holder):
            raise self._taken(holder)

    def is_held(self) -> bool:
        """While this driver was paused or cut off, another may have taken over, and even have ended."""
        return self._is_ours(self._store.read(FILE_NAME) or b"")

    def renew(self) -> None:
        if self.is_held():
            self._write()

    def release(self) -> None:
        if self.is_held():
            self._store.delete(FILE_NAME)

    def _is_ours(self, holder: bytes) -> bool:
        return self._token.encode() in holder

    def _write(self) -> None:
        holder = {"token": self._token, "host": socket.gethostname(), "time": time.time_ns()}
        self._store.write(FILE_NAME, json.dumps(holder).encode())

    def _taken(self, holder: bytes) -> InputError:
        return InputError(
            f"{self._store.uri}: another search, on {json.loads(holder)['host']}, is using this backup. Watch it with "
            "`tune-hmc status`, or choose another --backup"
        )
