"""`respona images ...`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from respona.compute.devices import choose_device
from respona.errors import UserError, about
from respona.images import simulation
from respona.images.data.scan import Scan
from respona.images.metrics.population import population_intervals, population_scores
from respona.images.models.input_checks import missing_states
from respona.images.models.prediction import on_device
from respona.images.pretrained.importing import PUBLISHED_SIZE, import_result
from respona.images.pretrained.transfer import Source, read_source
from respona.images.readers import read_scan, scan_hash
from respona.images.readers.parts import stimuli_in_parts
from respona.images.result import ImageResult
from respona.images.results import submission
from respona.images.results.scan import ScanRecord
from respona.images.settings import ImageSettings, MouseSettings
from respona.images.training.fitting import fit_scans
from respona.io import storage
from respona.io.csv_output import write_table
from respona.settings import Progress, no_progress
from respona.workflows import runs


def fit(
    scan: str | Path | Sequence[str | Path],
    *more: str | Path,
    out: str | Path,
    responses: str | Path | Sequence[str | Path] = (),
    axes: str | None = None,
    overwrite: bool = False,
    report: bool = True,
    progress: Progress = no_progress,
    **settings: Any,
) -> ImageResult:
    """Fit scans on one core, and write the run folder `out`. `settings` are `ImageSettings`.

    Folders or zips of pictures each take an .npy of `responses`, whose `axes` may be named.
    After a kill, the same call goes on from the last epoch.
    """
    chosen = ImageSettings.parse(settings)
    paths = runs.as_paths([scan, more], "ImageModel")
    if len(arrays := runs.as_paths(responses or [], "ImageModel")) not in (0, len(paths)):
        raise UserError(f"There are {len(paths)} scans and {len(arrays)} --responses. Give one for each.")
    choose_device(chosen.device)
    storage.check_destination(Path(out), overwrite)
    storage.check_present(paths)
    if chosen.core is not None and Path(chosen.core).resolve() == Path(out).resolve():
        raise UserError("--out would replace the run that --core names. Choose another --out.")
    source = read_source(chosen)

    def read_each() -> Iterator[tuple[Path, Scan]]:
        for done, (path, name, array) in enumerate(zip_longest(paths, storage.distinct_names(paths, "scans"), arrays)):
            progress("Reading scans", done, len(paths))
            yield path, read_scan(path, name, array, axes, chosen.resize)
        progress("Reading scans", len(paths), len(paths))

    result = fit_and_store(read_each(), chosen, source, Path(out), overwrite, progress)
    if report:
        runs.write_report(result, out, progress)
    return result


def fit_and_store(
    scans: Iterable[tuple[Path | str, Scan]],
    settings: ImageSettings,
    source: Source | None,
    out: Path,
    overwrite: bool = False,
    progress: Progress = no_progress,
    features: Path | None = None,
    gpu: str | None = None,
) -> ImageResult:
    inputs: dict[str, Any] = {"scans": []} | (
        {"core": {"name": source.name, "sha256": source.sha256}} if source else {}
    )

    def recorded() -> Iterator[tuple[Path | str, Scan]]:
        for label, scan in scans:
            if (digest := scan_hash(scan)) in [earlier["sha256"] for earlier in inputs["scans"]]:
                raise UserError(f"{label} holds the same as an earlier scan. Give each once.")
            inputs["scans"].append({"name": Path(label).name, "sha256": digest})
            yield label, scan
            del scan

    with storage.new_run(out, overwrite) as folder:
        checkpoint = storage.Checkpoint(folder, lambda: [settings.model_dump(exclude={"core", "device"}), inputs])
        result = ImageResult.of(
            fit_scans(recorded(), settings, source, progress, folder.parent, checkpoint, features, gpu)
        )
        storage.write_run(folder, result.to_stored(), inputs, libraries=["torch"])
    return result


def import_checkpoint(
    checkpoint: str | Path,
    *,
    out: str | Path,
    linear: bool = False,
    size: tuple[int, int] = PUBLISHED_SIZE,
    overwrite: bool = False,
    report: bool = True,
) -> ImageResult:
    """Write a Lurz or Sensorium checkpoint as a run. `size` is the height and width of its images."""
    with storage.new_run(Path(out), overwrite) as folder:
        with about(checkpoint):
            result = ImageResult.of(import_result(path := Path(checkpoint), linear, size))
        inputs = {"checkpoint": {"name": path.name, "sha256": storage.file_hash(path), "linear": linear}}
        storage.write_run(folder, result.to_stored(), inputs, libraries=["torch"])
    if report:
        runs.write_report(result, out)
    return result


def predict(
    run: str | Path,
    data: str | Path,
    *,
    out: str | Path | None = None,
    scan: str | None = None,
    tier: str | None = None,
    overwrite: bool = False,
    device: str = "auto",
    progress: Progress = no_progress,
) -> np.ndarray:
    """(trials, neurons) responses to the images in a scan folder, .npz or .npy.

    They are also saved if `out` is an .npy. If it is a .csv, it gets a Sensorium submission of one `tier`, by default
    the test, and only those trials are predicted.
    """
    submitting = out is not None and Path(out).suffix == ".csv"
    if tier is not None and not submitting:
        raise UserError("--tier chooses the trials of a submission. Give an --out that ends in .csv, or leave it out.")
    if out is not None:
        storage.check_output_file(Path(out), ".csv" if submitting else ".npy", overwrite, [Path(data), Path(run)])
    result = load_scan(run, scan, device, progress)
    with stimuli_in_parts(Path(data), result.picture_size, submission.LABELS * submitting) as (count, parts, stored):
        for name in missing_states(result.network, stored):
            progress(f"Holding {name} at its median", 1, 1)
        trials = submission.trials_of(stored, tier or "test", count) if submitting else np.arange(count)
        predictions = result.predict_parts(parts, trials)
        table = submission.table(result, predictions, stored, trials) if submitting else None
    if out is not None:
        with storage.new_file(Path(out)) as draft:
            np.save(draft, predictions) if table is None else write_table(table, draft)
    return predictions


def evaluate(
    run: str | Path,
    data: str | Path,
    /,
    *,
    scan: str | None = None,
    responses: str | Path | None = None,
    axes: str | None = None,
    intervals: bool = False,
    device: str = "auto",
    progress: Progress = no_progress,
) -> dict[str, Any]:
    """The population's scores on a scan's test tier, or on all its unseen images if it has no tiers.

    With `intervals`, the key of that name holds each score's 95% interval.
    """
    result = load_scan(run, scan, device, progress)
    recorded = read_scan(Path(data), None, Path(responses) if responses else None, axes, result.picture_size)
    with about(data):
        compared = [result.compare(recorded)]
    return population_scores(compared) | ({"intervals": population_intervals(compared)} if intervals else {})


def simulate(
    neurons: int = 200,
    images: int = 1000,
    size: tuple[int, int] = (24, 32),
    seed: int = 0,
    *,
    out: str | Path | None = None,
    **settings: Any,
) -> simulation.SimulatedMouse:
    """A mouse with known truth. `settings` are `MouseSettings`.

    The new folder `out` gets scan-1.npz and so on, and a folder `truth` with a file of the same name for each.
    """
    chosen = MouseSettings.parse({"neurons": neurons, "images": images, "size": size, "seed": seed} | settings)
    if out is not None:
        storage.check_new_folder(Path(out))
    mouse = simulation.simulate(chosen)
    if out is not None:
        with storage.new_run(Path(out), overwrite=True) as folder:
            (folder / "truth").mkdir()
            for name, scan in mouse.scans.items():
                np.savez(folder / f"{name}.npz", allow_pickle=False, **scan.arrays)
                np.savez(folder / "truth" / f"{name}.npz", allow_pickle=False, **scan.truth)
    return mouse


def load_scan(run: str | Path | ImageResult, scan: str | None, device: str, progress: Progress) -> ScanRecord:
    """With its network on the device."""
    result = run if isinstance(run, ImageResult) else runs.load(run)
    if not isinstance(result, ImageResult):
        raise UserError(f"{run} is a {result.family} run. Give the --out folder of `respona images fit`.")
    with about(None if result is run else run):
        chosen = result.scan(scan)
    return replace(chosen, network=on_device(chosen.network, device, lambda note: progress(note, 1, 1)))
