"""The six panels of the method's poster, for one unit."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from respona.page import BLUE, GREY, ORANGE, NotebookFigure
from respona.spikes import prediction
from respona.spikes.plots import aligned_traces, change_label, draw_raster, kernel_panel
from respona.spikes.rescaling import KS_95, QUANTILES
from respona.spikes.result import SpikeResult
from respona.spikes.timeline import inside

TRIALS_SHOWN, WINDOWS_SHOWN = 12, 10


@dataclass(frozen=True)
class Stretch:
    """Part of a block, with times in seconds on the recording's clock."""

    start: float
    edges: np.ndarray
    observed: np.ndarray  # in each bin: spikes per second, or the trace's mean
    fitted: np.ndarray
    event_times: np.ndarray
    amplitudes: np.ndarray  # (events, 3)


def stretches(result: SpikeResult, unit: int, kernel: int) -> np.ndarray:
    """(count, 2) starts and stops: one in each of some blocks with events, evenly drawn from all."""
    times, kernels, _ = result.events_of(unit)
    times, longest = np.sort(times[kernels == kernel]), WINDOWS_SHOWN * np.ptp(result.settings.window)
    firsts, lasts = np.searchsorted(times, result.blocks).T
    having = np.flatnonzero(lasts > firsts) if (lasts > firsts).any() else np.arange(len(firsts))
    chosen = having[np.unique(np.linspace(0, len(having) - 1, TRIALS_SHOWN).astype(int))]
    starts, stops = result.blocks[chosen].T
    starts = np.maximum(
        starts, np.minimum(times[firsts[chosen].clip(max=len(times) - 1)] - longest / 10, stops - longest)
    )
    return np.c_[starts, np.minimum(stops, starts + longest)]


def stretch(result: SpikeResult, unit: int, kernel: int, start: float, stop: float) -> Stretch:
    bin = result.settings.bin
    edges = start + bin * np.arange(max(int((stop - start) / bin + 1e-6), 1) + 1)
    if result.of_spikes:
        observed = np.histogram(result.spikes_of(unit), edges)[0] / bin
    else:
        observed = aligned_traces(result, unit, np.zeros(1), edges)[0]
    times, kernels, amplitudes = result.events_of(unit)
    own = (kernels == kernel) & (times >= start) & (times < stop)
    return Stretch(
        start, edges, observed, prediction.fitted_rates(result, unit, edges[:-1] + bin / 2), times[own], amplitudes[own]
    )


def psth(result: SpikeResult, unit: int, kernel: int) -> np.ndarray:
    """Spikes per observed second at each lag, or the mean trace."""
    times, kernels, _ = result.events_of(unit)
    times, edges = times[kernels == kernel], np.array(result.settings.lag_edges)
    if not result.of_spikes:
        return np.ma.masked_invalid(aligned_traces(result, unit, times, edges)).mean(axis=0).filled(np.nan)
    seen = inside(times[:, None] + result.lags, result.blocks)
    counts = np.diff(np.searchsorted(result.spikes_of(unit), times[:, None] + edges - 1e-7)) * seen
    return counts.sum(axis=0) / np.maximum(seen.sum(axis=0), 1) / result.settings.bin


