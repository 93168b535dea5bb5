"""The decorator that every Numba kernel uses."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile with Numba, cached on disk. Without fast math, a row's result is the same in any batch."""
    compiled = numba.njit(cache=True, nogil=True, error_model="numpy")
    return cast(Function, compiled(function))
