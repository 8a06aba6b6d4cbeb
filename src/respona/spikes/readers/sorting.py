"""What a reader of spikes returns, and which units its labels keep."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from respona.errors import UserError, listed
from respona.status import record_dropped

COVERED = 0.9  # the share of the units from which labels count as covering them
UNLABELLED = ("", "unsorted", "nan", "none")


@dataclass(frozen=True)
class Sorting:
    spikes: Any  # in seconds, in a form that `Recording` takes
    sample_rate: float | None = None
    labels: dict[str, str] = field(default_factory=dict)
    observed: dict[str, np.ndarray] = field(default_factory=dict)  # (stretches, 2), for units that state them
    dropped: list[dict[str, Any]] = field(default_factory=list)
    origin: str = ""  # whatever names the raw data, by which to tell its stream
    channels: int | None = None
    files: list[Path] = field(default_factory=list)  # of a folder, those that were read

    @property
    def label_of_unit(self) -> pd.Series:
        labels = pd.Series({unit: self.labels.get(unit, "").strip().lower() for unit in self.spikes}, dtype=object)
        return labels.where(~labels.isin(UNLABELLED), "unlabelled")

    def kept(self, wanted: tuple[str, ...]) -> "Sorting":
        """By default the good units. Where labels leave many units out, also those that have none."""
        if "all" in wanted or not (self.labels or wanted):
            return self
        if not self.labels:
            raise UserError("The units have no labels, such as good or mua. Leave out --keep.")
        labels = self.label_of_unit
        wanted = wanted or (("good",) if (labels != "unlabelled").mean() >= COVERED else ("good", "unlabelled"))
        if unknown := set(wanted) - {*labels, "good", "mua", "noise", "unlabelled"}:
            raise UserError(f"No unit is labelled {listed(unknown)}. Give --keep all, or of {listed(labels.unique())}.")
        if not (kept := labels.isin(wanted)).any():
            raise UserError(f"No unit is labelled {listed(wanted)}. Give --keep all, or of {listed(labels.unique())}.")
        reasons = {
            label if label == "unlabelled" else f"labelled {label}": np.array(units.index, object)
            for label, units in labels[~kept].groupby(labels)
        }
        spikes = {unit: self.spikes[unit] for unit in labels.index[kept]}
        return replace(self, spikes=spikes, dropped=self.dropped + record_dropped("units", reasons))
