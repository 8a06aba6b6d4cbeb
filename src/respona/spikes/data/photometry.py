"""Fibre photometry: LEDs that take turns, the isosbestic control, and bleaching."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from respona.errors import UserError, listed
from respona.spikes.data.request import Request
from respona.spikes.data.selection import where_option

ISOSBESTIC, GREEN = (395, 425), (440, 510)  # nm; longer wavelengths excite red sensors
LED_COLUMN = re.compile(r"led[ _]?(state)?|flags|wavelength|excitation")
_FLAG_WAVELENGTHS = np.array([0, 415, 470, 0, 560, 0, 470, 0])  # Neurophotometrics, by the lowest three bits
CONTROL_NAME = re.compile(r"(?<!\d)4(05|10|15)(?!\d)|isos\w*|(?<![a-z])iso(?![a-z])|control|reference")
_SIGNAL_NAME = re.compile(r"(?<!\d)(4(6[05]|7[03]|88|90)|56[05])(?!\d)|signal|gcamp\w*|dlight\w*|grab\w*")
DECAYS = np.geomspace(1 / 30, 10, 12)  # bleaching's time constants, as shares of the recording
FASTEST_DECAY, SMOOTHING, SLOW = 10.0, 0.1, 10.0  # seconds
HUBER = 1.345  # robust standard deviations beyond which a residual counts for less


def takes_turns(column: pd.Series) -> bool:
    """Whether a few values come round in a fixed order."""
    codes, held = pd.factorize(column.iloc[:5000])
    if not 1 < len(held) <= 8 or len(codes) < 20:
        return False
    return (np.diff(codes) != 0).mean() > 0.9 and any(
        (codes[turn:] == codes[:-turn]).mean() > 0.9 for turn in (2, 3, 4)
    )


def wavelengths(table: pd.DataFrame, request: Request) -> np.ndarray | None:
    """The LED of each row in nm, with 0 for none or several. None if the rows do not take turns."""
    turning = [key for key in table if takes_turns(table[key])]
    key = next(
        (key for key in table if LED_COLUMN.fullmatch(key) and table[key].nunique() > 1), next(iter(turning), None)
    )
    if leds := request.take("leds"):
        if key is None:
            return np.resize(leds, len(table))
        order = [value for value in table[key].unique() if (table[key] == value).mean() > 0.1]
        if len(order) != len(leds):
            raise UserError(f"{key!r} takes the values {listed(order)} in turn. Give --leds one wavelength for each.")
        return table[key].map(dict(zip(order, leds, strict=True))).fillna(0).to_numpy(int)
    if key is None:
        _refuse_unmarked_turns(table)
        return None
    numbers = pd.to_numeric(table[key].astype(str).str.extract(r"(\d+)")[0], errors="coerce").fillna(0).to_numpy(int)
    if key.replace(" ", "").replace("_", "") in ("ledstate", "flags"):
        return found if (found := _FLAG_WAVELENGTHS[numbers & 7]).any() else None
    if ((numbers > ISOSBESTIC[0]) & (numbers < 700)).mean() > 0.9:
        return numbers
    if key not in turning:
        return None
    raise UserError(
        f"The rows take turns in {key!r}. If those are LEDs, give their wavelengths from the first row on, as in "
        f"--leds 415,470. If they are cells, give --unit-column. Or choose one, as with "
        f"{where_option(key, table[key].iloc[0])}."
    )


def _refuse_unmarked_turns(table: pd.DataFrame) -> None:
    """Such a trace differs far more from its next sample than from the one a turn later."""
    for key, column in table.select_dtypes("number").iloc[:5000, :20].items():
        values = column.to_numpy(float)
        if len(values) >= 50 and np.isfinite(values).all():
            steps = [np.median(np.abs(values[turn:] - values[:-turn])) for turn in (1, 2, 3)]
            if steps[0] > 3 * min(steps[1:]) > 0:
                raise UserError(
                    f"{key!r} jumps to and fro from row to row, as when LEDs take turns. Give their wavelengths from "
                    "the first row on, as in --leds 415,470. To fit all rows as they are, give one: --leds 470."
                )


def split_leds(
    times: np.ndarray, traces: dict[str, np.ndarray], leds: np.ndarray
) -> tuple[np.ndarray, dict[str, np.ndarray], dict[str, np.ndarray]]:
    """The samples' times, each region's trace, and its control, all at the times of the main LED."""
    control = (leds > ISOSBESTIC[0]) & (leds < ISOSBESTIC[1])
    green, red = (leds > GREEN[0]) & (leds < GREEN[1]), leds >= GREEN[1]
    main = green if green.any() else red if red.any() else control

    def sampled(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return values[rows] if rows is main else np.interp(times[main], times[rows], values[rows])

    reds = {name for name in traces if red.any() and re.fullmatch(r"Region\d+R|R\d+", name)}
    signals = {name: sampled(values, red if name in reds else main) for name, values in traces.items()}
    controlled = traces if control.any() and main is not control else {}
    return times[main], signals, {name: sampled(values, control) for name, values in controlled.items()}


def control_columns(names: Sequence[str]) -> dict[str, str]:
    """Each signal's control, where every name says which of the two it is, as 470nm and 405nm do."""
    controls = [name for name in names if CONTROL_NAME.search(name.lower())]
    signals = [name for name in names if name not in controls]
    if not controls or not signals or not all(_SIGNAL_NAME.search(name.lower()) for name in signals):
        return {}
    by_site = {CONTROL_NAME.sub("", name.lower()): name for name in controls}
    if len(controls) == 1:
        return dict.fromkeys(signals, controls[0])
    return {name: by_site[site] for name in signals if (site := _SIGNAL_NAME.sub("", name.lower())) in by_site}


