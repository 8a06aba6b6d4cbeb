"""The commands that serve both families."""

from pathlib import Path
from typing import Literal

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


def report(
    run: Path, /, *, meis: Path | None = None, figures: Path | None = None, format: Literal["pdf", "svg", "png"] = "pdf"
) -> None:
    """Write a run's report.html again.

    Args:
        run: The run folder, or that of `images mei`, `tune` or `cluster`.
        meis: A folder of its most exciting inputs, to show. Default: any inside the run.
        figures: A new folder for the report's figures. Default: none are saved.
        format: Of the saved figures.
    """
    with progress_bars() as progress:
        path = respona.report(run, meis=meis, figures=figures, format=format, progress=progress)
    print(f"Open {path}")


def inspect(path: Path, /, *, sample_rate: float | None = None) -> None:
    """Say what a file, folder, checkpoint or run holds, what looks wrong, and the command that would use it.

    Args:
        path: Spikes, events, traces, a scan, two-photon output, a checkpoint or a run.
        sample_rate: In Hz, of whatever it counts in samples. Default: as its files state.
    """
    print(respona.inspect(path, sample_rate=sample_rate))
