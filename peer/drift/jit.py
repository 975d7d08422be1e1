"""Compiled kernels. A running peer imports none of them.

A user's first scan waits for them to compile, so they are plain loops over arrays that the caller has made.
numba would compile each `np.empty`, `.sum()` or `.max()` in them as one more function, for each type.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

_LEAN: dict[str, Any] = {"no_cfunc_wrapper": True, "error_model": "numpy"}


def kernel(**options: Any) -> Callable[[Function], Function]:
    """numba's `njit`, without the GIL, and cached on disk if there is a folder that may be written."""

    def compiled(function: Function) -> Function:
        try:
            return cast(Function, njit(cache=True, nogil=True, **_LEAN, **options)(function))
        except RuntimeError:  # numba found no such folder
            return cast(Function, njit(nogil=True, **_LEAN, **options)(function))

    return compiled


def inner(**options: Any) -> Callable[[Function], Function]:
    """For a function that only kernels call, and that so needs no wrapper for Python."""
    return cast(Callable[[Function], Function], register_jitable(**_LEAN, **options))
