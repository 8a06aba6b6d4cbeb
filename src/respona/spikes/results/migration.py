"""Runs of formats 1 to 3, which held arrays with an axis for the units, as records.

Their tables keep their values. `change` is the kernel at its mean amplitude, from which they took its peak.
"""

import json
from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from respona.io.storage import Stored, under
from respona.spikes.design.covariates import PHASE_HARMONICS, Covariate
from respona.spikes.design.inputs import EventList, Inputs
from respona.spikes.design.terms import Breath, Kernel, Term
from respona.spikes.fitting.history import bin_edges
from respona.spikes.model.amplitudes import without_tail
from respona.spikes.model.likelihoods import likelihood_of
from respona.spikes.results.prediction import mean_changes
from respona.spikes.results.records import (
    Effect,
    Goodness,
    Part,
    PhaseTuning,
    Recorded,
    Response,
    SingleEvents,
    Steering,
    UnitResult,
)  # fmt: skip
from respona.spikes.results.verdicts import mark_discoveries
from respona.spikes.settings import SpikeSettings, bins_in
from respona.spikes.stats.features import Features, peak_of
from respona.spikes.stats.rescaling import QUANTILES
from respona.spikes.stats.variance import Z_95
from respona.status import OK

BREATH = Breath("breathing", 512)  # so fine that it follows the harmonics that were stored
TOLD = (
    "This run is from an earlier release, whose amplitudes were told of the covariates and the phase. "
    "Fit it again before relating them to those."
)


def parts_of(stored: Stored, settings: SpikeSettings) -> list[Part]:
    manifest, parts = stored.manifest, []
    for index, recording in enumerate(manifest["recordings"]):
        given: dict[str, Any] = recording | under(f"recordings.{index}.", stored.model | stored.data)
        if manifest["format"] == 1:  # it had no tests, clusters or covariates, and these stay empty
            given["held_out_gains"] = given.pop("bits_per_spike")
        if manifest["format"] < 3:  # it had one recording, and did not keep the events table
            given |= {"dropped": manifest["dropped"], "notes": manifest.get("notes", [])}
        parts.append(_OldPart(given, settings).part())
    mark_discoveries(parts)
    return parts


