"""Files in S3, GCS or a folder, through pyarrow. A store that cannot be reached raises `OSError`."""

from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote

from tune_hmc.errors import InputError

SCHEMES = ("s3://", "gs://", "file://")


def is_uri(place: object) -> bool:
    return "://" in str(place)


class Store:
    def __init__(self, uri: str) -> None:
        if is_uri(uri) and not uri.startswith(SCHEMES):
            raise InputError(f"{uri}: a backup goes to s3://BUCKET/PATH, gs://BUCKET/PATH or a folder")
        self.uri = uri

    def read(self, name: str) -> bytes | None:
        """None if there is no such file."""
        try:
            with self._files.open_input_stream(self._path(name), compression=None) as file:
                return bytes(file.read())
        except FileNotFoundError:
            return None

    def write(self, name: str, content: bytes) -> None:
        """Whole or not at all. An object store sees to that by itself."""
        path, is_local = self._path(name), self._files.type_name == "local"
        if is_local:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
        with self._files.open_output_stream(f"{path}.partial" if is_local else path, compression=None) as file:
            file.write(content)
        if is_local:
            self._files.move(f"{path}.partial", path)

    def names(self, folder: str) -> set[str]:
        """Of all the files below a folder."""
        from pyarrow.fs import FileSelector

        found = self._files.get_file_info(FileSelector(self._path(folder), allow_not_found=True, recursive=True))
        return {PurePosixPath(info.path).relative_to(self._path("")).as_posix() for info in found if info.is_file}

    def delete_file(self, name: str) -> None:
        self._files.delete_file(self._path(name))

    def delete_folder(self, name: str) -> None:
        self._files.delete_dir(self._path(name))

    def _path(self, name: str) -> str:
        return PurePosixPath(self._opened[1], name).as_posix()

    @property
    def _files(self) -> Any:
        return self._opened[0]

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
