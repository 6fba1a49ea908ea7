"""Handing freed memory back to the system."""

import ctypes
import platform

import pyarrow as pa


def release_memory() -> None:
    """Arrow and glibc both keep what was freed. After a large step that is a gigabyte, which the next rarely reuses."""
    pa.default_memory_pool().release_unused()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
