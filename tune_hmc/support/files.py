"""Users' files, in and out."""

import bz2
import codecs
import csv
import gzip
import hashlib
import io
import lzma
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError
from tqdm import tqdm

from tune_hmc.support.errors import InputError, first_line

MAX_LINE_CHARACTERS = 100_000_000
MAX_FILE_CHARACTERS = 1_000_000_000  # of a format that is read whole
MAX_YAML_VALUES = 1_000_000
_encoding = ContextVar("encoding", default="utf-8")
COMPRESSORS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# After +, - or @, a plain word or number calls nothing, and may well be an id.
_FORMULA = re.compile(r"[=\t\r]|[+@-](?![\w .,:/-]*$)")


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
    """Name the file in whatever goes wrong while it is opened and decoded."""
    try:
        yield
    except UnicodeError as error:
        raise InputError(
            f"{path}: not {_encoding.get().upper()} text; save it again as UTF-8. For a table of rows, you may instead "
            "name its --encoding, such as cp1252 or utf-16"
        ) from error
    except RecursionError as error:
        raise InputError(f"{path}: it is nested deeper than the limit of 100 levels") from error
    except (EOFError, zlib.error, lzma.LZMAError, BadZipFile, gzip.BadGzipFile) as error:
        raise InputError(f"{path}: the archive is damaged ({error}); copy or download it again") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or f'the file is damaged ({error})'}") from error
    except MemoryError as error:
        raise InputError(f"{path}: it is damaged, or too large for this machine's memory ({error})") from error
    except InputError:
        raise
    except Exception as error:  # a parser may raise anything at all on a file that is not what it expects
        raise InputError(f"{path}: {first_line(error) or type(error).__name__}") from error


@contextmanager
def encoded_as(name: str | None) -> Iterator[None]:
    """The encoding of the text files that are opened within. Outside, and without a name, it is UTF-8."""
    try:
        token = _encoding.set(codecs.lookup(name or "utf-8").name)
    except LookupError as error:
        raise InputError(f"--encoding {name}: no such encoding; common ones are cp1252, latin-1 and utf-16") from error
    try:
        yield
    finally:
        _encoding.reset(token)


def lines_of(file: IO[str]) -> Iterator[str]:
    while line := file.readline(MAX_LINE_CHARACTERS + 1):
        if len(line) > MAX_LINE_CHARACTERS:
            raise ValueError(f"a line has more than the limit of {MAX_LINE_CHARACTERS:,} characters")
        yield line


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
    encoding = _encoding.get()
    return io.TextIOWrapper(open_bytes(path), "utf-8-sig" if encoding == "utf-8" else encoding, newline=newline)


def read_text(path: Path) -> str:
    parts = []
    with reading(path), open_text(path) as file:
        while part := file.read(MAX_FILE_CHARACTERS // 100):
            parts.append(part)
            if len(parts) > 100:
                raise ValueError(
                    f"more than the limit of {MAX_FILE_CHARACTERS:,} characters; save it as CSV or Parquet"
                )
    return "".join(parts)


def read_bytes(path: Path) -> bytes:
    with reading(path):
        return path.read_bytes()


def read_yaml(path: Path) -> dict[str, Any]:
    """By YAML 1.2, in which 064 is 64. A key that is given twice is refused."""
    text = read_text(path)
    with reading(path):
        try:
            content = YAML(typ="safe", pure=True).load(text)
        except MarkedYAMLError as error:
            problem = str(error.problem).partition(" with value")[0]
            raise InputError(f"{path}, line {error.problem_mark.line + 1}: not valid YAML: {problem}") from error
        if _n_values(content, {}) > MAX_YAML_VALUES:
            raise ValueError(f"with its references, it has more than the limit of {MAX_YAML_VALUES:,} values")
    if not isinstance(content, dict):
        raise InputError(f"{path}: expected `key: value` lines")
    return content


def _n_values(value: Any, counted: dict[int, int]) -> int:
    if id(value) not in counted:
        parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        counted[id(value)] = 1 + sum(_n_values(part, counted) for part in parts)
    return counted[id(value)]


def as_yaml(content: dict[str, Any]) -> str:
    """Readers of YAML 1.1, as Ray's is, read it alike."""
    yaml = YAML(typ="safe", pure=True)
    yaml.version = (1, 1)
    yaml.width = 10_000
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.representer.ignore_aliases = lambda _: True  # so that equal content gives equal text
    yaml.dump(content, text := io.StringIO())
    return text.getvalue().removeprefix("%YAML 1.1\n---").lstrip()


def short_name(name: str, max_bytes: int = 255) -> str:
    """A name that a file system takes: if it is too long, its beginning and a hash of the whole."""
    if len(encoded := name.encode()) <= max_bytes:
        return name
    return f"{encoded[: max_bytes // 2].decode(errors='ignore')}-{hashlib.sha256(encoded).hexdigest()[:16]}"


def write_rows(file: IO[str], rows: Iterable[Iterable[Any]], delimiter: str = ",") -> None:
    """As CSV in which no cell runs as a formula."""
    plain, quoting = (
        csv.writer(file, delimiter=delimiter, lineterminator="\n", quoting=kind)
        for kind in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL)
    )
    for row in rows:
        cells = list(map(spreadsheet_text, row))
        # The csv module quotes only the line ending that it writes, but a spreadsheet begins a row after any.
        (quoting if any(isinstance(cell, str) and "\r" in cell for cell in cells) else plain).writerow(cells)


def spreadsheet_text(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def plain_text(text: str) -> str:
    """The inverse of `spreadsheet_text`."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text[1:]) else text
