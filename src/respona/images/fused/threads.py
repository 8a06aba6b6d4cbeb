"""Threads for the compiled kernels.

Between its operators, PyTorch's OpenMP threads spin for milliseconds, and would take the cores from any
other threads. On Linux the kernels therefore run on those very threads.
"""

import ctypes
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

_CALLBACK = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_GOMP_PARALLEL = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None) if sys.platform == "linux" else None
_POOL = ThreadPoolExecutor()


def run_together(jobs: list[Callable[[], Any]]) -> list[Any]:
    """The jobs' results, in order. They must release the GIL to gain anything."""
    if _GOMP_PARALLEL is None:
        others = [_POOL.submit(job) for job in jobs[1:]]
        return [jobs[0](), *(future.result() for future in others)]

    waiting, results, errors = enumerate(jobs), {}, []

    def work(_: object) -> None:
        try:
            for index, job in waiting:
                results[index] = job()
        except BaseException as error:  # an exception, Ctrl-C included, cannot pass through C
            errors.append(error)

    _GOMP_PARALLEL(_CALLBACK(work), None, torch.get_num_threads(), 0)
    if errors:
        raise errors[0]
    return [results[index] for index in range(len(jobs))]
