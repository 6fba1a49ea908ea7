"""The errors that a user can act on. Anything else that is raised is a bug."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from urllib.parse import unquote

from pydantic import ValidationError

MAX_ERRORS_SHOWN = 50


class InputError(ValueError):
    """A file, a flag or an argument is wrong; the message names the place and the remedy."""


class RunError(RuntimeError):
    """A run cannot go on, although its input was good."""


def first_line(error: BaseException | str) -> str:
    """Of a library's error, to quote in a message."""
    return str(error).strip().partition("\n")[0][:300].rstrip(".")


def without_passwords(text: str, address: str = "") -> str:
    """Hide the user and the password of any address in it, and the password of `address` wherever it stands."""
    text = re.sub(r"(?<=://)\S*@", "***@", text)
    if password := re.search(r"://[^:]*:(.+)@", address):
        text = text.replace(password[1], "***").replace(unquote(password[1]), "***")
    return text


def explain(error: ValidationError, place: object) -> InputError:
    """Turn pydantic's findings into one message that starts with where they were made."""
    findings = []
    for finding in error.errors():
        key = ".".join(map(str, finding["loc"]))
        problem = finding["msg"].removeprefix("Value error, ")
        if finding["type"] == "extra_forbidden":
            problem = "unknown key"
        elif finding["type"] not in ("missing", "value_error"):
            problem += f", got {finding['input']!r}"
        findings.append(f"{key}: {problem}" if key else problem)
    return InputError(f"{place}: {'; '.join(findings)}")


def together(errors: Sequence[InputError], remedy: str = "") -> InputError:
    """One message for them all, so that they need not be mended one at a time."""
    lines = [str(error) for error in errors[:MAX_ERRORS_SHOWN]]
    if len(errors) > len(lines):
        lines.append(f"... and {len(errors) - len(lines):,} more")
    return InputError("\n".join(filter(None, [*lines, remedy])))


@contextmanager
def naming(place: object) -> Iterator[None]:
    """Put the place before the message of an `InputError` that was raised without knowing it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from error


@contextmanager
def needing_extra(extra: str, purpose: str) -> Iterator[None]:
    """Import an extra's libraries within this, so that their absence is explained."""
    try:
        yield
    except ImportError as error:
        raise InputError(
            f'{purpose} needs {error.name}, of the `{extra}` extra: pip install ".[{extra}]" in the checkout'
        ) from error
