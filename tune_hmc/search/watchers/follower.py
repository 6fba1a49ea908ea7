"""Passing the record's changes on to somewhere else, in a thread."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tune_hmc.runs.writer import RecordWriter
from tune_hmc.support.errors import InputError, first_line, without_passwords
from tune_hmc.support.formatting import duration

PAUSE_SECONDS = 15.0
REMINDER_SECONDS = 600.0


class Follower(ABC):
    def __init__(self, purpose: str, place: str, say: Callable[[str], None]) -> None:
        self._purpose = purpose
        self._place = place
        self._say = say
        self._n_passed_on = 0
        self._outage_began = self._outage_told = 0.0
        self._is_ending = threading.Event()
        self.is_interrupted = False

    @abstractmethod
    def catch_up(self, writer: RecordWriter) -> None:
        """Each of its calls must have a time limit. It is tried again after any error but an `InputError`."""

    @contextmanager
    def following(self, writer: RecordWriter) -> Iterator[None]:
        """At the end, it catches up a last time."""
        thread = threading.Thread(target=self._follow, args=[writer], daemon=True)
        thread.start()
        try:
            yield
        except BaseException:
            self.is_interrupted = True
            raise
        finally:
            self._is_ending.set()
            thread.join()
            if self._n_passed_on != writer.n_writes:
                self._warn(f"{self._place} lacks the last results, which are only in {writer.folder}.")

    def tell_of_outage(self, error: Exception) -> None:
        now = time.monotonic()
        if not self._outage_began or now > self._outage_told + REMINDER_SECONDS:
            self._outage_began = self._outage_began or now
            self._outage_told = now
            cause = first_line(without_passwords(str(error), self._place))
            self._warn(f"the {self._purpose} to {self._place} fails: {cause}. The search goes on, and tries again.")

    def _follow(self, writer: RecordWriter) -> None:
        while True:
            is_last = self._is_ending.is_set()
            try:
                self._pass_on(writer)
            except InputError as error:
                self._warn(f"the {self._purpose} has ended. {error}.")
                return
            except Exception as error:  # whatever it is, the search goes on
                self.tell_of_outage(error)
            if is_last:
                return
            self._is_ending.wait(PAUSE_SECONDS)

    def _pass_on(self, writer: RecordWriter) -> None:
        n_writes = writer.n_writes
        if n_writes != self._n_passed_on:
            self.catch_up(writer)
            self._n_passed_on = n_writes
            if self._outage_began:
                self._say(f"The {self._purpose} works again, after {duration(time.monotonic() - self._outage_began)}.")
                self._outage_began = 0.0

    def _warn(self, message: str) -> None:
        self._say(f"Warning: {without_passwords(message)}")
