"""One unit's kernels over its rasters, and the six panels of the method's poster."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from respona.page.panels import BLACK, GREY, ORANGE, Mark, Panel, as_one_line, evenly
from respona.spikes.data.clock import inside
from respona.spikes.results import prediction
from respona.spikes.results.result import SpikeResult
from respona.spikes.stats.rescaling import KS_95, QUANTILES

RASTER_EVENTS, RASTER_SPIKES, RASTER_CELLS = 200, 1500, 3000  # more would fill the panel with ink
STRETCHES, WINDOWS_SHOWN, STRETCH_SPIKES, STRETCH_BINS = 12, 10, 1000, 400
LAG = "Time from event (s)"


@dataclass(frozen=True)
class UnitPanels:
    result: SpikeResult
    unit: int

    @property
    def change_label(self) -> str:
        labels = {"poisson": "Change in log rate", "binomial": "Change in log odds", "gaussian": "Change in trace"}
        return labels[self.result.settings.noise]

    @property
    def edges(self) -> np.ndarray:
        return np.array(self.result.settings.lag_edges)

    def times_of(self, kernel: int) -> np.ndarray:
        times, kernels, _ = self.result.events_of(self.unit)
        return np.sort(times[kernels == kernel])

    def kernels(self, ink: float = 1.0) -> list[Panel]:
        """A panel for each kernel, on one scale. `ink` is the share of the usual raster that each has."""
        changes, panels = self.result.changes[self.unit], []
        least = (
            0.2 if self.result.of_spikes else np.nanstd(self.result.traces[self.unit]) / 5
        )  # a flat kernel looks flat
        low, high = 1.1 * min(np.nanmin(changes), -least), 1.1 * max(np.nanmax(changes), least)
        for kernel, name in enumerate(self.result.kernel_names):
            times = self.times_of(kernel)
            marks = [
                self._raster(times, (high, low), GREY, ink)[0],
                Mark("level", y=[0], colour=BLACK),
                *self._kernel(kernel),
            ]
            title, lags = f"{name[:24]}: {len(times):,} events", (self.edges[0], self.edges[-1])
            panels.append(Panel(title, LAG, self.change_label, marks, lags, (low, high)))
        return panels

    def poster(self, kernel: int | None = None) -> list[Panel]:
        """By default for the unit's largest kernel."""
        result, unit = self.result, self.unit
        kernel = int(np.abs(result.changes[unit, ..., 0]).max(axis=1).argmax()) if kernel is None else kernel
        times, rate = self.times_of(kernel), "Spikes per second" if result.of_spikes else "Trace"
        spans = self._stretches(times)
        start, stop = spans[len(spans) // 2]
        edges, since = self._bins(start, stop), f"Seconds from {start:.1f} s"
        middles, whole = (edges[1:] + edges[:-1]) / 2, (0, stop - start)
        fitted = [
            Mark("steps", edges - start, self._observed(edges), BLACK, 0.6),
            Mark("line", middles - start, prediction.fitted_rates(result, unit, middles), ORANGE),
        ]
        average = [Mark("steps", self.edges, self._psth(times), BLACK), *self._kernel(kernel, right=True)]
        (raster, rows), lags = self._raster(times, (1, 0), BLACK), (self.edges[0], self.edges[-1])
        onsets, kernels, amplitudes = result.events_of(unit)
        own = (kernels == kernel) & (onsets >= start) & (onsets < stop)
        values, lows, highs = amplitudes[own].T
        single = [
            Mark("ticks", onsets[own] - start, 0 * values, ORANGE, 12),
            Mark("dots", onsets[own] - start, values, BLACK, low=lows, high=highs),
        ]
        name = f" {result.kernel_names[kernel][:16]}" * (len(result.kernel_names) > 1)
        return [
            self._overview(spans, times),
            Panel("b  Observed and fitted", since, rate, fitted, whole),
            Panel(f"c  Average, and kernel{name}", LAG, rate, average, lags, right_label=self.change_label),
            Panel(
                "d  Aligned to events", LAG, f"{rows:,} of {len(times):,} events", [raster], lags, (0, 1), y_ticks=[]
            ),
            Panel("e  Single events", since, "Amplitude", single, whole),
            self._goodness(),
        ]

    def _kernel(self, kernel: int, right: bool = False) -> list[Mark]:
        lags, (values, lows, highs) = self.result.lags, self.result.changes[self.unit, kernel].T
        return [Mark("band", lags, low=lows, high=highs, right=right), Mark("line", lags, values, right=right)]

    def _raster(
        self, times: np.ndarray, heights: tuple[float, float], colour: str, ink: float = 1.0
    ) -> tuple[Mark, int]:
        """Of events evenly drawn from all, the earliest on top; and their number."""
        if not self.result.of_spikes:
            shown = evenly(len(times), int(np.clip(ink * RASTER_CELLS / len(self.edges), 1, RASTER_EVENTS)))
            traces = self._aligned_traces(times[shown], self.edges)
            return Mark("shades", self.edges[[0, -1]], heights, colour, values=traces, scale="ink"), len(shown)
        spikes = self.result.spikes_of(self.unit)
        first, last = (np.searchsorted(spikes, times + self.edges[end]) for end in (0, -1))
        shown = evenly(len(times), int(np.clip(ink * RASTER_SPIKES / max((last - first).mean(), 1), 1, RASTER_EVENTS)))
        lags = np.concatenate([spikes[first[event] : last[event]] - times[event] for event in shown])
        rows = np.interp(np.arange(len(shown)) + 0.5, (0, len(shown)), heights).repeat((last - first)[shown])
        return Mark("ticks", lags, rows, colour, float(np.clip(110 / len(shown), 1.5, 6)), 0.8), len(shown)

    @cached_property
    def _running_sums(self) -> tuple[np.ndarray, np.ndarray]:
        """The times of the trace's observed samples, and its sum before each and after the last."""
        result, trace = self.result, self.result.traces[self.unit]
        known = np.isfinite(trace) & inside(result.sample_times, result.blocks)
        return result.sample_times[known], np.r_[0, np.cumsum(trace[known], dtype=float)]

    def _aligned_traces(self, times: np.ndarray, edges: np.ndarray) -> np.ndarray:
        """(times, bins) means, and NaN where a bin holds no observed sample."""
        sample_times, sums = self._running_sums
        cuts = np.searchsorted(sample_times, times[:, None] + edges - 1e-7)
        return np.diff(sums[cuts]) / np.where(np.diff(cuts) > 0, np.diff(cuts), np.nan)

    def _psth(self, times: np.ndarray) -> np.ndarray:
        """Spikes per observed second at each lag, or the mean trace."""
        result = self.result
        if not result.of_spikes:
            return np.ma.masked_invalid(self._aligned_traces(times, self.edges)).mean(axis=0).filled(np.nan)
        seen = inside(times[:, None] + result.lags, result.blocks)
        counts = np.diff(np.searchsorted(result.spikes_of(self.unit), times[:, None] + self.edges - 1e-7)) * seen
        return counts.sum(axis=0) / np.maximum(seen.sum(axis=0), 1) / result.settings.bin

    def _stretches(self, times: np.ndarray) -> np.ndarray:
        """(count, 2) starts and stops: one in each of some blocks with events, evenly drawn from all."""
        blocks, settings = self.result.blocks, self.result.settings
        longest = min(WINDOWS_SHOWN * np.ptp(settings.window), STRETCH_BINS * settings.bin)
        longest = max(longest, np.ptp(settings.window))
        firsts, lasts = np.searchsorted(times, blocks).T
        having = np.flatnonzero(lasts > firsts) if (lasts > firsts).any() else np.arange(len(firsts))
        spikes = longest * self.result.spike_counts[self.unit] / np.diff(blocks).sum() * self.result.of_spikes
        chosen = having[evenly(len(having), int(np.clip(STRETCH_SPIKES / max(spikes, 1), 2, STRETCHES)))]
        starts, stops = blocks[chosen].T
        starts = np.maximum(
            starts, np.minimum(times[firsts[chosen].clip(max=len(times) - 1)] - longest / 10, stops - longest)
        )
        return np.c_[starts, np.minimum(stops, starts + longest)]

    def _bins(self, start: float, stop: float) -> np.ndarray:
        bin = self.result.settings.bin
        return start + bin * np.arange(max(int((stop - start) / bin + 1e-6), 1) + 1)

    def _observed(self, edges: np.ndarray) -> np.ndarray:
        if self.result.of_spikes:
            return np.diff(np.searchsorted(self.result.spikes_of(self.unit), edges)) / self.result.settings.bin
        return self._aligned_traces(np.zeros(1), edges)[0]

    def _overview(self, spans: np.ndarray, times: np.ndarray) -> Panel:
        def ticks(every: np.ndarray, colour: str, size: float) -> Mark:
            parts = [every[every.searchsorted(start) : every.searchsorted(stop)] - start for start, stop in spans]
            return Mark("ticks", np.concatenate(parts), np.arange(len(parts)).repeat([*map(len, parts)]), colour, size)

        if self.result.of_spikes:
            data = ticks(self.result.spikes_of(self.unit), BLACK, 5)
        else:
            edges = self._bins(0, np.diff(spans).max())
            rise = self._aligned_traces(spans[:, 0], edges) - self.result.baselines[self.unit]
            rows = np.arange(len(spans))[:, None] + 0.3 - rise / (np.ptp(np.nan_to_num(rise)) or 1)
            data = Mark("line", *as_one_line(edges[:-1], rows), BLACK, 0.6)
        title, marks = (
            f"a  Events and {'spikes' if self.result.of_spikes else 'trace'}",
            [data, ticks(times, ORANGE, 12)],
        )
        return Panel(title, "Time (s)", f"{len(spans)} stretches", marks, y_range=(len(spans) - 0.4, -0.6), y_ticks=[])

    def _goodness(self) -> Panel:
        """Less the diagonal, since thousands of spikes would make the band a hair wide."""
        result, title = self.result, "f  Goodness of fit"
        if np.isnan(p := result.ks_p[self.unit]):
            testable = result.of_spikes and not result.events_were_found
            return Panel(title, message="Fit again to test" if testable else "Needs spikes and known events")
        band = np.full(2, KS_95 / np.sqrt(result.spike_counts[self.unit] - 1))
        marks = [
            Mark("band", [0, 1], colour=GREY, low=-band, high=band),
            Mark("line", QUANTILES, result.ks_curves[self.unit] - QUANTILES, BLACK),
        ]
        return Panel(
            f"{title}: KS p = {p:.2g}", "Model quantile of rescaled interval", "Observed less model", marks, (0, 1)
        )
