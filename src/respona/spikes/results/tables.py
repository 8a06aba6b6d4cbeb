"""A spike result as the tables that users read. Only `units` has rows for units that were not fitted."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from respona.io.tables import ROWS_AT_ONCE
from respona.spikes.design import terms
from respona.spikes.stats import clusters as population
from respona.spikes.stats.features import features
from respona.spikes.stats.uncertainty import Z_95

if TYPE_CHECKING:
    from respona.spikes.results.result import SpikeResult
    from respona.spikes.results.units import Units


def units(result: "SpikeResult") -> pd.DataFrame:
    untested = np.isin(np.arange(len(result.statuses)), result.fitted) & np.isnan(result.p_values)
    table = {
        "unit": result.unit_names,
        "status": result.statuses,
        "spikes" if result.of_spikes else "samples": result.spike_counts,
        "baseline_hz": np.where(result.of_spikes, result.baselines, np.nan),
        "bits_per_spike": result.bits_per_spike,
        "p_value": result.p_values,
        "responsive": _flags(result.responsive, untested),
        "ks_p": result.ks_p,
        "cluster": pd.array(result.clusters, "Int64"),
        "preferred_phase": np.where(result.phase_tuned, result.preferred_phases, np.nan),
    }
    if not result.of_spikes:
        table |= {"baseline": result.baselines, "variance_explained": result.held_out_gains}
    if len(result.cycles) and len(result.fitted):
        cosine, sine = result.term_values[:, :2, 0].T
        table |= {
            "phase_p": result.phase_p,
            "phase_cluster": pd.array(result.phase_clusters, "Int64"),
            "breathing_depth": np.hypot(cosine, sine),
            "breathing_phase": np.arctan2(sine, cosine) % (2 * np.pi),
        }
    if result.settings.method == "unrolled":
        table["penalty"] = result.penalties
    return pd.DataFrame(table)


def kernels(result: "SpikeResult") -> pd.DataFrame:
    names = _text(result.kernel_names)
    columns = {"kernel": names.repeat(len(result.lags)), "lag": np.tile(result.lags, len(names))}
    return _by_unit(result, columns, _intervals("value", result.kernel_values))


def responses(result: "SpikeResult") -> pd.DataFrame:
    """A kernel's timing is given only where it is not zero."""
    p = result.kernel_p
    responsive = result.discovered("kernel_p", p) & result.responsive[:, None]
    timing = np.full((*p.shape, 4), np.nan)
    for place in zip(*np.nonzero(responsive), strict=True):
        timing[place] = features(result.lags, result.changes[place][:, 0], result.settings.bin)
    values = {"p_value": p, "responsive": responsive, "distinct": result.distinct != 0}
    values |= dict(zip(("latency", "peak_lag", "peak", "duration"), np.moveaxis(timing, -1, 0), strict=True))
    table = _by_unit(result, {"kernel": _text(result.kernel_names)}, values)
    return table.assign(**{name: _flags(table[name], table["p_value"].isna()) for name in ("responsive", "distinct")})


def amplitudes(result: "SpikeResult", chosen: np.ndarray | None = None) -> pd.DataFrame:
    values = _intervals("amplitude", result.amplitude_values) | {"p_response": result.p_response}
    if not result.events_were_found:
        names = _text(result.kernel_names)[result.event_kernels]
        columns = {"kernel": names, "event": result.event_rows, "time": result.event_times}
        return _by_unit(result, columns, values, chosen)
    longest = result.found_times.shape[1]
    columns = {"kernel": _text(result.kernel_names).repeat(longest), "event": np.full(longest, np.nan)}
    table = _by_unit(result, columns, {"time": result.found_times} | values, chosen)
    return table.dropna(subset="time", ignore_index=True)


def amplitudes_in_pieces(result: "SpikeResult") -> Iterator[pd.DataFrame]:
    """The whole table takes several times the memory of the result."""
    pieces = np.array_split(result.fitted, result.p_response.size // ROWS_AT_ONCE + 1)
    return (amplitudes(result, chosen) for chosen in pieces)


def effects(result: "SpikeResult") -> pd.DataFrame:
    chosen = result.covariates if len(result.fitted) else []
    values = result.effect_values[:, : len(chosen)] / np.array([covariate.scale for covariate in chosen])[:, None]
    columns = {
        "kernel": _text([result.kernel_names[covariate.kernel] for covariate in chosen]),
        "covariate": _text([covariate.name for covariate in chosen]),
    }
    p = 2 * special.ndtr(-Z_95 * np.abs(values[..., 0] / (values[..., 2] - values[..., 0])))
    return _by_unit(result, columns, _intervals("effect", values) | {"p_value": p})


def history(result: "SpikeResult") -> pd.DataFrame:
    edges = terms.history_edges(result.settings.history if len(result.fitted) else 0)
    values = result.term_values[:, result.term_values.shape[1] - len(edges) + 1 :]
    return _by_unit(result, {"start": edges[:-1], "stop": edges[1:]}, _intervals("value", values))


def phases(result: "SpikeResult") -> pd.DataFrame:
    return _by_unit(result, {"phase": phase_middles(result)}, {"amplitude": result.phase_histograms}).dropna()


def phase_middles(result: "Units") -> np.ndarray:
    parts = result.phase_histograms.shape[1]
    return (np.arange(parts) + 0.5) * 2 * np.pi / parts


def similarity(result: "Units") -> pd.DataFrame:
    """Cosines between the clustered units' kernels, cluster after cluster."""
    return _square(result, result.clusters, result.changes[..., 0])


def phase_similarity(result: "Units") -> pd.DataFrame:
    """The same for the phase histograms, about their flat level."""
    return _square(result, result.phase_clusters, result.phase_histograms - 1)


def _square(result: "Units", clusters: np.ndarray, profiles: np.ndarray) -> pd.DataFrame:
    order = np.argsort(clusters, kind="stable")[: np.isfinite(clusters).sum()]
    names = pd.Index(_text(result.unit_names)[order], name="unit")
    return pd.DataFrame(population.similarity(profiles[order]), names, names)


def _text(names: list[str]) -> np.ndarray:
    return np.array(names, dtype=object)


def _flags(flags: Any, unknown: Any) -> Any:
    return pd.arrays.BooleanArray(np.asarray(flags), np.asarray(unknown)) if unknown.any() else flags


def _intervals(name: str, values: np.ndarray) -> dict[str, np.ndarray]:
    return dict(zip((name, "low", "high"), np.moveaxis(values, -1, 0), strict=True))


def _by_unit(
    result: "SpikeResult",
    columns: dict[str, np.ndarray],
    values: dict[str, np.ndarray],
    chosen: np.ndarray | None = None,
) -> pd.DataFrame:
    """`columns` are the same for every unit, and `values` have an axis for the units. By default of all fitted."""
    fitted = result.fitted if chosen is None else chosen
    return pd.DataFrame({
        "unit": _text(result.unit_names)[fitted].repeat(len(next(iter(columns.values())))),
        **{name: np.tile(each, len(fitted)) for name, each in columns.items()},
        **{name: each[fitted].ravel() for name, each in values.items()},
    })  # fmt: skip
