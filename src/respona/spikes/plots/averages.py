"""A unit's activity around each event of a type, and the model's prediction of it."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from respona.io.tables import in_natural_order, label_text
from respona.page.panels import evenly
from respona.spikes.design.terms import Kernel
from respona.spikes.results.activity import Aligned, UnitActivity
from respona.spikes.results.records import Part
from respona.spikes.settings import SpikeSettings

CELLS, FEWEST_EVENTS = 400_000, 100  # events times bins, over all types; and the events of a type that are always used
MOST_BINS, LEAD_IN = 300, 0.25  # the latter is the share of the window that is shown before the event
RARE = 0.05  # a lag that so few events saw is too noisy to show
MOST_LEVELS, QUANTILES = 7, 4  # a column of more numbers than that is cut into so many equal parts


@dataclass(frozen=True)
class AroundEvents:
    times: np.ndarray  # (events,) those that are used, evenly drawn from all
    indices: np.ndarray  # (events,) of those among the recording's, unless they were found by the fit
    total: int
    edges: np.ndarray
    observed: np.ndarray  # (events, bins), NaN where the unit was not observed
    predicted: np.ndarray  # likewise

    @property
    def lags(self) -> np.ndarray:
        return (self.edges[1:] + self.edges[:-1]) / 2

    @property
    def extent(self) -> str:
        """How many of the events these are."""
        return extent(len(self.times), self.total)

    def means(self, chosen: np.ndarray | slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """The observed and the predicted PSTH of the chosen events."""
        counts = np.isfinite(self.observed[chosen]).sum(axis=0)
        counts = np.where(counts > RARE * counts.max(), counts, np.nan)
        return np.nansum(self.observed[chosen], axis=0) / counts, np.nansum(self.predicted[chosen], axis=0) / counts


def extent(shown: int, total: int) -> str:
    return f"All {total:,} events" if shown == total else f"{shown:,} of {total:,} events, evenly spread"


@dataclass(frozen=True)
class EventAverages:
    """For the units of one part, which share its events."""

    part: Part
    settings: SpikeSettings
    cells: int = CELLS
    _columns: dict[tuple[str, str], pd.Series] = field(default_factory=dict, init=False)
    _stretches: dict[tuple[float, int], Aligned] = field(default_factory=dict, init=False)

    def around(self, activity: UnitActivity, wanted: Collection[str] | None = None) -> dict[str, AroundEvents]:
        """By event type: of all, or of at least those `wanted`."""
        found = {}
        for bins, types in self._own_bins(activity) if self.part.events_were_found else self._shared_bins:
            if wanted is not None and types.keys().isdisjoint(wanted):
                continue
            observed, first = bins.observed(activity), 0
            predicted = np.where(np.isnan(observed), np.nan, bins.predicted(activity.unit))
            for name, (indices, total) in types.items():
                rows = slice(first, first := first + len(indices))
                found[name] = AroundEvents(
                    bins.times[rows], indices, total, bins.edges, observed[rows], predicted[rows]
                )
        return found

    @cached_property
    def chosen(self) -> dict[str, np.ndarray]:
        """The indices of each type's events that are used."""
        kernels, seen = self.part.kernels, self.part.recorded.seen
        return {name: indices[evenly(len(indices), self._most_events(kernels[name]))] for name, indices in seen.items()}

    @cached_property
    def _shared_bins(self) -> list[tuple[Aligned, dict[str, tuple[np.ndarray, int]]]]:
        """For each window: the bins around all its types' events, and each type's chosen events and their total."""
        by_window: dict[tuple[float, int], dict[str, tuple[np.ndarray, int]]] = {}
        for name, kernel in self.part.kernels.items():
            of_type = self.chosen[name], len(self.part.recorded.seen[name])
            by_window.setdefault((kernel.start, kernel.size), {})[name] = of_type
        found = []
        for types in by_window.values():
            times = self.part.recorded.inputs.events.onsets[np.concatenate([indices for indices, _ in types.values()])]
            edges = _edges(self.part.kernels[next(iter(types))])
            found.append((Aligned(self.part, self.settings, times, edges), types))
        return found

    def _own_bins(self, activity: UnitActivity) -> list[tuple[Aligned, dict[str, tuple[np.ndarray, int]]]]:
        """Around the events that the fit found in this unit."""
        found = []
        for singles in activity.unit.singles.values():
            kernel, likely = self.part.kernels[singles.event_type], np.flatnonzero(~(singles.p_response < 0.5))
            if len(chosen := likely[evenly(len(likely), self._most_events(kernel))]):
                bins = Aligned(self.part, self.settings, self.part.onsets(singles)[chosen], _edges(kernel))
                found.append((bins, {kernel.name: (chosen, len(likely))}))
        return found

    def _most_events(self, kernel: Kernel) -> int:
        """Of one type. Rare types leave their share to the frequent ones."""
        counts = np.sort([len(seen) for seen in self.part.recorded.seen.values()] or [self.cells])
        room = self.cells // len(_edges(kernel)) - (np.cumsum(counts) - counts)
        return max(int((room // np.arange(len(counts), 0, -1)).max()), FEWEST_EVENTS)

    def stretch(self, start: float, bins: int) -> Aligned:
        """So many bins from one time on. Units share them, since the model's columns take a while to build."""
        edges = self.settings.bin * np.arange(bins + 1)
        return self._stretches.setdefault((start, bins), Aligned(self.part, self.settings, np.array([start]), edges))

    @cached_property
    def are_pulse_trains(self) -> bool:
        """Whether the events of every type follow each other closely, or were found by the fit."""
        onsets, kernels = self.part.recorded.inputs.events.onsets, self.part.kernels
        return all(
            len(seen) > 1 and np.median(np.diff(onsets[seen])) < 2 * kernels[name].seconds
            for name, seen in self.part.recorded.seen.items()
        )

    def column(self, name: str, event_type: str, indices: np.ndarray) -> pd.Series:
        """Of these events of one type."""
        if (name, event_type) not in self._columns:
            seen = self.part.recorded.seen[event_type]
            self._columns[name, event_type] = self.part.recorded.inputs.events.column(name, seen).set_axis(seen)
        return self._columns[name, event_type].loc[indices]


def conditions_of(values: pd.Series) -> dict[str, np.ndarray]:
    """Which events have each of a column's commonest labels or few numbers, or lie in each part of its range."""
    if values.dtype.kind != "f":
        labels = values.map(label_text, na_action="ignore")
        return {
            name: (labels == name).to_numpy(bool)
            for name in in_natural_order(labels.value_counts().index[:MOST_LEVELS])
        }
    numbers = values.to_numpy()
    parts = numbers
    if values.nunique() > MOST_LEVELS:
        parts = np.searchsorted(np.nanquantile(numbers, np.arange(1, QUANTILES) / QUANTILES), numbers) + 0 * numbers
    members = [parts == part for part in np.unique(parts[np.isfinite(parts)])]
    ends = (dict.fromkeys(map(_short, (numbers[group].min(), numbers[group].max()))) for group in members)
    return {" to ".join(names): group for names, group in zip(ends, members, strict=True)}


def _short(number: float) -> str:
    return label_text(float(f"{number:.4g}"))


def _edges(kernel: Kernel) -> np.ndarray:
    """The kernel's bins, or runs of them, and a few before the event."""
    joined = -(-kernel.size // MOST_BINS)
    count = -(-kernel.size // joined)
    before = int(np.ceil(LEAD_IN * count)) if kernel.start >= 0 else 0
    return kernel.start + kernel.bin * joined * np.arange(-before, count + 1)
