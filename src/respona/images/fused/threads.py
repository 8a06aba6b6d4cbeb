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
_OPENMP: Any = ctypes.CDLL(torch._C.__file__) if sys.platform == "linux" else None
_POOL = ThreadPoolExecutor()


def run_together(jobs: list[Callable[[], Any]]) -> list[Any]:
    """The jobs' results, in order. They must release the GIL to gain anything."""
    if not hasattr(_OPENMP, "GOMP_parallel_start"):
        others = [_POOL.submit(job) for job in jobs[1:]]
        return [jobs[0](), *(future.result() for future in others)]

    waiting, results, errors = enumerate(jobs), {}, []

    def work(_: object) -> None:
        try:
            for index, job in waiting:
                results[index] = job()
        except Exception as error:  # it cannot pass through C
            errors.append(error)

    # This thread does its share outside any callback, since a callback would swallow Ctrl-C.
    callback, threads = _CALLBACK(work), torch.get_num_threads()
    start, end = _OPENMP.GOMP_parallel_start, _OPENMP.GOMP_parallel_end
    try:
        start(callback, None, threads)
        work(None)
    finally:
        end()
    if errors:
        raise errors[0]
    return [results[index] for index in range(len(jobs))]
