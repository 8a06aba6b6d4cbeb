"""`respona spikes ...`."""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

import respona
from respona.cli.console import print_outcome, progress_bars
from respona.cli.options import FLATTENED, Overwrite, Report, RunOut
from respona.spikes.settings import SpikeSettings
from respona.spikes.simulation_settings import SimulationSettings

app = App(name="spikes", help="Impulse responses and single-event amplitudes from spikes.")
DEFAULTS, SIMULATED = SpikeSettings.parse({}), SimulationSettings.parse({})


@app.command
def fit(
    spikes: Path,
    /,
    *,
    out: RunOut,
    events: Path | None = None,
    trials: Path | None = None,
    phase: Path | None = None,
    settings: Annotated[SpikeSettings, FLATTENED] = DEFAULTS,
    overwrite: Overwrite = False,
    report: Report = True,
) -> None:
    """Fit each unit's kernels, and its amplitude at every event.

    Args:
        spikes: Table with the columns unit and time (seconds), or of traces. May be gzipped.
        events: Table with the column time (seconds), and any others. Default: find each unit's events.
        trials: Table of the observed time, with the columns start and stop (seconds). Default: one stretch.
        phase: Table with the time (seconds) at which each breath starts, or a breathing trace.
    """
    with progress_bars() as progress:
        result = respona.spikes.fit(
            spikes, events=events, trials=trials, phase=phase, out=out, overwrite=overwrite, report=report,
            progress=progress, **settings.model_dump(),
        )  # fmt: skip
    print_outcome(result, out)


@app.command
def predict(run: Path, /, *, events: Path, out: Path, phase: Path | None = None, overwrite: Overwrite = False) -> None:
    """Predict each unit's mean rate under new events.

    Args:
        run: The run folder of a spike fit.
        events: Table with the column time (seconds), and the other columns that the fit used.
        out: The .csv file to write: unit, time and rate (Hz).
        phase: The breathing during these events, if the fit had it.
    """
    rates = respona.spikes.predict(run, events=events, phase=phase, out=out, overwrite=overwrite)
    print(f"Wrote {out}: {rates['time'].nunique():,} times of {rates['unit'].nunique():,} units")


@app.command
def simulate(
    *,
    out: Path,
    events: Path | None = None,
    settings: Annotated[SimulationSettings, FLATTENED] = SIMULATED,
    fit: Annotated[bool, Parameter(negative="--no-fit")] = True,
) -> None:
    """Write a recording with known truth, and say how well a fit recovers it.

    Args:
        out: The new folder for the tables.
        events: Table with the column time (seconds), to try your own design. Default: events at random.
        fit: Fit the recording, and print what was recovered.
    """
    recording = respona.spikes.simulate(events=events, out=out, **settings.model_dump())
    print(f"Wrote {out}: {settings.units:,} units and {len(recording.events):,} events")
    if fit:
        with progress_bars() as progress:
            print(recording.verdict(recording.fit(progress=progress)))
