"""Rates from a result: the sum of its terms, under new inputs or under the fitted ones."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from respona.errors import UserError, listed
from respona.io.tables import ROWS_AT_ONCE
from respona.spikes.data.checks import to_seconds
from respona.spikes.data.clock import lag_ticks, ticks
from respona.spikes.data.events import Events
from respona.spikes.data.inputs import given_trials
from respona.spikes.data.request import Request
from respona.spikes.data.samples import parse_cycles
from respona.spikes.data.signals import parse_signals
from respona.spikes.data.trials import observed_trials
from respona.spikes.design.covariates import amplitude_design
from respona.spikes.design.inputs import EventList, Inputs, onsets_of
from respona.spikes.model.amplitudes import AmplitudePrior, log_mean_gains, without_tail
from respona.spikes.model.effects import mean_factors
from respona.spikes.model.likelihoods import likelihood_of
from respona.spikes.results.records import Part, UnitResult
from respona.spikes.settings import SpikeSettings

MAX_TIMES = 30_000_000
MAX_RATES = 500_000_000  # units x times, in one table in memory


class RateModel:
    """A part's terms at some times, under some inputs."""

    def __init__(self, part: Part, settings: SpikeSettings, inputs: Inputs, times: np.ndarray) -> None:
        self.part, self.settings, self.inputs, self.times = part, settings, inputs, times
        self.likelihood, self._order = likelihood_of(settings), np.argsort(times, kind="stable")
        self._moments = ticks(times[self._order])
        self._columns = sparse.hstack([term.columns(inputs, self._moments) for term in part.terms], "csr")

    def rates(self, unit: UnitResult) -> np.ndarray:
        """The mean over the amplitudes that events may have, and over the baseline's drift."""
        return self._rates(unit.level + self._terms(unit) + self._steered(unit))

    def fitted_rates(self, unit: UnitResult, single_events: bool) -> np.ndarray:
        """With each block's own baseline, and with each event's own amplitude if so asked."""
        assert unit.block_levels is not None
        block = np.searchsorted(ticks(self.part.recorded.blocks[:, 0]), self._moments, side="right") - 1
        linear = unit.block_levels[block.clip(min=0)]
        if not single_events and not self.part.events_were_found:
            return self._rates(linear + self._terms(unit) + self._steered(unit))
        # A positive amplitude takes the place of its type's kernel, and a signed one adds to it.
        replaced = {unit.responses[name].term for name in unit.singles if unit.responses[name].amplitudes != "signed"}
        linear = linear + self._terms(unit, replaced)
        for name, single in unit.singles.items():
            response = unit.responses[name]
            shape = np.r_[response.shape[:, 0], [] if single.tail is None else single.tail]
            changes = np.nan_to_num(single.amplitudes[:, :1] * shape)
            if response.amplitudes == "signed" and self.likelihood.of_spikes:
                changes = changes - np.nan_to_num(response.change[:, 0]) ** 2 / 2
            linear = linear + self._spread(response.term, self.part.onsets(single), changes)
        return self._rates(linear)

    def _rates(self, linear: np.ndarray) -> np.ndarray:
        rates = np.empty(len(linear))
        rates[self._order] = self.likelihood.mean(linear)
        return rates

    def _terms(self, unit: UnitResult, left_out: set[str] | None = None) -> np.ndarray:
        coefficients = [unit.coefficients[term.key] * (term.key not in (left_out or ())) for term in self.part.terms]
        return self._columns @ np.concatenate(coefficients)

    def _steered(self, unit: UnitResult) -> np.ndarray | float:
        """How far each event's covariates and phase move its mean response from its type's."""
        linear: np.ndarray | float = 0.0
        for name, single in unit.singles.items():
            if (steering := single.steering) is None or not len(
                events := self.inputs.events.of_type(single.event_type)
            ):
                continue
            values, harmonics = amplitude_design(
                self.part.covariates, self.settings, self.inputs, single.event_type, events
            )
            is_harmonic = np.r_[np.zeros(values.shape[1]), np.ones(harmonics.shape[1])]
            means = mean_factors(np.c_[values, harmonics], is_harmonic, steering.coefficients) / steering.mean
            priors = AmplitudePrior(steering.priors[None], np.zeros(len(events), np.intp), means).by_event
            priors = without_tail(priors, sum(len(each.p_response) for each in unit.singles.values()))
            changes = mean_changes(
                priors,
                steering.changes,
                self.likelihood.of_spikes,
                np.exp(unit.level * bool(self.likelihood.slot)) * self.likelihood.slot,
            )
            linear = linear + self._spread(
                unit.responses[name].term, self.inputs.events.onsets[events], changes - steering.typical
            )
        return linear

    def _spread(self, key: str, onsets: np.ndarray, changes: np.ndarray) -> np.ndarray:
        """At each time, the sum of the (events, lags) changes that act then."""
        term = self.part.lagged[key]
        edges = ticks(onsets)[:, None] + lag_ticks(term.start + term.bin * np.arange(changes.shape[1] + 1))
        steps = np.diff(changes, axis=1, prepend=0, append=0)
        return np.cumsum(
            np.bincount(np.searchsorted(self._moments, edges).ravel(), steps.ravel(), len(self.times) + 1)
        )[:-1]