class _OldPart:
    def __init__(self, given: dict[str, Any], settings: SpikeSettings) -> None:
        self.given, self.settings, self.likelihood = given, settings, likelihood_of(settings)
        self.names, self.components = given["kernel_names"], settings.kernels
        types = [name.rpartition("/")[0] if self.components > 1 else name for name in self.names[:: self.components]]
        size = bins_in(settings.window, settings.bin)
        self.kernels = [
            Kernel(name, settings.window[0], settings.bin, size, settings.smoothing == "auto") for name in types
        ]
        # Each event had an entry for each component, in the order of the table's rows.
        firsts = np.flatnonzero(given["event_kernels"] % self.components == 0)
        self.entries = firsts[np.lexsort((given["event_kernels"][firsts], given["event_times"][firsts]))]
        self.kinds = given["event_kernels"][self.entries] // self.components
        self.cycles = given["cycles"] if len(given.get("cycles", ())) else None

    def part(self) -> Part:
        given, types = self.given, [kernel.name for kernel in self.kernels]
        texts = json.loads(given["event_columns"].tobytes()) if "event_columns" in given else {}
        columns = {name: np.array(values, object)[self.entries] for name, values in texts.items()}
        onsets = given["event_times"][self.entries]
        arrivals = pd.to_numeric(columns.pop("time", onsets)) if self.settings.align else onsets
        columns.pop("time", None)
        events = EventList(onsets, arrivals, self.kinds, types, given["event_rows"][self.entries], columns)
        seen = {name: events.of_type(name) for name in types} if len(onsets) else {}
        recorded = Recorded(Inputs(events, cycles=self.cycles), given["blocks"], seen, [])
        if self.likelihood.of_spikes:
            recorded.spikes = np.split(given["spike_times"], np.cumsum(given["spike_counts"])[:-1])
        else:
            recorded.spikes, recorded.sample_times = list(given["traces"]), given["sample_times"]
        covariates = [
            self._covariate(covariate)
            for covariate in given.get("covariates", [])
            if covariate["kernel"] % self.components == 0
        ]
        terms: list[Term] = [*self.kernels, *[BREATH] * (self.cycles is not None)]
        notes = given["notes"] + [TOLD] * (bool(covariates) or self.cycles is not None)
        units = [self._unit(index) for index in range(len(given["unit_names"]))]
        return Part(given.get("recording", ""), terms, units, recorded, given["dropped"], notes, covariates)

    def _covariate(self, old: dict[str, Any]) -> Covariate:
        event_type = self.kernels[old["kernel"] // self.components].name
        return Covariate(old["column"], event_type, old["centre"], old["scale"], old["levels"], old["level"])

    def _unit(self, index: int) -> UnitResult:
        given = self.given
        unit = UnitResult(given["unit_names"][index], given["statuses"][index], int(given["spike_counts"][index]))
        if unit.status != OK:
            return unit
        of_all = (
            "blocks",
            "event_rows",
            "event_times",
            "event_kernels",
            "event_columns",
            "cycles",
            "spike_times",
            "sample_times",
        )
        old: dict[str, Any] = defaultdict(
            lambda: np.nan,
            {
                name: array[index]
                for name, array in given.items()
                if isinstance(array, np.ndarray) and name not in of_all
            },
        )
        unit.baseline = float(np.average(old["block_baselines"], weights=np.diff(given["blocks"])[:, 0]))
        unit.level, unit.block_levels = (
            self.likelihood.linear(unit.baseline),
            self.likelihood.linear(old["block_baselines"]),
        )
        unit.gain, unit.p_value, unit.penalty = old["held_out_gains"], old["p_values"], old["penalties"]
        unit.cluster = _label(old["clusters"])
        if np.isfinite(old["ks_p"]):
            unit.goodness = Goodness(old["ks_p"], np.abs(old["ks_curves"] - QUANTILES).max(), old["ks_curves"])
        if self.settings.history:
            unit.history = old["term_values"][1 - len(bin_edges(self.settings.history)) :]
        if self.cycles is not None:
            swing = BREATH.harmonics @ old["term_values"][: BREATH.harmonics.shape[1], 0]
            unit.coefficients[BREATH.key] = swing - (np.log(np.exp(swing).mean()) if self.likelihood.of_spikes else 0)
            unit.phase = PhaseTuning(
                old["preferred_phases"], old["phase_p"], old["phase_histograms"], cluster=_label(old["phase_clusters"])
            )
        for kernel in range(len(self.names)):
            self._add_kernel(unit, old, kernel)
        for place, covariate in enumerate(given.get("covariates", [])):
            values = old["effect_values"][place] / covariate["scale"]
            p = 2 * special.ndtr(-Z_95 * abs(values[0] / (values[2] - values[0])))
            unit.effects.append(Effect(self.names[covariate["kernel"]], self._covariate(covariate).name, values, p))
        return unit

    def _add_kernel(self, unit: UnitResult, old: dict[str, Any], kernel: int) -> None:
        term, shape = self.kernels[kernel // self.components], old["kernel_values"][kernel]
        found = not len(self.entries)
        of_kernel = (
            np.isfinite(old["found_times"])
            if found
            else self.entries[self.kinds == kernel // self.components] + kernel % self.components
        )
        amplitudes = old["amplitude_values"][of_kernel]
        singles = SingleEvents(
            term.name, amplitudes, np.broadcast_to(old["p_response"], len(old["amplitude_values"]))[of_kernel]
        )
        likely = ~(singles.p_response < 0.5) if found and (~(singles.p_response < 0.5)).any() else slice(None)
        change = shape * amplitudes[likely, 0].mean(dtype=float)
        p, distinct = (np.broadcast_to(old[name], len(self.names))[kernel] for name in ("kernel_p", "distinct"))
        features = Features(*peak_of(term.lags, change[:, 0], term.bin))
        unit.responses[self.names[kernel]] = Response(
            term.key, shape, change, p, False, bool(distinct != 0), features, "positive"
        )
        unit.singles[self.names[kernel]] = singles
        if found:
            singles.found_times, singles.tail = old["found_times"][of_kernel], old["kernel_tails"][kernel]
            unit.coefficients[term.key] = change[:, 0]
            return
        changes = old["amplitude_grid"][kernel][:, None] * shape[:, 0]
        priors = without_tail(old["amplitude_priors"][kernel][None], len(self.given["event_rows"]))
        odds = np.exp(unit.level) * self.likelihood.slot if self.likelihood.slot else 0.0
        typical = mean_changes(priors, changes, self.likelihood.of_spikes, odds)[0]
        unit.coefficients[term.key] = unit.coefficients.get(term.key, 0) + typical
        if np.ndim(old["effect_values"]) and len(old["effect_values"]):
            covariates, count = self.given["covariates"], 2 * PHASE_HARMONICS * (self.cycles is not None)
            places = [place for place, covariate in enumerate(covariates) if covariate["kernel"] == kernel]
            places += list(len(covariates) + kernel % self.components * count + np.arange(count))
            coefficients = old["effect_values"][places, 0]
            singles.steering = Steering(
                old["prior_tables"][kernel], changes, coefficients, old["effect_scales"][kernel], typical
            )
            singles.informed = amplitudes[:, 0]


def _label(cluster: float) -> int | None:
    return int(cluster) if np.isfinite(cluster) else None
