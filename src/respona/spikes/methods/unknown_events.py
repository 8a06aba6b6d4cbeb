"""The search for each unit's events, where none are given."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from respona.spikes.data.clock import TICKS_PER_SECOND
from respona.spikes.design.terms import Kernel
from respona.spikes.fitting.discovery import EventFinder, SpikeEventFinder, TransientFinder
from respona.spikes.fitting.found_events import list_events
from respona.spikes.methods.job import Job
from respona.spikes.methods.unit import UnitData, observe
from respona.spikes.model.likelihoods import Activity
from respona.spikes.model.observations import Observations, Spikes, Trace
from respona.spikes.results.records import Response, SingleEvents, UnitResult
from respona.spikes.stats import intervals
from respona.spikes.stats.clustered import p_clustered
from respona.spikes.stats.features import features

NO_EVENTS = "no events found"
CLUSTERED_P = 0.01  # a search finds events in any noise, so it runs only where there is more than noise


@dataclass(frozen=True)
class Search:
    job: Job
    record: UnitResult
    activity: Activity
    finder: EventFinder
    p_value: float

    @property
    def term(self) -> Kernel:
        return self.job.design.kernels["all"]

    @property
    def times(self) -> np.ndarray:
        """At which an event may start."""
        return self.finder.timeline.edges[: len(self.finder.timeline.cuts)] / TICKS_PER_SECOND

    @property
    def to_bins(self) -> np.ndarray:
        """(bins, the search's steps) averages. A trace's bins run on past the window."""
        edges = self.finder.timeline.edges
        parts = round(self.term.bin * TICKS_PER_SECOND / (edges[1] - edges[0]))
        bins = np.arange(self.finder.lags) // parts
        return (bins == np.arange(bins[-1] + 1)[:, None]) / parts

    def record_events(
        self, kernel: np.ndarray, covariance: np.ndarray | None, times: np.ndarray, events: np.ndarray
    ) -> None:
        """`events` is (events, 4): the amplitude's mean, its interval, and the probability of the event."""
        record, term, activity, likelihood = self.record, self.term, self.activity, self.job.likelihood
        if not len(times):
            record.status = NO_EVENTS
            return
        binning = self.to_bins[: term.size]
        window, tail = np.split(self.to_bins @ kernel, [term.size])
        norm, unknown = np.linalg.norm(window), np.full((term.size, term.size), np.nan)
        shape = intervals.shape_of(window, unknown if covariance is None else binning @ covariance @ binning.T)
        shape[:, 0] = window / norm
        amplitudes = (intervals.holding(events[:, 0], events[:, 1:3]) * norm * activity.scale).astype(np.float32)
        likely = ~(events[:, 3] < 0.5)
        change = shape * amplitudes[likely if likely.any() else slice(None), 0].mean()
        record.block_levels = activity.centre + activity.scale * self.finder.baseline.levels
        seconds = self.job.design.blocks.seconds * (1 if record.present is None else record.present)
        record.baseline = baseline = np.average(likelihood.mean(record.block_levels), weights=seconds)
        record.level, record.p_value, record.coefficients = (
            likelihood.linear(baseline),
            self.p_value,
            {term.key: change[:, 0]},
        )
        found = features(term.lags, change, term.bin, lambda linear: likelihood.mean(record.level + linear) - baseline)
        record.responses["all"] = Response(term.key, shape, change, self.p_value, features=found, amplitudes="positive")
        record.singles["all"] = SingleEvents(
            "all", amplitudes, events[:, 3].astype(np.float32), found_times=times, tail=tail / norm
        )


def fit_units(job: Job, data: Sequence[UnitData]) -> list[UnitResult]:
    records = []
    for unit_data in data:
        record, search = start_search(job, unit_data)
        records.append(record)
        if search is not None:
            (finder := search.finder).converge()
            search.record_events(
                finder.kernel,
                finder.covariance,
                *list_events(finder.tally, search.times, finder.reach(), finder.recall),
            )
    return records


def start_search(job: Job, data: UnitData) -> tuple[UnitResult, Search | None]:
    record, activity = observe(job, data)
    if activity is None:
        return record, None
    term, seed, observations = job.design.kernels["all"], job.settings.seed, _observations(job, record, activity)
    if (p := p_clustered(observations, term.size)) > CLUSTERED_P:
        record.status = NO_EVENTS
        return record, None
    finder = (
        SpikeEventFinder(observations, term.shapes(), seed)
        if job.likelihood.of_spikes
        else TransientFinder(observations, seed)
    )
    return record, Search(job, record, activity, finder, p)


def _observations(job: Job, record: UnitResult, activity: Activity) -> Observations:
    timeline = job.design.search
    assert timeline is not None
    if activity.values is not None:
        return Trace(timeline, job.likelihood, activity.times, activity.values)
    spikes = Spikes(timeline, job.likelihood, activity.times)
    if record.present is None:
        return spikes
    present = timeline.spread_blocks(record.present)
    return spikes.changed(exposure=spikes.exposure * present, totals=spikes.totals * present)
