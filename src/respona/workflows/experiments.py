"""`respona images mei`, `tune` and `cluster`."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from respona.errors import UserError, about
from respona.images.experiments.choice import check_alike
from respona.images.experiments.meis import find_meis
from respona.images.experiments.tuning import measure_tuning
from respona.images.readers import read_stimuli
from respona.images.result import ClusterResult, ImageResult, MeiResult, TuningResult
from respona.images.results.scan import ScanRecord
from respona.images.settings import ClusterSettings, MeiSettings, TuneSettings
from respona.io import storage
from respona.settings import Progress, no_progress
from respona.workflows import runs
from respona.workflows.images import load_scan

Run = str | Path | ImageResult
Result = TypeVar("Result", MeiResult, TuningResult, ClusterResult)


def mei(
    run: Run | Sequence[Run],
    *more: Run,
    out: str | Path | None = None,
    judge: Run | None = None,
    images: str | Path | None = None,
    scan: str | None = None,
    overwrite: bool = False,
    report: bool = True,
    progress: Progress = no_progress,
    **settings: Any,
) -> MeiResult:
    """Each chosen neuron's most exciting input, averaged over run folders or results. `settings` are `MeiSettings`.

    `judge` is another fit of the same neurons, which ranks the images. With `controls`, the best natural images are
    sought among `images`. All is also written to the folder `out`, and after a kill the same call goes on from there.
    """
    chosen, given = MeiSettings.parse(settings), [*(run if isinstance(run, list | tuple) else [run]), *more]
    if not given:
        raise UserError("There is no run. Give at least one.")
    if images is not None and not chosen.controls:
        raise UserError("--images needs --controls.")
    paths, judge_paths = _paths(given, out, overwrite), _paths([] if judge is None else [judge], out, overwrite)
    scans = [load_scan(each, scan, chosen.device, progress) for each in given]
    judges = [] if judge is None else [load_scan(judge, scan, chosen.device, progress)]
    with about(*paths, *judge_paths):
        for other in (*scans[1:], *judges):
            check_alike(scans[0], other)
    hashes = [_weights_hash(scan) for scan in (*scans, *judges)]
    if judges and hashes[-1] in hashes[:-1]:
        raise UserError("--judge is a model that makes the images, and would praise its own. Give another fit.")
    shown = None if images is None else read_stimuli(Path(images), scans[0].picture_size)
    of_images = shown and hashlib.sha256(shown.fingerprints.tobytes()).hexdigest()
    identity = [chosen.model_dump(exclude={"device"}), hashes, len(judges), of_images]

    def find(folder: Path | None) -> MeiResult:
        checkpoints = None if folder is None else lambda batch: storage.Checkpoint(folder, lambda: [identity, batch])
        with about(*paths, images):
            return MeiResult(
                **vars(find_meis(scans, chosen, shown, *judges, progress=progress, checkpoints=checkpoints))
            )

    return _stored(find, scans[0], {"runs": paths, "judge": judge_paths}, out, overwrite, report)


def tune(
    run: Run,
    *,
    out: str | Path | None = None,
    scan: str | None = None,
    overwrite: bool = False,
    report: bool = True,
    progress: Progress = no_progress,
    **settings: Any,
) -> TuningResult:
    """Each neuron's receptive field and tuning curves, also written to `out`. `settings` are `TuneSettings`."""
    chosen, paths = TuneSettings.parse(settings), _paths([run], out, overwrite)
    record = load_scan(run, scan, chosen.device, progress)

    def measure(_: Path | None) -> TuningResult:
        with about(*paths):
            return TuningResult(**vars(measure_tuning(record, chosen, progress)))

    return _stored(measure, record, {"runs": paths}, out, overwrite, report)


def cluster(
    run: Run,
    *,
    out: str | Path | None = None,
    scan: str | None = None,
    overwrite: bool = False,
    report: bool = True,
    progress: Progress = no_progress,
    **settings: Any,
) -> ClusterResult:
    """Functional types from the readouts' weights, also written to `out`. `settings` are `ClusterSettings`."""
    from respona.images.experiments.clusters import find_clusters  # scikit-learn is slow to load

    chosen, paths = ClusterSettings.parse(settings), _paths([run], out, overwrite)
    record = load_scan(run, scan, chosen.device, progress)

    def find(_: Path | None) -> ClusterResult:
        with about(*paths):
            return ClusterResult(**vars(find_clusters(record, chosen, progress)))

    return _stored(find, record, {"runs": paths}, out, overwrite, report)


def _paths(given: Sequence[Run], out: str | Path | None, overwrite: bool) -> list[Path]:
    """Of the runs that are folders, once `out` is known to be free."""
    paths = [runs.as_path(each, "its result_") for each in given if not isinstance(each, ImageResult)]
    if out is not None:
        if Path(out).resolve() in [path.resolve() for path in paths]:
            raise UserError("--out would replace the run itself. Name another folder, which may be inside it.")
        storage.check_destination(Path(out), overwrite)
    return paths


def _weights_hash(scan: ScanRecord) -> str:
    digest = hashlib.sha256()
    for tensor in scan.network.state_dict().values():
        digest.update(tensor.cpu().numpy().tobytes())
    return digest.hexdigest()


def _stored(
    experiment: Callable[[Path | None], Result],
    scan: ScanRecord,
    inputs: dict[str, list[Path]],
    out: str | Path | None,
    overwrite: bool,
    report: bool,
) -> Result:
    """The `experiment` gets the folder that will become `out`, beside which it may keep checkpoints."""
    if out is None:
        return experiment(None)
    hashes = {
        role: [{"name": path.name, "sha256": storage.file_hash(path / storage.MODEL)} for path in paths]
        for role, paths in inputs.items()
    }
    with storage.new_run(Path(out), overwrite) as folder:
        result = experiment(folder)
        contents = {"family": result.family, "scan": scan.name} | result.write(folder)
        storage.write_manifest(folder, contents, hashes, ["torch"])
    if report:
        runs.write_page(result.page(), out)
    return result