def mean_changes(probabilities: np.ndarray, changes: np.ndarray, of_spikes: bool, odds: float = 0.0) -> np.ndarray:
    """(events, lags) in the linear predictor of the mean, from (events, grid) priors and (grid, lags) changes."""
    return log_mean_gains(probabilities, changes, odds) if of_spikes else probabilities @ changes


def new_inputs(
    parts: Sequence[Part], settings: SpikeSettings, events: Any, phase: Any, signals: Any, trials: Any
) -> Inputs:
    """From what users give, which must be what the fit had. Only the trials may be left out."""
    if any(part.events_were_found for part in parts):
        raise UserError(
            "The run found its own events, which are the unit's largest and say nothing of a stimulus. "
            "To predict, fit with --events."
        )
    if not any(part.fitted for part in parts):
        raise UserError("No unit of the run was fitted, so there is nothing to predict. See status in units.csv.")
    types = list(dict.fromkeys(name for part in parts for name in part.kernels))
    for option, what, had, given in [
        ("--phase", "the breathing", parts[0].recorded.inputs.cycles is not None, phase),
        ("--signals", "signals", bool(settings.signal_names), signals),
        ("--events", "events", bool(types), events),
    ]:
        if had != (given is not None):
            remedy = f"with {what}: give {option}" if had else f"without {what}. Leave out {option}"
            raise UserError(f"The run was fitted {remedy}.")
    cycles, event_list = None if phase is None else parse_cycles(phase, settings, as_fitted=True), EventList.none()
    if events is not None:
        parsed = Events.parse(events, settings, pooled=types == ["all"])
        known = {name for part in parts for name in part.recorded.inputs.events.types}
        if unknown := [name for name in parsed.names if name not in known]:
            raise UserError(f"The run has no kernel for {listed(unknown)}, only {listed(types)}. Remove those events.")
        if np.isnan(onsets := onsets_of(parsed, cycles, settings.align)).any():
            raise UserError(
                f"The event at {parsed.times[np.isnan(onsets)][0]:g} s has no breath to align to. Remove it."
            )
        event_list = EventList.of(parsed, onsets, np.ones(len(onsets), bool))
    inputs = Inputs(event_list, {} if signals is None else parse_signals(signals, settings.signal_names), cycles)
    request = Request.of(settings)
    return inputs if trials is None else replace(inputs, trials=observed_trials(given_trials(trials, request), request))


def times_to_predict(parts: Sequence[Part], settings: SpikeSettings, inputs: Inputs, given: Any) -> np.ndarray:
    """By default the middles of bins over the signals' time, or from a window before the events to one after."""
    if given is not None:
        return to_seconds(given, "Times to predict")
    spans: list[Any] = [signal.times[[0, -1]] for signal in inputs.signals.values()]
    for kernel in {name: kernel for part in parts for name, kernel in part.kernels.items()}.values():
        if len(onsets := kernel.onsets(inputs)):
            spans.append(
                [
                    onsets.min() + kernel.start - kernel.seconds,
                    kernel.ends(inputs).max() + kernel.edges[-1] + kernel.seconds,
                ]
            )
    if not spans:
        raise UserError("None of these events has a kernel, since none of their type was observed. Give others.")
    first, last = np.floor(np.min(spans) / settings.bin + 1e-6), np.ceil(np.max(spans) / settings.bin - 1e-6)
    if last - first > MAX_TIMES:
        raise UserError(
            f"The bins come to {last - first:,.0f}, and the limit is {MAX_TIMES:,}. Predict a part at a time."
        )
    return np.round((np.arange(first, last) + 0.5) * settings.bin, 9)


def in_pieces(
    parts: Sequence[Part], settings: SpikeSettings, inputs: Inputs, times: np.ndarray
) -> Iterator[pd.DataFrame]:
    """Tables of unit, time and rate, for a few units at a time."""
    names, done = pd.CategoricalDtype([unit.name for part in parts for unit in part.fitted]), 0
    for part in (part for part in parts if part.fitted):
        if lacking := [name for name in inputs.events.types if name not in part.recorded.inputs.events.types]:
            raise UserError(
                f"The recording {part.recording!r} has no kernel for {listed(lacking)}. Remove those events, or "
                "predict one recording at a time with --recording."
            )
        model, step = RateModel(part, settings, inputs, times), max(ROWS_AT_ONCE // max(len(times), 1), 1)
        for first in range(0, len(part.fitted), step):
            rates = np.array([model.rates(unit) for unit in part.fitted[first : first + step]])
            units = pd.Categorical.from_codes(done + np.arange(len(rates)), dtype=names).repeat(len(times))
            yield pd.DataFrame({"unit": units, "time": np.tile(times, len(rates)), "rate": rates.ravel()}, copy=False)
            done += len(rates)


def whole(parts: Sequence[Part], settings: SpikeSettings, inputs: Inputs, times: np.ndarray) -> pd.DataFrame:
    names = [unit.name for part in parts for unit in part.fitted]
    if (size := len(names) * len(times)) > MAX_RATES:
        raise UserError(
            f"Units times bins come to {size:,}, and the limit of a table in memory is {MAX_RATES:,}. "
            "Predict a part at a time, or write a file with `respona spikes predict`."
        )
    rates, done = np.empty(size), 0
    for piece in in_pieces(parts, settings, inputs, times):
        rates[done : (done := done + len(piece))] = piece["rate"]
    units = pd.Categorical(names, names).repeat(len(times))
    return pd.DataFrame({"unit": units, "time": np.tile(times, len(names)), "rate": rates}, copy=False)
