"""How hot loops are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])
_FAST_MATH = {"contract", "reassoc", "nsz", "arcp"}  # sums may be reordered, but NaN and inf keep their meaning
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": _FAST_MATH, "no_cfunc_wrapper": True}


def compiled(function: Function) -> Function:
    """Numba, cached on disk and free of the GIL."""
    dispatcher: Any = numba.njit(function, nogil=True, **_OPTIONS)
    with suppress(RuntimeError):  # where no folder can be written, each process compiles anew
        dispatcher.enable_caching()
    return cast(Function, dispatcher)


def inlined(function: Function) -> Function:
    """For what only compiled functions call. Without a way in from Python, it compiles sooner."""
    options: dict[str, Any] = _OPTIONS | {"forceinline": True, "no_cpython_wrapper": True}
    return cast(Function, numba.njit(function, **options))
