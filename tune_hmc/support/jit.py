"""How this project uses Numba: compiled once and cached on disk, free to vectorise, without the GIL."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])

# Not plain fastmath: infinities and NaN must survive, so that divergence shows.
_OPTIONS = {"fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}

# Numba's cache watches a kernel's own file alone. What the kernels inline from these files goes into its name.
_PACKAGE = Path(__file__).parents[1]
_SHARED = [_PACKAGE / name for name in ("support/jit.py", "kernels/constants.py", "kernels/cpu/maths.py")]
_SHARED_DIGEST = hashlib.sha256(b"".join(path.read_bytes() for path in _SHARED)).hexdigest()[:8]


def kernel(function: Function) -> Function:
    function.__qualname__ += f"_{_SHARED_DIGEST}"
    return cast(Function, numba.njit(cache=True, nogil=True, **_OPTIONS)(function))


def inline(function: Function) -> Function:
    """For the scalar helpers of a kernel, which vectorise only once they are inlined."""
    return cast(Function, numba.njit(forceinline=True, **_OPTIONS)(function))
