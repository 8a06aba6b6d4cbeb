"""How hot loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])
_FAST_MATH = {"contract", "reassoc", "nsz", "arcp"}  # sums may be reordered, but NaN and inf keep their meaning


def compiled(function: Function) -> Function:
    """Numba, cached on disk and free of the GIL."""
    return cast(Function, numba.njit(function, cache=True, nogil=True, error_model="numpy", fastmath=_FAST_MATH))