def corrected(times: np.ndarray, signal: np.ndarray, control: np.ndarray | None, as_share: bool) -> np.ndarray:
    """(signal - slope * control's fluctuation) / baseline: times the mean baseline, or `as_share` less 1."""
    if np.isfinite(signal).sum() < 20:
        return signal
    baseline = bleaching(times, signal)
    if control is not None and np.isfinite(control).sum() >= 20:
        known, level = np.isfinite(control), bleaching(times, control)
        # Motion scales each channel by its own brightness at the time.
        scale = baseline / level if _is_bright(signal, baseline) and _is_bright(control, level) else 1
        fluctuation = np.interp(times, times[known], ((control - level) * scale)[known])
        fluctuation = _running_mean(times, fluctuation, SMOOTHING)
        signal = signal - _slope(times, fluctuation, signal - baseline) * fluctuation
    if _is_bright(signal, baseline):
        return signal / baseline - 1 if as_share else signal / baseline * baseline.mean()
    if as_share:
        raise UserError("The trace lies near or below zero, so it is no raw fluorescence. Give --photometry corrected.")
    return signal - baseline + baseline.mean()


def _is_bright(values: np.ndarray, baseline: np.ndarray) -> bool:
    """Whether the baseline lies well above zero, as that of raw fluorescence does."""
    return bool(baseline.min() > 5 * np.nanmedian(np.abs(values - baseline)))


def bleaching(times: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A constant plus decaying exponentials, fitted to the medians of stretches, which transients hardly move."""
    from scipy.optimize import nnls

    elapsed, known = times - times[0], np.isfinite(values)
    stretches = pd.DataFrame({"time": elapsed, "value": values})[known]
    medians = stretches.groupby(np.arange(len(stretches)) * 100 // len(stretches)).median()
    constants = np.maximum(DECAYS * elapsed[-1], FASTEST_DECAY)
    decays = np.exp(-medians["time"].to_numpy()[:, None] / constants)
    sizes = nnls(decays - decays.mean(axis=0), medians["value"] - medians["value"].mean())[0]
    return medians["value"].mean() + (np.exp(-elapsed[:, None] / constants) - decays.mean(axis=0)) @ sizes


def _running_mean(times: np.ndarray, values: np.ndarray, seconds: float) -> np.ndarray:
    samples = 2 * round(seconds / np.median(np.diff(times)) / 2 - 0.01) + 1
    return pd.Series(values).rolling(samples, center=True, min_periods=1).mean().to_numpy()


def _slope(times: np.ndarray, control: np.ndarray, signal: np.ndarray) -> float:
    """Huber regression of what is fast in both. Never negative, which would be the sensor's signal in the control."""
    fast = [trace - _running_mean(times, trace, SLOW) for trace in (control, _running_mean(times, signal, SMOOTHING))]
    control, signal = (trace[np.isfinite(fast[1])] for trace in fast)
    weights, slope = np.ones(len(control)), 0.0
    for _ in range(10 if control.any() else 0):
        slope = (weights * control) @ signal / ((weights * control) @ control)
        if not (limit := HUBER * 1.4826 * np.median(misfit := np.abs(signal - slope * control))):
            break
        weights = limit / np.maximum(misfit, limit)
    return max(slope, 0.0)
