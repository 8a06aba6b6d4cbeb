"""Progress bars on standard error, and a fit's outcome on standard output."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich import progress as bars
from rich.console import Console

from respona.settings import Progress


@contextmanager
def progress_bars() -> Iterator[Progress]:
    console = Console(stderr=True)
    columns = ("{task.description}", bars.BarColumn(), bars.MofNCompleteColumn(), bars.TimeElapsedColumn())
    display, tasks = bars.Progress(*columns, console=console, refresh_per_second=4), {}
    tenths: dict[str, int] = {}

    def update(task: str, done: int, total: int) -> None:
        if not console.is_terminal:  # a log file gets a line for each tenth
            if done and tenths.get(task) != (tenth := 10 * done // total):
                tenths[task] = tenth
                console.print(f"{task} {done}/{total}")
            return
        if task not in tasks:
            display.start()
            tasks[task] = display.add_task(task)
        display.update(tasks[task], completed=done, total=total)

    try:
        yield update
    finally:
        if tasks:
            display.stop()


def print_outcome(result: Any, run: Path) -> None:
    from respona.status import describe_dropped

    print(result.summary)
    for line in describe_dropped(result.dropped):
        print(f"Left out {line}")
    print_place(run)


def print_place(run: Path) -> None:
    print(f"Open {page}" if (page := run / "report.html").exists() else f"Wrote {run}")
