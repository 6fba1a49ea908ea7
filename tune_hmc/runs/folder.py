"""Writing to a run folder."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from tune_hmc.support.errors import InputError, RunError


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Say what a failed write means for the run."""
    try:
        yield
    except (OSError, sqlite3.OperationalError) as error:
        if not (folder / ".lock").exists():
            raise RunError(
                f"{folder} has been moved or deleted during the search. Resume it with --out at its new place."
            ) from error
        raise RunError(
            f"cannot write to {folder}: {getattr(error, 'strerror', None) or error}. Is the disk full? What has "
            "finished is recorded; make room, then run the same command again."
        ) from error


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Be the only driver of a folder. The system frees the lock when its holder dies.

    A folder that is made here is removed again if no run begins in it, so that bad input leaves nothing behind.
    """
    lock = FileLock(folder / ".lock", blocking=False)
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(f"{folder}: another search is running there; watch it with `tune-hmc status`") from None
    except OSError as error:
        raise InputError(f"{folder}: cannot be a run folder: {error.strerror}") from error
    try:
        yield
    finally:
        lock.release()
        with suppress(OSError):  # it may have been moved, or another run may have begun beside it
            if made and {path.name for path in folder.iterdir()} <= {".lock", "data"}:
                (folder / ".lock").unlink(missing_ok=True)
                shutil.rmtree(folder / "data", ignore_errors=True)  # the copy of a DataFrame
                for path in made:
                    path.rmdir()
