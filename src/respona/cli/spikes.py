"""`respona spikes ...`."""

from pathlib import Path
from typing import Annotated

from cyclopts import App

import respona
from respona.cli.console import print_outcome, progress_bars
from respona.cli.options import FLATTENED, Overwrite, Report, RunOut
from respona.spikes.settings import SpikeSettings

app = App(name="spikes", help="Impulse responses and single-event amplitudes from spikes.")
DEFAULTS = SpikeSettings.parse({})


@app.command
def fit(
    spikes: Path,
    /,
    *,
    events: Path,
    out: RunOut,
    trials: Path | None = None,
    settings: Annotated[SpikeSettings, FLATTENED] = DEFAULTS,
    overwrite: Overwrite = False,
    report: Report = True,
) -> None:
    """Fit each unit's kernels, and its amplitude at every event.

    Args:
        spikes: Table with the columns unit and time (seconds). May be gzipped.
        events: Table with the column time (seconds), and any others.
        trials: Table of the observed time, with the columns start and stop (seconds). Default: one stretch.
    """
    with progress_bars() as progress:
        result = respona.spikes.fit(
            spikes, events=events, trials=trials, out=out, overwrite=overwrite, report=report, progress=progress,
            **settings.model_dump(),
        )  # fmt: skip
    print_outcome(result, out)
