"""How hot loops are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])
_FAST_MATH = {"contract", "reassoc", "nsz", "arcp"}  # sums may be reordered, but NaN and inf keep their meaning


def compiled(function: Function) -> Function:
    """Numba, cached on disk and free of the GIL."""
    dispatcher: Any = numba.njit(function, nogil=True, error_model="numpy", fastmath=_FAST_MATH)
    with suppress(RuntimeError):  # where no folder can be written, each process compiles anew
        dispatcher.enable_caching()
    return cast(Function, dispatcher)
