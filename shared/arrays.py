"""Names for the array types, and the decorator that every Numba kernel uses."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float32]
Times = NDArray[np.float64]
Ints = NDArray[np.int32]
Offsets = NDArray[np.int64]  # group g spans offsets[g]:offsets[g + 1]
Bytes = NDArray[np.uint8]

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile with Numba, cached on disk. Without fast math, a row's result is the same in any batch."""
    import numba

    compiled = numba.njit(cache=True, nogil=True, error_model="numpy")
    return cast(Function, compiled(function))


def offsets_of(sizes: Array | list[int]) -> Offsets:
    offsets = np.zeros(len(sizes) + 1, np.int64)
    offsets[1:] = sizes
    return offsets.cumsum()
