"""Signals and durations that could be fitted, but are plainly not what was meant."""

import numpy as np

from respona.errors import UserError
from respona.spikes.data.recording import Recording
from respona.spikes.design import sampling
from respona.spikes.design.inputs import Inputs
from respona.spikes.design.terms import Kernel

SLOW_SAMPLES, LONGER_SIGNAL = 0.03, 100  # a signal of steps so long, and so many times the units' span, is not in s
PILED_SECONDS, PILED_EVENTS = 10, 5  # nor are durations so long, within which so many events of their type start


def check_signal_times(name: str, recording: Recording) -> None:
    """A signal in milliseconds covers the spikes' time too, with its first moments, and would seem to do nothing."""
    signal, (first, last) = recording.signals[name], recording.span
    if sampling.interval(signal) >= SLOW_SAMPLES and np.ptp(signal.times) > LONGER_SIGNAL * (last - first):
        raise UserError(
            f"The signal {name!r} runs from {signal.times[0]:g} to {signal.times[-1]:g} s, and the units from "
            f"{first:g} to {last:g} s. Are its times milliseconds or samples? Give seconds, or see --event-unit."
        )


def check_durations(kernel: Kernel, inputs: Inputs) -> None:
    """Durations in milliseconds would pile the events up, and fit as a slow drift."""
    onsets, ends = kernel.onsets(inputs), kernel.ends(inputs)
    overlapped = np.searchsorted(onsets, ends) - np.arange(1, len(onsets) + 1)
    if (seconds := np.median(ends - onsets)) >= PILED_SECONDS and np.median(overlapped) >= PILED_EVENTS:
        raise UserError(
            f"In the column {kernel.duration!r}, events of {kernel.name!r} last {seconds:g} s, in which "
            f"{np.median(overlapped):.0f} more start. Are these milliseconds, or the times of the ends? "
            "Give the seconds that each lasts."
        )


def glitch_notes(name: str, inputs: Inputs) -> list[str]:
    """A few wild samples, as when a tracker jumps, hide a linear effect. Pulses on a flat or noisy line are no such."""
    signal = inputs.signals[name]
    values = signal.values[known := np.isfinite(signal.values)]
    # A thousandth of the samples hold most of the variance, and the others change smoothly.
    squares, count = (values - np.median(values)) ** 2, len(values) // 1000
    wild = np.argpartition(squares, -count - 1)[len(values) - count :]
    rest = np.delete(values, wild)
    if squares[wild].sum() <= squares.sum() / 2 or np.diff(rest).var() >= rest.var():
        return []
    return [
        f"A few samples hold most of the variance of {name!r}, such as {values[squares.argmax()]:.4g} at "
        f"{signal.times[known][squares.argmax()]:g} s. If they are glitches, blank them: they hide its filter."
    ]
