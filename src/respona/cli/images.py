"""`respona images ...`."""

import json
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Parameter

import respona
from respona.cli.console import print_outcome, print_place, progress_bars
from respona.cli.options import FLATTENED, Images, Overwrite, Report, RunOut
from respona.images.settings import (
    ClusterSettings,
    ImageSettings,
    ImagingSettings,
    MeiSettings,
    MouseSettings,
    TuneSettings,
)

app = App(name="images", help="Networks that predict neurons from images.")
DEFAULTS, SIMULATED = ImageSettings.parse({}), MouseSettings.parse({})
Device = Annotated[str, Parameter(help="cpu, cuda, cuda:N or mps. auto takes a GPU that agrees with the CPU.")]
ScanName = Annotated[str | None, Parameter(help="Which of the run's scans. Default: the only one.")]
Axes = Annotated[str | None, Parameter(help="Of --responses, such as neurons,images,repeats. Default: as they show.")]
IMAGING, TUNING, CLUSTERING = ImagingSettings.parse({}), TuneSettings.parse({}), ClusterSettings.parse({})


@app.command
def fit(
    scans: list[Path],
    /,
    *,
    out: RunOut,
    settings: Annotated[ImageSettings, FLATTENED] = DEFAULTS,
    responses: list[Path] | None = None,
    axes: Axes = None,
    overwrite: Overwrite = False,
    report: Report = True,
) -> None:
    """Train a readout for each neuron, on a new core or a given one, and score them on test images.

    After a kill, the same command goes on from the last epoch.

    Args:
        scans: Each an .npz, a Lurz or Sensorium folder, zip or HDF5 file, or a folder or zip of PNG or JPEG files.
        responses: For each folder or zip of pictures, its .npy. Default: the one beside it that is named so.
    """
    with progress_bars() as progress:
        result = respona.images.fit(
            scans, out=out, responses=responses or (), axes=axes, overwrite=overwrite, report=report, progress=progress,
            **settings.model_dump(),
        )  # fmt: skip
    print_outcome(result, out)


@app.command
def predict(
    run: Path,
    data: Path,
    /,
    *,
    out: Path,
    scan: ScanName = None,
    tier: str | None = None,
    overwrite: Overwrite = False,
    device: Device = "auto",
) -> None:
    """Predict every neuron's response to each image.

    Args:
        run: The run folder of an image fit.
        data: A scan folder, an .npz with images, or an .npy of images, on the pixel scale that was fitted.
        out: An .npy of (trials, neurons) in the units of the fitted responses, or a .csv submission to Sensorium.
        tier: The trials of a submission, such as final_test. Default: test.
    """
    with progress_bars() as progress:
        trials, neurons = respona.images.predict(
            run, data, out=out, scan=scan, tier=tier, overwrite=overwrite, device=device, progress=progress
        ).shape
    print(f"Wrote {out}: {trials:,} trials of {neurons:,} neurons")


@app.command
def evaluate(
    run: Path,
    data: Path,
    /,
    *,
    scan: ScanName = None,
    responses: Path | None = None,
    axes: Axes = None,
    intervals: bool = False,
    device: Device = "auto",
) -> None:
    """Print the population's scores as JSON.

    Args:
        run: The run folder of an image fit.
        data: A scan of the same neurons. Its test tier is scored, or all unseen images if it has no tiers.
        responses: For a folder or zip of pictures, its .npy. Default: the one beside it that is named so.
        intervals: Add each score's 95% bootstrap interval.
    """
    with progress_bars() as progress:
        scores = respona.images.evaluate(
            run, data, scan=scan, responses=responses, axes=axes, intervals=intervals, device=device, progress=progress
        )
    print(json.dumps(scores, indent=2))


@app.command(name="import")
def import_checkpoint(
    checkpoint: Path,
    /,
    *,
    out: RunOut,
    linear: bool = False,
    size: tuple[int, int] = (36, 64),
    overwrite: Overwrite = False,
    report: Report = True,
) -> None:
    """Turn a Lurz or Sensorium checkpoint that has a readout into a run that predicts.

    Args:
        checkpoint: A file of the model's state_dict.
        linear: The checkpoint's core has no nonlinearity, which its file cannot say.
        size: The height and width, in pixels, of the images that it was trained on.
    """
    result = respona.images.import_checkpoint(
        checkpoint, out=out, linear=linear, size=size, overwrite=overwrite, report=report
    )
    print_outcome(result, out)


