"""The breathing cycle: its onsets from a trace, and the phase at any time."""

import numpy as np

from respona.errors import UserError

BREATH_RATES = (0.1, 15.0)  # Hz, from a resting primate to a sniffing mouse
PAUSE = 4.0  # a cycle this many times longer than most is a gap in the record
HYSTERESIS = 0.25  # of the trace's local standard deviation


def phase_at(times: np.ndarray, cycles: np.ndarray) -> np.ndarray:
    """Radians from the cycle's start, or NaN where no cycle was recorded."""
    lengths = np.diff(cycles)
    known = np.r_[np.nan, np.where(lengths > PAUSE * np.quantile(lengths, 0.75), np.nan, lengths), np.nan]
    following = np.searchsorted(cycles, times, side="right")
    return 2 * np.pi * (times - cycles[following - 1]) / known[following]


def harmonics(phases: np.ndarray, count: int) -> np.ndarray:
    """(phases, 2 * count) cosine and sine of each multiple, and zero where the phase is unknown."""
    angles = phases[:, None] * np.arange(1, count + 1)
    return np.nan_to_num(np.stack([np.cos(angles), np.sin(angles)], axis=-1).reshape(len(phases), -1))


def next_inhalations(times: np.ndarray, cycles: np.ndarray) -> np.ndarray:
    """NaN where the breath was not recorded."""
    following = cycles[np.searchsorted(cycles, times).clip(max=len(cycles) - 1)]
    return np.where(np.isfinite(phase_at(times, cycles)), following, np.nan)


def inhalation_onsets(times: np.ndarray, trace: np.ndarray, inhalation: str) -> np.ndarray:
    """From evenly sampled flow, which is positive or negative as air comes in, or a volume, which rises or falls."""
    from scipy import ndimage, signal

    rate = (len(times) - 1) / (times[-1] - times[0])
    frequencies, power = signal.welch(trace, rate, nperseg=min(len(trace), round(30 * rate)), detrend="linear")
    possible = (frequencies >= BREATH_RATES[0]) & (frequencies <= min(BREATH_RATES[1], rate / 4))
    if not power[possible].any() or not np.ptp(trace):
        raise UserError("The breathing trace is flat, or too short to hold a breath. Check the column and its rate.")
    usual = frequencies[possible][np.argmax((power * frequencies)[possible])]
    band = signal.butter(2, (usual / 10, min(5 * usual, 0.45 * rate)), "bandpass", fs=rate, output="sos")
    flow = signal.sosfiltfilt(band, trace, padlen=min(len(trace) - 1, round(rate / usual)))
    flow = np.gradient(flow) if inhalation in ("rising", "falling") else flow
    flow = -flow if inhalation in ("negative", "falling") else flow
    power = ndimage.uniform_filter1d(flow**2, round(10 * rate / usual))
    clear = np.flatnonzero(flow**2 > HYSTERESIS**2 * np.maximum(power, power.mean() / 10))
    inhaling = clear[1:][(flow[clear[1:]] > 0) & (flow[clear[:-1]] < 0)]
    crossings = np.flatnonzero((flow[:-1] <= 0) & (flow[1:] > 0))
    before = crossings[np.searchsorted(crossings, inhaling) - 1]
    return times[before] + flow[before] / (flow[before] - flow[before + 1]) / rate
