"""`respona spikes ...`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from respona.errors import UserError, about
from respona.io import storage
from respona.io.csv_output import write_table
from respona.settings import Progress, no_progress
from respona.spikes import readers, simulation
from respona.spikes.fitting.parts import Plan, fit_parts
from respona.spikes.read_settings import ReadSettings
from respona.spikes.results.pooled import AnyResult, PooledResult
from respona.spikes.results.result import TABLES, SpikeResult
from respona.spikes.results.stored import to_stored
from respona.spikes.settings import SpikeSettings
from respona.spikes.simulation_settings import SimulationSettings
from respona.workflows import runs
from respona.workflows.recordings import pair_files, read_plans, reading_for_new_events, session_files

Paths = str | Path | Sequence[str | Path]
PHY_FILE = "cluster_respona.tsv"


def fit(
    spikes: Paths = (),
    *more: str | Path,
    events: Paths | None = None,
    trials: Paths | None = None,
    phase: Paths | None = None,
    signals: Paths | None = None,
    units: Paths | None = None,
    sessions: str | Path | None = None,
    out: str | Path,
    overwrite: bool = False,
    report: bool = True,
    progress: Progress = no_progress,
    **settings: Any,
) -> AnyResult:
    """Fit these files, and write the run folder `out`. `settings` are `SpikeSettings` and `ReadSettings`.

    Several recordings take a list with a file for each, or a table of `sessions` that lists their files.
    """
    reading, chosen = ReadSettings.take(settings), SpikeSettings.parse(settings)
    storage.check_destination(Path(out), overwrite)
    files: dict[str, Any] = {"spikes": [spikes, more], "events": events, "trials": trials, "phase": phase}
    files |= {"signals": signals, "units": units}
    recordings = pair_files(**files) if sessions is None else session_files(sessions, **files)
    plans, inputs = read_plans(recordings, chosen, reading, progress)
    result = fit_and_store(plans, chosen, inputs, Path(out), overwrite, progress)
    if report:  # afterwards, so that no fault in drawing can cost the fit
        runs.write_report(result, out, progress)
    return result


def fit_and_store(
    plans: list[Plan],
    settings: SpikeSettings,
    inputs: dict[str, Any],
    out: Path,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> AnyResult:
    with storage.new_run(out, overwrite) as folder:
        result = fit_parts(plans, settings, progress)
        storage.write_run(folder, to_stored(result), inputs, ["scipy", *["torch"] * (settings.method == "unrolled")])
    return result


def load_spike_run(run: str | Path) -> AnyResult:
    if not isinstance(result := runs.load(run), SpikeResult | PooledResult):
        raise UserError(f"{run} is an images run. Give the --out folder of `respona spikes fit`.")
    return result


def to_phy(run: str | Path, *, out: str | Path, recording: str | None = None, overwrite: bool = False) -> Path:
    """Write each unit's results as cluster_respona.tsv in the phy folder `out`, where phy shows them as columns."""
    if not Path(out).is_dir():
        raise UserError(f"{out} is not a folder. Give the phy folder that was fitted.")
    storage.check_output_file(path := Path(out, PHY_FILE), ".tsv", overwrite, [])
    result = load_spike_run(run)
    with about(run):
        table = result.phy_table(recording)
    # On saving, phy copies each column to a file of its own, which could then win over ours.
    copies = [
        copy
        for copy in (Path(out, f"cluster_{name}.tsv") for name in table if name.startswith("respona_"))
        if copy.exists()
    ]
    for copy in copies:
        storage.check_output_file(copy, ".tsv", overwrite, [])
    with storage.new_file(path) as draft:
        write_table(table, draft, "\t")
    for copy in copies:
        copy.unlink()
    return path


def predict(
    run: str | Path,
    *,
    events: str | Path,
    phase: str | Path | None = None,
    out: str | Path | None = None,
    event_times: str | None = None,
    event_unit: str | None = None,
    overwrite: bool = False,
) -> pd.DataFrame:
    """Each unit's mean rate under the events in this file, as a table that is also written to `out`.

    The events are read as the fit's were, unless `event_times` or `event_unit` say otherwise.
    """
    if out is not None:
        inputs = [*(Path(run, f"{name}.csv") for name in TABLES), *(_file(path) for path in (events, phase) if path)]
        storage.check_output_file(Path(out), ".csv", overwrite, inputs)
    result = load_spike_run(run)
    reading = reading_for_new_events(Path(run), event_times, event_unit)
    table = readers.read_events(_file(events), reading, result.settings)
    breaths = None if phase is None else readers.read_phase(_file(phase), result.settings, reading)
    with about(events, phase):
        rates = result.predict(table, phase=breaths)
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
    return runs.as_path(path, "SpikeModel")
