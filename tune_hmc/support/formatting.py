"""Figures in sentences."""

from collections.abc import Collection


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
