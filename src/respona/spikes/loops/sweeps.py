"""A sweep gives each event in turn its best posterior given the others'.

Those others have already made room for it, so that its likelihood looks sharper than it is. A sweep of spikes therefore
also returns the *cavity* likelihood, with the same slope and only `sharpness[event]` of the curvature.
"""

from typing import Any

import numpy as np

from respona.compute import vectors
from respona.compute.compiled import compiled, inlined
from respona.compute.vectors import LANES, full, load, store
from respona.spikes.loops.grid import (
    EDGES,
    GRID,
    GRID_32,
    POINTS,
    exp,
    plus_scaled,
    read,
    scaled,
    times,
    to_likelihood,
    total,
    write,
)

SPREADS = np.diff(EDGES) / 2  # for traces, each point of the grid stands for a normal distribution this wide
DEEPEST_DIP = 1.5  # in log rate


@inlined
def _mark_cells(cuts: np.ndarray, event: int, marks: np.ndarray) -> int:
    """Numbers the event's cells at their first segments, and returns the first number. Older marks are lower."""
    first = event * cuts.shape[1]
    for lag in range(cuts.shape[1] - 1):
        marks[np.uintp(cuts[event, lag] - cuts[event, 0])] = first + lag
    return first


@compiled
def sweep_spikes(
    cuts: np.ndarray,
    kernel_of: np.ndarray,
    longest: int,
    counts: np.ndarray,
    exposure: np.ndarray,
    data_weight: float,
    kernels: np.ndarray,
    boost: np.ndarray,
    by_point: np.ndarray,
    prior: np.ndarray,
    sharpness: np.ndarray,
    gain: np.ndarray,
    expected: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """`expected` comes as each segment's rate, and leaves as its expected count times `data_weight`.

    `boost` is exp(grid * kernels), as (kernels, lags, grid), and `by_point` the same as (kernels, grid, lags).
    `gain[event, lag]` is the factor by which an event multiplies the rate so far: the mean of its boosts. In all these,
    and in `counts`, the lags are padded to whole vectors.

    Returns the posteriors, the cavity likelihoods, the derivative of log gain by the kernel's value, and the running
    sum of `expected`.
    """
    lags, padded, grid = cuts.shape[1] - 1, kernels.shape[1], read(GRID_32, 0)
    posterior, cavity = np.empty(prior.shape, np.float32), np.empty(prior.shape, np.float32)
    slope, before = np.empty(len(cuts) * lags + padded, np.float32), np.empty(len(expected) + 1)
    alone, factors, marks = np.zeros(padded, np.float32), np.empty(padded, np.float32), np.zeros(longest, np.intp)
    summed, so_far, before[0] = 0, 0.0, 0.0
    reaches = [DEEPEST_DIP / max(-kernel.min(), 1e-6) for kernel in kernels]
    for event in range(len(cuts) + 1):
        stop = cuts[event, lags] if event < len(cuts) else len(expected)
        for step in range(stop - summed):
            segment = np.uintp(summed + step)
            expected[segment] *= exposure[segment] * data_weight
            so_far += expected[segment]
            before[np.uintp(summed + step + 1)] = so_far
        if event == len(cuts):
            break
        row, start, summed = kernel_of[event] * padded, cuts[event, 0], stop
        for lag in range(lags):
            alone[lag] = before[np.uintp(cuts[event, lag + 1])] - before[np.uintp(cuts[event, lag])]
        cell = first = _mark_cells(cuts, event, marks)
        match = full(0)
        for lag in range(0, padded, LANES):
            match += load(counts, event * padded + lag) * load(kernels, row + lag) * data_weight
            store(alone, lag, load(alone, lag) / load(gain, event * padded + lag))
        sums = (scaled(grid, 0.0), scaled(grid, 0.0), scaled(grid, 0.0), scaled(grid, -vectors.total(match)))
        for fourth in range((lags + 3) // 4):  # four sums, so that none waits for itself
            lag = 4 * fourth
            sums = (
                plus_scaled(sums[0], read(boost, row + lag), alone[lag]),
                plus_scaled(sums[1], read(boost, row + lag + 1), alone[lag + 1]),
                plus_scaled(sums[2], read(boost, row + lag + 2), alone[lag + 2]),
                plus_scaled(sums[3], read(boost, row + lag + 3), alone[lag + 3]),
            )
        log_likelihood = scaled(
            plus_scaled(plus_scaled(sums[0], sums[1], 1.0), plus_scaled(sums[2], sums[3], 1.0), 1.0), -1.0
        )
        weights = times(to_likelihood(log_likelihood), read(prior, event))
        weights = scaled(weights, 1 / total(weights))
        write(posterior, event, weights)
        write(cavity, event, times(weights, grid))  # a place for them, until the end of the turn

        for lag in range(0, padded, LANES):
            low = high = low_moment = high_moment = full(0)
            for point in range(LANES):
                lower = load(by_point, row * POINTS + point * padded + lag)
                upper = load(by_point, row * POINTS + (point + LANES) * padded + lag)
                low += lower * posterior[event, point]
                high += upper * posterior[event, point + LANES]
                low_moment += lower * cavity[event, point]
                high_moment += upper * cavity[event, point + LANES]
            mean = low + high
            match = match - load(alone, lag) * mean * load(kernels, row + lag)
            store(slope, event * lags + lag, (low_moment + high_moment) / mean)  # the next event overwrites the padding
            store(factors, lag, mean / load(gain, event * padded + lag))
        # A dip can only empty its window, so the slope does not hold for ever larger amplitudes.
        farthest = total(read(cavity, event)) + reaches[kernel_of[event]]
        sloped = vectors.at_most(grid[0], farthest), vectors.at_most(grid[1], farthest)
        blunted = plus_scaled(
            scaled(log_likelihood, sharpness[event]), sloped, (1 - sharpness[event]) * vectors.total(match)
        )
        write(cavity, event, to_likelihood(blunted))

        so_far = before[start]
        for step in range(stop - start):
            cell, segment = max(cell, marks[step]), np.uintp(start + step)
            expected[segment] *= factors[np.uintp(cell - first)]
            so_far += expected[segment]
            before[np.uintp(start + step + 1)] = so_far
    return posterior, cavity, slope[: len(cuts) * lags], before


@compiled
def normal_point(centre: Any, spread: Any, linear: Any, curvature: Any) -> tuple[Any, Any, Any]:
    """A normal prior under a quadratic log likelihood: the evidence's exponent, the new centre, the variance kept."""
    kept = 1 / (1 + curvature * spread**2)
    exponent = kept * (linear * (centre + spread**2 * linear / 2) - curvature * centre**2 / 2)
    return exponent, kept * (centre + spread**2 * linear), kept


@compiled
def sweep_trace(
    cuts: np.ndarray,
    kernel_of: np.ndarray,
    longest: int,
    kernels: np.ndarray,
    prior: np.ndarray,
    weights: np.ndarray,
    curvatures: np.ndarray,
    residuals: np.ndarray,
    means: np.ndarray,
    passes: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the posteriors and their variances. The weighted `residuals` and the `means` are updated in place."""
    posterior, variances = np.empty(prior.shape, np.float32), np.empty(len(cuts))
    shape, shifted = np.empty(longest), np.empty(POINTS, np.float32)
    exponents, centres, kept, weight = np.empty(POINTS), np.empty(POINTS), np.empty(POINTS), np.empty(POINTS)
    for _ in range(passes):
        marks = np.zeros(longest, np.intp)
        for event in range(len(cuts)):
            kernel, start, linear = kernel_of[event], cuts[event, 0], curvatures[event] * means[event]
            cell = first = _mark_cells(cuts, event, marks)
            for step in range(cuts[event, -1] - start):
                cell = max(cell, marks[step])
                shape[step] = kernels[kernel, np.uintp(cell - first)]
                linear += residuals[np.uintp(start + step)] * shape[step]
            for point in range(len(kept)):
                exponents[point], centres[point], kept[point] = normal_point(
                    GRID[point], SPREADS[point], linear, curvatures[event]
                )
            top = exponents.max()  # taken off before rounding, since a clean trace makes these huge
            for point in range(len(kept)):
                shifted[point] = exponents[point] - top
            write(shifted, 0, times(exp(read(shifted, 0)), read(prior, event)))
            whole, mean, square = 0.0, 0.0, 0.0
            for point in range(len(kept)):
                weight[point] = shifted[point] * np.sqrt(kept[point])
                whole += weight[point]
                mean += weight[point] * centres[point]
                square += weight[point] * (centres[point] ** 2 + SPREADS[point] ** 2 * kept[point])
            for point in range(len(kept)):
                posterior[event, point] = weight[point] / whole
            change = mean / whole - means[event]
            means[event] += change
            variances[event] = max(square / whole - means[event] ** 2, 0.0)
            for step in range(cuts[event, -1] - start):
                residuals[np.uintp(start + step)] -= weights[np.uintp(start + step)] * shape[step] * change
    return posterior, variances


@compiled
def prior_evidence(
    likelihood: np.ndarray, events: np.ndarray, below: np.ndarray, share: np.ndarray, candidates: np.ndarray
) -> np.ndarray:
    """The log evidence of each of (means, candidates, grid) priors, from these events' (events, grid) likelihoods.

    An event's prior lies between the tabulated means `below` and the next, by its `share`.
    """
    count = candidates.shape[1]
    logs, running = np.zeros(count), np.ones(count)
    for done, event in enumerate(events):
        of_event, first = read(likelihood, event), below[event] * count
        for candidate in range(count):
            prior = read(candidates, first + candidate)
            if share[event] > 0:
                prior = plus_scaled(
                    scaled(prior, 1 - share[event]), read(candidates, first + count + candidate), share[event]
                )
            running[candidate] *= total(times(of_event, prior))
        if done % 16 == 15 or done == len(events) - 1:  # one log serves many events
            for candidate in range(count):
                logs[candidate] += np.log(running[candidate])
                running[candidate] = 1
    return logs
