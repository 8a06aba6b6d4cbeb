"""Jobs shared between this process and others."""

import gc
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache, partial
from multiprocessing import resource_tracker
from typing import Any, TypeVar

from joblib.externals import loky
from threadpoolctl import threadpool_limits

from respona.compute.memory import keep_freed_memory

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Outcome = TypeVar("Outcome")


def may_start_processes() -> bool:
    """A worker of `multiprocessing.Pool` may not."""
    return not multiprocessing.current_process().daemon


def in_processes(
    work: Callable[[Shared, Task], Outcome], shared: Shared, tasks: Iterable[Task], count: int
) -> Generator[Outcome, None, None]:
    """The work on each task, in order and on one core each.

    This process is one of the `count`. It starts at once, and takes over if another is killed.
    """
    packed, here = pickle.dumps(partial(work, shared)), threading.Lock()  # before this process's work can change it
    others = loky.ProcessPoolExecutor(count - 1, initializer=_start, initargs=(os.getpid(),))

    def run(task: Task) -> Outcome:
        if not here.acquire(blocking=False):
            with suppress(BrokenExecutor):  # large `initargs` would hang on a worker that dies as it starts
                return others.submit(_run, packed, task).result()
            here.acquire()
        try:
            return work(shared, task)
        finally:
            here.release()

    try:
        with threadpool_limits(1), ThreadPoolExecutor(count, initializer=_leave_interrupts) as threads:
            yield from threads.map(run, tasks)
    finally:
        others.shutdown(wait=False)


def _leave_interrupts() -> None:
    """To the main thread. A worker inherits this from the thread that starts it, and so has it while it imports."""
    if sys.platform != "win32":
        resource_tracker.ensure_running()  # first, since its start would unblock them
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])


def _start(parent: int) -> None:
    def end_with_the_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform != "win32":  # where a launcher may stand between the two
        threading.Thread(target=end_with_the_parent, daemon=True).start()
    keep_freed_memory()


@lru_cache(maxsize=1)
def _unpacked(packed: bytes) -> Callable[[Any], Any]:
    gc.set_threshold(100_000)  # the libraries' many objects need not be searched for garbage
    work = pickle.loads(packed)
    threadpool_limits(1)  # once the work's libraries are loaded
    return work


def _run(packed: bytes, task: Any) -> Any:
    return _unpacked(packed)(task)
