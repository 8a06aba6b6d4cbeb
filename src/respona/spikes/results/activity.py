"""What units really did in bins around some times, beside what their fit says."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from respona.spikes.data.clock import TICKS_PER_SECOND, inside
from respona.spikes.design.blocks import Blocks
from respona.spikes.results.prediction import RateModel
from respona.spikes.results.records import Part, UnitResult
from respona.spikes.settings import SpikeSettings

NUDGE = 1e-7  # seconds. A spike on a bin's edge falls after it, as in the fit.
NOISE_STRETCHES, NOISE_BINS = 2000, 8


@dataclass(frozen=True)
class UnitActivity:
    part: Part
    unit: UnitResult
    data: np.ndarray  # its spike times, or its trace

    @classmethod
    def of(cls, part: Part, unit: UnitResult) -> "UnitActivity":
        return cls(
            part,
            unit,
            next(data for other, data in zip(part.units, part.recorded.spikes, strict=True) if other is unit),
        )

    @property
    def is_trace(self) -> bool:
        return self.part.recorded.sample_times is not None

    @property
    def blocks(self) -> np.ndarray:
        """(blocks, 2) when it was observed."""
        blocks = self.part.recorded.blocks
        return blocks if self.unit.present is None else blocks[self.unit.present]

    @cached_property
    def running_sums(self) -> tuple[np.ndarray, np.ndarray]:
        """The times of a trace's observed samples, and its sum before each and after the last."""
        times = self.part.recorded.sample_times
        assert times is not None
        known = np.isfinite(self.data) & inside(times, self.blocks)
        return times[known], np.r_[0, np.cumsum(self.data[known], dtype=float)]


@dataclass(frozen=True)
class Aligned:
    """Bins around some times of one part. What all its units share is worked out once."""

    part: Part
    settings: SpikeSettings
    times: np.ndarray
    edges: np.ndarray  # (bins + 1,) seconds from each time

    @property
    def lags(self) -> np.ndarray:
        return (self.edges[1:] + self.edges[:-1]) / 2

    def observed(self, activity: UnitActivity) -> np.ndarray:
        """(times, bins) in Hz, or the trace's means. NaN where a bin was not observed."""
        if activity.is_trace:
            sample_times, sums = activity.running_sums
            cuts = np.searchsorted(sample_times, self._cuts)
            return np.diff(sums[cuts]) / np.where(np.diff(cuts) > 0, np.diff(cuts), np.nan)
        seconds = self._seconds if activity.unit.present is None else self._seconds_in(activity.blocks)
        return np.diff(np.searchsorted(activity.data, self._cuts)) / seconds

    def predicted(self, unit: UnitResult, single_events: bool = False) -> np.ndarray:
        """(times, bins) from all the terms, with each block's own baseline."""
        if self.settings.covariates and not self.part.recorded.inputs.events.columns:
            # Runs of format 2 did not keep the events' columns, so there every event counts as a typical one.
            unit = replace(
                unit, singles={name: replace(single, steering=None) for name, single in unit.singles.items()}
            )
        return self._model.fitted_rates(unit, single_events).reshape(len(self.times), -1)

    @cached_property
    def _cuts(self) -> np.ndarray:
        return self.times[:, None] + self.edges - NUDGE

    @cached_property
    def _seconds(self) -> np.ndarray:
        return self._seconds_in(self.part.recorded.blocks)

    def _seconds_in(self, blocks: np.ndarray) -> np.ndarray:
        """For which each bin was observed, or NaN if that is less than half of it."""
        seconds = np.diff(Blocks(blocks, 0).clock(self._cuts * TICKS_PER_SECOND))
        return np.where(seconds > np.diff(self.edges) / 2, seconds, np.nan)

    @cached_property
    def _model(self) -> RateModel:
        middles = (self.times[:, None] + self.lags).ravel()
        return RateModel(self.part, self.settings, self.part.recorded.inputs, middles)


def noise_of(part: Part, settings: SpikeSettings) -> np.ndarray:
    """(fitted units, stretches) of what the fit leaves unexplained, in stretches of half a kernel's length.

    Each row has unit norm, so the product of two is those units' noise correlation.
    """
    seconds = np.median([term.seconds for term in part.lagged.values()] or [settings.bin]) / 2
    starts = Blocks(part.recorded.blocks, 0).sample(NOISE_STRETCHES) / TICKS_PER_SECOND
    bins = Aligned(part, settings, starts, np.linspace(-seconds / 2, seconds / 2, NOISE_BINS + 1))
    noise = np.zeros((len(part.fitted), NOISE_STRETCHES))
    for row, unit in zip(noise, part.fitted, strict=True):
        row[:] = np.nansum(bins.observed(UnitActivity.of(part, unit)) - bins.predicted(unit), axis=1)
    noise -= noise.mean(axis=1, keepdims=True)
    return noise / np.maximum(np.linalg.norm(noise, axis=1, keepdims=True), 1e-300)
