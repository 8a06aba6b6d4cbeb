"""Kernels over rasters."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import MaxNLocator

from respona.page import BLUE, GREY, NotebookFigure
from respona.spikes.result import SpikeResult
from respona.spikes.timeline import inside

RASTER_EVENTS, RASTER_SPIKES = 200, 4000  # more would fill the panel with ink
COLUMNS = 5
_LEFT, _RIGHT, _BELOW, _ABOVE = 0.7, 0.15, 0.5, 0.25  # inches; a layout engine would triple the drawing time


@dataclass(frozen=True)
class KernelPanel:
    name: str
    change: np.ndarray  # (lags, 3) change in log rate after an event of mean amplitude: value, low and high
    spike_lags: np.ndarray
    spike_rows: np.ndarray
    traces: np.ndarray  # (rows, lags), or nothing for spikes
    rows: int  # events in the raster, evenly drawn from all and in time order
    events: int


def kernel_panel(result: SpikeResult, unit: int, kernel: int) -> KernelPanel:
    (times, kernels, _), spikes, edges = result.events_of(unit), result.spikes_of(unit), result.settings.lag_edges
    times = np.sort(times[kernels == kernel])
    first, last = (np.searchsorted(spikes, times + edges[end]) for end in (0, -1))
    rows = int(np.clip(RASTER_SPIKES / max((last - first).mean(), 1), 1, min(RASTER_EVENTS, len(times))))
    shown = np.linspace(0, len(times) - 1, rows).astype(int)
    return KernelPanel(
        name=result.kernel_names[kernel],
        change=result.changes[unit, kernel],
        spike_lags=np.concatenate([spikes[first[event] : last[event]] - times[event] for event in shown]),
        spike_rows=np.arange(rows).repeat((last - first)[shown]),
        traces=np.empty(0) if result.of_spikes else aligned_traces(result, unit, times[shown], np.array(edges)),
        rows=rows,
        events=len(times),
    )


def aligned_traces(result: SpikeResult, unit: int, times: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """(times, bins) means, and NaN where a bin holds no observed sample."""
    known = np.isfinite(result.traces[unit]) & inside(result.sample_times, result.blocks)
    cuts = np.searchsorted(result.sample_times[known], times[:, None] + edges - 1e-7)
    sums = np.r_[0, np.cumsum(result.traces[unit, known], dtype=float)]
    return np.diff(sums[cuts]) / np.where(np.diff(cuts) > 0, np.diff(cuts), np.nan)


def change_label(result: SpikeResult) -> str:
    return {"poisson": "Change in log rate", "binomial": "Change in log odds"}.get(
        result.settings.noise, "Change in trace"
    )


def draw_raster(axes: Axes, result: SpikeResult, panel: KernelPanel, colour: str) -> None:
    """Over the whole height, whatever the vertical scale."""
    (start, *_, stop), across = result.settings.lag_edges, axes.get_xaxis_transform()
    if result.of_spikes:
        axes.plot(
            panel.spike_lags, 1 - (panel.spike_rows + 0.5) / panel.rows, "|", color=colour, alpha=0.7,
            markersize=np.clip(70 / panel.rows, 1.2, 6), markeredgewidth=0.7, transform=across,
        )  # fmt: skip
    else:
        shades = LinearSegmentedColormap.from_list("", ["white", colour])
        axes.imshow(
            panel.traces, shades, aspect="auto", extent=(start, stop, 0, 1), transform=across, interpolation="nearest"
        )
    axes.set_xlim(start, stop)


def plot_unit(result: SpikeResult, unit: int) -> NotebookFigure:
    """A panel for each kernel."""
    panels = [kernel_panel(result, unit, kernel) for kernel in range(len(result.kernel_names))]
    rows = -(-len(panels) // COLUMNS)
    columns = -(-len(panels) // rows)
    width = _LEFT + _RIGHT + columns * (3.3 if columns == 1 else 2.4)
    height = _BELOW + _ABOVE + rows * (2.0 if rows == 1 else 1.6)
    figure = NotebookFigure(figsize=(width, height))
    grid = figure.add_gridspec(
        rows, columns, left=_LEFT / width, right=1 - _RIGHT / width, bottom=_BELOW / height,
        top=1 - _ABOVE / height, wspace=0.08, hspace=0.25,
    )  # fmt: skip
    least = 0.2 if result.of_spikes else np.nanstd(result.traces[unit]) / 5  # so that a flat kernel looks flat
    low, high = min(np.nanmin(result.changes[unit]), -least), max(np.nanmax(result.changes[unit]), least)
    for place, panel in enumerate(panels):
        axes = figure.add_subplot(grid[place])
        draw_raster(axes, result, panel, GREY)
        axes.axhline(0, color="black", linewidth=0.5)
        axes.fill_between(result.lags, *panel.change[:, 1:].T, color=BLUE, alpha=0.25, linewidth=0, zorder=3)
        axes.plot(result.lags, panel.change[:, 0], ".-", color=BLUE, markersize=2, linewidth=1.5, zorder=4)
        axes.set_ylim(low - 0.05 * (high - low), high + 0.05 * (high - low))
        axes.set_title(f"{panel.name[:24]}: {panel.events:,} events", fontsize=9, y=1, pad=3, parse_math=False)
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5], prune="upper" if columns > 1 else None))
        axes.tick_params(labelsize=8)
        if place % columns:
            axes.set_yticks([])
        else:
            axes.set_ylabel(change_label(result), fontsize=9)
        if place + columns < len(panels):
            axes.set_xticks([])
        else:
            axes.set_xlabel("Time from event (s)", fontsize=9)
    return figure
