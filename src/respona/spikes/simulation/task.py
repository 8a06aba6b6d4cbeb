"""A simulated task, in which each unit is driven by about half of a model's terms. It shows what a design can find."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from respona.errors import UserError
from respona.settings import Progress, no_progress
from respona.spikes.data.clock import ticks
from respona.spikes.data.recording import Recording
from respona.spikes.design.plan import Design, check_names
from respona.spikes.design.terms import Filter, Term
from respona.spikes.methods.recordings import fit_parts, plan
from respona.spikes.result import SpikeResult
from respona.spikes.settings import SpikeSettings
from respona.spikes.simulation import firing
from respona.spikes.simulation.firing import STEP
from respona.spikes.simulation_settings import SimulationSettings

MODEL = {
    "windows": "cue=0:0.6,move=-0.5:0.3,reward=0:1,tone=0:0.3",
    "duration": "duration",
    "modulators": "cue:contrast,move:side,reward:size",
    "filters": "speed=-0.3:0.3",
    "tuning": "position",
}
PEAK, FILTER_DEVIATION = 0.6, 0.2  # in log rate, at a strength of one
PAUSE, SIGNAL_STEP, RATE_STEP = 2.0, 0.02, 0.005  # seconds


@dataclass(frozen=True)
class SimulatedTask:
    spikes: pd.DataFrame  # or traces, with a time column
    events: pd.DataFrame | None
    trials: pd.DataFrame
    signals: Any
    model: dict[str, Any]  # the settings that fit it
    driven: pd.DataFrame  # unit, term, and whether that drives it
    values: pd.DataFrame  # unit, term, and the true change at each lag, or at each x and y

    def tables(self) -> dict[str, pd.DataFrame]:
        given = {name: getattr(self, name) for name in ("spikes", "events", "trials", "signals")}
        given |= {"true-terms": self.driven, "true-values": self.values}
        return {name: table for name, table in given.items() if isinstance(table, pd.DataFrame)}

    def fit(self, progress: Progress = no_progress, **settings: Any) -> SpikeResult:
        """With the model that was simulated, unless `settings` say otherwise."""
        chosen = SpikeSettings.parse(self.model | settings)
        recording = Recording.from_arrays(self.spikes, self.events, self.trials, None, chosen, signals=self.signals)
        return SpikeResult(chosen, fit_parts(plan(recording, chosen), chosen, progress))

    def recovery(self, result: SpikeResult) -> pd.DataFrame:
        """`driven`, with whether the fit says that the unit `encodes` the term."""
        found = result.contributions.astype({"unit": int})[["unit", "term", "p_value", "encodes"]]
        table = self.driven.merge(found, "left", ["unit", "term"])
        return table.assign(encodes=table["encodes"].eq(True))

    def verdict(self, result: SpikeResult) -> str:
        table = self.recovery(result)
        power = table[table["drives"]].groupby("term", sort=False)["encodes"].agg(["sum", "size"])
        found = ", ".join(f"{term} {tally['sum']} of {tally['size']}" for term, tally in power.iterrows())
        false = (table["encodes"] & ~table["drives"]).sum()
        return " ".join(
            [
                f"Of the units that each term drives, a fit finds: {found or 'none'}. False findings: {false}.",
                *result.notes,
            ]
        )


def simulate(
    settings: SimulationSettings,
    model: dict[str, Any] | None = None,
    events: pd.DataFrame | None = None,
    signals: Any = None,
) -> SimulatedTask:
    """Of a lab's own model, events and signals; or else of a decision task."""
    rng = np.random.default_rng(settings.seed)
    if idle := settings.changed("event_rate", "burst", "missed", "kernels", "signed", "breathing", "phase_tuning"):
        raise UserError(f"{idle[0]} describes trains of pulses, and not a task. Leave it out.")
    if events is None and signals is None:
        firing.check_length(settings.trials * (settings.duration + PAUSE), settings.units)
        events, trials, signals = _decision_task(settings, rng)
        model = MODEL if model is None else model
        signals = signals if SpikeSettings.parse(model).signal_names else None
    else:
        if idle := settings.changed("trials", "duration"):
            raise UserError(f"{idle[0]} describes the decision task. Leave it out, or your own design.")
        times = [signal.times for signal in (signals or {}).values()] + (
            [] if events is None else [events["time"] - 2, events["time"] + 2]
        )
        trials = pd.DataFrame({"start": [np.floor(min(map(min, times)))], "stop": [np.ceil(max(map(max, times)))]})
    model = (model or {}) | {"noise": settings.noise}
    origin, seconds = trials["start"].min(), trials["stop"].max() - trials["start"].min()
    firing.check_length(seconds, settings.units)
    chosen = SpikeSettings.parse(model | {"noise": "poisson", "slot": SpikeSettings().slot})
    placeholder = origin + np.linspace(0, seconds, int(seconds) + 2)
    design = Design.plan(Recording.from_arrays(placeholder, events, trials, None, chosen, signals=signals), chosen)
    check_names([design], chosen)

    moments = origin + (np.arange(int(seconds / RATE_STEP) + 1) + 0.5) * RATE_STEP
    columns = {term.key: term.columns(design.inputs, ticks(moments)) for term in design.terms if term.table}
    units, driven, values = [], [], []
    for unit in range(settings.units):
        drives, log_rate = dict[str, bool](), np.zeros(len(moments))
        for term in (term for term in design.terms if term.table):
            size = settings.strength * drives.setdefault(term.group, bool(rng.random() < 0.5 and settings.strength))
            coefficients = size * _drawn(term, columns[term.key], rng)
            log_rate += columns[term.key] @ coefficients
            values.append(
                pd.DataFrame({"unit": unit, "term": term.name, **term.labels(), "change": coefficients * term.unit})
            )
        driven += [(unit, name, is_driven) for name, is_driven in drives.items()]
        log_rate = log_rate * firing.responsiveness(moments, settings, rng) + np.log(rng.uniform(*settings.baseline))
        units.append(firing.activity(log_rate.repeat(round(RATE_STEP / STEP)), settings, rng))
    truth = pd.DataFrame(driven, columns=["unit", "term", "drives"]), pd.concat(values, ignore_index=True)
    return SimulatedTask(firing.as_table(units, origin, settings), events, trials, signals, model, *truth)


