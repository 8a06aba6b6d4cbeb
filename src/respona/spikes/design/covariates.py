"""A column of the events as a number for each event, for a modulator or for the amplitudes' prior."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from respona.errors import UserError, listed
from respona.io.tables import in_natural_order
from respona.spikes.data import breathing
from respona.spikes.data.events import check_distinct
from respona.spikes.design.inputs import Inputs
from respona.spikes.settings import SpikeSettings

SINCE_LAST = "log2 seconds since last"
LONGEST_GAP = 30  # windows; a longer wait counts as this one
MAX_LEVELS = 30
PHASE_HARMONICS = 2


@dataclass(frozen=True)
class Covariate:
    """Among the events of one type. A column of labels gives one for each level but the first."""

    column: str
    event_type: str
    centre: float
    scale: float
    levels: list[str]
    level: str | None

    @property
    def name(self) -> str:
        return self.column if self.level is None else f"{self.column}: {self.level} against {self.levels[0]}"

    def standardised(self, values: pd.Series) -> np.ndarray:
        """A blank counts as the mean."""
        allowed = values.isin(self.levels) if self.levels else pd.to_numeric(values, errors="coerce").notna()
        if len(strange := values[values.notna() & ~allowed].unique()):
            fitted = listed(self.levels) or "numbers"
            raise UserError(f"The column {self.column!r} holds {listed(strange)}, and was fitted on {fitted}.")
        numbers = (values == self.level).where(values.notna()) if self.levels else values
        return np.nan_to_num((numbers.to_numpy(float) - self.centre) / self.scale)


def covariates_of(values: pd.Series, event_type: str) -> list[Covariate]:
    """From a named column of a type's events. There are none if it does not vary."""
    name, values = str(values.name), values.dropna()
    levels = [] if values.dtype.kind == "f" else in_natural_order(set(values))
    check_distinct(levels, name)
    if len(levels) > MAX_LEVELS:
        raise UserError(f"The column {name!r} has {len(levels):,} labels, and the limit is {MAX_LEVELS}. Group them.")
    numbers = {level: values == level for level in levels[1:]} if levels else {None: values}
    return [
        Covariate(name, event_type, float(own.mean()), float(own.std()), levels, level)
        for level, own in numbers.items()
        if own.std() > 1e-6 * own.abs().max()
    ]


def amplitude_covariates(settings: SpikeSettings, inputs: Inputs, seen: dict[str, np.ndarray]) -> list[Covariate]:
    """Those that the amplitudes' prior may follow. `seen` has the indices of each type's fitted events."""
    chosen = []
    for column in _amplitude_columns(settings, inputs).values():
        found = [own for event_type, events in seen.items() for own in covariates_of(column.iloc[events], event_type)]
        if not found:
            raise UserError(f"The covariate {column.name!r} does not vary among any kernel's events. Leave it out.")
        chosen += found
    return chosen


def amplitude_design(
    covariates: list[Covariate], settings: SpikeSettings, inputs: Inputs, event_type: str, events: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Of these events of one type: its covariates' (events, count) values, and the harmonics of their phase."""
    columns, phases = _amplitude_columns(settings, inputs), inputs.event_phases
    values = [own.standardised(columns[own.column].iloc[events]) for own in covariates if own.event_type == event_type]
    nothing = np.empty((len(events), 0))
    harmonics = nothing if phases is None or not len(events) else breathing.harmonics(phases[events], PHASE_HARMONICS)
    return np.column_stack([nothing, *values]), harmonics


def log_waits(inputs: Inputs, shortest: float, window: float) -> np.ndarray:
    """The log2 of the seconds since the last event of any type, for each event."""
    moments = np.unique(inputs.events.arrivals)
    waits = np.diff(moments, prepend=-np.inf)[np.searchsorted(moments, inputs.events.arrivals)]
    return np.log2(waits.clip(shortest, LONGEST_GAP * window))


def _amplitude_columns(settings: SpikeSettings, inputs: Inputs) -> dict[str, pd.Series]:
    columns = [inputs.events.column(name) for name in settings.covariates]
    if settings.since_last:
        waits = log_waits(inputs, settings.bin, settings.window[1] - settings.window[0])
        columns.append(pd.Series(waits, name=SINCE_LAST))
    return {str(column.name): column for column in columns}
