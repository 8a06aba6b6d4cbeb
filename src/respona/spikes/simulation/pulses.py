"""A simulated recording with overlapping events and known truth."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from respona.errors import UserError
from respona.settings import Progress, no_progress
from respona.spikes.data.breathing import phase_at
from respona.spikes.data.checks import to_seconds
from respona.spikes.data.recording import Recording
from respona.spikes.loops.drawing import add_responses
from respona.spikes.methods.recordings import fit_parts, plan
from respona.spikes.result import SpikeResult
from respona.spikes.settings import SpikeSettings
from respona.spikes.simulation import firing
from respona.spikes.simulation.firing import STEP
from respona.spikes.simulation_settings import SimulationSettings

LAGS = np.arange(0, 1, STEP)
PAUSE, BREATH = 2.0, 0.35
SHAPES = ("brisk", "sustained", "suppressed", "rebounding", "unresponsive")


@dataclass(frozen=True)
class SimulatedRecording:
    """With two components, `kernels` and `amplitudes` have an axis for them after the units'."""

    spikes: pd.DataFrame  # or traces, with a time column
    events: pd.DataFrame
    trials: pd.DataFrame
    inhalations: pd.DataFrame | None
    lags: np.ndarray
    kernels: np.ndarray  # (units, lags) change in log rate after an event of amplitude one
    amplitudes: np.ndarray  # (units, events)
    preferred_phases: np.ndarray  # (units,)
    signed: bool = False  # whether those are of the way in which events differ from their mean response

    def tables(self) -> dict[str, pd.DataFrame]:
        given = {name: getattr(self, name) for name in ("spikes", "events", "trials", "inhalations")}
        return {name: table for name, table in given.items() if table is not None} | {
            "true-kernels": self._long(self.kernels, "lag", self.lags, "value"),
            "true-amplitudes": self._long(self.amplitudes, "event", np.arange(len(self.events)), "amplitude"),
        }

    def fit(self, progress: Progress = no_progress, **settings: Any) -> SpikeResult:
        """With the noise, components and breathing that were simulated, unless `settings` say otherwise."""
        simulated = {"noise": "poisson" if "unit" in self.spikes else "gaussian", "kernels": self.components}
        chosen = SpikeSettings.parse(simulated | ({"amplitudes": "signed"} if self.signed else {}) | settings)
        recording = Recording.from_arrays(self.spikes, self.events, self.trials, self.inhalations, chosen)
        return SpikeResult(chosen, fit_parts(plan(recording, chosen), chosen, progress))

    @property
    def components(self) -> int:
        return self.kernels[0].size // len(self.lags)

    def verdict(self, result: SpikeResult) -> str:
        truly, found = self.kernels.reshape(len(self.kernels), -1).any(axis=1), np.zeros(len(self.kernels), bool)
        found[np.array(result.unit_names, int)] = [unit.responsive for _, unit in result.all_units]
        sentences = [f"A fit finds {(found & truly).sum()} of {truly.sum()} responsive units."]
        sentences.append(f"Falsely responsive: {(found & ~truly).sum()}.")
        if len(table := self.recovery(result)):
            sentences.append(f"Median cosine with the true kernel: {table['kernel_cosine'].median():.3f}.")
            correlation = table["amplitude_correlation"].fillna(0).median()
            sentences.append(f"Median correlation with the true amplitudes: {correlation:.2f}.")
        return " ".join(sentences + result.notes)

    def recovery(self, result: SpikeResult) -> pd.DataFrame:
        """For each fitted unit and kernel that truly responds: how well a fit of this recording found it."""
        rows, components = [], self.components
        for part, unit in result.all_units:
            index = int(unit.name)
            for name, singles in unit.singles.items():
                component = int(name.rpartition("/")[2]) - 1 if components > 1 else 0
                lags, kernel = (
                    part.lagged[unit.responses[name].term].lags,
                    self.kernels[index].reshape(components, -1)[component],
                )
                if (true := np.interp(lags, self.lags, kernel, 0, 0)).any():
                    events = part.recorded.inputs.events.rows[part.recorded.seen[singles.event_type]]
                    found = singles.amplitudes[:, 0] if singles.informed is None else singles.informed
                    pair = np.array([found, self.amplitudes[index].reshape(components, -1)[component, events]])[
                        :, np.isfinite(found)
                    ]
                    cosine = true @ unit.responses[name].shape[:, 0] / np.linalg.norm(true)
                    correlation = (
                        np.corrcoef(pair)[0, 1] if pair.shape[1] > 2 and np.ptp(pair, axis=1).all() else np.nan
                    )
                    rows.append((unit.name, name, unit.responsive, cosine, correlation))
        return pd.DataFrame(rows, columns=["unit", "kernel", "responsive", "kernel_cosine", "amplitude_correlation"])

    @staticmethod
    def _long(values: np.ndarray, along: str, places: np.ndarray, name: str) -> pd.DataFrame:
        axes = [range(len(values)), range(1, values[0].size // len(places) + 1), places]
        return pd.Series(
            values.ravel(), pd.MultiIndex.from_product(axes, names=["unit", "component", along]), name=name
        ).reset_index()


def simulate(settings: SimulationSettings, events: pd.DataFrame | None = None) -> SimulatedRecording:
    """A lab's own events are simulated as one stretch, whose baseline changes as if it had trials."""
    rng, period = np.random.default_rng(settings.seed), settings.duration + PAUSE
    _check(settings, events)
    origin, periods = 0.0, settings.trials
    if events is not None:
        origin = np.floor(events["time"].min()) - 1
        periods = int((events["time"].max() + 2 - origin) / period) + 1
    firing.check_length(periods * period, settings.units)
    starts, length = np.arange(periods) * period, round(period / STEP)
    if events is None:
        onsets = _random_onsets(settings, starts, rng)
        events = pd.DataFrame({"time": (onsets * STEP).round(3)})
        trials = pd.DataFrame({"start": starts, "stop": starts + settings.duration})
    else:
        onsets = np.rint((to_seconds(events["time"], "Event times") - origin) / STEP).astype(int)
        trials = pd.DataFrame({"start": [origin], "stop": [origin + periods * period]})
    components = 2 if settings.signed else settings.kernels
    kernels = settings.strength * np.array([_kernels(unit, components, rng) for unit in range(settings.units)])
    shape = (settings.units, components, len(onsets))
    amplitudes = (rng.random(shape) > settings.missed) * rng.gamma(8, 1 / 8, shape)

    inhalations, preferred, phases = None, np.full(settings.units, np.nan), np.zeros(periods * length)
    if settings.breathing or settings.phase_tuning:
        cycles = np.r_[0, np.cumsum(rng.gamma(25, BREATH / 25, round(1.3 * periods * period / BREATH) + 20))].round(4)
        inhalations, phases = pd.DataFrame({"time": cycles + origin}), phase_at(np.arange(len(phases)) * STEP, cycles)
        preferred = rng.uniform(0, 2 * np.pi, settings.units)
        amplitudes *= 1 + settings.phase_tuning * np.cos(phases[onsets] - preferred[:, None, None])

    if settings.signed:  # the first component is the mean response, and the second how events differ from it
        amplitudes[:, 0], amplitudes[:, 1] = 1, rng.normal(size=amplitudes[:, 1].shape)
    units = []
    for unit in range(settings.units):
        log_rate = rng.normal(np.log(rng.uniform(*settings.baseline)), 0.15, periods).repeat(length)
        amplitudes[unit] *= firing.responsiveness(onsets * STEP, settings, rng)
        for sizes, kernel in zip(amplitudes[unit], kernels[unit], strict=True):
            add_responses(log_rate, onsets, sizes, kernel)
        if settings.breathing:
            log_rate += settings.breathing * np.cos(phases - rng.uniform(0, 2 * np.pi))
        units.append(firing.activity(log_rate, settings, rng))
    spikes = firing.as_table(units, origin, settings)
    if settings.signed:  # only the way in which events differ is kept as the truth, with its sign toward more spikes
        signs = np.where(kernels[:, 1].sum(axis=1, keepdims=True) < 0, -1, 1)
        kernels, amplitudes = (kernels[:, 1] * signs)[:, None], (amplitudes[:, 1] * signs)[:, None]
    only = 0 if settings.kernels == 1 else slice(None)
    return SimulatedRecording(
        spikes, events, trials, inhalations, LAGS, kernels[:, only], amplitudes[:, only], preferred, settings.signed
    )


def _check(settings: SimulationSettings, events: pd.DataFrame | None) -> None:
    for name in ("baseline", "burst_gap"):
        if not 0 < getattr(settings, name)[0] <= getattr(settings, name)[1]:
            raise UserError(f"{name} = {getattr(settings, name)}: give the least and then the most, both above zero.")
    if events is not None and (idle := settings.changed("trials", "event_rate", "burst", "burst_gap")):
        raise UserError(f"{idle[0]} describes random events. Leave it out, or --events.")


def _random_onsets(settings: SimulationSettings, starts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """In steps. A burst that would run past its trial's events is cut short."""
    bursts, last = settings.event_rate * (settings.duration - 2) / settings.burst, settings.duration - 1
    in_trials = []
    for start in starts:
        firsts = rng.uniform(1, last, rng.poisson(bursts))
        times = np.cumsum(np.c_[firsts, rng.uniform(*settings.burst_gap, (len(firsts), settings.burst - 1))], axis=1)
        in_trials.append(start + times[times <= last])
    if not len(onsets := np.unique(np.rint(np.concatenate(in_trials) / STEP).astype(int))):
        raise UserError("No event came. Raise --event-rate or --trials.")
    return onsets


def _kernels(unit: int, components: int, rng: np.random.Generator) -> np.ndarray:
    """(components, lags)."""
    peak, size = rng.uniform(0.1, 0.18), rng.uniform(0.7, 1.1)

    def hump(at: float, width: float) -> np.ndarray:
        return np.exp(-(np.log((LAGS + STEP) / at) ** 2) / (2 * width**2))

    kind = SHAPES[unit % len(SHAPES)]
    if components == 2:
        signs = {"suppressed": (1, -1), "rebounding": (-1, 1), "unresponsive": (0, 0)}.get(kind, (1, 1))
        return size * np.array(signs)[:, None] * [hump(peak, 0.4), 0.7 * hump(2.2 * peak, 0.4)]
    shapes = {
        "brisk": hump(peak, 0.4),
        "sustained": 0.5 * hump(2 * peak, 0.55),
        "suppressed": -hump(1.3 * peak, 0.5),
        "rebounding": 0.6 * hump(3 * peak, 0.25) - hump(peak, 0.4),
        "unresponsive": np.zeros_like(LAGS),
    }
    return size * shapes[kind][None]
