"""Whether units answer an event at different times, in a way that sorting alone cannot fake.

Half of the blocks of time say when each unit peaks, and so where its row goes. The other half is what the row shows.
"""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from respona.page.panels import Panel, coarsened, evenly
from respona.page.sections import Section
from respona.spikes.design.terms import Kernel
from respona.spikes.plots.averages import AroundEvents, EventAverages
from respona.spikes.plots.event_panels import LAG
from respona.spikes.plots.overview_panels import IN_A_ROW, MOST_COLUMNS, MOST_ROWS, Overview
from respona.spikes.results.activity import UnitActivity
from respona.spikes.results.records import Part
from respona.spikes.results.wording import label_of, shortened

FEWEST_UNITS = 5
SMOOTHING = 0.04  # the standard deviation of that, as a share of the window
SELDOM = 0.3  # a lag with so little of the usual data is left blank, or its noise would be the peak
CAPTION = (
    "The units that encode each event, with the other terms taken out and each scaled to its own peak. Rows are sorted "
    "by their sign and the time of their peak in every other block of time, and show only the remaining blocks. So a "
    "slanting stripe is a real sequence."
)


def timing(overview: Overview, averages_of: Callable[[Part], EventAverages]) -> Section | None:
    kernels = {name: term for part in overview.result.records for name, term in part.kernels.items()}
    names = [name for name in kernels if overview.counts.get(name, 0) >= FEWEST_UNITS]
    names = sorted(names, key=lambda name: -overview.counts[name])[:IN_A_ROW]
    halves: dict[str, dict[int, np.ndarray]] = {name: {} for name in kernels if name in names}
    for index in evenly(len(overview.verdicts), MOST_ROWS):
        verdict = overview.verdicts[index]
        if encoded := [name for name in verdict.encoded if name in halves]:
            activity = UnitActivity.of(verdict.part, verdict.unit)
            around = averages_of(verdict.part).around(activity, encoded)
            for name in encoded:
                halves[name][index] = _halves(activity, verdict.part.kernels[name], around[name])
    panels = [_panel(overview, kernels[name], found) for name, found in halves.items() if found]
    return Section("When they respond", CAPTION, panels, rows=[len(panels)]) if panels else None


def _halves(activity: UnitActivity, kernel: Kernel, events: AroundEvents) -> np.ndarray:
    """(2, lags) the change after an event, in the even and the odd blocks: the kernel, plus what it leaves there."""
    within = events.lags > kernel.start
    change = np.interp(events.lags[within], kernel.lags, activity.unit.coefficients[kernel.key])
    is_odd, halves = np.searchsorted(activity.part.recorded.blocks[:, 0], events.times, side="right") % 2 == 0, []
    for chosen in (~is_odd, is_odd):
        observed, predicted = (
            np.nansum(counts[chosen][:, within], axis=0) for counts in (events.observed, events.predicted)
        )
        if activity.is_trace:
            weights = np.isfinite(events.observed[chosen][:, within]).sum(axis=0).astype(float)
            excess = observed - predicted + change * weights
        else:  # as a share of the spikes that would have come without the event
            weights = predicted * np.exp(-change)
            excess = observed - weights
        excess, weights = ndimage.gaussian_filter1d([excess, weights], SMOOTHING * len(change), mode="constant")
        halves.append(excess / np.where(weights > SELDOM * weights.max(), weights, np.nan))
    return np.array(halves)


def _panel(overview: Overview, kernel: Kernel, halves: dict[int, np.ndarray]) -> Panel:
    sorting, shown = np.array(list(halves.values())).transpose(1, 0, 2)
    peaks = np.abs(np.nan_to_num(sorting)).argmax(axis=1)
    order = np.lexsort((peaks, sorting[np.arange(len(peaks)), peaks] < 0))
    scaled = shown / np.maximum(np.abs(np.nan_to_num(shown)).max(axis=1, keepdims=True), 1e-100)
    rows, across = overview.rows_of(np.array(list(halves))[order]), (kernel.edges[0], kernel.edges[-1])
    shades = overview.shades(rows, across, coarsened(scaled[order], MOST_COLUMNS, axis=1), name="Share of its peak")
    title, down = shortened(label_of(kernel.name, overview.result.settings), 32), (len(order) - 0.5, -0.5)
    return Panel(title, LAG, rows.label, [shades], across, down, y_ticks=[], height=1.25)
