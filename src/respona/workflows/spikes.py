"""`respona spikes ...`."""

from pathlib import Path
from typing import Any

from respona import storage
from respona.errors import about
from respona.settings import Progress, no_progress
from respona.spikes.design import Design
from respona.spikes.estimator import fit_recording
from respona.spikes.readers import read_recording
from respona.spikes.result import SpikeResult
from respona.spikes.settings import SpikeSettings
from respona.spikes.stored import to_stored
from respona.workflows import runs


def fit(
    spikes: str | Path,
    *,
    events: str | Path,
    trials: str | Path | None = None,
    out: str | Path,
    overwrite: bool = False,
    report: bool = True,
    progress: Progress = no_progress,
    **settings: Any,
) -> SpikeResult:
    """Fit the tables in these files, and write the run folder `out`. `settings` are `SpikeSettings`."""
    chosen = SpikeSettings.parse(settings)
    storage.check_destination(Path(out), overwrite)
    recording = read_recording(Path(spikes), Path(events), None if trials is None else Path(trials), chosen.by)
    with about(spikes, events, trials):
        design = Design.plan(recording, chosen)
    files = {"spikes": spikes, "events": events, "trials": trials}
    inputs = {
        role: {"name": Path(path).name, "sha256": storage.file_hash(Path(path))}
        for role, path in files.items()
        if path is not None
    }
    with storage.new_run(Path(out), overwrite) as folder:
        result = fit_recording(recording, design, chosen, progress)
        storage.write_run(folder, to_stored(result), inputs, libraries=[])
    if report:  # afterwards, so that no fault in drawing can cost the fit
        runs.report(out, progress=progress)
    return result
