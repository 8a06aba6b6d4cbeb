"""Jobs shared between this process and others."""

import pickle
import signal
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from joblib.externals import loky
from threadpoolctl import threadpool_limits

from respona.memory import keep_freed_memory

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Outcome = TypeVar("Outcome")
IDLE_SECONDS = 10  # so that no worker long outlives a parent that was killed
_work: Callable[[Any], Any]  # in a worker


def in_processes(
    work: Callable[[Shared, Task], Outcome], shared: Shared, tasks: Iterable[Task], count: int
) -> Generator[Outcome, None, None]:
    """The work on each task, in order and on one core each. This process is one of the `count`, and starts at once."""
    packed, here = pickle.dumps(partial(work, shared)), threading.Lock()  # before this process's work can change it
    others = loky.ProcessPoolExecutor(count - 1, timeout=IDLE_SECONDS, initializer=_start, initargs=(packed,))

    def run(task: Task) -> Outcome:
        if not here.acquire(blocking=False):
            return others.submit(_run, task).result()
        try:
            return work(shared, task)
        finally:
            here.release()

    try:
        with threadpool_limits(1), ThreadPoolExecutor(count) as threads:
            yield from threads.map(run, tasks)
    finally:
        others.shutdown(wait=False)


def _start(packed: bytes) -> None:
    global _work
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent deals with Ctrl-C
    keep_freed_memory()
    _work = pickle.loads(packed)
    threadpool_limits(1)  # once the work's libraries are loaded


def _run(task: Any) -> Any:
    return _work(task)
