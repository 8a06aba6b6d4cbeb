"""`respona images ...`."""

import json
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

import respona
from respona.cli.console import print_outcome, progress_bars
from respona.cli.options import FLATTENED, Overwrite, Report, RunOut
from respona.images.settings import ImageSettings

app = App(name="images", help="Networks that predict neurons from images.")
DEFAULTS = ImageSettings.parse({})
Device = Annotated[str, Parameter(help=ImageSettings.model_fields["device"].description)]


@app.command
def fit(
    scan: Path,
    /,
    *,
    out: RunOut,
    settings: Annotated[ImageSettings, FLATTENED] = DEFAULTS,
    overwrite: Overwrite = False,
    report: Report = True,
) -> None:
    """Train a core and a readout for each neuron, and score them on test images.

    Args:
        scan: A folder in the Lurz or Sensorium layout, or an .npz with images and responses.
    """
    with progress_bars() as progress:
        result = respona.images.fit(
            scan, out=out, overwrite=overwrite, report=report, progress=progress, **settings.model_dump()
        )
    print_outcome(result, out)


@app.command
def predict(run: Path, data: Path, /, *, out: Path, overwrite: Overwrite = False, device: Device = "auto") -> None:
    """Predict every neuron's response to each image.

    Args:
        run: The run folder of an image fit.
        data: A scan folder, an .npz with images, or an .npy of images, on the pixel scale that was fitted.
        out: The .npy file to write: (trials, neurons), in the units of the fitted responses.
    """
    trials, neurons = respona.images.predict(run, data, out=out, overwrite=overwrite, device=device).shape
    print(f"Wrote {out}: {trials:,} trials of {neurons:,} neurons")


@app.command
def evaluate(run: Path, scan: Path, /, *, device: Device = "auto") -> None:
    """Print the population's scores as JSON.

    Args:
        run: The run folder of an image fit.
        scan: A scan of the same neurons. Its test tier is scored, or all unseen images if it has no tiers.
    """
    print(json.dumps(respona.images.evaluate(run, scan, device=device), indent=2))
