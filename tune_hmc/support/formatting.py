"""Figures in sentences."""

import shlex
import textwrap
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 5400:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:,.{0 if seconds > 36000 else 1}f} h"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def span(numbers: Collection[int], noun: str) -> str:
    """Such as `3 to 10 trials`."""
    low = min(numbers)
    high = max(numbers)
    return counted(high, noun) if low == high else f"{low:,} to {counted(high, noun)}"


def percentages(shares: dict[str, float]) -> str:
    return ", ".join(f"{name} {share:.0%}" for name, share in shares.items())


def split_names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def wrapped(text: str) -> str:
    """For a terminal. Paths and names stay whole."""
    return textwrap.fill(text, 80, break_long_words=False, break_on_hyphens=False)


def how_often_right(levels: Sequence[Mapping[str, float]], rows: str) -> list[str]:
    """`levels` has the share of the `rows` that are `right` down to each level, with its `low` and `high`."""
    whole = "{right:.1f}% of {rows} are exactly right (95% interval: {low:.1f} to {high:.1f}).".format(
        rows=rows, **levels[-1]
    )
    down_to = "Down to level {level:.0f}, {right:.1f}% are right ({low:.1f} to {high:.1f})."
    return [whole, *(down_to.format(**level) for level in levels[:-1])]


def failed_promises(lines: Iterable[Mapping[str, Any]], lead: str) -> list[str]:
    """A sentence on the lines of a table of acceptance that fail, if any do."""
    failures = ["{promised:g}% promised, {accuracy:.1f}% right".format(**line) for line in lines if line.get("fails")]
    return [f"{lead}: {'; '.join(failures)}."] if failures else []


def quoted(argument: object) -> str:
    """For a command that a user may paste."""
    return shlex.quote(str(argument))
