"""Rates from a result: under new events, and as fitted."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from respona.errors import UserError, listed
from respona.spikes.data import breathing
from respona.spikes.data.checks import to_seconds
from respona.spikes.data.clock import ticks
from respona.spikes.data.events import Events
from respona.spikes.data.samples import parse_cycles
from respona.spikes.design import covariates, terms
from respona.spikes.design.plan import kernel_names, timing
from respona.spikes.design.timeline import cell_edges
from respona.spikes.model.amplitudes import AmplitudePrior, each_by_its_kernel, without_tail
from respona.spikes.model.effects import mean_factors
from respona.spikes.model.likelihoods import HIGHEST_LOG_GAIN, mean_gains

if TYPE_CHECKING:
    from respona.spikes.results.result import SpikeResult

MAX_RATES = 200_000_000  # units x times


def predict(result: "SpikeResult", table: Any, phase: Any, times: Any) -> pd.DataFrame:
    settings, components = result.settings, result.settings.kernels
    if result.events_were_found:
        raise UserError(
            "The run found its own events, which are the unit's largest and say nothing of a stimulus. "
            "To predict, fit with --events."
        )
    if not len(result.fitted):
        raise UserError("No unit of the run was fitted, so there is nothing to predict. See status in units.csv.")
    if bool(len(result.cycles)) != (phase is not None):
        raise UserError(
            "The run was fitted with the breathing: give --phase." if phase is None
            else "The run was fitted without the breathing. Leave out --phase."
        )  # fmt: skip
    pooled = result.kernel_names == kernel_names(["all"], components)
    events = Events.parse(table, "" if pooled else settings.by or "type", settings.covariates)
    indices = pd.Index(result.kernel_names).get_indexer(kernel_names(events.names, components)).reshape(-1, components)
    if (indices < 0).any():
        unknown = listed(np.array(events.names)[indices[:, 0] < 0])
        raise UserError(
            f"The run has no kernel for {unknown}, only {listed(result.kernel_names)}. Remove those events."
        )
    cycles = None if phase is None else parse_cycles(phase, settings, as_fitted=True)
    onsets, phases = timing(events, cycles, settings)
    if np.isnan(onsets).any():
        raise UserError(f"The event at {events.times[np.isnan(onsets)][0]:g} s has no breath to align to. Remove it.")
    rows, kernel_of = np.arange(len(onsets)).repeat(components), indices[events.kinds].ravel()
    design = covariates.design(
        result.covariates, events, settings, rows, kernel_of, None if phases is None else phases[rows]
    )
    times = _times(result, onsets, times)

    rates = np.empty((len(result.fitted), len(times)))
    for place, unit in enumerate(result.fitted):
        changes = _mean_changes(result, unit, kernel_of, *design)
        rates[place] = _rates(result, unit, result.baselines[unit], times, onsets[rows], changes, cycles)
    names = np.array(result.unit_names, dtype=object)[result.fitted]
    return pd.DataFrame({"unit": names.repeat(len(times)), "time": np.tile(times, len(names)), "rate": rates.ravel()})


def fitted_rates(result: "SpikeResult", unit: int, times: np.ndarray) -> np.ndarray:
    """With each event's own amplitude and each block's own baseline."""
    onsets, kernel_of, amplitudes = result.events_of(unit, doubtful=True)
    changes = amplitudes[:, :1] * _whole_kernels(result, unit)[kernel_of]
    blocks = (np.searchsorted(result.blocks[:, 0], times, side="right") - 1).clip(min=0)
    cycles = result.cycles if len(result.cycles) else None
    return _rates(result, unit, result.block_baselines[unit, blocks], times, onsets, changes, cycles)


def _whole_kernels(result: "SpikeResult", unit: int) -> np.ndarray:
    return np.hstack([result.kernel_values[unit, ..., 0], result.kernel_tails[unit]])


def _times(result: "SpikeResult", onsets: np.ndarray, given: Any) -> np.ndarray:
    (start, stop), bin = result.settings.window, result.settings.bin
    first, last = np.floor((onsets.min() + 2 * start - stop) / bin), np.ceil((onsets.max() + 2 * stop - start) / bin)
    times = None if given is None else to_seconds(given, "Times to predict")
    if (size := len(result.fitted) * int(last - first if times is None else len(times))) > MAX_RATES:
        raise UserError(f"Units times bins come to {size:,}, and the limit is {MAX_RATES:,}. Predict a part at a time.")
    return (np.arange(first, last) + 0.5) * bin if times is None else times


def _mean_changes(
    result: "SpikeResult", unit: int, kernel_of: np.ndarray, design: np.ndarray, harmonic: np.ndarray
) -> np.ndarray:
    """(events, lags) the log of the mean factor on the rate, over the amplitudes that an event may have."""
    grid, probabilities = result.amplitude_grid[unit], result.amplitude_priors[unit, kernel_of]
    if len(harmonic):
        means = mean_factors(design, harmonic, result.effect_values[unit, :, 0]) / result.effect_scales[unit, kernel_of]
        probabilities = AmplitudePrior(result.prior_tables[unit], kernel_of, means).by_event
    probabilities = without_tail(probabilities, len(result.event_rows))
    changes = grid[..., None] * _whole_kernels(result, unit)[:, None]
    if not result.of_spikes:
        return each_by_its_kernel(probabilities, changes, kernel_of)
    filled = result.baselines[unit] * result.settings.binomial_slot
    factors = np.exp(changes.clip(-HIGHEST_LOG_GAIN, HIGHEST_LOG_GAIN))
    return np.log(mean_gains(probabilities, factors, kernel_of, filled / max(1 - filled, 1e-9)))


def _rates(
    result: "SpikeResult",
    unit: int,
    baseline: Any,
    times: np.ndarray,
    onsets: np.ndarray,
    changes: np.ndarray,
    cycles: np.ndarray | None,
) -> np.ndarray:
    order, linear = np.argsort(times), np.empty(len(times))
    edges = cell_edges(onsets, result.settings.window[0], result.settings.bin, changes.shape[1])
    cuts = np.searchsorted(ticks(times[order]), edges)
    steps = np.diff(changes, axis=1, prepend=0, append=0)
    linear[order] = np.cumsum(np.bincount(cuts.ravel(), steps.ravel(), len(times) + 1))[:-1]
    if cycles is not None:  # the baseline is already the mean over the cycle
        coefficients = result.term_values[unit, : 2 * terms.BREATH_HARMONICS, 0]
        phases, cycle = breathing.phase_at(times, cycles), np.linspace(0, 2 * np.pi, 64, endpoint=False)
        now, whole = (breathing.harmonics(at, terms.BREATH_HARMONICS) @ coefficients for at in (phases, cycle))
        linear += now - np.isfinite(phases) * np.log(np.exp(whole).mean()) if result.of_spikes else now
    if not result.of_spikes:
        return baseline + linear
    factors = np.exp(linear.clip(max=HIGHEST_LOG_GAIN))
    return baseline * factors / (1 + baseline * result.settings.binomial_slot * (factors - 1))
