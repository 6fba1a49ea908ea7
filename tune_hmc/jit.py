"""How this project uses Numba: compiled once and cached on disk, free to vectorise, without the GIL."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])

# Not plain fastmath: infinities and NaN must survive, so that divergence shows.
_OPTIONS = {"fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}


def kernel(function: Function) -> Function:
    return cast(Function, numba.njit(cache=True, nogil=True, **_OPTIONS)(function))


def inline(function: Function) -> Function:
    """For the scalar helpers of a kernel, which vectorise only once they are inlined."""
    return cast(Function, numba.njit(forceinline=True, **_OPTIONS)(function))