def plot_fit(result: SpikeResult, unit: int, kernel: int | None) -> NotebookFigure:
    if kernel is None:
        kernel = int(np.abs(result.changes[unit, ..., 0]).max(axis=1).argmax())
    figure = NotebookFigure(figsize=(12, 6))
    margins = {"left": 0.06, "right": 0.94, "bottom": 0.09, "top": 0.93, "wspace": 0.33, "hspace": 0.45}
    (a, b, c), (d, e, f) = figure.subplots(2, 3, gridspec_kw=margins)
    spans, panel = stretches(result, unit, kernel), kernel_panel(result, unit, kernel)
    shown = [stretch(result, unit, kernel, *span) for span in spans]
    example, label = shown[len(shown) // 2], "Spikes per second" if result.of_spikes else "Trace"
    _draw_trials(a, result, unit, shown)
    b.stairs(example.observed, example.edges - example.start, color="black", linewidth=0.6, baseline=None)
    b.plot(example.edges[:-1] - example.start + result.settings.bin / 2, example.fitted, color=ORANGE)
    b.set(xlabel=f"Time from {example.start:.1f} s", ylabel=label)

    c.stairs(psth(result, unit, kernel), result.settings.lag_edges, color="black", baseline=None)
    c.set(xlabel="Time from event (s)", ylabel=label)
    twin = c.twinx()
    twin.fill_between(result.lags, *panel.change[:, 1:].T, color=BLUE, alpha=0.25, linewidth=0)
    twin.plot(result.lags, panel.change[:, 0], color=BLUE)
    twin.set_ylabel(change_label(result), color=BLUE)
    draw_raster(d, result, panel, "black")
    d.set(xlabel="Time from event (s)", ylabel=f"{panel.rows:,} of {panel.events:,} events", yticks=[])

    times, (values, lows, highs) = example.event_times - example.start, example.amplitudes.T
    e.vlines(times, lows, highs, color=GREY, linewidth=1)
    e.plot(times, values, "o", color="black", markersize=4)
    e.plot(times, np.zeros(len(times)), "|", color=ORANGE, markersize=12, markeredgewidth=2)
    e.set(xlim=b.get_xlim(), xlabel=b.get_xlabel(), ylabel="Amplitude")
    _draw_ks(f, result, unit)
    data = "spikes" if result.of_spikes else "trace"
    titles = (
        f"Events and {data}",
        "Observed and fitted",
        f"Average, and kernel {panel.name[:16]}",
        "Aligned to events",
    )
    for letter, axes, title in zip(
        "abcdef", (a, b, c, d, e, f), (*titles, "Single events", "Goodness of fit"), strict=True
    ):
        axes.set_title(f"{letter}  {title}", loc="left", fontsize=10, parse_math=False)
    return figure


def _draw_trials(axes: Axes, result: SpikeResult, unit: int, shown: list[Stretch]) -> None:
    spikes, height = result.spikes_of(unit), max(np.ptp(np.nan_to_num(part.observed)) for part in shown) or 1
    for row, part in enumerate(shown):
        axes.vlines(part.event_times - part.start, row - 0.45, row + 0.45, color=ORANGE, linewidth=1.5)
        if result.of_spikes:
            own = spikes[slice(*np.searchsorted(spikes, part.edges[[0, -1]]))]
            axes.vlines(own - part.start, row - 0.25, row + 0.25, color="black", linewidth=0.5)
        else:
            rise = (part.observed - result.baselines[unit]) / height
            axes.plot(part.edges[:-1] - part.start, row + 0.3 - rise, color="black", linewidth=0.6)
    axes.set(ylim=(len(shown) - 0.4, -0.6), yticks=[], ylabel=f"{len(shown)} stretches", xlabel="Time (s)")


def _draw_ks(axes: Axes, result: SpikeResult, unit: int) -> None:
    if np.isnan(result.ks_p[unit]):
        reason = (
            "Needs spikes and known events" if result.events_were_found or not result.of_spikes else "Fit again to test"
        )
        axes.text(0.5, 0.5, reason, ha="center", color=GREY)
        axes.set(xticks=[], yticks=[])
        return
    # Less the diagonal, since thousands of spikes would make the band a hair wide.
    band = KS_95 / np.sqrt(result.spike_counts[unit] - 1)
    axes.axhspan(-band, band, color=GREY, alpha=0.25, linewidth=0)
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.plot(QUANTILES, result.ks_curves[unit] - QUANTILES, color="black")
    axes.set(xlim=(0, 1), xlabel="Model quantile of rescaled interval", ylabel="Observed less model")
    axes.text(0.98, 0.97, f"KS p = {result.ks_p[unit]:.2g}", ha="right", va="top", transform=axes.transAxes)
    axes.margins(y=0.2)
