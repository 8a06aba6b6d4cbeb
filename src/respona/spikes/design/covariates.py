"""A column of the events as a number for each event, for a modulator or for the amplitudes' prior."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from respona.errors import UserError, listed
from respona.io.tables import column_key, in_natural_order
from respona.spikes.data import breathing
from respona.spikes.data.events import check_distinct
from respona.spikes.design.inputs import Inputs
from respona.spikes.settings import SpikeSettings

SINCE_LAST = "log2 seconds since last"
LONGEST_GAP = 30  # windows; a longer wait counts as this one
MAX_LEVELS = 30
PHASE_HARMONICS = 2
References = Mapping[tuple[str, str], str]  # by event type and column, the label that the others are measured against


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
        if self.levels and values.dtype.kind == "f":  # new events may have only those labels that look like numbers
            labels = dict(zip(pd.to_numeric(pd.Series(self.levels), errors="coerce"), self.levels, strict=True))
            values = values.map(lambda number: labels.get(number, number), na_action="ignore")
        allowed = values.isin(self.levels) if self.levels else pd.to_numeric(values, errors="coerce").notna()
        if len(strange := values[values.notna() & ~allowed].unique()):
            fitted = listed(self.levels) or "numbers"
            raise UserError(f"The column {self.column!r} holds {listed(strange)}, and was fitted on {fitted}.")
        numbers = (values == self.level).where(values.notna()) if self.levels else values
        return np.nan_to_num((numbers.to_numpy(float) - self.centre) / self.scale)


def covariates_of(values: pd.Series, event_type: str, references: References | None = None) -> list[Covariate]:
    """From a named column of a type's events. There are none if it does not vary."""
    name, values = str(values.name), values.dropna()
    levels = [] if values.dtype.kind == "f" else in_natural_order(set(values))
    check_distinct(levels, name)
    levels.sort(key=lambda level: level != (references or {}).get((event_type, name)))
    if len(levels) > MAX_LEVELS:
        raise UserError(f"The column {name!r} has {len(levels):,} labels, and the limit is {MAX_LEVELS}. Group them.")
    numbers = {level: values == level for level in levels[1:]} if levels else {None: values}
    return [
        Covariate(name, event_type, float(values.mean()), float(values.std()), levels, level)
        for level, values in numbers.items()
        if values.std() > min(1e-6 * values.abs().max(), 0.1)  # beyond rounding, also for times since 1970
    ]


def common_references(covariates: Iterable[Covariate]) -> References:
    """Of the labels that most recordings have, the first."""
    counts: dict[tuple[str, str], Counter[str]] = {}
    for covariate in (
        covariate for covariate in covariates if covariate.levels and covariate.level == covariate.levels[1]
    ):  # once for each recording
        counts.setdefault((covariate.event_type, covariate.column), Counter()).update(covariate.levels)
    return {key: max(in_natural_order(tally), key=tally.__getitem__) for key, tally in counts.items()}


def amplitude_covariates(
    settings: SpikeSettings, inputs: Inputs, seen: dict[str, np.ndarray], references: References | None = None
) -> list[Covariate]:
    """Those that the amplitudes' prior may follow. `seen` has the indices of each type's fitted events."""
    return [
        covariate
        for name in amplitude_columns(settings)
        for event_type, events in seen.items()
        for covariate in covariates_of(_amplitude_column(name, settings, inputs, events), event_type, references)
    ]


def amplitude_columns(settings: SpikeSettings) -> list[str]:
    return [*dict.fromkeys(map(column_key, settings.covariates)), *[SINCE_LAST] * settings.since_last]


def amplitude_design(
    covariates: list[Covariate], settings: SpikeSettings, inputs: Inputs, event_type: str, events: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Of these events of one type: its covariates' (events, count) values, and the harmonics of their phase."""
    chosen, phases = [covariate for covariate in covariates if covariate.event_type == event_type], inputs.event_phases
    columns = {
        name: _amplitude_column(name, settings, inputs, events) for name in {covariate.column for covariate in chosen}
    }
    values = [covariate.standardised(columns[covariate.column]) for covariate in chosen]
    nothing = np.empty((len(events), 0))
    harmonics = nothing if phases is None or not len(events) else breathing.harmonics(phases[events], PHASE_HARMONICS)
    return np.column_stack([nothing, *values]), harmonics


def log_waits(inputs: Inputs, shortest: float, window: float) -> np.ndarray:
    """The log2 of the seconds since the last event of any type, for each event."""
    moments = np.unique(inputs.events.arrivals)
    waits = np.diff(moments, prepend=-np.inf)[np.searchsorted(moments, inputs.events.arrivals)]
    return np.log2(waits.clip(shortest, LONGEST_GAP * window))


def _amplitude_column(name: str, settings: SpikeSettings, inputs: Inputs, events: np.ndarray) -> pd.Series:
    if name != SINCE_LAST:
        return inputs.events.column(name, events)
    return pd.Series(log_waits(inputs, settings.bin, settings.window[1] - settings.window[0])[events], name=name)
