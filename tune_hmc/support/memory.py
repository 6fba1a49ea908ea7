"""Handing freed memory back to the system."""

import ctypes
import platform
from collections.abc import Iterable, Iterator
from typing import TypeVar

import psutil
import pyarrow as pa

Chunk = TypeVar("Chunk")
WORTH_RELEASING = 2**27  # bytes. Less is soon used again, and getting it back takes time
_held_after_release = 0


def release_memory() -> None:
    """Arrow and glibc both keep what was freed. After a large step that is a gigabyte, which the next rarely reuses."""
    global _held_after_release
    if abs(_held() - _held_after_release) > WORTH_RELEASING:
        pa.default_memory_pool().release_unused()
        if platform.libc_ver()[0] == "glibc":
            ctypes.CDLL(None).malloc_trim(0)
        _held_after_release = _held()


def releasing(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """The small things that are kept of each chunk split up its room, so glibc would take new room for every one."""
    for chunk in chunks:
        yield chunk
        release_memory()


def _held() -> int:
    return int(psutil.Process().memory_info().rss)