def _drawn(term: Term, columns: Any, rng: np.random.Generator) -> np.ndarray:
    """A hump somewhere among its lags or places, up or down."""
    places = np.nan_to_num(np.column_stack(list(term.labels().values())))
    places = (places - places.min(axis=0)) / np.maximum(np.ptp(places, axis=0), 1e-12)
    hump = np.exp(
        -((places - places[rng.integers(term.size // 5, term.size - term.size // 5)]) ** 2).sum(axis=1) / (2 * 0.15**2)
    )
    if getattr(term, "duration", ""):  # the response to a lasting event rises, and stays
        hump = np.maximum.accumulate(hump)
    size = FILTER_DEVIATION / (columns @ hump).std() if isinstance(term, Filter) else PEAK / (1 + term.is_signed)
    return hump * size * rng.choice([1, 1, -1]) * rng.uniform(0.7, 1.3)


def _decision_task(
    settings: SimulationSettings, rng: np.random.Generator
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """A cue of some contrast, a move to one side, and mostly a reward; tones that last; and running on a track."""
    count, starts = settings.trials, np.arange(settings.trials) * (settings.duration + PAUSE)
    cues, contrast = starts + settings.duration * rng.uniform(0.1, 0.3, count), rng.choice([-1, -0.5, 0.5, 1], count)
    moves = cues + 0.2 + rng.gamma(3, 0.12, count)
    side = np.where(contrast + rng.normal(0, 0.7, count) > 0, "right", "left")
    rewards = {"time": moves + rng.uniform(0.3, 0.9, count), "type": "reward", "size": rng.integers(1, 4, count)}
    tones = {"time": starts + settings.duration * rng.uniform(0.1, 0.8, count), "duration": rng.uniform(0.2, 1, count)}
    parts = [
        pd.DataFrame({"time": cues, "type": "cue", "contrast": contrast}),
        pd.DataFrame({"time": moves, "type": "move", "side": side}),
        pd.DataFrame(rewards).sample(frac=0.75, random_state=rng),
        pd.DataFrame(tones | {"type": "tone"}).sample(frac=0.6, random_state=rng),
    ]
    times = np.arange(0, starts[-1] + settings.duration + SIGNAL_STEP, SIGNAL_STEP)
    speed = 10 * np.logaddexp(0, 2 * firing.slow_noise(times, 0.7, rng))
    position = np.abs(np.cumsum(speed) * SIGNAL_STEP % 200 - 100)
    return (
        pd.concat(parts).sort_values("time", ignore_index=True).round(3),
        pd.DataFrame({"start": starts, "stop": starts + settings.duration}),
        pd.DataFrame({"time": times, "speed": speed, "position": position}).round(3),
    )
