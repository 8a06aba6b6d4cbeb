"""The panels of the method's poster that follow a unit through some stretches of a train of pulses."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from respona.page.panels import BLACK, GREY, ORANGE, Mark, Panel, as_one_line, evenly
from respona.spikes.model.likelihoods import likelihood_of
from respona.spikes.plots.averages import EventAverages
from respona.spikes.results.activity import UnitActivity
from respona.spikes.stats.rescaling import KS_95, QUANTILES

STRETCHES, WINDOWS_SHOWN, STRETCH_SPIKES, STRETCH_BINS = 12, 10, 1000, 400


@dataclass(frozen=True)
class PosterPanels:
    averages: EventAverages
    activity: UnitActivity
    times: np.ndarray  # of the events
    window: float  # the seconds that their kernel lasts

    @cached_property
    def spans(self) -> np.ndarray:
        """(count, 2) starts and stops: one in each of some blocks with events, evenly drawn from all."""
        blocks, times = self.activity.blocks, self.times
        longest = max(min(WINDOWS_SHOWN * self.window, STRETCH_BINS * self.averages.settings.bin), self.window)
        firsts, lasts = np.searchsorted(times, blocks).T
        having = np.flatnonzero(lasts > firsts) if (lasts > firsts).any() else np.arange(len(firsts))
        spikes = 0 if self.activity.is_trace else longest * self.activity.unit.count / np.diff(blocks).sum()
        chosen = having[evenly(len(having), int(np.clip(STRETCH_SPIKES / max(spikes, 1), 2, STRETCHES)))]
        starts, stops = blocks[chosen].T
        before_first = times[firsts[chosen].clip(max=len(times) - 1)] - longest / 10
        starts = np.maximum(starts, np.minimum(before_first, stops - longest))
        return np.c_[starts, np.minimum(stops, starts + longest)]

    def overview(self) -> Panel:
        spans = self.spans

        def ticks(every: np.ndarray, colour: str, size: float, name: str) -> Mark:
            parts = [every[every.searchsorted(start) : every.searchsorted(stop)] - start for start, stop in spans]
            rows = np.arange(len(parts)).repeat([*map(len, parts)])
            return Mark("ticks", np.concatenate(parts), rows, colour, size, name=name)

        if self.activity.is_trace:
            bins = replace(self.averages.stretch(0, self._bins_in(np.diff(spans).max())), times=spans[:, 0])
            rise = bins.observed(self.activity) - self.activity.unit.baseline
            rows = np.arange(len(spans))[:, None] + 0.3 - rise / (np.ptp(np.nan_to_num(rise)) or 1)
            data = Mark("line", *as_one_line(bins.lags, rows), BLACK, 0.6, name="trace")
        else:
            data = ticks(self.activity.data, BLACK, 5, "spikes")
        return Panel(
            f"Events and {data.name}", "Time (s)", "Stretch", [data, ticks(self.times, ORANGE, 10, "events")],
            y_range=(len(spans) - 0.4, -0.6), y_ticks=[],
            note=f"Stretches from {len(spans)} of {len(self.activity.blocks):,} blocks of time.",
        )  # fmt: skip

    def fitted(self) -> Panel:
        start, stop = self.spans[len(self.spans) // 2]
        bins = self.averages.stretch(start, self._bins_in(stop - start))
        marks = [
            Mark("steps", bins.edges, bins.observed(self.activity)[0], GREY, 0.6, name="observed"),
            Mark("line", bins.lags, bins.predicted(self.activity.unit, single_events=True)[0], ORANGE, name="fitted"),
        ]
        return Panel(
            "One stretch", f"Seconds from {start:.1f} s", likelihood_of(self.averages.settings).rate_label, marks,
            (0, stop - start), note="Fitted with each event's own amplitude.",
        )  # fmt: skip

    def single_events(self, kernel: str) -> Panel:
        (start, stop), singles = self.spans[len(self.spans) // 2], self.activity.unit.singles[kernel]
        onsets = self.activity.part.onsets(singles)
        likely = ~(singles.p_response < 0.5) | (singles.found_times is None)
        in_view = likely & (onsets >= start) & (onsets < stop)
        values, lows, highs = singles.amplitudes[in_view].T
        marks = [
            Mark("ticks", onsets[in_view] - start, 0 * values, ORANGE, 10, name="events"),
            Mark("dots", onsets[in_view] - start, values, BLACK, low=lows, high=highs, name="with 95% interval"),
        ]
        return Panel(
            "Its single events", f"Seconds from {start:.1f} s", "Amplitude", marks, (0, stop - start),
            note=f"{in_view.sum():,} of {likely.sum():,} events.",
        )  # fmt: skip

    def _bins_in(self, seconds: float) -> int:
        return max(int(seconds / self.averages.settings.bin + 1e-6), 1)


def goodness(activity: UnitActivity) -> Panel:
    """Less the diagonal, since thousands of spikes would make the band a hair wide."""
    if (found := activity.unit.goodness) is None:
        testable = not activity.is_trace and not activity.part.events_were_found
        return Panel("Goodness of fit", message="Fit again to test" if testable else "Needs spikes and known events")
    reach = KS_95 / np.sqrt(activity.unit.count - 1)
    marks = [
        Mark("band", [0, 1], colour=GREY, low=np.full(2, -reach), high=np.full(2, reach), name="chance, 95%"),
        Mark("line", QUANTILES, found.curve - QUANTILES, BLACK, name="this unit"),
    ]
    verdict = (
        "within chance"
        if found.distance <= reach
        else "beyond chance. Bursts can do that, and the tests allow for them"
    )
    return Panel(
        "Goodness of fit", "Quantile of rescaled intervals", "Observed less model", marks, (0, 1),
        note=f"Spike intervals are off by up to {found.distance:.1%} (KS distance), {verdict}.",
    )  # fmt: skip
