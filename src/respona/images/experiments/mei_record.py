"""Most exciting inputs, and the folder that holds them."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from respona.images.experiments.judging import FAILURES, FRAGILE, failed_checks
from respona.images.experiments.pngs import Monitor, as_bytes, on_screen, save_png
from respona.images.settings import MeiSettings
from respona.io.arrays import load_array
from respona.io.csv_output import write_table
from respona.status import OK

CLIPPING_LOSS = 0.02  # of the activation above a blank's
_SINGLE_IMAGES = {"meis": "mei", "leis": "lei", "gabors": "gabor", "patches": "patch"}  # and their PNGs' names
_ARRAYS = (*_SINGLE_IMAGES, "masks", "naturals", "diverse")
_IN_MANIFEST = ("background", "norm", "members", "method", "jitter", "shift", "judge")


@dataclass(frozen=True, repr=False)
class MeiRecord:
    """A neuron whose status is neither `ok` nor `fragile` has blank images, no PNG and no activation."""

    family: ClassVar[str] = "most exciting inputs"
    settings: MeiSettings
    table: pd.DataFrame  # as meis.csv
    arrays: dict[str, np.ndarray]  # by their files' names: meis, and any of the controls and diverse
    monitor: Monitor
    norm: float

    # Folders from before format 4 do not say these.
    background: list[float] | None = None  # each channel's
    members: int = 1
    method: str = "plain"
    jitter: float = 0  # pixels, as is the next
    shift: float = 0
    judge: str | None = None  # a run, or a member

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.summary}>"

    @property
    def meis(self) -> np.ndarray:
        """(neurons, channels, height, width), on the scale that `predict` takes."""
        return self.arrays["meis"]

    @property
    def found(self) -> np.ndarray:
        """The rows that have an image."""
        return np.flatnonzero(self.table["status"].isin([OK, FRAGILE]))

    @property
    def summary(self) -> str:
        table, of_models = self.table, f", averaged over {self.members} models" * (self.members > 1)
        text = [f"Found the most exciting input of {len(self.found):,} of {len(table):,} neurons{of_models}."]
        without = table["status"].drop(self.found).value_counts()
        text += [f"For {count:,} there is none: {why}." for why, count in without.items()]
        return " ".join([*text, *self._verdict(), *self._remarks()] if len(self.found) else text)

    def _verdict(self) -> Iterator[str]:
        failed = failed_checks(self.table)
        if fragile := failed.any(axis=1).sum():
            reasons = "; ".join(f"{count:,} for {FAILURES[name]}" for name, count in failed.sum().items() if count)
            verb = "is" if fragile == 1 else "are"
            yield f"Of these, {fragile:,} {verb} fragile, and may not excite the real neuron: {reasons}."
        elif "shift_kept" in self.table:
            yield "None is fragile."
        if self.judge is None:
            yield "No independent model has judged them: give another fit as --judge."
        elif len(ranks := self.table["judge_percentile"].dropna()):
            who = "The judge" if self.judge == "run" else "A held-out member"
            yield f"{who} ranks the median one above {ranks.median():.0f}% of the scan's images."
        else:
            yield "The run keeps no natural images among which to rank them. See judge_activation."

    def _remarks(self) -> Iterator[str]:
        table = self.table
        if self.settings.diverse:
            count = int((table["diverse_count"] > 0).sum())
            yield f"For {count:,} there are unlike images that excite them almost as much."
        yield f"The L2 norm is {self.norm:.3g}. PNGs show pixels from {self.monitor[0]:.4g} to {self.monitor[1]:.4g}."
        loss = (table["activation"] - table["png_activation"]) / (table["activation"] - table["blank_activation"])
        if clipped := (loss > CLIPPING_LOSS).sum():
            yield f"That range weakens {clipped:,} of them, as png_activation shows. Lower --norm to avoid it."
        if self.settings.controls and "naturals" not in self.arrays:
            yield "For the best of all natural images, give the scan as --images."

    def images(self, row: int) -> dict[str, np.ndarray]:
        """One neuron's (channels, height, width) images, by the names of their PNGs."""
        images = {name: self.arrays[array][row] for array, name in _SINGLE_IMAGES.items() if array in self.arrays}
        if "naturals" in self.arrays:
            images |= {f"natural-{rank}": image for rank, image in enumerate(self.arrays["naturals"][row], 1)}
        if "diverse" in self.arrays:
            unlike = self.arrays["diverse"][row, : int(self.table["diverse_count"][row])]
            images |= {f"diverse-{rank}": image for rank, image in enumerate(unlike, 1)}
        return images

    def pictures(self, row: int, gamma: float = 1) -> dict[str, np.ndarray]:
        """Those and the mask, as bytes."""
        masks = {"mask": self.arrays["masks"][row][None] * np.uint8(255)} if "masks" in self.arrays else {}
        return {name: as_bytes(image, self.monitor, gamma) for name, image in self.images(row).items()} | masks

    def write(self, folder: Path) -> dict[str, Any]:
        """Returns the entries of run.json."""
        settings = self.settings
        write_table(self.table, folder / "meis.csv")
        for name, array in self.arrays.items():
            np.save(folder / f"{name}.npy", array)
        for row in self.found:
            of_neuron = f"-neuron-{self.table['neuron'][row]}"
            for name, picture in self.pictures(row, settings.gamma).items():
                save_png(picture, folder / "png", name + of_neuron)
            if settings.screen and self.background:
                for name, image in self.images(row).items():
                    whole = on_screen(image, self.background, settings.screen, settings.zoom)
                    save_png(as_bytes(whole, self.monitor, settings.gamma), folder / "screen", name + of_neuron)
        entries = {"settings": settings.model_dump(mode="json"), "black_and_white": self.monitor}
        entries |= {"neurons": self.table["neuron"].tolist(), "found": self.found.tolist()}
        return entries | {name: getattr(self, name) for name in _IN_MANIFEST}

    @classmethod
    def read(cls, folder: Path, entries: dict[str, Any]) -> Self:
        return cls(
            settings=MeiSettings.parse(entries["settings"]),
            table=read_table(folder / "meis.csv"),
            arrays={name: load_array(path) for name in _ARRAYS if (path := folder / f"{name}.npy").exists()},
            monitor=tuple(entries["black_and_white"]),
            **{name: entries[name] for name in _IN_MANIFEST if name in entries},
        )


def read_table(path: Path) -> pd.DataFrame:
    """One of our own, whose neurons' names stay text."""
    return pd.read_csv(path, dtype={"neuron_id": str}, keep_default_na=False, na_values=[""])
