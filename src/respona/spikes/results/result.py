"""What a spike fit found."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from respona.errors import listed
from respona.spikes.design.covariates import Covariate
from respona.spikes.results import prediction
from respona.spikes.results import tables as result_tables
from respona.spikes.results.units import Units
from respona.spikes.settings import SpikeSettings
from respona.spikes.stats.rescaling import QUANTILES
from respona.spikes.stats.significance import discoveries

TABLES = ("units", "kernels", "responses", "amplitudes", "effects", "history", "phases")
PHASE_BINS = 12


@dataclass(frozen=True, repr=False)
class SpikeResult(Units):
    """Units whose status is not `ok` hold NaN, as does whatever the fit could not or did not estimate.

    Events have an entry for each component. Without an events table there are none, and `found_times` takes their
    place. For traces, rates are in the traces' own units.
    """

    settings: SpikeSettings
    unit_names: list[str]
    statuses: list[str]
    kernel_names: list[str]
    dropped: list[dict[str, Any]]
    notes: list[str]
    covariates: list[Covariate]

    kernel_values: np.ndarray  # (units, kernels, lags, 3) value, low and high, for a kernel of unit norm
    kernel_tails: np.ndarray  # (units, kernels, bins) how a found transient goes on past the window
    amplitude_values: np.ndarray  # (units, events, 3) amplitude, low and high
    p_response: np.ndarray  # (units, events)
    found_times: np.ndarray  # (units, events), NaN after a unit's last
    amplitude_priors: np.ndarray  # (units, kernels, grid) probability of each of amplitude_grid
    amplitude_grid: np.ndarray  # (units, kernels, grid)
    prior_tables: np.ndarray  # (units, kernels, means, grid) the same at each mean that covariates may set
    effect_values: np.ndarray  # (units, coefficients, 3) the covariates', then the phase's
    effect_scales: np.ndarray  # (units, kernels) what makes the fitted events' mean amplitude one
    block_baselines: np.ndarray  # (units, blocks) Hz
    term_values: np.ndarray  # (units, terms, 3) the breath's harmonics, then the history's bins
    held_out_gains: np.ndarray  # (units,) bits per spike, or the share of a trace's variance
    p_values: np.ndarray  # (units,)
    kernel_p: np.ndarray  # (units, kernels)
    distinct: np.ndarray  # (units, kernels) zero where a kernel cannot be told from another
    ks_p: np.ndarray  # (units,)
    ks_curves: np.ndarray  # (units, quantiles)
    penalties: np.ndarray  # (units,) of the unrolled network
    phase_p: np.ndarray  # (units,)
    preferred_phases: np.ndarray  # (units,)
    phase_histograms: np.ndarray  # (units, PHASE_BINS)
    clusters: np.ndarray  # (units,)
    phase_clusters: np.ndarray  # (units,)

    blocks: np.ndarray  # (blocks, 2) starts and stops of the observed time
    event_rows: np.ndarray  # (events,) ascending rows of the events table
    event_times: np.ndarray  # (events,)
    event_kernels: np.ndarray  # (events,) indices into kernel_names
    cycles: np.ndarray  # the start of each breath
    spike_times: np.ndarray  # the observed spikes, unit after unit
    spike_counts: np.ndarray  # (units,) or of samples
    sample_times: np.ndarray  # (samples,)
    traces: np.ndarray  # (units, samples)

    recording: str = ""  # its name, among several
    event_columns: dict[str, list[str | None]] = field(default_factory=dict)  # the events table, as `event_rows`
    others_p: dict[str, np.ndarray] = field(default_factory=dict)  # of the other parts, which share false discoveries

    @classmethod
    def of(cls, **given: Any) -> "SpikeResult":
        """With NaN, or nothing, for each array that is not given."""
        units, kernels = len(given["unit_names"]), len(given["kernel_names"])
        by_unit = {
            "kernel_values": (kernels, len(given["settings"].lag_edges) - 1, 3),
            "p_response": given["amplitude_values"].shape[1:2],
            "block_baselines": (len(given["blocks"]),),
            "ks_curves": QUANTILES.shape,
            "phase_histograms": (PHASE_BINS,),
            "prior_tables": (kernels, 0, 0),
            **dict.fromkeys(("found_times", "traces"), (0,)),
            **dict.fromkeys(("amplitude_priors", "amplitude_grid", "kernel_tails"), (kernels, 0)),
            **dict.fromkeys(("effect_values", "term_values"), (0, 3)),
            **dict.fromkeys(("effect_scales", "kernel_p", "distinct"), (kernels,)),
            **dict.fromkeys(("held_out_gains", "p_values", "ks_p", "penalties", "phase_p", "preferred_phases"), ()),
            **dict.fromkeys(("clusters", "phase_clusters"), ()),
        }
        absent: dict[str, Any] = {
            name: np.full((units, *shape), np.nan) for name, shape in by_unit.items() if name not in given
        }
        nothing: dict[str, Any] = dict.fromkeys(("cycles", "spike_times", "sample_times"), np.empty(0))
        return cls(**nothing | absent | given)

    @property
    def parts(self) -> list["SpikeResult"]:
        return [self]

    @property
    def title(self) -> str:
        return self.recording or f"units {listed(self.unit_names, 2)}"

    @property
    def events_were_found(self) -> bool:
        return not len(self.event_rows)

    @property
    def bits_per_spike(self) -> np.ndarray:
        return np.where(self.of_spikes, self.held_out_gains, np.nan)

    @property
    def baselines(self) -> np.ndarray:
        return np.average(self.block_baselines, axis=1, weights=np.diff(self.blocks)[:, 0])

    def discovered(self, test: str, p: np.ndarray) -> np.ndarray:
        return discoveries(np.r_[p.ravel(), self.others_p.get(test, [])])[: p.size].reshape(p.shape)

    @cached_property
    def responsive(self) -> np.ndarray:
        return self.discovered("p_values", self.p_values)

    @property
    def tested_phase_p(self) -> np.ndarray:
        return np.where(self.responsive, self.phase_p, np.nan)

    @property
    def phase_tuned(self) -> np.ndarray:
        return self.discovered("phase_p", self.tested_phase_p)

    @cached_property
    def changes(self) -> np.ndarray:
        """(units, kernels, lags, 3) the change in log rate after an event of mean amplitude, with its interval."""
        means = np.full(self.kernel_values.shape[:2], np.nan)
        for unit in self.fitted:
            _, kernels, amplitudes = self.events_of(unit)
            means[unit] = np.bincount(kernels, amplitudes[:, 0]) / np.bincount(kernels)
        return self.kernel_values * means[..., None, None]

    def events_of(self, unit: int, doubtful: bool = False) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The times, kernels and amplitude values of a unit's events; of found ones, by default the likely."""
        if not self.events_were_found:
            return self.event_times, self.event_kernels, self.amplitude_values[unit]
        found = self.likely[unit] if self.likely[unit].any() and not doubtful else np.isfinite(self.found_times[unit])
        return self.found_times[unit, found], np.zeros(found.sum(), np.intp), self.amplitude_values[unit, found]

    @cached_property
    def likely(self) -> np.ndarray:
        """(units, events) the found events that are not known to be less likely than not."""
        return np.isfinite(self.found_times) & ~(self.p_response < 0.5)

    def spikes_of(self, unit: int) -> np.ndarray:
        return self.spike_times[self.spike_counts[:unit].sum() :][: self.spike_counts[unit]]

    units = property(result_tables.units)
    kernels = property(result_tables.kernels)
    responses = property(result_tables.responses)
    amplitudes = property(result_tables.amplitudes)
    effects = property(result_tables.effects)
    history = property(result_tables.history)
    phases = property(result_tables.phases)

    def predict(self, events: Any, *, phase: Any = None, times: Any = None) -> pd.DataFrame:
        """Each unit's mean rate under new events, as a table of `unit`, `time` and `rate`.

        `events` and `phase` take the forms that the fit took. By default `times` are the middles of bins that run
        from a window before the first event to a window after the last.
        """
        return prediction.predict(self, events, phase, times)
