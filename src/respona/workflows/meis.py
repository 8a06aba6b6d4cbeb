"""`respona images mei`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from respona.errors import UserError, about
from respona.images.experiments.choice import check_alike
from respona.images.experiments.mei_record import FAMILY
from respona.images.experiments.meis import find_meis
from respona.images.plots.gallery import gallery
from respona.images.readers import read_stimuli
from respona.images.result import ImageResult, MeiResult
from respona.images.settings import MeiSettings
from respona.io import storage
from respona.settings import Progress, no_progress
from respona.workflows import runs
from respona.workflows.images import load_scan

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
    paths = [runs.as_path(each, "its result_") for each in given if not isinstance(each, ImageResult)]
    if out is not None:
        if Path(out).resolve() in [path.resolve() for path in paths]:
            raise UserError("--out would replace the run itself. Name another folder, which may be inside it.")
        storage.check_destination(Path(out), overwrite)
    scans = [load_scan(each, scan, chosen.device, progress) for each in given]
    with about(*paths):
        for other in scans[1:]:
            check_alike(scans[0], other)
    shown = None if images is None else read_stimuli(Path(images), scans[0].picture_size)
    with about(*paths, images):
        result = MeiResult(**vars(find_meis(scans, chosen, shown, progress)))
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
