"""Most exciting inputs, and the folder that holds them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from respona.images.settings import MeiSettings
from respona.io.csv_output import write_table
from respona.status import OK

FAMILY = "most exciting inputs"  # in run.json
CLIPPING_LOSS = 0.02  # of the activation above a blank's


@dataclass(frozen=True, repr=False)
class MeiRecord:
    """A neuron whose status is not `ok` has blank images, no PNG and no activation."""

    settings: MeiSettings
    table: pd.DataFrame  # as meis.csv
    arrays: dict[str, np.ndarray]  # by their files' names: meis, and any of leis, gabors, masks and naturals
    monitor: tuple[float, float]  # the pixel values that a PNG shows as black and white
    norm: float
    members: int

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.summary}>"

    @property
    def meis(self) -> np.ndarray:
        """(neurons, channels, height, width), on the scale that `predict` takes."""
        return self.arrays["meis"]

    @property
    def found(self) -> np.ndarray:
        return np.flatnonzero(self.table["status"] == OK)

    @property
    def summary(self) -> str:
        table, of_models = self.table, f", averaged over {self.members} models" * (self.members > 1)
        text = [f"Found the most exciting input of {len(self.found):,} of {len(table):,} neurons{of_models}."]
        text += [f"For {n:,} there is none: {why}." for why, n in table["status"].value_counts().items() if why != OK]
        if len(self.found):
            text.append(
                f"The L2 norm is {self.norm:.3g}. PNGs show pixels from {self.monitor[0]:.4g} to {self.monitor[1]:.4g}."
            )
            loss = (table["activation"] - table["png_activation"]) / (table["activation"] - table["blank_activation"])
            if clipped := (loss > CLIPPING_LOSS).sum():
                text.append(
                    f"That range weakens {clipped:,} of them, as png_activation shows. Lower --norm to avoid it."
                )
            if self.settings.controls and "naturals" not in self.arrays:
                text.append("For the best natural images, give the scan as --images.")
        return " ".join(text)

    def pictures(self, row: int) -> dict[str, np.ndarray]:
        """One neuron's (channels, height, width) bytes, as a monitor takes them."""
        images = {name[:-1]: array[row] for name, array in self.arrays.items() if array.ndim == 4}
        images |= {
            f"natural-{rank}": image for rank, image in enumerate(self.arrays.get("naturals", {row: ()})[row], 1)
        }
        masks = {"mask": self.arrays["masks"][row][None] * np.uint8(255)} if "masks" in self.arrays else {}
        return {name: as_bytes(image, self.monitor) for name, image in images.items()} | masks

    def write(self, folder: Path) -> None:
        write_table(self.table, folder / "meis.csv")
        for name, array in self.arrays.items():
            np.save(folder / f"{name}.npy", array)
        for row in self.found:
            (folder / "png").mkdir(exist_ok=True)
            for name, picture in self.pictures(row).items():
                for suffix, image in as_images(picture).items():
                    image.save(folder / "png" / f"{name}-neuron-{self.table['neuron'][row]}{suffix}.png")


def as_bytes(image: np.ndarray, monitor: tuple[float, float]) -> np.ndarray:
    black, white = monitor
    return ((image - black) * 255 / (white - black)).round().clip(0, 255).astype(np.uint8)


def as_images(picture: np.ndarray) -> dict[str, Image.Image]:
    """Three channels are a colour image. Any other number gives a grey image of each."""
    if len(picture) in (1, 3):
        return {"": Image.fromarray(picture[0] if len(picture) == 1 else picture.transpose(1, 2, 0))}
    return {f"-channel-{channel}": Image.fromarray(grey) for channel, grey in enumerate(picture)}
