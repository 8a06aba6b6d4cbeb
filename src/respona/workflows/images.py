"""`respona images ...`."""

from pathlib import Path
from typing import Any

import numpy as np

from respona import storage
from respona.errors import UserError, about
from respona.hardware import choose_device
from respona.images.estimator import fit_scan
from respona.images.readers import read_images, read_scan, scan_hash
from respona.images.result import ImageResult
from respona.images.settings import ImageSettings
from respona.images.stored import to_stored
from respona.settings import Progress, no_progress
from respona.workflows import runs


def fit(
    scan: str | Path,
    *,
    out: str | Path,
    overwrite: bool = False,
    report: bool = True,
    progress: Progress = no_progress,
    **settings: Any,
) -> ImageResult:
    """Fit a scan folder or .npz, and write the run folder `out`. `settings` are `ImageSettings`."""
    chosen = ImageSettings.parse(settings)
    choose_device(chosen.device)
    storage.check_destination(Path(out), overwrite)
    data = read_scan(Path(scan))
    with storage.new_run(Path(out), overwrite) as folder:
        with about(scan):
            result = fit_scan(data, chosen, progress)
        inputs = {"scans": [{"name": Path(scan).name, "sha256": scan_hash(data)}]}
        storage.write_run(folder, to_stored(result), inputs, libraries=["torch"])
    if report:
        runs.report(out, progress=progress)
    return result


def predict(
    run: str | Path, data: str | Path, *, out: str | Path | None = None, overwrite: bool = False, device: str = "auto"
) -> np.ndarray:
    """(trials, neurons) responses to the images in a scan folder, .npz or .npy. Also saved to `out`, if given."""
    if out is not None:
        storage.check_output_file(Path(out), ".npy", overwrite, [Path(data)])
    result, images = _load(run, device), read_images(Path(data))
    with about(data):
        predictions = result.predict(images)
    if out is not None:
        with storage.new_file(Path(out)) as draft:
            np.save(draft, predictions)
    return predictions


def evaluate(run: str | Path, scan: str | Path, *, device: str = "auto") -> dict[str, float | None]:
    """The population's scores on the scan's test tier, or on all its unseen images if it has no tiers."""
    result, data = _load(run, device), read_scan(Path(scan))
    with about(scan):
        return result.evaluate(data)


def _load(run: str | Path, device: str) -> ImageResult:
    result = runs.load(run)
    if not isinstance(result, ImageResult):
        raise UserError(f"{run} is a {result.family} run. Give the --out folder of `respona images fit`.")
    result.network.to(choose_device(device))
    return result
