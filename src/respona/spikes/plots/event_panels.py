"""One unit around the events of one type: PSTHs, the raster, and every single event."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from respona.page.panels import BLACK, BLUE, GREY, ORANGE, Mark, Panel, coarsened, colours_of, evenly, range_of
from respona.spikes.model.likelihoods import Likelihood
from respona.spikes.plots.averages import AroundEvents, extent
from respona.spikes.results.activity import UnitActivity

LAG = "Time from event (s)"
OVERLAID = 3  # conditions. With more, the observed and the predicted get a panel each.
TICKED_EVENTS, MOST_ROWS, MOST_COLUMNS = 250, 80, 60  # of a raster
SELDOM_SEEN = 0.25  # a cell that so few of its events saw is blank, or its noise would set the scale
SPIKES_IN_BIN, FEWEST_BINS = 3, 5  # of a PSTH
EVENTS_WITH_INTERVALS, RUNNING_MEANS = 150, 15
ZERO, EVENT = Mark("level", y=[0], colour=GREY, size=0.5), Mark("upright", [0], colour=GREY, size=0.5)
Averages = Mapping[str, tuple[np.ndarray, np.ndarray]]  # by condition, the observed and the predicted


def overlaid(
    title: str, averages: Averages, edges: np.ndarray, y_label: str, baseline: float, ordered: bool, note: str
) -> list[Panel]:
    """The PSTHs of some conditions, on one scale. Those that are `ordered` go from dark to light."""
    lags, colours = (edges[1:] + edges[:-1]) / 2, colours_of(len(averages), ordered and len(averages) > 2)
    conditions = [(name, *pair, colour) for (name, pair), colour in zip(averages.items(), colours, strict=True)]
    predicted = [Mark("line", lags, values, colour, name=name) for name, _, values, colour in conditions]
    rules, ranges = [EVENT, replace(ZERO, y=[baseline])], ((edges[0], edges[-1]), range_of([], *averages.values()))
    if len(averages) <= OVERLAID:
        predicted = [replace(mark, name=f"{mark.name}, predicted") for mark in predicted]
        observed = [
            Mark("steps", edges, values, colour, 0.7, 0.7, f"{name}, observed")
            for name, values, _, colour in conditions
        ]
        return [Panel(title, LAG, y_label, [*rules, *predicted, *observed], *ranges, note=note)]
    observed = [Mark("line", lags, values, colour, 1, name=name) for name, values, _, colour in conditions]
    return [
        Panel(f"{title}: observed", LAG, y_label, [*rules, *observed], *ranges),
        Panel(f"{title}: predicted", LAG, y_label, [*rules, *predicted], *ranges, note=note),
    ]


@dataclass(frozen=True)
class EventPanels:
    likelihood: Likelihood
    activity: UnitActivity
    events: AroundEvents
    points: int  # that one panel may hold

    @property
    def lag_range(self) -> tuple[float, float]:
        return self.events.edges[0], self.events.edges[-1]

    def psth(self) -> Panel:
        (observed, predicted), edges = self.events.means(), self.events.edges
        if self.likelihood.of_spikes:  # bins that hold a spike or none would draw a barcode
            spikes = np.nansum(self.events.observed, axis=0) @ np.diff(edges)
            bins = int(np.clip(spikes / SPIKES_IN_BIN, FEWEST_BINS, None))
            if bins < len(observed):
                observed, edges = coarsened(observed, bins, axis=0), edges[np.arange(bins + 1) * len(observed) // bins]
        marks = [
            EVENT,
            Mark("steps", edges, observed, BLACK, 0.9, name="observed"),
            Mark("line", self.events.lags, predicted, ORANGE, name="predicted"),
        ]
        title = "PSTH" if self.likelihood.of_spikes else "Mean trace"
        return Panel(title, LAG, self.likelihood.rate_label, marks, self.lag_range, note=f"{self.events.extent}.")

    def overlaid(self, title: str, averages: Averages, ordered: bool, note: str) -> list[Panel]:
        label, baseline = self.likelihood.rate_label, self.activity.unit.baseline
        return overlaid(title, averages, self.events.edges, label, baseline, ordered, note)

    def raster(self) -> Panel:
        """No event is left out to save ink: where the spikes are too many, neighbouring events share a row."""
        events, (start, stop) = self.events, self.lag_range
        count, rows = len(events.times), (len(events.times) + 0.5, 0.5)
        if self.likelihood.of_spikes and count <= TICKED_EVENTS:
            spikes = self.activity.data
            first, last = (np.searchsorted(spikes, events.times + end) for end in (start, stop))
            if (last - first).sum() <= self.points:
                lags = np.concatenate(
                    [spikes[a:b] - time for a, b, time in zip(first, last, events.times, strict=True)]
                )
                size = float(np.clip(150 / count, 2, 8))
                ticks = Mark("ticks", lags, np.arange(1, count + 1).repeat(last - first), BLACK, size)
                return Panel("Raster", LAG, "Event", [EVENT, ticks], (start, stop), rows, note=f"{events.extent}.")
        values = coarsened(events.observed, MOST_COLUMNS, axis=1)
        most_rows = int(np.clip(self.points // values.shape[1], 10, MOST_ROWS))
        values, seen = (coarsened(array, most_rows, axis=0) for array in (values, 1.0 * np.isfinite(values)))
        values = np.where(seen > SELDOM_SEEN, values, np.nan)
        name = "Hz" if self.likelihood.of_spikes else "Trace"
        shades = Mark("shades", (start, stop), rows[::-1], BLACK, name=name, values=values, scale="ink")
        joined = f", about {round(count / len(values), 1 if count < 3 * len(values) else None)} to a row" * (
            len(values) < count
        )
        return Panel("Raster", LAG, "Event", [shades], (start, stop), rows, note=f"{events.extent}{joined}.")

    def single_events(self, kernel: str, title: str) -> Panel:
        """Their amplitudes over the whole session."""
        singles = self.activity.unit.singles[kernel]
        used = np.isfinite(singles.amplitudes[:, 0])
        used &= ~(singles.p_response < 0.5) | (singles.found_times is None)
        times, amplitudes = self.activity.part.onsets(singles)[used], singles.amplitudes[used]
        shown = evenly(len(times), self.points // 2)
        values, lows, highs = amplitudes[shown].T
        if len(shown) <= EVENTS_WITH_INTERVALS:
            dots = Mark("dots", times[shown], values, BLACK, 2.5, low=lows, high=highs, name="event, with 95% interval")
        else:
            dots = Mark("dots", times[shown], values, BLACK, 1.8, 0.45, "event")
        marks = [ZERO, dots]
        if len(times) >= 4 * RUNNING_MEANS:
            middles, means = (coarsened(array, RUNNING_MEANS, axis=0) for array in (times, amplitudes[:, 0]))
            marks.append(Mark("line", middles, means, ORANGE, name="running mean"))
        return Panel(title, "Time in the session (s)", "Amplitude", marks, note=f"{extent(len(shown), len(times))}.")

    def amplitudes_by(self, kernel: str, title: str, column: str, conditions: Mapping[str, np.ndarray]) -> Panel:
        """`conditions` choose among all the events of the kernel's type."""
        amplitudes = self.activity.unit.singles[kernel].amplitudes[:, 0]
        each = [amplitudes[members & np.isfinite(amplitudes)] for members in conditions.values()]
        low, middle, high = np.array(
            [np.quantile(sizes, [0.25, 0.5, 0.75]) if len(sizes) else [np.nan] * 3 for sizes in each]
        ).T
        marks = [ZERO, Mark("dots", np.arange(len(each)), middle, BLUE, 5, low=low, high=high)]
        return Panel(
            title, column, "Amplitude", marks, (-0.5, len(each) - 0.5), x_ticks=list(enumerate(conditions)),
            note="The median event, and the middle half.",
        )  # fmt: skip
