"""`respona spikes ...`."""

from pathlib import Path
from typing import Any

import pandas as pd

from respona import storage
from respona.errors import UserError, about
from respona.settings import Progress, no_progress
from respona.spikes import readers, simulation
from respona.spikes.design import Design
from respona.spikes.estimator import fit_recording
from respona.spikes.result import SpikeResult
from respona.spikes.settings import SpikeSettings
from respona.spikes.simulation_settings import SimulationSettings
from respona.spikes.stored import TABLES, to_stored
from respona.tables import write_table
from respona.workflows import runs


def fit(
    spikes: str | Path,
    *,
    events: str | Path | None = None,
    trials: str | Path | None = None,
    phase: str | Path | None = None,
    out: str | Path,
    overwrite: bool = False,
    report: bool = True,
    progress: Progress = no_progress,
    **settings: Any,
) -> SpikeResult:
    """Fit the tables in these files, and write the run folder `out`. `settings` are `SpikeSettings`."""
    chosen = SpikeSettings.parse(settings)
    storage.check_destination(Path(out), overwrite)
    given = {"spikes": spikes, "events": events, "trials": trials, "phase": phase}
    files = {role: _file(path) for role, path in given.items() if path is not None}
    recording = readers.read_recording(
        files["spikes"], files.get("events"), files.get("trials"), files.get("phase"), chosen
    )
    with about(*files.values()):
        design = Design.plan(recording, chosen)
    inputs = {role: {"name": path.name, "sha256": storage.file_hash(path)} for role, path in files.items()}
    with storage.new_run(Path(out), overwrite) as folder:
        result = fit_recording(recording, design, chosen, progress)
        storage.write_run(folder, to_stored(result), inputs, ["scipy", *["torch"] * (chosen.method == "unrolled")])
    if report:  # afterwards, so that no fault in drawing can cost the fit
        runs.report(out, progress=progress)
    return result


def predict(
    run: str | Path,
    *,
    events: str | Path,
    phase: str | Path | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
) -> pd.DataFrame:
    """Each unit's mean rate under the events in this file, as a table that is also written to `out`."""
    if out is not None:
        inputs = [*(Path(run, f"{name}.csv") for name in TABLES), *(_file(path) for path in (events, phase) if path)]
        storage.check_output_file(Path(out), ".csv", overwrite, inputs)
    result = runs.load(run)
    if not isinstance(result, SpikeResult):
        raise UserError(f"{run} is an images run. Use respona images predict.")
    tables = (
        readers.read_events(_file(events)),
        None if phase is None else readers.read_phase(_file(phase), result.settings),
    )
    with about(events, phase):
        rates = result.predict(tables[0], phase=tables[1])
    if out is not None:
        with storage.new_file(Path(out)) as draft:
            write_table(rates, draft)
    return rates


def simulate(
    units: int = 12,
    trials: int = 100,
    seed: int = 0,
    *,
    events: str | Path | None = None,
    out: str | Path | None = None,
    **settings: Any,
) -> simulation.SimulatedRecording:
    """A recording with known truth, whose tables are also written to the new folder `out`.

    `settings` are `SimulationSettings`. `events` is a table of the lab's own event times, in place of random ones.
    """
    chosen = SimulationSettings.parse({"units": units, "trials": trials, "seed": seed} | settings)
    if out is not None:
        storage.check_new_folder(Path(out))
    table = None if events is None else readers.read_events(_file(events))
    with about(events or "The simulation"):
        recording = simulation.simulate(chosen, table)
    if out is not None:
        with storage.new_run(Path(out), overwrite=True) as folder:
            for name, written in recording.tables().items():
                write_table(written, folder / f"{name}.csv")
    return recording


def _file(path: object) -> Path:
    if not isinstance(path, str | Path):
        raise UserError(
            f"This takes the names of files, not a {type(path).__name__}. For data in memory, use SpikeModel."
        )
    return Path(path)
