"""`respona spikes ...`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from respona.errors import UserError, about
from respona.io import storage
from respona.io.csv_output import write_table
from respona.settings import Progress, no_progress
from respona.spikes import readers
from respona.spikes.methods.recordings import Plan, fit_parts
from respona.spikes.model_file import with_model_file
from respona.spikes.plots.report import population_page
from respona.spikes.read_settings import ReadSettings
from respona.spikes.result import Population, SpikeResult
from respona.spikes.results import prediction
from respona.spikes.results.stored import to_stored
from respona.spikes.results.tables import TABLES
from respona.spikes.settings import SpikeSettings
from respona.spikes.simulation import pulses, task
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
    model: str | Path | None = None,
    out: str | Path,
    overwrite: bool = False,
    report: bool = True,
    progress: Progress = no_progress,
    **settings: Any,
) -> SpikeResult:
    """Fit these files, and write the run folder `out`. `settings` are `SpikeSettings` and `ReadSettings`.

    Several recordings take a list with a file for each, or a table of `sessions` that lists their files. `model` is a
    TOML file of settings, which those given here override.
    """
    settings = with_model_file(model, settings)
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
) -> SpikeResult:
    with storage.new_run(out, overwrite) as folder:
        result = SpikeResult(settings, fit_parts(plans, settings, progress))
        storage.write_run(folder, to_stored(result), inputs, ["scipy", *["torch"] * (settings.method == "unrolled")])
    return result


def load_spike_run(run: str | Path) -> SpikeResult:
    if not isinstance(result := runs.load(run), SpikeResult):
        raise UserError(f"{run} is not a spike run. Give the --out folder of `respona spikes fit`.")
    return result


def population(
    run: str | Path,
    *,
    by: str | Sequence[str] | None = None,
    animal: str | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
) -> Population:
    """The run's units as a whole and by group, as tables and a page in the folder `out`.

    `by` and `animal` are those of `SpikeResult.population`.
    """
    result = load_spike_run(run)
    if out is not None:
        storage.check_destination(Path(out), overwrite)
        if Path(out, storage.MODEL).exists():
            raise UserError(f"{out} holds a fit, which this would replace. Choose another --out.")
    with about(run):
        found = result.population(by, animal=animal)
    if out is not None:
        with storage.new_run(Path(out), overwrite) as folder:
            for name, table in found.tables.items():
                write_table(table, folder / name)
            settings = {"by": [grouping.by for grouping in found.groupings[1:]], "animal": found.nesting.animal_column}
            source = {"run": {"name": Path(run).resolve().name, "sha256": storage.file_hash(Path(run, storage.MODEL))}}
            contents = {"family": "population tables", "settings": settings, "summary": found.summary}
            storage.write_manifest(folder, contents, source, ["scipy"])
            runs.write_page(runs.named(population_page(result, found), run).render(), folder)
    return found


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
    events: str | Path | None = None,
    phase: str | Path | None = None,
    signals: Paths | None = None,
    trials: str | Path | None = None,
    out: str | Path | None = None,
    event_times: str | None = None,
    event_unit: str | None = None,
    recording: str | None = None,
    overwrite: bool = False,
    keep: bool = True,
) -> pd.DataFrame:
    """Each unit's mean rate under the events and signals in these files, as a table that is also written to `out`.

    The events are read as the fit's were, unless `event_times` or `event_unit` say otherwise. Without `keep`, the
    table is written a piece at a time and none of its rows is returned, so that it may be larger than the memory.
    """
    signal_files = runs.as_paths(signals or [], "SpikeModel")
    files = [*(_file(path) for path in (events, phase, trials) if path), *signal_files]
    if out is not None:
        storage.check_output_file(
            Path(out), ".csv", overwrite, [*(Path(run, f"{name}.csv") for name in TABLES), *files]
        )
    result = load_spike_run(run)
    reading, settings, parts = (
        reading_for_new_events(Path(run), event_times, event_unit),
        result.settings,
        result.records if recording is None else result.records_of(recording),
    )
    given = (
        None if events is None else readers.read_events(_file(events), reading, settings),
        None if phase is None else readers.read_phase(_file(phase), settings, reading),
        readers.read_signals(signal_files, settings.signal_names or None, reading) if signal_files else None,
        None if trials is None else readers.read_trials(_file(trials), reading),
    )
    with about(*files):
        inputs = prediction.new_inputs(parts, settings, *given)
        times = prediction.times_to_predict(parts, settings, inputs, None)
        rates = prediction.whole(parts, settings, inputs, times if keep else times[:0])
        if out is not None:
            with storage.new_file(Path(out)) as draft:
                write_table(rates if keep else prediction.in_pieces(parts, settings, inputs, times), draft)
    return rates


def simulate(
    units: int = 12,
    trials: int = 100,
    seed: int = 0,
    *,
    events: str | Path | None = None,
    signals: Paths | None = None,
    model: str | Path | None = None,
    out: str | Path | None = None,
    **settings: Any,
) -> Any:
    """A recording with known truth, whose tables are also written to the new folder `out`.

    `settings` are `SimulationSettings`. `events` is a table of the lab's own events, in place of random ones. With
    `task`, `signals` or a `model` file, the result is a `SimulatedTask`, and otherwise a `SimulatedRecording`.
    """
    chosen = SimulationSettings.parse({"units": units, "trials": trials, "seed": seed} | settings)
    if out is not None:
        storage.check_new_folder(Path(out))
    kept = None if model is None else with_model_file(model, {})
    reading, fitted = ReadSettings.take(kept or {}), SpikeSettings.parse(kept or {})
    if kept and "noise" in kept and not chosen.changed("noise"):
        chosen = SimulationSettings.parse(chosen.model_dump(exclude_defaults=True) | {"noise": fitted.noise})
    table = None if events is None else readers.read_events(_file(events), reading, fitted)
    signal_files = runs.as_paths(signals or [], "SpikeModel")
    sampled = readers.read_signals(signal_files, fitted.signal_names or None, reading) if signal_files else None
    recording: pulses.SimulatedRecording | task.SimulatedTask
    with about(events or "The simulation"):
        is_task = chosen.task or kept is not None or sampled is not None
        recording = task.simulate(chosen, kept, table, sampled) if is_task else pulses.simulate(chosen, table)
    if out is not None:
        with storage.new_run(Path(out), overwrite=True) as folder:
            for name, written in recording.tables().items():
                write_table(written, folder / f"{name}.csv")
            if isinstance(recording, task.SimulatedTask) and model is None:
                lines = (f"{name} = {json.dumps(value)}\n" for name, value in recording.model.items())
                (folder / "model.toml").write_text("".join(lines), "utf-8")
    return recording


def _file(path: object) -> Path:
    return runs.as_path(path, "SpikeModel")
