"""A unit on its way through a fit: its data, its mean-rate model, and its record so far."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from respona.spikes.data.clock import ticks
from respona.spikes.data.presence import present_blocks
from respona.spikes.design.single_events import Layout
from respona.spikes.design.terms import Kernel
from respona.spikes.fitting import mean_rate
from respona.spikes.fitting.batch import Batch
from respona.spikes.fitting.history import History
from respona.spikes.fitting.mean_rate import MeanFit
from respona.spikes.loops.segments import running_sum
from respona.spikes.methods.job import Job
from respona.spikes.model.likelihoods import Activity, Unfitted
from respona.spikes.model.observations import Observations, Spikes, Trace
from respona.spikes.model.warp import Warp
from respona.spikes.results.records import UnitResult
from respona.spikes.stats.differences import Windows
from respona.status import OK

CLOSE = 0.0125  # seconds: longer than a refractory period, and between the lags of spikes that were binned
LEAST_DISPERSION = 0.5


@dataclass
class UnitData:
    name: str
    times: np.ndarray
    values: np.ndarray | None = None  # of a trace, NaN where a sample is missing
    status: str = OK  # as far as it is known before the fit
    advises: bool = False  # whether it is among those on which other models are tried


def observe(job: Job, data: UnitData) -> tuple[UnitResult, Activity | None]:
    """The unit's record, which says when it was there; and its activity then, if there is enough to fit."""
    blocks, moments, record = job.design.blocks, ticks(data.times), UnitResult(data.name, data.status)
    place = np.searchsorted(blocks.edges, moments, side="right")
    used = (place % 2 == 1) if data.values is None else (place % 2 == 1) & np.isfinite(data.values)
    counts = np.bincount(place[used] // 2, minlength=len(blocks))
    if data.values is None and not (present := present_blocks(counts, blocks.seconds, job.design.is_familiar)).all():
        record.present, used = present, used & np.r_[present, False][place // 2]
    record.count = int(used.sum())
    if record.status != OK:
        return record, None
    try:
        activity = job.likelihood.activity(data.times[used], None if data.values is None else data.values[used])
    except Unfitted as reason:
        record.status = str(reason)
        return record, None
    record.count = len(activity.times)
    return record, activity


@dataclass
class Unit:
    job: Job
    record: UnitResult
    activity: Activity
    mean: MeanFit
    advises: bool

    def kernel(self, term: Kernel) -> np.ndarray:
        """Its change in the log of the mean rate, on the fit's scale."""
        return self.mean.coefficients[self.mean.matrix[term]]

    def observations(self, layout: Layout, taken: Sequence[np.ndarray] = ()) -> Observations:
        """On the layout's timeline, beside the mean model less these values of the layout's kernels."""
        matrix, coefficients = (
            self.mean.matrix,
            self.mean.coefficients * self.mean.matrix.mask(self.job.design.predicting),
        )
        for term, values in zip(layout.kernels, taken, strict=False):
            coefficients[matrix[term]] -= values
        linear, likelihood, activity = (
            matrix.columns @ coefficients.astype(np.float32),
            self.job.likelihood,
            self.activity,
        )
        if activity.values is not None:
            return Trace(
                layout.timeline, likelihood, activity.times, activity.values - linear[matrix.rows_of(activity.times)]
            )
        factors = np.exp(linear.clip(-30, 30))
        if self.record.present is not None:
            factors *= self.record.present.repeat(np.diff(matrix.block_rows))
        warp = Warp(((matrix.clock, running_sum(matrix.seconds * factors)),))
        if self.history is not None:
            return Spikes(layout.timeline, likelihood, activity.times, self.history.applied_to(warp))
        spikes = Spikes(layout.timeline, likelihood, activity.times, warp)
        return spikes if likelihood.slot else spikes.changed(least_dispersion=min(self.close_dispersion, 1.0))

    @cached_property
    def close_dispersion(self) -> float:
        """The counts' variance over Poisson's, as far as pairs of close spikes show it.

        A refractory unit varies less than Poisson, which would hide as much of its amplitudes' variance.
        """
        expected, on_clock, _ = self._running
        expected_pairs = np.diff(
            np.interp([on_clock, on_clock + CLOSE], self.mean.matrix.clock, expected), axis=0
        ).sum()
        pairs = (np.searchsorted(on_clock, on_clock + CLOSE) - np.arange(len(on_clock)) - 1).sum()
        return max(1 + 2 * (pairs - expected_pairs) / len(on_clock), LEAST_DISPERSION)

    @cached_property
    def history(self) -> History | None:
        """At first it is fitted beside the mean rate."""
        if not self.job.settings.history:
            return None
        history = History(
            self.activity.times, self.job.design.blocks, self.job.settings.history, self.job.likelihood.slot
        )
        history.fit(Warp(((self.mean.matrix.clock, self._running[0]),)))
        return history

    def residuals_in(self, windows: Windows) -> tuple[np.ndarray, np.ndarray]:
        """About the mean model in each of these cells, and their weights. Both are over the dispersion."""
        clock, expected, on_clock, totals = self.mean.matrix.clock, *self._running
        before = np.searchsorted(on_clock, windows.clock)
        if totals is not None:  # a trace's running sums are of its samples' residuals
            return np.diff(totals[before]) / self.mean.dispersion, np.diff(before) / self.mean.dispersion
        weights = np.diff(np.interp(windows.clock, clock, expected))
        return (np.diff(before) - weights) / self.mean.dispersion, weights / self.mean.dispersion

    @cached_property
    def _running(self) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """The spikes due before each row; each spike's or sample's observed seconds; a trace's residual before each."""
        matrix, by_row, activity = self.mean.matrix, np.diff(self.mean.matrix.block_rows), self.activity
        means = self.job.likelihood.mean(
            matrix.columns @ self.mean.coefficients.astype(np.float32) + self.mean.baseline.levels.repeat(by_row)
        )
        on_clock = matrix.blocks.clock(ticks(activity.times) + 0.5)
        residuals = (
            None if activity.values is None else running_sum(activity.values - means[matrix.rows_of(activity.times)])
        )
        return running_sum(means * matrix.seconds * self.mean.present.repeat(by_row)), on_clock, residuals


def fit_means(job: Job, data: Sequence[UnitData]) -> tuple[list[UnitResult], list[Unit], Batch | None]:
    """A record for each of a batch of units, and the mean-rate model of those that can be fitted, in their lanes."""
    observed = [observe(job, unit_data) for unit_data in data]
    usable = [(*pair, unit_data) for pair, unit_data in zip(observed, data, strict=True) if pair[1] is not None]
    if not usable:
        return [record for record, _ in observed], [], None
    everywhere = np.ones(len(job.design.blocks), bool)
    present = np.array([everywhere if record.present is None else record.present for record, _, _ in usable])
    batch = Batch(
        job.design.matrix, job.likelihood, [activity for _, activity in observed if activity is not None], present
    )
    units = [
        Unit(job, record, batch.activities[lane], MeanFit(batch, lane, job.first_priors), unit_data.advises)
        for lane, (record, _, unit_data) in enumerate(usable)
    ]
    mean_rate.converge(batch, {lane: unit.mean for lane, unit in enumerate(units)})
    return [record for record, _ in observed], units, batch
