"""Keeping a second driver away from a backup.

The holder rewrites a file every few seconds. A newcomer watches that file: if it changes, the holder is alive. No
clocks are compared, since two machines' may differ.
"""

import json
import secrets
import socket
import time
from collections.abc import Callable

from tune_hmc.errors import InputError
from tune_hmc.runs.backup.store import Store

FILE_NAME = "driver.json"
RENEWAL_SECONDS, SILENT_SECONDS = 5.0, 30.0
SETTLING_SECONDS = 1.0  # by then, a driver that began at the same moment has written too


class TakenError(InputError):
    """The backup belongs to another driver or to another run."""


class Lease:
    def __init__(self, store: Store) -> None:
        self._store, self._token = store, secrets.token_hex(8)
        self.is_held = False

    def take(self, say: Callable[[str], None]) -> None:
        if (seen := self._store.read(FILE_NAME)) and self._token.encode() not in seen:
            say(f"{self._store.uri} was last used by a search that has not signed off. Checking whether it still runs.")
            deadline = time.monotonic() + SILENT_SECONDS
            while time.monotonic() < deadline and (now := self._store.read(FILE_NAME)):
                if now != seen:
                    raise self._taken(now)
                time.sleep(RENEWAL_SECONDS / 5)
        self._write()
        time.sleep(SETTLING_SECONDS)
        self.check()
        self.is_held = True

    def check(self) -> None:
        """Another driver may have taken over, while this one could not reach the store."""
        if (holder := self._store.read(FILE_NAME)) and self._token.encode() not in holder:
            self.is_held = False
            raise self._taken(holder)

    def renew(self) -> None:
        self.check()
        self._write()

    def release(self) -> None:
        self.check()
        self._store.delete_file(FILE_NAME)
        self.is_held = False

    def _write(self) -> None:
        holder = {"token": self._token, "host": socket.gethostname(), "time": time.time()}
        self._store.write(FILE_NAME, json.dumps(holder).encode())

    def _taken(self, holder: bytes) -> TakenError:
        return TakenError(
            f"{self._store.uri}: another search, on {json.loads(holder)['host']}, is using this backup. Watch it with "
            "`tune-hmc status`, or choose another --backup"
        )
