"""Files in S3, GCS or a folder, through pyarrow. A store that cannot be reached, or that hangs, raises `OSError`."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar
from urllib.parse import quote, urlsplit

from tune_hmc.support.errors import InputError, without_passwords
from tune_hmc.support.formatting import duration
from tune_hmc.support.storing import write_file

SCHEMES = ("s3://", "gs://", "file://")
ANSWER_SECONDS = 60.0
SLOWEST_BYTES_PER_SECOND = 50_000
Result = TypeVar("Result")


def is_uri(place: object) -> bool:
    return "://" in str(place)


class Store:
    def __init__(self, uri: str) -> None:
        shown = without_passwords(uri)
        if is_uri(uri) and not uri.startswith(SCHEMES):
            raise InputError(f"{shown}: a backup goes to s3://BUCKET/PATH, gs://BUCKET/PATH or a folder")
        if is_uri(uri) and ":" in urlsplit(uri).netloc and "@" in uri:  # the run remembers it, and reports show it
            raise InputError(f"{shown}: leave the keys out, and set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
        self.uri = uri

    def read(self, name: str) -> bytes | None:
        """None if there is no such file."""
        try:
            while True:
                file = self._open(name)
                content = _in_time(file.read, file.size())
                # An object store is asked for the size and for the content apart, and a write may come between the two.
                with file, self._open(name) as again:
                    if again.size() == file.size():
                        return bytes(content)
        except FileNotFoundError:
            return None

    def _open(self, name: str) -> Any:
        return _in_time(lambda: self._files.open_input_file(self._path(name)))

    def write(self, name: str, content: bytes) -> None:
        """Whole or not at all. An object store sees to that by itself."""

        def write() -> None:
            if self._is_local:
                write_file(Path(self._path(name)), content)
                return
            with self._files.open_output_stream(self._path(name), compression=None) as file:
                file.write(content)

        _in_time(write, len(content))

    def names(self, folder: str) -> set[str]:
        """Of all the files below a folder."""
        from pyarrow.fs import FileSelector

        found = _in_time(
            lambda: self._files.get_file_info(FileSelector(self._path(folder), allow_not_found=True, recursive=True))
        )
        return {PurePosixPath(info.path).relative_to(self._path("")).as_posix() for info in found if info.is_file}

    def delete(self, name: str) -> None:
        """Only files: on GCS, `delete_dir` fails unless the folder has a marker object, which writing never makes."""

        def delete() -> None:
            with suppress(FileNotFoundError):
                self._files.delete_file(self._path(name))
            if self._is_local and "/" in name:
                with suppress(OSError):  # it is not empty
                    Path(self._path(name)).parent.rmdir()

        _in_time(delete)

    def _path(self, name: str) -> str:
        return PurePosixPath(self._opened[1], name).as_posix()

    @property
    def _files(self) -> Any:
        return self._opened[0]

    @property
    def _is_local(self) -> bool:
        return bool(self._files.type_name == "local")

    @cached_property
    def _opened(self) -> tuple[Any, str]:
        from pyarrow.fs import FileSystem, LocalFileSystem

        if not is_uri(self.uri):
            return LocalFileSystem(), Path(self.uri).expanduser().absolute().as_posix()
        # Left to itself, the client for GCS tries again for a quarter of an hour before it reports an outage.
        options = "?retry_limit_seconds=20" if self.uri.startswith("gs://") and "?" not in self.uri else ""
        try:
            files, root = FileSystem.from_uri(quote(self.uri, safe=":/?&=@%") + options)
        except ValueError as error:
            raise InputError(f"{self.uri}: {error}") from error
        return files, root


def _in_time(action: Callable[[], Result], n_bytes: int = 0) -> Result:
    """A call that hangs cannot be ended, so it is left behind in a thread that the program does not wait for."""
    outcome: Future[Result] = Future()

    def act() -> None:
        try:
            outcome.set_result(action())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=act, daemon=True).start()
    seconds = ANSWER_SECONDS + n_bytes / SLOWEST_BYTES_PER_SECOND
    if not wait([outcome], seconds).done:
        raise TimeoutError(f"no answer within {duration(seconds)}")
    return outcome.result()
