"""Sums over the time that two events' cells share, compiled.

All bins are equally wide. So if a later event starts in an event's cell `ahead`, its own cell `met` shares a *head*
with that event's cell `met + ahead`, and a *tail* with the next. `at` is the running sum of the segments' weights at
each cell's edge, of which both are differences. `aheads[event, step]` is that lag for the event `step` places on, and
`reach[event]` counts those events, from the event itself. It is all its own head.
"""

import numpy as np

from respona.compute.compiled import compiled, inlined


@inlined
def _head(at: np.ndarray, event: int, later: int, ahead: int, met: int) -> float:
    return at[event, np.uintp(met + ahead + 1)] - at[later, met]


@inlined
def _tail(at: np.ndarray, event: int, later: int, ahead: int, met: int) -> float:
    return at[later, met + 1] - at[event, np.uintp(met + ahead + 1)]


@compiled
def lags_ahead(cuts: np.ndarray, reach: np.ndarray, aheads: np.ndarray) -> np.ndarray:
    for event in range(len(cuts)):
        ahead = 0
        for step in range(reach[event]):
            while cuts[event, ahead + 1] <= cuts[event + step, 0]:
                ahead += 1
            aheads[event, step] = ahead
    return aheads


@compiled
def kernel_information(
    at: np.ndarray, reach: np.ndarray, aheads: np.ndarray, kernel_of: np.ndarray, slope: np.ndarray, kernels: int
) -> np.ndarray:
    """The information on all kernel values."""
    lags = slope.shape[1]
    # By the difference of the two lags, so that a pair of events adds to two whole rows.
    sheared, information = np.zeros((kernels * kernels * lags, lags)), np.zeros((kernels * lags, kernels * lags))
    for event in range(len(slope)):
        for step in range(reach[event]):
            later, ahead, share = event + step, aheads[event, step], 1.0 if step else 0.5
            row = (kernel_of[event] * kernels + kernel_of[later]) * lags + ahead
            for met in range(lags - ahead):
                both = np.float64(slope[event, np.uintp(met + ahead)]) * slope[later, met]
                sheared[row, met] += _head(at, event, later, ahead, met) * both * share
            for met in range(lags - ahead - 1 if step else 0):
                both = np.float64(slope[event, np.uintp(met + ahead + 1)]) * slope[later, met]
                sheared[row + 1, met] += _tail(at, event, later, ahead, met) * both
    for row in range(len(sheared)):
        offset, other, ahead = row // lags // kernels * lags, row // lags % kernels * lags, row % lags
        for met in range(lags - ahead):
            information[offset + met + ahead, other + met] += sheared[row, met]
            information[other + met, offset + met + ahead] += sheared[row, met]
    return information


@compiled
def amplitude_information(
    at: np.ndarray, reach: np.ndarray, aheads: np.ndarray, kernel_of: np.ndarray, kernels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The banded information on the amplitudes, and each one's cross information with a constant."""
    lags, band, with_level = kernels.shape[1], np.zeros(aheads.shape), np.empty(len(at))
    for event in range(len(at)):
        kernel, total = kernel_of[event], 0.0
        for lag in range(lags):
            total += (at[event, lag + 1] - at[event, lag]) * kernels[kernel, lag]
        with_level[event] = total
        for step in range(reach[event]):
            later, ahead, other, total = event + step, aheads[event, step], kernel_of[event + step], 0.0
            for met in range(lags - ahead):
                total += (
                    _head(at, event, later, ahead, met) * kernels[kernel, np.uintp(met + ahead)] * kernels[other, met]
                )
            for met in range(lags - ahead - 1 if step else 0):
                both = kernels[kernel, np.uintp(met + ahead + 1)] * kernels[other, met]
                total += _tail(at, event, later, ahead, met) * both
            band[event, step] = total
    return band, with_level


@compiled
def add_cross_information(
    at: np.ndarray,
    reach: np.ndarray,
    aheads: np.ndarray,
    kernel_of: np.ndarray,
    kernels: np.ndarray,
    slope: np.ndarray,
    cross: np.ndarray,
) -> None:
    """Between the amplitudes and the kernel values, from each pair whose earlier event has an entry in `reach`."""
    lags = kernels.shape[1]
    for event in range(len(reach)):
        for step in range(reach[event]):
            later, ahead, share = event + step, aheads[event, step], 1.0 if step else 0.5
            kernel, other = kernel_of[event], kernel_of[later]
            for tail in range(2 if step else 1):
                for met in range(lags - ahead - tail):
                    mine = np.uintp(met + ahead + tail)
                    weight = (
                        _tail(at, event, later, ahead, met) if tail else share * _head(at, event, later, ahead, met)
                    )
                    cross[event, np.uintp(other * lags + met)] += weight * kernels[kernel, mine] * slope[later, met]
                    cross[later, np.uintp(kernel * lags) + mine] += weight * kernels[other, met] * slope[event, mine]


@compiled
def neglected(
    at: np.ndarray,
    reach: np.ndarray,
    aheads: np.ndarray,
    kernel_of: np.ndarray,
    kernels: np.ndarray,
    covariance: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """What a banded covariance of the amplitudes adds to each cell's score, and the steps in the drive's variance."""
    lags = kernels.shape[1]
    score, steps = np.zeros((len(at), lags)), np.zeros((len(at), lags + 1))
    padded = np.zeros((len(kernels), lags + 2))
    for kernel in range(len(kernels)):
        for lag in range(lags):
            padded[kernel, lag + 1] = kernels[kernel, lag]
    for event in range(len(at)):
        for step in range(reach[event]):
            later, ahead = event + step, aheads[event, step]
            ours, other, share = kernel_of[event], kernel_of[later], covariance[event, step] * (1.0 if step else 0.5)
            for met in range(lags - ahead):
                following = np.uintp(met + ahead + 1)
                before, now, after = padded[other, met], padded[other, met + 1], padded[ours, following + np.uintp(1)]
                head, tail = share * _head(at, event, later, ahead, met), share * _tail(at, event, later, ahead, met)
                score[later, met] -= head * padded[ours, following] + tail * after
                steps[later, met] += 2 * share * padded[ours, following] * (now - before)
            for met in range(lags - ahead):
                mine, following = np.uintp(met + ahead), np.uintp(met + ahead + 1)
                before, now, after = padded[other, met], padded[other, met + 1], padded[ours, following + np.uintp(1)]
                head, tail = _head(at, event, later, ahead, met), at[later, met] - at[event, mine]
                score[event, mine] -= share * (head * now + tail * before)
                steps[event, following] += 2 * share * (after - padded[ours, following]) * now
    return score, steps
