"""`respona spikes ...`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, Parameter

import respona
from respona.cli.console import print_outcome, print_place, progress_bars
from respona.cli.options import FLATTENED, Images, Overwrite, Report, RunOut
from respona.images.settings import ShownSettings
from respona.spikes.read_settings import ColumnSettings, LineSettings, TraceSettings, TrialSettings
from respona.spikes.settings import SpikeSettings
from respona.spikes.simulation_settings import SimulationSettings

app = App(name="spikes", help="Impulse responses and single-event amplitudes from spikes.")
DEFAULTS, SIMULATED = SpikeSettings.parse({}), SimulationSettings.parse({})
COLUMNS, LAYOUT = ColumnSettings.parse({}), TrialSettings.parse({})
TRACES, LINES = TraceSettings.parse({}), LineSettings.parse({})
SHOWN = ShownSettings.parse({})
RecordingName = Annotated[str | None, Parameter(help="Which of the run's recordings. Default: the only one.")]


@app.command
def fit(
    spikes: tuple[Path, ...] = (),
    /,
    *,
    out: RunOut,
    events: list[Path] | None = None,
    trials: list[Path] | None = None,
    phase: list[Path] | None = None,
    signals: list[Path] | None = None,
    units: list[Path] | None = None,
    sessions: Path | None = None,
    model: Path | None = None,
    settings: Annotated[SpikeSettings, FLATTENED] = DEFAULTS,
    columns: Annotated[ColumnSettings, FLATTENED, Parameter(group="Reading: rows, columns and units")] = COLUMNS,
    layout: Annotated[TrialSettings, FLATTENED, Parameter(group="Reading: trials and matrices")] = LAYOUT,
    traces: Annotated[TraceSettings, FLATTENED, Parameter(group="Reading: traces and photometry")] = TRACES,
    lines: Annotated[LineSettings, FLATTENED, Parameter(group="Reading: rigs and digital lines")] = LINES,
    overwrite: Overwrite = False,
    report: Report = True,
) -> None:
    """Fit what each unit encodes: its kernels and tuning, and its amplitude at every event.

    For several recordings, repeat each kind of file in the same order, or list them with --sessions.

    Args:
        spikes: A table of unit and time (seconds), a sorter's folder, a rig's file, NWB, MATLAB or .npy; or traces.
            Default: those of --sessions.
        events: A table with time (seconds), a rig's folder or file, NWB or MATLAB. Default: they are found.
        trials: Table of the observed time, with the columns start and stop (seconds). Default: one stretch.
        phase: Table with the time (seconds) at which each breath starts, or a breathing trace. Default: none.
        signals: Table with time (seconds) and a column for each signal, NWB or MATLAB. Default: none.
        units: Table with the column unit, and any others such as the area. Default: none.
        sessions: Table with a row for each recording: its session, its files, and any others such as the animal.
            Default: none.
        model: A TOML file of settings, which those given here override. Default: none.
    """
    given: dict[str, Any] = {}
    for group in (settings, columns, layout, traces, lines):
        given |= group.model_dump(exclude_unset=True)
    with progress_bars() as progress:
        result = respona.spikes.fit(
            spikes, events=events, trials=trials, phase=phase, signals=signals, units=units, sessions=sessions,
            model=model, out=out, overwrite=overwrite, report=report, progress=progress, **given,
        )  # fmt: skip
    print_outcome(result, out)


@app.command
def predict(
    run: Path,
    /,
    *,
    out: Path,
    events: Path | None = None,
    phase: Path | None = None,
    signals: list[Path] | None = None,
    trials: Path | None = None,
    event_times: str | None = None,
    event_unit: Literal["s", "ms", "us"] | None = None,
    recording: str | None = None,
    overwrite: Overwrite = False,
) -> None:
    """Predict each unit's mean rate under new events and signals.

    Args:
        run: The run folder of a spike fit.
        events: Table with the column time (seconds), and the other columns that the fit used. Default: none.
        out: The .csv file to write: unit, time and rate (Hz).
        phase: The breathing during these events, if the fit had it. Default: none.
        signals: The signals that the fit had, at any new times. Default: none.
        trials: Table of start and stop, for the baseline's course within a trial. Default: it is flat.
        event_times: The events' column. Default: as in the fit.
        event_unit: Of their times. Default: as in the fit.
        recording: Predict only this recording's units. Default: all.
    """
    respona.spikes.predict(
        run, events=events, phase=phase, signals=signals, trials=trials, out=out, event_times=event_times,
        event_unit=event_unit, recording=recording, overwrite=overwrite, keep=False,
    )  # fmt: skip
    print(f"Wrote {out}")


@app.command
def population(
    run: Path, /, *, out: Path, by: list[str] | None = None, animal: str | None = None, overwrite: Overwrite = False
) -> None:
    """Give the fraction of units that encode each term, and mean kernels, by group, and compare the groups.

    Intervals and tests respect that units lie within sessions, and sessions within animals.

    Args:
        run: The run folder of a spike fit.
        out: The folder for the tables and their page.
        by: Columns of --units or --sessions, or session, each of which groups the units. Default: those with a few
            values.
        animal: The column that names the animal, or '' for conclusions about only the animals recorded. Default: the
            one called animal, subject, mouse, rat or monkey.
    """
    print(respona.spikes.population(run, by=by, animal=animal, out=out, overwrite=overwrite).summary)
    print_place(out)


@app.command
def to_scan(
    run: Path,
    /,
    *,
    images: Images,
    out: Path,
    settings: Annotated[ShownSettings, FLATTENED] = SHOWN,
    recording: RecordingName = None,
    seed: int = 0,
    overwrite: Overwrite = False,
) -> None:
    """Write a run's amplitudes as a scan, for respona images fit.

    Args:
        run: The run folder of a spike fit whose events name the image shown.
        out: The .npz to write.
        seed: Of the tiers that repeated images get.
    """
    scan = respona.spikes.to_scan(
        run, images=images, out=out, recording=recording, seed=seed, overwrite=overwrite, **settings.model_dump()
    )
    print(scan.summary, f"Wrote {out}", sep="\n")


@app.command
def to_phy(run: Path, /, *, out: Path, recording: RecordingName = None, overwrite: Overwrite = False) -> None:
    """Add each unit's results to a phy folder, as cluster_respona.tsv.

    Args:
        run: The run folder of a spike fit.
        out: The phy folder that was fitted.
    """
    print(f"Wrote {respona.spikes.to_phy(run, out=out, recording=recording, overwrite=overwrite)}")


@app.command
def simulate(
    *,
    out: Path,
    events: Path | None = None,
    signals: list[Path] | None = None,
    model: Path | None = None,
    settings: Annotated[SimulationSettings, FLATTENED] = SIMULATED,
    fit: Annotated[bool, Parameter(negative="--no-fit")] = True,
) -> None:
    """Write a recording with known truth, and say how well a fit recovers it.

    Args:
        out: The new folder for the tables.
        events: Table with the column time (seconds), to try your own design. Default: events at random.
        signals: Your own signals, for a --model that has some. Default: none.
        model: A TOML file of a fit's settings. Each unit is then driven by about half of its terms. Default: none.
        fit: Fit the recording, and print what was recovered.
    """
    recording = respona.spikes.simulate(events=events, signals=signals, model=model, out=out, **settings.model_dump())
    print(
        f"Wrote {out}: {settings.units:,} units"
        + ("" if recording.events is None else f" and {len(recording.events):,} events")
    )
    if fit:
        with progress_bars() as progress:
            print(recording.verdict(recording.fit(progress=progress)))
