"""A simulated recording with overlapping events and known truth."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from respona.compute.compiled import compiled
from respona.errors import UserError
from respona.settings import Progress, no_progress
from respona.spikes.data.breathing import phase_at
from respona.spikes.data.checks import to_seconds
from respona.spikes.data.recording import Recording
from respona.spikes.fitting.parts import fit_parts, plan
from respona.spikes.results.pooled import AnyResult
from respona.spikes.settings import SpikeSettings
from respona.spikes.simulation_settings import HIGHEST_RATE, SimulationSettings

STEP, SAMPLE = 0.001, 0.01  # seconds
LAGS = np.arange(0, 1, STEP)
PAUSE, BREATH = 2.0, 0.35
SHAPES = ("brisk", "sustained", "suppressed", "rebounding", "unresponsive")
MAX_SECONDS, MAX_UNIT_SECONDS = 50_000, 20_000_000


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

    def tables(self) -> dict[str, pd.DataFrame]:
        given = {name: getattr(self, name) for name in ("spikes", "events", "trials", "inhalations")}
        return {name: table for name, table in given.items() if table is not None} | {
            "true-kernels": self._long(self.kernels, "lag", self.lags, "value"),
            "true-amplitudes": self._long(self.amplitudes, "event", np.arange(len(self.events)), "amplitude"),
        }

    def fit(self, progress: Progress = no_progress, **settings: Any) -> AnyResult:
        """With the noise, components and breathing that were simulated, unless `settings` say otherwise."""
        simulated = {"noise": "poisson" if "unit" in self.spikes else "gaussian", "kernels": self.components}
        chosen = SpikeSettings.parse(simulated | settings)
        recording = Recording.from_arrays(self.spikes, self.events, self.trials, self.inhalations, chosen)
        return fit_parts(plan(recording, chosen), chosen, progress)

    @property
    def components(self) -> int:
        return self.kernels[0].size // len(self.lags)

    def verdict(self, result: AnyResult) -> str:
        truly, found = self.kernels.reshape(len(self.kernels), -1).any(axis=1), np.zeros(len(self.kernels), bool)
        found[np.array(result.unit_names, int)] = result.responsive
        sentences = [f"A fit finds {(found & truly).sum()} of {truly.sum()} responsive units."]
        sentences.append(f"Falsely responsive: {(found & ~truly).sum()}.")
        if len(table := self.recovery(result)):
            sentences.append(f"Median cosine with the true kernel: {table['kernel_cosine'].median():.3f}.")
            correlation = table["amplitude_correlation"].fillna(0).median()
            sentences.append(f"Median correlation with the true amplitudes: {correlation:.2f}.")
        return " ".join(sentences + result.notes)

    def recovery(self, result: AnyResult) -> pd.DataFrame:
        """For each fitted unit and kernel that truly responds: how well a fit of this recording found it."""
        rows, components = [], self.components
        for unit in result.fitted:
            index = int(result.unit_names[unit])
            amplitudes = self.amplitudes[index].reshape(components, -1)
            for kernel, name in enumerate(result.kernel_names):
                true = np.interp(
                    result.lags, self.lags, self.kernels[index].reshape(components, -1)[kernel % components], 0, 0
                )
                if true.any():
                    own = result.event_kernels == kernel
                    pair = (
                        result.amplitude_values[unit, own, 0],
                        amplitudes[kernel % components, result.event_rows[own]],
                    )
                    cosine = true @ result.kernel_values[unit, kernel, :, 0] / np.linalg.norm(true)
                    correlation = np.corrcoef(pair)[0, 1] if own.sum() > 2 and np.ptp(pair, axis=1).all() else np.nan
                    rows.append((result.unit_names[unit], name, result.responsive[unit], cosine, correlation))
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
    if periods * period > min(MAX_SECONDS, MAX_UNIT_SECONDS / settings.units):
        raise UserError(
            f"It would last {periods * period:,.0f} s, and the limits are {MAX_SECONDS:,} s and {MAX_UNIT_SECONDS:,} "
            "seconds times units. Shorten it, and give times in seconds."
        )
    starts, length = np.arange(periods) * period, round(period / STEP)
    if events is None:
        onsets = _random_onsets(settings, starts, rng)
        events = pd.DataFrame({"time": (onsets * STEP).round(3)})
        trials = pd.DataFrame({"start": starts, "stop": starts + settings.duration})
    else:
        onsets = np.rint((to_seconds(events["time"], "Event times") - origin) / STEP).astype(int)
        trials = pd.DataFrame({"start": [origin], "stop": [origin + periods * period]})
    kernels = settings.strength * np.array([_kernels(unit, settings.kernels, rng) for unit in range(settings.units)])
    shape = (settings.units, settings.kernels, len(onsets))
    amplitudes = (rng.random(shape) > settings.missed) * rng.gamma(8, 1 / 8, shape)

    inhalations, preferred, phases = None, np.full(settings.units, np.nan), np.zeros(periods * length)
    if settings.breathing or settings.phase_tuning:
        cycles = np.r_[0, np.cumsum(rng.gamma(25, BREATH / 25, round(1.3 * periods * period / BREATH) + 20))].round(4)
        inhalations, phases = pd.DataFrame({"time": cycles + origin}), phase_at(np.arange(len(phases)) * STEP, cycles)
        preferred = rng.uniform(0, 2 * np.pi, settings.units)
        amplitudes *= 1 + settings.phase_tuning * np.cos(phases[onsets] - preferred[:, None, None])

    signals: list[Any] = []
    for unit in range(settings.units):
        log_rate = rng.normal(np.log(rng.uniform(*settings.baseline)), 0.15, periods).repeat(length)
        for sizes, kernel in zip(amplitudes[unit], kernels[unit], strict=True):
            _add_responses(log_rate, onsets, sizes, kernel)
        if settings.breathing:
            log_rate += settings.breathing * np.cos(phases - rng.uniform(0, 2 * np.pi))
        if settings.noise == "gaussian":
            signals.append(rng.normal(log_rate[:: round(SAMPLE / STEP)]))
        else:
            counts = rng.poisson(np.exp(log_rate.clip(max=np.log(HIGHEST_RATE))) * STEP)
            steps = (steps := np.flatnonzero(counts)).repeat(counts[steps])
            signals.append(
                pd.DataFrame({"unit": unit, "time": (origin + (steps + rng.random(len(steps))) * STEP).round(5)})
            )
    if settings.noise == "gaussian":
        times = (origin + np.arange(len(signals[0])) * SAMPLE).round(3)
        spikes = pd.DataFrame({"time": times} | {str(unit): trace.round(4) for unit, trace in enumerate(signals)})
    else:
        spikes = pd.concat(signals).sort_values("time", ignore_index=True)
    only = 0 if settings.kernels == 1 else slice(None)
    return SimulatedRecording(
        spikes, events, trials, inhalations, LAGS, kernels[:, only], amplitudes[:, only], preferred
    )


def _check(settings: SimulationSettings, events: pd.DataFrame | None) -> None:
    for name in ("baseline", "burst_gap"):
        if not 0 < getattr(settings, name)[0] <= getattr(settings, name)[1]:
            raise UserError(f"{name} = {getattr(settings, name)}: give the least and then the most, both above zero.")
    if events is not None and (idle := settings.changed("trials", "event_rate", "burst", "burst_gap")):
        raise UserError(f"{idle[0]} describes random events. Leave it out, or --events.")
    if settings.burst == 1 and settings.changed("burst_gap"):
        raise UserError("--burst-gap needs --burst.")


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


@compiled
def _add_responses(log_rate: np.ndarray, onsets: np.ndarray, sizes: np.ndarray, kernel: np.ndarray) -> None:
    for event, onset in enumerate(onsets):
        for lag in range(min(len(kernel), len(log_rate) - onset)):
            log_rate[np.uintp(onset + lag)] += sizes[event] * kernel[lag]
