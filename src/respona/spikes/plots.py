"""Kernels over rasters."""

from dataclasses import dataclass

import numpy as np
from matplotlib.ticker import MaxNLocator

from respona.errors import UserError
from respona.page import BLUE, GREY, NotebookFigure
from respona.spikes.result import SpikeResult
from respona.status import OK

RASTER_EVENTS, RASTER_SPIKES = 200, 4000  # more would fill the panel with ink
COLUMNS = 5
_LEFT, _RIGHT, _BELOW, _ABOVE = 0.7, 0.15, 0.5, 0.25  # inches; a layout engine would triple the drawing time


@dataclass(frozen=True)
class KernelPanel:
    name: str
    change: np.ndarray  # (lags, 3) change in log rate after an event of mean amplitude: value, low and high
    spike_lags: np.ndarray
    spike_rows: np.ndarray
    rows: int  # events in the raster, evenly drawn from all and in time order
    events: int


def kernel_panel(result: SpikeResult, unit: int, kernel: int) -> KernelPanel:
    own = result.event_kernels == kernel
    spikes = np.split(result.spike_times, np.cumsum(result.spike_counts))[unit]
    times = np.sort(result.event_times[own])
    first, last = (np.searchsorted(spikes, times + result.settings.lag_edges[end]) for end in (0, -1))
    rows = int(np.clip(RASTER_SPIKES / max((last - first).mean(), 1), 1, min(RASTER_EVENTS, len(times))))
    shown = np.linspace(0, len(times) - 1, rows).astype(int)
    return KernelPanel(
        name=result.kernel_names[kernel],
        change=result.kernel_values[unit, kernel] * result.amplitude_values[unit, own, 0].mean(),
        spike_lags=np.concatenate([spikes[first[event] : last[event]] - times[event] for event in shown]),
        spike_rows=np.arange(rows).repeat((last - first)[shown]),
        rows=rows,
        events=len(times),
    )


def plot_unit(result: SpikeResult, unit: object = None) -> NotebookFigure:
    """A panel for each kernel. By default, of the best predicted unit."""
    index = result.ranked[0] if unit is None else result.index_of(unit)
    if result.statuses[index] != OK:
        raise UserError(f"Unit {result.unit_names[index]!r} has no kernel to plot: {result.statuses[index]}.")
    panels = [kernel_panel(result, index, kernel) for kernel in range(len(result.kernel_names))]
    rows = -(-len(panels) // COLUMNS)
    columns = -(-len(panels) // rows)
    width = _LEFT + _RIGHT + columns * (3.3 if columns == 1 else 2.4)
    height = _BELOW + _ABOVE + rows * (2.0 if rows == 1 else 1.6)
    figure = NotebookFigure(figsize=(width, height))
    grid = figure.add_gridspec(
        rows, columns, left=_LEFT / width, right=1 - _RIGHT / width, bottom=_BELOW / height,
        top=1 - _ABOVE / height, wspace=0.08, hspace=0.25,
    )  # fmt: skip
    changes, edges = np.array([panel.change for panel in panels]), result.settings.lag_edges
    low, high = min(changes.min(), -0.2), max(changes.max(), 0.2)  # so that a flat kernel looks flat
    for place, panel in enumerate(panels):
        axes = figure.add_subplot(grid[place])
        axes.plot(
            panel.spike_lags, 1 - (panel.spike_rows + 0.5) / panel.rows, "|", color=GREY, alpha=0.7,
            markersize=np.clip(70 / panel.rows, 1.2, 6), markeredgewidth=0.7, transform=axes.get_xaxis_transform(),
        )  # fmt: skip
        axes.axhline(0, color="black", linewidth=0.5)
        axes.fill_between(result.lags, *panel.change[:, 1:].T, color=BLUE, alpha=0.25, linewidth=0, zorder=3)
        axes.plot(result.lags, panel.change[:, 0], ".-", color=BLUE, markersize=2, linewidth=1.5, zorder=4)
        axes.set(xlim=(edges[0], edges[-1]), ylim=(low - 0.05 * (high - low), high + 0.05 * (high - low)))
        axes.set_title(f"{panel.name[:24]}: {panel.events:,} events", fontsize=9, y=1, pad=3, parse_math=False)
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5], prune="upper" if columns > 1 else None))
        axes.tick_params(labelsize=8)
        if place % columns:
            axes.set_yticks([])
        else:
            axes.set_ylabel("Change in log rate", fontsize=9)
        if place + columns < len(panels):
            axes.set_xticks([])
        else:
            axes.set_xlabel("Time from event (s)", fontsize=9)
    return figure
