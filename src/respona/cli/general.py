"""The commands that serve both families."""

from pathlib import Path

import respona
from respona.cli.console import print_outcome, progress_bars


def demo(*, out: Path | None = None) -> None:
    """Simulate, fit and report both families.

    Args:
        out: A new folder for the inputs and the runs. Default: respona-demo, numbered if that is taken.
    """
    with progress_bars() as progress:
        results = respona.demo(out, progress=progress)
    for run, result in results.items():
        print_outcome(result, run)


def report(run: Path, /) -> None:
    """Write a run's report.html again.

    Args:
        run: The run folder.
    """
    with progress_bars() as progress:
        path = respona.report(run, progress=progress)
    print(f"Open {path}")