@app.command
def mei(
    runs: list[Path],
    /,
    *,
    out: Path,
    settings: Annotated[MeiSettings | None, FLATTENED] = None,
    judge: Path | None = None,
    images: Path | None = None,
    scan: ScanName = None,
    overwrite: Overwrite = False,
    report: Report = True,
) -> None:
    """Find the image that most excites each neuron, averaged over the runs and their ensembles.

    After a kill, the same command goes on from the last batch of neurons.

    Args:
        runs: Run folders of image fits to the same neurons.
        out: The folder to write: arrays, a table, PNGs and a gallery.
        judge: Another fit to the same neurons, which ranks the images. Default: a member of the ensemble.
        images: A scan or other images, among which --controls finds the best natural ones. Default: those in the run.
    """
    with progress_bars() as progress:
        result = respona.images.mei(
            runs, out=out, judge=judge, images=images, scan=scan, overwrite=overwrite, report=report, progress=progress,
            **settings.model_dump() if settings else {},
        )  # fmt: skip
    print(result.summary)
    print_place(out)


@app.command
def tune(
    run: Path,
    /,
    *,
    out: Path,
    settings: Annotated[TuneSettings, FLATTENED] = TUNING,
    scan: ScanName = None,
    overwrite: Overwrite = False,
    report: Report = True,
) -> None:
    """Map each model neuron's receptive field, and its tuning to orientation, frequency, phase, size and contrast.

    Args:
        run: The run folder of an image fit.
        out: The folder to write: the indices, the curves, the fields and a page.
    """
    with progress_bars() as progress:
        result = respona.images.tune(
            run, out=out, scan=scan, overwrite=overwrite, report=report, progress=progress, **settings.model_dump()
        )
    print(result.summary)
    print_place(out)


@app.command
def cluster(
    run: Path,
    /,
    *,
    out: Path,
    settings: Annotated[ClusterSettings, FLATTENED] = CLUSTERING,
    scan: ScanName = None,
    overwrite: Overwrite = False,
    report: Report = True,
) -> None:
    """Sort the neurons into functional types by their readouts' weights, with a most exciting input for each type.

    Args:
        run: The run folder of an image fit.
        out: The folder to write: the clusters, the embeddings, PNGs and a page.
    """
    with progress_bars() as progress:
        result = respona.images.cluster(
            run, out=out, scan=scan, overwrite=overwrite, report=report, progress=progress, **settings.model_dump()
        )
    print(result.summary)
    print_place(out)


@app.command
def from_imaging(
    source: Path,
    /,
    *,
    events: Path,
    images: Images,
    out: Path,
    frame_times: Path | None = None,
    plane: int | None = None,
    cortex: Path | None = None,
    settings: Annotated[ImagingSettings, FLATTENED] = IMAGING,
    overwrite: Overwrite = False,
) -> None:
    """Write a scan from two-photon output: each cell's mean in a window after each image.

    Args:
        source: A Suite2p plane's folder, or an NWB file with an imaging series.
        events: Table, MATLAB or NWB file with each image's onset (seconds), its name, and perhaps its tier.
        out: The .npz to write.
        frame_times: Table or .npy with each frame's time (seconds). Default: those of the NWB series.
        plane: Which plane this is, from 0, where --frame-times are those of several. Default: none.
        cortex: Table with each region's x and y in the brain. Default: the centres of the NWB masks.
    """
    files: dict[str, Any] = {
        "events": events,
        "images": images,
        "out": out,
        "frame_times": frame_times,
        "plane": plane,
        "cortex": cortex,
    }
    scan = respona.images.from_imaging(source, **files, overwrite=overwrite, **settings.model_dump())
    print(scan.summary, f"Wrote {out}", sep="\n")


@app.command
def simulate(*, out: Path, settings: Annotated[MouseSettings, FLATTENED] = SIMULATED) -> None:
    """Write scans of a mouse with known truth.

    Args:
        out: The new folder for the scans.
    """
    mouse = respona.images.simulate(out=out, **settings.model_dump())
    print(f"Wrote {', '.join(str(out / f'{name}.npz') for name in mouse.scans)}, and their truth in {out / 'truth'}")
