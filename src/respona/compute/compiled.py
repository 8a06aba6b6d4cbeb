"""How hot loops are compiled."""

import hashlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])
_FAST_MATH = {"contract", "reassoc", "nsz", "arcp"}  # sums may be reordered, but NaN and inf keep their meaning
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": _FAST_MATH, "no_cfunc_wrapper": True}


def compiled(function: Function) -> Function:
    """Numba, cached on disk and free of the GIL. A loop may call those of its own folder, and `vectors`."""
    # Numba notices an edit only in a function's own file, and names the cached code after the function.
    function.__qualname__ += "_" + _source_digest(Path(inspect.getfile(function)).parent)
    dispatcher: Any = numba.njit(function, nogil=True, **_OPTIONS)
    with suppress(RuntimeError):  # where no folder can be written, each process compiles anew
        dispatcher.enable_caching()
    return cast(Function, dispatcher)


@cache
def _source_digest(folder: Path) -> str:
    shared = [Path(__file__), Path(__file__).with_name("vectors.py")]
    return hashlib.sha256(b"".join(path.read_bytes() for path in [*sorted(folder.glob("*.py")), *shared])).hexdigest()[
        :8
    ]


def inlined(function: Function) -> Function:
    """For what only compiled functions call. Without a way in from Python, it compiles sooner."""
    options: dict[str, Any] = _OPTIONS | {"forceinline": True, "no_cpython_wrapper": True}
    return cast(Function, numba.njit(function, **options))
