"""Handing freed memory back to the system."""

import ctypes
import platform
from collections.abc import Iterable, Iterator
from typing import TypeVar

import pyarrow as pa

Chunk = TypeVar("Chunk")
CHUNKS_BETWEEN_RELEASES = 8


def release_memory() -> None:
    """Arrow and glibc both keep what was freed. After a large step that is a gigabyte, which the next rarely reuses."""
    pa.default_memory_pool().release_unused()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def releasing(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """The small things that are kept of each chunk split up its room, so glibc would take new room for every one."""
    for number, chunk in enumerate(chunks, start=1):
        yield chunk
        if number % CHUNKS_BETWEEN_RELEASES == 0:
            release_memory()
