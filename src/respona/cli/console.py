"""Progress bars on standard error, and a fit's outcome on standard output."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

from rich import progress as bars
from rich.console import Console

from respona.settings import Progress


@contextmanager
def progress_bars() -> Iterator[Progress]:
    console = Console(stderr=True)
    counts = (bars.BarColumn(), bars.MofNCompleteColumn(), bars.TimeElapsedColumn())
    columns = ("{task.description}", *counts, "{task.fields[left]}")
    display, tasks = bars.Progress(*columns, console=console, refresh_per_second=4), {}
    tenths: dict[str, int] = {}
    firsts: dict[str, tuple[float, int]] = {}  # when each task first told of itself, and how much was done by then

    def update(task: str, done: int, total: int) -> None:
        left = _time_left(*firsts.setdefault(task, (time.monotonic(), done)), done, total)
        if not console.is_terminal:  # a log file gets a line for each tenth
            if done and tenths.get(task) != (tenth := 10 * done // total):
                tenths[task] = tenth
                console.print(f"{task} {done}/{total} {left}".strip())
            return
        if task not in tasks:
            display.start()
            tasks[task] = display.add_task(task, left="")
        display.update(tasks[task], completed=done, total=total, left=left)

    try:
        yield update
    finally:
        if tasks:
            display.stop()


def _time_left(began: float, done_then: int, done: int, total: int) -> str:
    """Empty until the pace is known."""
    if (elapsed := time.monotonic() - began) < 2 or not done_then < done < total:
        return ""
    return f"({timedelta(seconds=round(elapsed * (total - done) / (done - done_then)))} left)"


def print_outcome(result: Any, run: Path) -> None:
    from respona.status import describe_dropped

    print(result.summary)
    for line in describe_dropped(result.dropped):
        print(f"Left out {line}")
    print_place(run)


def print_place(run: Path) -> None:
    print(f"Open {page}" if (page := run / "report.html").exists() else f"Wrote {run}")
