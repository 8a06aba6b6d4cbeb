"""The units of one recording, as any reader returns them, and which of them are kept."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from respona.errors import UserError, listed
from respona.spikes.data.request import Request
from respona.spikes.data.trials import TrialClock

COVERED = 0.9  # the share of the units from which labels count as covering them
UNLABELLED = ("", "unsorted", "nan", "none", "undecided")
# Columns of a table of units that may hold phy's labels. Later ones win.
LABEL_COLUMNS = ("kslabel", "ks2_label", "ks_label", "quality", "label", "group", "cluster_group")


@dataclass(frozen=True)
class Sorting:
    spikes: dict[str, np.ndarray]  # each unit's seconds; for traces, the samples' times, which all share
    traces: dict[str, np.ndarray] | None = None
    clock: TrialClock | None = None  # where times counted within trials, and have been laid end to end
    labels: dict[str, str] = field(default_factory=dict)  # good, mua, noise and the like
    columns: pd.DataFrame = field(default_factory=pd.DataFrame)  # by unit, of a table that had a row for each spike
    observed: dict[str, np.ndarray] = field(default_factory=dict)  # (stretches, 2), for units that state them
    continuous: bool = False  # whether its format leaves out no time
    sample_rate: float | None = None  # where times were sample numbers
    samples: np.ndarray | None = None  # the start of each bin or sample, where there are such
    has_unit_table: bool = False  # whether its reader can tell more of each unit
    folder: Path | None = None  # of a sorter's output
    raw_files: tuple[str, ...] = ()  # those that were sorted, end to end
    channels: int | None = None
    adjust: Callable[[np.ndarray], np.ndarray] | None = None  # from the sorted file's seconds to those of `spikes`

    @property
    def origin(self) -> str:
        """All that names the raw data, by which to tell its recording and its stream."""
        return " ".join([f"{self.folder.resolve().as_posix()}/" if self.folder else "", *self.raw_files])

    @property
    def span(self) -> tuple[float, float]:
        ends = [end(times) for times in self.spikes.values() if len(times) for end in (np.min, np.max)]
        return (min(ends), max(ends)) if ends else (np.nan, np.nan)

    @property
    def label_of_unit(self) -> pd.Series:
        labels = pd.Series({unit: self.labels.get(unit, "").strip().lower() for unit in self.spikes}, dtype=object)
        return labels.where(~labels.isin(UNLABELLED), "unlabelled")

    def only(self, units: Iterable[str]) -> "Sorting":
        spikes = {unit: self.spikes[unit] for unit in units}
        return replace(self, spikes=spikes, traces=self.traces and {unit: self.traces[unit] for unit in spikes})

    def renamed(self, names: dict[str, str]) -> "Sorting":
        by_unit = {name: getattr(self, name) for name in ("spikes", "traces", "labels", "observed")}
        changed: dict[str, Any] = {
            name: of_units and {names.get(unit, unit): of_units[unit] for unit in of_units}
            for name, of_units in by_unit.items()
        }
        return replace(self, columns=self.columns.rename(index=names), **changed)

    def kept(self, request: Request) -> "Sorting":
        """By default the good units. Where labels leave many units out, also those that have none."""
        if "all" in (wanted := request.take("keep")) or not (self.labels or wanted):
            return self
        if not self.labels:
            raise UserError("The units have no labels, such as good or mua. Leave out --keep.")
        labels, good = self.label_of_unit, ("good",) if self.traces is None else ("accepted",)
        covered = self.traces is None and (labels != "unlabelled").mean() >= COVERED
        unknown = set(wanted) - {*labels, "good", "mua", "noise", "unlabelled"}
        wanted = wanted or (good if covered else (*good, "unlabelled"))
        if unknown or not (kept := labels.isin(wanted)).any():
            raise UserError(
                f"No unit is labelled {listed(unknown or wanted)}. Give --keep all, or of {listed(labels.unique())}."
            )
        for label, units in labels[~kept].groupby(labels):
            request.drop(
                "units", {label if label == "unlabelled" else f"labelled {label}": units.index.to_numpy(object)}
            )
        return self.only(labels.index[kept])

    def chosen(self, table: pd.DataFrame, request: Request, only_pending: bool = False) -> "Sorting":
        """The units that --where keeps, by a table that is indexed by their names."""
        units = pd.Index(list(self.spikes), object)
        kept = request.selection.rows(table.reindex(units).assign(unit=units), "units", only_pending)
        request.drop("units", {"--where": units[~kept].to_numpy()})
        return self.only(units[kept])


def labels_in(table: pd.DataFrame) -> dict[str, str]:
    """From the columns of a table of units that hold phy's words."""
    labels: dict[str, str] = {}
    for column in (table[key].dropna().astype(str) for key in LABEL_COLUMNS if key in table):
        if column.str.lower().isin(["good", "mua", "noise"]).any():
            labels |= {unit: label for unit, label in column.items() if label.lower() not in UNLABELLED}
    return labels
