"""One unit's kernels over its rasters, and the six panels of the method's poster."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from respona.page.panels import BLACK, GREY, ORANGE, Mark, Panel, as_one_line, evenly
from respona.spikes.data.clock import inside
from respona.spikes.design.terms import Kernel, Term
from respona.spikes.model.likelihoods import Likelihood, likelihood_of
from respona.spikes.results.prediction import RateModel
from respona.spikes.results.records import Part, UnitResult
from respona.spikes.settings import SpikeSettings
from respona.spikes.stats.rescaling import KS_95, QUANTILES

RASTER_EVENTS, RASTER_SPIKES, RASTER_CELLS = 200, 1500, 3000  # more would fill the panel with ink
STRETCHES, WINDOWS_SHOWN, STRETCH_SPIKES, STRETCH_BINS = 12, 10, 1000, 400
LAG = "Time from event (s)"


@dataclass(frozen=True)
class UnitPanels:
    settings: SpikeSettings
    part: Part
    unit: UnitResult

    @cached_property
    def likelihood(self) -> Likelihood:
        return likelihood_of(self.settings)

    @cached_property
    def spikes(self) -> np.ndarray:
        """Or the trace."""
        return self.part.recorded.spikes[[own.name for own in self.part.units].index(self.unit.name)]

    @property
    def blocks(self) -> np.ndarray:
        return self.part.recorded.blocks if self.unit.present is None else self.part.recorded.blocks[self.unit.present]

    @property
    def event_kernels(self) -> list[str]:
        return [name for name, own in self.unit.responses.items() if type(self.part.lagged[own.term]) is Kernel]

    def times_of(self, name: str) -> np.ndarray:
        if not self.part.events_were_found:
            term = self.part.lagged[self.unit.responses[name].term]
            return self.part.recorded.inputs.events.onsets[self.part.recorded.seen[term.name]]
        likely = ~((singles := self.unit.singles[name]).p_response < 0.5)
        return self.part.onsets(singles)[likely if likely.any() else slice(None)]

    def kernels(self, ink: float = 1.0) -> list[Panel]:
        """A panel for each kernel, on one scale, and each curve. `ink` is each one's share of the usual raster."""
        changes, panels = np.concatenate([[0], *(own.change.ravel() for own in self.unit.responses.values())]), []
        least = 0.2 if self.likelihood.of_spikes else np.nanstd(self.spikes) / 5  # a flat kernel looks flat
        low, high = 1.1 * min(np.nanmin(changes), -least), 1.1 * max(np.nanmax(changes), least)
        for name, response in self.unit.responses.items():
            edges, title = self.part.lagged[response.term].edges, name[:24]
            marks = [Mark("level", y=[0], colour=BLACK), *self._kernel(name)]
            if name in self.event_kernels:
                marks.insert(0, self._raster(times := self.times_of(name), edges, (high, low), GREY, ink)[0])
                title += f": {len(times):,} events"
            panels.append(Panel(title, LAG, self.likelihood.change_label, marks, (edges[0], edges[-1]), (low, high)))
        return panels + [self._curve(term) for term in self.part.terms if term.key in self.unit.curves]

    def _curve(self, term: Term) -> Panel:
        (rates, lows, highs), (x, y) = self.unit.curves[term.key].T, term.labels().values()
        if np.isnan(y).all():
            marks = [Mark("band", x, low=lows, high=highs), Mark("line", x, rates)]
            return Panel(term.name, term.name, self.likelihood.rate_label, marks)
        seen, (across, up) = np.isfinite(rates), term.name.split(":")
        return Panel(
            term.name,
            across,
            up,
            [Mark("dots", x[seen], y[seen], size=7, name=self.likelihood.rate_label, values=rates[seen])],
        )

    def poster(self, name: str | None = None) -> list[Panel]:
        """By default for the unit's largest kernel. Without events there are none."""
        if not self.event_kernels:
            return []
        unit, rate = self.unit, self.likelihood.rate_label
        name = name or max(
            self.event_kernels, key=lambda own: np.abs(np.nan_to_num(unit.responses[own].change[:, 0])).max()
        )
        times, lag_edges = self.times_of(name), self.part.lagged[unit.responses[name].term].edges
        spans = self._stretches(times, lag_edges[-1] - lag_edges[0])
        start, stop = spans[len(spans) // 2]
        edges, since = self._bins(start, stop), f"Seconds from {start:.1f} s"
        middles, whole = (edges[1:] + edges[:-1]) / 2, (0, stop - start)
        model = RateModel(self.part, self.settings, self.part.recorded.inputs, middles)
        fitted = [
            Mark("steps", edges - start, self._observed(edges), BLACK, 0.6),
            Mark("line", middles - start, model.fitted_rates(unit, single_events=True), ORANGE),
        ]
        average = [Mark("steps", lag_edges, self._psth(times, lag_edges), BLACK), *self._kernel(name, right=True)]
        (raster, rows), lags = self._raster(times, lag_edges, (1, 0), BLACK), (lag_edges[0], lag_edges[-1])
        single = Panel("e  Single events", message="Amplitudes are fixed")
        if name in unit.singles:
            onsets = self.part.onsets(unit.singles[name])
            own = (onsets >= start) & (onsets < stop)
            values, lows, highs = unit.singles[name].amplitudes[own].T
            marks = [
                Mark("ticks", onsets[own] - start, 0 * values, ORANGE, 12),
                Mark("dots", onsets[own] - start, values, BLACK, low=lows, high=highs),
            ]
            single = Panel("e  Single events", since, "Amplitude", marks, whole)
        label = f" {name[:16]}" * (len(unit.responses) > 1)
        return [
            self._overview(spans, times),
            Panel("b  Observed and fitted", since, rate, fitted, whole),
            Panel(f"c  Average, and kernel{label}", LAG, rate, average, lags, right_label=self.likelihood.change_label),
            Panel(
                "d  Aligned to events", LAG, f"{rows:,} of {len(times):,} events", [raster], lags, (0, 1), y_ticks=[]
            ),
            single,
            self._goodness(),
        ]

    def _kernel(self, name: str, right: bool = False) -> list[Mark]:
        response = self.unit.responses[name]
        lags, (values, lows, highs) = self.part.lagged[response.term].lags, response.change.T
        return [Mark("band", lags, low=lows, high=highs, right=right), Mark("line", lags, values, right=right)]

    def _raster(
        self, times: np.ndarray, edges: np.ndarray, heights: tuple[float, float], colour: str, ink: float = 1.0
    ) -> tuple[Mark, int]:
        """Of events evenly drawn from all, the earliest on top; and their number."""
        if not self.likelihood.of_spikes:
            shown = evenly(len(times), int(np.clip(ink * RASTER_CELLS / len(edges), 1, RASTER_EVENTS)))
            traces = self._aligned_traces(times[shown], edges)
            return Mark("shades", edges[[0, -1]], heights, colour, values=traces, scale="ink"), len(shown)
        spikes = self.spikes
        first, last = (np.searchsorted(spikes, times + edges[end]) for end in (0, -1))
        shown = evenly(len(times), int(np.clip(ink * RASTER_SPIKES / max((last - first).mean(), 1), 1, RASTER_EVENTS)))
        lags = np.concatenate([spikes[first[event] : last[event]] - times[event] for event in shown])
        rows = np.interp(np.arange(len(shown)) + 0.5, (0, len(shown)), heights).repeat((last - first)[shown])
        return Mark("ticks", lags, rows, colour, float(np.clip(110 / len(shown), 1.5, 6)), 0.8), len(shown)

    @cached_property
    def _running_sums(self) -> tuple[np.ndarray, np.ndarray]:
        """The times of the trace's observed samples, and its sum before each and after the last."""
        times = self.part.recorded.sample_times
        assert times is not None
        known = np.isfinite(self.spikes) & inside(times, self.blocks)
        return times[known], np.r_[0, np.cumsum(self.spikes[known], dtype=float)]

    def _aligned_traces(self, times: np.ndarray, edges: np.ndarray) -> np.ndarray:
        """(times, bins) means, and NaN where a bin holds no observed sample."""
        sample_times, sums = self._running_sums
        cuts = np.searchsorted(sample_times, times[:, None] + edges - 1e-7)
        return np.diff(sums[cuts]) / np.where(np.diff(cuts) > 0, np.diff(cuts), np.nan)

    def _psth(self, times: np.ndarray, edges: np.ndarray) -> np.ndarray:
        """Spikes per observed second at each lag, or the mean trace."""
        if not self.likelihood.of_spikes:
            return np.ma.masked_invalid(self._aligned_traces(times, edges)).mean(axis=0).filled(np.nan)
        seen = inside(times[:, None] + edges[:-1] + self.settings.bin / 2, self.blocks)
        counts = np.diff(np.searchsorted(self.spikes, times[:, None] + edges - 1e-7)) * seen
        return counts.sum(axis=0) / np.maximum(seen.sum(axis=0), 1) / self.settings.bin

    def _stretches(self, times: np.ndarray, window: float) -> np.ndarray:
        """(count, 2) starts and stops: one in each of some blocks with events, evenly drawn from all."""
        blocks, settings = self.blocks, self.settings
        longest = min(WINDOWS_SHOWN * window, STRETCH_BINS * settings.bin)
        longest = max(longest, window)
        firsts, lasts = np.searchsorted(times, blocks).T
        having = np.flatnonzero(lasts > firsts) if (lasts > firsts).any() else np.arange(len(firsts))
        spikes = longest * self.unit.count / np.diff(blocks).sum() * self.likelihood.of_spikes
        chosen = having[evenly(len(having), int(np.clip(STRETCH_SPIKES / max(spikes, 1), 2, STRETCHES)))]
        starts, stops = blocks[chosen].T
        starts = np.maximum(
            starts, np.minimum(times[firsts[chosen].clip(max=len(times) - 1)] - longest / 10, stops - longest)
        )
        return np.c_[starts, np.minimum(stops, starts + longest)]

    def _bins(self, start: float, stop: float) -> np.ndarray:
        bin = self.settings.bin
        return start + bin * np.arange(max(int((stop - start) / bin + 1e-6), 1) + 1)

    def _observed(self, edges: np.ndarray) -> np.ndarray:
        if self.likelihood.of_spikes:
            return np.diff(np.searchsorted(self.spikes, edges)) / self.settings.bin
        return self._aligned_traces(np.zeros(1), edges)[0]

    def _overview(self, spans: np.ndarray, times: np.ndarray) -> Panel:
        def ticks(every: np.ndarray, colour: str, size: float) -> Mark:
            parts = [every[every.searchsorted(start) : every.searchsorted(stop)] - start for start, stop in spans]
            return Mark("ticks", np.concatenate(parts), np.arange(len(parts)).repeat([*map(len, parts)]), colour, size)

        if self.likelihood.of_spikes:
            data = ticks(self.spikes, BLACK, 5)
        else:
            edges = self._bins(0, np.diff(spans).max())
            rise = self._aligned_traces(spans[:, 0], edges) - self.unit.baseline
            rows = np.arange(len(spans))[:, None] + 0.3 - rise / (np.ptp(np.nan_to_num(rise)) or 1)
            data = Mark("line", *as_one_line(edges[:-1], rows), BLACK, 0.6)
        title, marks = (
            f"a  Events and {'spikes' if self.likelihood.of_spikes else 'trace'}",
            [data, ticks(times, ORANGE, 12)],
        )
        return Panel(title, "Time (s)", f"{len(spans)} stretches", marks, y_range=(len(spans) - 0.4, -0.6), y_ticks=[])

    def _goodness(self) -> Panel:
        """Less the diagonal, since thousands of spikes would make the band a hair wide."""
        title = "f  Goodness of fit"
        if (goodness := self.unit.goodness) is None:
            testable = self.likelihood.of_spikes and not self.part.events_were_found
            return Panel(title, message="Fit again to test" if testable else "Needs spikes and known events")
        band = np.full(2, KS_95 / np.sqrt(self.unit.count - 1))
        marks = [
            Mark("band", [0, 1], colour=GREY, low=-band, high=band),
            Mark("line", QUANTILES, goodness.curve - QUANTILES, BLACK),
        ]
        return Panel(
            f"{title}: KS distance {goodness.distance:.3f}",
            "Model quantile of rescaled interval",
            "Observed less model",
            marks,
            (0, 1),
        )
