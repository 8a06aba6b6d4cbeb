"""What may set an event's amplitude: its columns, the time since the last event, and the breathing phase."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from respona.errors import UserError, listed
from respona.io.tables import column_key, in_natural_order, numbers_or_labels
from respona.spikes.data import breathing
from respona.spikes.data.events import Events, check_distinct
from respona.spikes.settings import SpikeSettings

SINCE_LAST = "log2 seconds since last"
LONGEST_GAP = 30  # windows; a longer wait counts as this one
MAX_LEVELS = 30
PHASE_HARMONICS = 2


@dataclass(frozen=True)
class Covariate:
    """One coefficient of one kernel. A column of labels has one for each level but the first."""

    column: str
    kernel: int
    centre: float
    scale: float
    levels: list[str]
    level: str | None

    @property
    def name(self) -> str:
        return self.column if self.level is None else f"{self.column}: {self.level} against {self.levels[0]}"


def choose(events: Events, settings: SpikeSettings, rows: np.ndarray, kernel_of: np.ndarray) -> list[Covariate]:
    """A coefficient wherever a column varies among a kernel's events. `rows` are the fitted events' in the table."""
    chosen: list[Covariate] = []
    for name, column in _columns(events, settings).items():
        before = len(chosen)
        for kernel in range(kernel_of.max() + 1):
            own = column.iloc[rows[kernel_of == kernel]].dropna()
            if own.nunique() < 2:
                continue
            levels = [] if own.dtype.kind == "f" else in_natural_order(set(own))
            check_distinct(levels, name)
            if len(levels) > MAX_LEVELS:
                raise UserError(
                    f"The covariate {name!r} has {len(levels):,} labels, and the limit is {MAX_LEVELS}. Group them."
                )
            for level in levels[1:] if levels else (None,):
                values = own if level is None else own == level
                if values.std() > 1e-6 * values.abs().max():
                    chosen.append(Covariate(name, kernel, float(values.mean()), float(values.std()), levels, level))
        if len(chosen) == before:
            raise UserError(f"The covariate {name!r} does not vary among any kernel's events. Leave it out.")
    return chosen


def design(
    chosen: list[Covariate],
    events: Events,
    settings: SpikeSettings,
    rows: np.ndarray,
    kernel_of: np.ndarray,
    phases: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]:
    """The `design` and `harmonic` of `Effects`. A blank counts as the mean. Each component has its own phase tuning."""
    columns, parts = _columns(events, settings), [np.empty((len(rows), 0))]
    for covariate in chosen:
        values = columns[covariate.column].iloc[rows].where(kernel_of == covariate.kernel)
        allowed = values.isin(covariate.levels) if covariate.levels else pd.to_numeric(values, errors="coerce").notna()
        if len(strange := values[values.notna() & ~allowed].unique()):
            fitted = listed(covariate.levels) or "numbers"
            raise UserError(f"The covariate {covariate.column!r} holds {listed(strange)}, and was fitted on {fitted}.")
        numbers = (values == covariate.level).where(values.notna()) if covariate.levels else values
        parts.append(np.nan_to_num((numbers.to_numpy(float) - covariate.centre) / covariate.scale)[:, None])
    harmonic = [0] * len(chosen)
    for component in range(0 if phases is None else settings.kernels):
        assert phases is not None
        parts.append(
            breathing.harmonics(phases, PHASE_HARMONICS) * (kernel_of % settings.kernels == component)[:, None]
        )
        harmonic += np.arange(1, PHASE_HARMONICS + 1).repeat(2).tolist()
    return np.hstack(parts), np.array(harmonic, np.intp)


def _columns(events: Events, settings: SpikeSettings) -> dict[str, pd.Series]:
    columns = {name: numbers_or_labels(events.columns[name], name) for name in map(column_key, settings.covariates)}
    if settings.since_last:
        moments = np.unique(events.times)
        gaps = np.diff(moments, prepend=-np.inf)[np.searchsorted(moments, events.times)]
        columns[SINCE_LAST] = pd.Series(np.log2(gaps.clip(settings.bin, LONGEST_GAP * np.ptp(settings.window))))
    return columns
