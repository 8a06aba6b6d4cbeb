"""An event type's kernel: the change in the log of the mean rate, at each lag from an event."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from scipy import sparse

from respona.errors import UserError, listed
from respona.spikes.data.clock import lag_ticks, ticks
from respona.spikes.data.observed import touches
from respona.spikes.design.blocks import Blocks
from respona.spikes.design.inputs import EventList, Inputs
from respona.spikes.design.terms.base import from_spans
from respona.spikes.design.terms.lagged import Lagged
from respona.spikes.settings import SpikeSettings, bins_in

LONGEST_EVENT = 3600.0  # seconds


@dataclass(frozen=True)
class Kernel(Lagged):
    """Where events last, it is the response to their start, and keeps its last value until their end undoes it."""

    duration: str = ""  # the events' column of that, if these events last

    follows_events: ClassVar[bool] = True

    @classmethod
    def planned(cls, settings: SpikeSettings, inputs: Inputs, blocks: Blocks) -> list[Self]:
        """One for each type that has an event in the observed time."""
        events, kernels = inputs.events, []
        for name in events.types:
            window, lasts = settings.window_of(name), durations(events, settings.duration, name).any()
            kernel = cls(
                name, window[0], settings.bin, bins_in(window, settings.bin), settings.smoothing == "auto",
                duration=str(settings.duration) if lasts else "",
            )  # fmt: skip
            if len(kernel.seen(inputs, blocks)):
                kernels.append(kernel)
        return kernels

    @property
    def event_type(self) -> str:
        return self.name

    def seen(self, inputs: Inputs, blocks: Blocks) -> np.ndarray:
        """The indices of its events that act in the observed time."""
        events = inputs.events.of_type(self.event_type)
        spans = np.c_[self.onsets(inputs) + self.start, self.ends(inputs) + self.edges[-1]]
        return events[touches(spans, blocks.spans)]

    def onsets(self, inputs: Inputs) -> np.ndarray:
        return inputs.events.onsets[inputs.events.of_type(self.event_type)]

    def ends(self, inputs: Inputs) -> np.ndarray:
        return self.onsets(inputs) + durations(inputs.events, self.duration, self.event_type)

    def weights(self, inputs: Inputs) -> np.ndarray:
        """Of each of its events."""
        return np.ones(len(self.onsets(inputs)))

    def cuts(self, inputs: Inputs, blocks: Blocks) -> np.ndarray:
        times = np.r_[self.onsets(inputs), self.ends(inputs)] if self.duration else self.onsets(inputs)
        return ticks(times)[:, None] + lag_ticks(self.edges)

    def columns(self, inputs: Inputs, moments: np.ndarray) -> sparse.csr_array:
        cells, weights = ticks(self.onsets(inputs))[:, None] + lag_ticks(self.edges), self.weights(inputs)[:, None]
        if self.duration:
            undone = ticks(self.ends(inputs))[:, None] + lag_ticks(self.edges)
            cells[:, -1] = undone[:, -1] = undone[:, -2]  # from there on, the two last values cancel
            cells, weights = np.r_[cells, undone], np.r_[weights, -weights]
        return from_spans(moments, cells[:, :-1], cells[:, 1:], np.arange(self.size), weights, self.size)


def durations(events: EventList, column: str | None, event_type: str) -> np.ndarray:
    """Of a type's events, in seconds: all zero unless it has them."""
    indices = events.of_type(event_type)
    if not column or not len(indices):
        return np.zeros(len(indices))
    values = events.column(column, indices)
    if values.isna().all():
        return np.zeros(len(indices))
    if values.dtype.kind != "f" or not values.between(0, LONGEST_EVENT).all():
        strange = values if values.dtype.kind != "f" else values[~values.between(0, LONGEST_EVENT)]
        raise UserError(
            f"In the column {column!r}, events of {event_type!r} last {listed(strange.fillna('a blank').unique(), 3)}. "
            f"Give each of them its seconds, from 0 to {LONGEST_EVENT:g}, or leave them all blank."
        )
    return values.to_numpy()
