"""Users' text files, in and out."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from tune_hmc.errors import InputError

ENCODING = "utf-8-sig"
_FORMULA = re.compile(r"[=@\t\r]|[+-](?![\d.]+$)")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in whatever goes wrong while it is opened and decoded."""
    try:
        yield
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it again as UTF-8") from error
    except (OSError, EOFError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def read_text(path: Path) -> str:
    with reading(path):
        return path.read_text(encoding=ENCODING)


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
