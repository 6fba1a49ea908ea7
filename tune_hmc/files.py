"""Users' files, in and out."""

import bz2
import gzip
import hashlib
import io
import lzma
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

import yaml
from tqdm import tqdm

from tune_hmc.errors import InputError, first_line

ENCODING = "utf-8-sig"
COMPRESSORS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# After +, - or @, a plain word or number calls nothing, and may well be an id.
_FORMULA = re.compile(r"[=\t\r]|[+@-](?![\w .,:/-]*$)")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in whatever goes wrong while it is opened and decoded."""
    try:
        yield
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it again as UTF-8") from error
    except (EOFError, zlib.error, lzma.LZMAError, BadZipFile, gzip.BadGzipFile) as error:
        raise InputError(f"{path}: the archive is damaged ({error}); copy or download it again") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or f'the file is damaged ({error})'}") from error
    except (InputError, MemoryError):
        raise
    except Exception as error:  # a parser may raise anything at all on a file that is not what it expects
        raise InputError(f"{path}: {first_line(error) or type(error).__name__}") from error


def with_progress(lines: Iterable[str], path: Path) -> Iterator[str]:
    """A read that takes more than a few seconds shows how far it has come."""
    seconds_apart = 0.5 if sys.stderr.isatty() else 10
    yield from tqdm(lines, f"Reading {path.name}", unit=" lines", delay=3, mininterval=seconds_apart, leave=False)


def unpacked(path: Path) -> Path:
    """The name that tells a file's format: `a.csv` for `a.csv.gz`, and for a zip archive, that of its one file."""
    if path.suffix.lower() != ".zip":
        return path.with_suffix("") if path.suffix.lower() in COMPRESSORS else path
    with reading(path), ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)(__MACOSX|\.\w)", name)]
    if len(names) != 1:
        raise InputError(f"{path}: the archive holds {len(names)} files, not one; unpack it")
    return Path(names[0])


def format_of(path: Path) -> str:
    return unpacked(path).suffix.lower()


def open_bytes(path: Path) -> IO[bytes]:
    if path.suffix.lower() == ".zip":
        with ZipFile(path) as archive:
            return archive.open(unpacked(path).as_posix())
    file: IO[bytes] = COMPRESSORS.get(path.suffix.lower(), open)(path, "rb")
    return file


def open_text(path: Path, newline: str | None = None) -> IO[str]:
    return io.TextIOWrapper(open_bytes(path), ENCODING, newline=newline)


def read_text(path: Path) -> str:
    with reading(path), open_text(path) as file:
        return file.read()


def read_bytes(path: Path) -> bytes:
    with reading(path):
        return path.read_bytes()


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        content = yaml.safe_load(read_text(path))
    except yaml.YAMLError as error:
        raise InputError(f"{path}: not valid YAML: {error}") from error
    if not isinstance(content, dict):
        raise InputError(f"{path}: expected `key: value` lines")
    return content


def short_name(name: str, max_bytes: int = 255) -> str:
    """A name that a file system takes: if it is too long, its beginning and a hash of the whole."""
    if len(encoded := name.encode()) <= max_bytes:
        return name
    return f"{encoded[: max_bytes // 2].decode(errors='ignore')}-{hashlib.sha256(encoded).hexdigest()[:16]}"


def spreadsheet_text(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def plain_text(text: str) -> str:
    """The inverse of `spreadsheet_text`."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text[1:]) else text
