"""`respona demo`."""

from pathlib import Path

import numpy as np

from respona.images.result import ImageResult
from respona.io import storage
from respona.io.csv_output import write_table
from respona.settings import Progress, no_progress
from respona.spikes.result import SpikeResult
from respona.workflows import images, spikes

DEFAULT_FOLDER = "respona-demo"


def demo(out: str | Path | None = None, *, progress: Progress = no_progress) -> dict[Path, SpikeResult | ImageResult]:
    """Simulate, fit and report both families in the new folder `out`. Returns each run folder's result.

    By default `out` is respona-demo, or respona-demo-2 and so on where that is taken.
    """
    folder = _free_folder() if out is None else Path(out)
    storage.check_new_folder(folder)
    inputs = folder / "inputs"
    inputs.mkdir(parents=True)
    recording = spikes.simulate()
    for name in ("spikes", "events", "trials"):
        write_table(getattr(recording, name), inputs / f"{name}.csv")
    np.savez(inputs / "scan.npz", allow_pickle=False, **images.simulate(neurons=120, images=600).arrays)

    spike_run, image_run = folder / "spikes", folder / "images"
    return {
        spike_run: spikes.fit(
            inputs / "spikes.csv", events=inputs / "events.csv", trials=inputs / "trials.csv", out=spike_run,
            progress=progress,
        ),
        image_run: images.fit(inputs / "scan.npz", out=image_run, progress=progress),
    }  # fmt: skip


def _free_folder() -> Path:
    folder, number = Path(DEFAULT_FOLDER), 1
    while folder.exists():
        number += 1
        folder = Path(f"{DEFAULT_FOLDER}-{number}")
    return folder
