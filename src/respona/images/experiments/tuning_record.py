"""Receptive fields and tuning curves, and the folder that holds them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from respona.images.experiments.mei_record import read_table
from respona.images.settings import TuneSettings
from respona.io.arrays import load_array
from respona.io.csv_output import write_table
from respona.status import OK

BEYOND = {
    "contrast": "at a grating that is stronger than any such stripes in the training images",
    "frequency": "at the lowest or highest frequency that the images can hold",
    "size": "at a disc that reaches well beyond the images",
}
_IN_MANIFEST = ("contrast", "members", "knows_training")


@dataclass(frozen=True, repr=False)
class TuningRecord:
    family: ClassVar[str] = "tuning curves"
    settings: TuneSettings
    table: pd.DataFrame  # as tuning.csv
    curves: pd.DataFrame  # as curves.csv
    fields: np.ndarray  # (neurons, height, width) maps that peak at one; zero for a neuron that has none
    contrast: float  # of the gratings, where one runs from black to white
    members: int
    knows_training: bool  # whether the run keeps enough training images to tell their range

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.summary}>"

    @property
    def summary(self) -> str:
        statuses, tuned = self.table["status"], self.table[self.table["status"] == OK]
        text = [
            f"Measured the tuning of {len(tuned):,} of {len(statuses):,} neurons, at a contrast of {self.contrast:.2f}."
        ]
        text += [f"For {count:,} there is none: {why}." for why, count in statuses.value_counts().items() if why != OK]
        if not len(tuned):
            return " ".join(text)
        median, unit = tuned.median(numeric_only=True), "degrees" if self.settings.degrees else "pixels"
        text.append(
            f"The median neuron has a field of {median.get('diameter_degrees', median['diameter']):.3g} {unit}, an "
            f"orientation selectivity of {median['orientation_selectivity']:.2f}, a phase invariance of "
            f"{median['phase_invariance']:.2f} and a suppression of {median['suppression']:.2f}."
        )
        flags = tuned["beyond_training"].astype("string")
        if beyond := [f"{n:,} {what}" for name, what in BEYOND.items() if (n := flags.str.contains(name).sum())]:
            text.append(f"Some curves peak beyond the range of the training images: {'; '.join(beyond)}.")
        if not self.knows_training:
            text.append("The run keeps too few training images to tell which gratings are stronger than those.")
        return " ".join(text)

    def write(self, folder: Path) -> dict[str, Any]:
        """Returns the entries of run.json."""
        write_table(self.table, folder / "tuning.csv")
        write_table(self.curves, folder / "curves.csv")
        np.save(folder / "fields.npy", self.fields)
        return {"settings": self.settings.model_dump()} | {name: getattr(self, name) for name in _IN_MANIFEST}

    @classmethod
    def read(cls, folder: Path, entries: dict[str, Any]) -> Self:
        return cls(
            settings=TuneSettings.parse(entries["settings"]),
            table=read_table(folder / "tuning.csv"),
            curves=read_table(folder / "curves.csv"),
            fields=load_array(folder / "fields.npy"),
            **{name: entries[name] for name in _IN_MANIFEST},
        )
