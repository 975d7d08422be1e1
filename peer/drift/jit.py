"""Compiled kernels. A running peer imports none of them."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(**options: Any) -> Callable[[Function], Function]:
    """numba's `njit`, without the GIL, and cached on disk if there is a folder that may be written."""

    def compiled(function: Function) -> Function:
        try:
            return cast(Function, njit(cache=True, nogil=True, **options)(function))
        except RuntimeError:  # numba found no such folder
            return cast(Function, njit(nogil=True, **options)(function))

    return compiled
