"""What a spike fit found, as arrays and as the tables that users read."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from respona.errors import UserError, listed
from respona.spikes.settings import SpikeSettings
from respona.status import OK

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class SpikeResult:
    """Units whose status is not `ok` hold NaN, and have no rows among the kernels and amplitudes."""

    family: ClassVar[str] = "spikes"
    settings: SpikeSettings
    unit_names: list[str]
    statuses: list[str]
    kernel_names: list[str]
    dropped: list[dict[str, Any]]

    kernel_values: np.ndarray  # (units, kernels, lags, 3) value, low and high, for a kernel of unit norm
    amplitude_values: np.ndarray  # (units, events, 3) amplitude, low and high
    amplitude_priors: np.ndarray  # (units, kernels, grid) probability of each of amplitude_grid
    amplitude_grid: np.ndarray  # (units, kernels, grid)
    block_baselines: np.ndarray  # (units, blocks) Hz
    bits_per_spike: np.ndarray  # (units,)

    blocks: np.ndarray  # (blocks, 2) starts and stops of the observed time
    event_rows: np.ndarray  # (events,) ascending rows of the events table
    event_times: np.ndarray  # (events,)
    event_kernels: np.ndarray  # (events,) indices into kernel_names
    spike_times: np.ndarray  # the observed spikes, unit after unit
    spike_counts: np.ndarray  # (units,)

    def __repr__(self) -> str:
        return f"<SpikeResult: {self.summary}>"

    @property
    def lags(self) -> np.ndarray:
        """The middle of each bin, in seconds from the event."""
        return np.round(np.array(self.settings.lag_edges[:-1]) + self.settings.bin / 2, 9)

    @property
    def fitted(self) -> np.ndarray:
        """Indices of the units whose status is ok."""
        return np.flatnonzero([status == OK for status in self.statuses])

    @property
    def ranked(self) -> np.ndarray:
        """Indices of all units, the best predicted first and the unfitted last."""
        return np.lexsort((-self.bits_per_spike, np.array(self.statuses) != OK))

    @property
    def units(self) -> pd.DataFrame:
        return pd.DataFrame({
            "unit": self.unit_names,
            "status": self.statuses,
            "spikes": self.spike_counts,
            "baseline_hz": np.average(self.block_baselines, axis=1, weights=np.diff(self.blocks)[:, 0]),
            "bits_per_spike": self.bits_per_spike,
        })  # fmt: skip

    @property
    def kernels(self) -> pd.DataFrame:
        kernels = np.arange(len(self.kernel_names)).repeat(len(self.lags))
        lags = np.tile(self.lags, len(self.kernel_names))
        return self._by_unit(kernels, {"lag": lags}, "value", self.kernel_values)

    @property
    def amplitudes(self) -> pd.DataFrame:
        events = {"event": self.event_rows, "time": self.event_times}
        return self._by_unit(self.event_kernels, events, "amplitude", self.amplitude_values)

    @property
    def scores(self) -> dict[str, float | None]:
        """Means over the units that have a score."""
        bits = self.bits_per_spike[np.isfinite(self.bits_per_spike)]
        return {"bits_per_spike": float(bits.mean()) if len(bits) else None}

    @property
    def summary(self) -> str:
        text = f"Fitted {len(self.fitted):,} of {len(self.unit_names):,} units to {len(self.event_rows):,} events."
        if (bits := self.scores["bits_per_spike"]) is not None:
            text += f" On held-out time the kernels gain a mean of {bits:.3f} bits per spike over the baseline alone."
        return text

    def plot(self, unit: object = None) -> "Figure":
        """A unit's kernels over its rasters; by default the best predicted unit's."""
        from respona.spikes.plots import plot_unit

        return plot_unit(self, unit)

    def index_of(self, unit: object) -> int:
        if str(unit) not in self.unit_names:
            raise UserError(f"There is no unit {str(unit)!r}. The units are {listed(self.unit_names)}.")
        return self.unit_names.index(str(unit))

    def _by_unit(
        self, kernels: np.ndarray, columns: dict[str, np.ndarray], name: str, values: np.ndarray
    ) -> pd.DataFrame:
        fitted = self.fitted
        return pd.DataFrame({
            "unit": np.array(self.unit_names, dtype=object)[fitted].repeat(len(kernels)),
            "kernel": np.tile(np.array(self.kernel_names, dtype=object)[kernels], len(fitted)),
            **{column: np.tile(each, len(fitted)) for column, each in columns.items()},
            **dict(zip((name, "low", "high"), values[fitted].reshape(-1, 3).T, strict=True)),
        })  # fmt: skip
