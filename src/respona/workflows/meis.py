"""`respona images mei`."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from respona.compute.hardware import choose_device
from respona.errors import UserError, about
from respona.images.experiments.choice import check_alike
from respona.images.experiments.mei_record import MeiResult, gallery_of
from respona.images.experiments.meis import find_meis
from respona.images.plots.gallery import gallery
from respona.images.readers import read_stimuli
from respona.images.result import ImageResult, ScanResult
from respona.images.settings import MeiSettings
from respona.io import arrays, storage
from respona.page.html import Picture
from respona.settings import Progress, no_progress
from respona.workflows import runs
from respona.workflows.images import load_scan

FAMILY = "most exciting inputs"
Run = str | Path | ImageResult


def mei(
    run: Run | Sequence[Run],
    *more: Run,
    out: str | Path | None = None,
    images: str | Path | None = None,
    scan: str | None = None,
    overwrite: bool = False,
    report: bool = True,
    progress: Progress = no_progress,
    **settings: Any,
) -> MeiResult:
    """Each chosen neuron's most exciting input, averaged over run folders or results. `settings` are `MeiSettings`.

    They are also written to the folder `out`. With `controls`, the best natural images are sought among `images`.
    """
    chosen, given = MeiSettings.parse(settings), [*(run if isinstance(run, list | tuple) else [run]), *more]
    if not given:
        raise UserError("There is no run. Give at least one.")
    if images is not None and not chosen.controls:
        raise UserError("--images needs --controls.")
    paths = [runs.as_path(own, "its result_") for own in given if not isinstance(own, ImageResult)]
    if out is not None:
        if Path(out).resolve() in [path.resolve() for path in paths]:
            raise UserError("--out would replace the run itself. Name another folder, which may be inside it.")
        storage.check_destination(Path(out), overwrite)
    scans = [_scan_of(own, scan, chosen.device) for own in given]
    with about(*paths):
        for other in scans[1:]:
            check_alike(scans[0], other)
    shown = None if images is None else read_stimuli(Path(images), scans[0].picture_size)
    with about(*paths, images):
        result = find_meis(scans, chosen, shown, progress)
    if out is not None:
        inputs = {"runs": [{"name": path.name, "sha256": storage.file_hash(path / storage.MODEL)} for path in paths]}
        contents = {"settings": chosen.model_dump(), "norm": result.norm, "black_and_white": result.monitor}
        contents |= {"scan": scans[0].name, "neurons": result.table["neuron"].tolist(), "found": result.found.tolist()}
        with storage.new_run(Path(out), overwrite) as folder:
            result.write(folder)
            storage.write_manifest(folder, {"family": FAMILY} | contents, inputs, ["torch"])
        if report:
            runs.write_page(gallery(result), out)
    return result


def _scan_of(run: Any, scan: str | None, device: str) -> ScanResult:
    if not isinstance(run, ImageResult):
        return load_scan(run, scan, device)
    return replace(run.scan(scan), network=copy.deepcopy(run.module(scan)).to(choose_device(device)))


def stored_meis(run: Path, given: str | Path | None) -> dict[tuple[str, int], Picture]:
    """For the run's report: from the given folder, or from those inside the run that were made from it."""
    pictures, model = dict[tuple[str, int], Picture](), storage.file_hash(run / storage.MODEL)
    for folder in [Path(given)] if given else sorted(file.parent for file in run.glob("*/meis.npy")):
        manifest = storage.read_manifest(folder)
        if manifest.get("family") != FAMILY or model not in [own["sha256"] for own in manifest["inputs"]["runs"]]:
            if given:
                raise UserError(f"{folder} holds no most exciting inputs of {run}. Give the --out of its `images mei`.")
            continue
        meis = arrays.load_array(folder / "meis.npy")
        found = gallery_of(meis, manifest["found"], manifest["neurons"], manifest["black_and_white"])
        pictures |= {(manifest["scan"], neuron): picture for neuron, picture in found.items()}
    return pictures
