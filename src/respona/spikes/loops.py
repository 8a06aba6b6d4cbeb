"""The passes over every event, compiled.

For spikes, `expected` holds each segment's expected count, and `gain[event, lag]` is the factor by which an event
multiplies it: the mean of exp(amplitude * kernel) under the event's posterior.

A sweep gives each event in turn its best posterior given the others'. But those others have already made room for
it, so that its likelihood looks sharper than it is. The sweep therefore also returns the *cavity* likelihood, with
the same slope and only `sharpness[event]` of the curvature.
"""

from typing import Any

import numpy as np

from respona.compiled import compiled
from respona.spikes.grid import (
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


@compiled
def apply_gains(cuts: np.ndarray, gain: np.ndarray, base: np.ndarray) -> np.ndarray:
    """By the steps at the cells' edges, so that overlap costs nothing. `gain` is the factor in each cell."""
    steps = np.ones(len(base) + 1)
    for event in range(len(cuts)):
        before = 1.0
        for lag in range(gain.shape[1]):
            steps[np.uintp(cuts[event, lag])] *= gain[event, lag] / before
            before = np.float64(gain[event, lag])
        steps[cuts[event, -1]] /= before
    factor = 1.0
    for segment in range(len(base)):
        factor *= steps[segment]
        steps[segment] = factor * base[segment]
    return steps[:-1]


@compiled
def spread_cells(cuts: np.ndarray, by_cell: np.ndarray, segments: int) -> np.ndarray:
    steps = np.zeros(segments + 1)
    for event in range(len(cuts)):
        for lag in range(by_cell.shape[1]):
            steps[np.uintp(cuts[event, lag])] += by_cell[event, lag]
            steps[np.uintp(cuts[event, lag + 1])] -= by_cell[event, lag]
    return running_sum(steps)[1:-1]


@compiled
def running_sum(by_segment: np.ndarray) -> np.ndarray:
    """The sum before each edge."""
    before, so_far = np.zeros(len(by_segment) + 1), 0.0
    for segment in range(len(by_segment)):
        so_far += by_segment[segment]
        before[segment + 1] = so_far
    return before


@compiled
def sum_cells(cuts: np.ndarray, by_segment: np.ndarray) -> np.ndarray:
    before, sums = running_sum(by_segment), np.empty((len(cuts), cuts.shape[1] - 1))
    for event in range(len(cuts)):
        for lag in range(sums.shape[1]):
            sums[event, lag] = before[np.uintp(cuts[event, lag + 1])] - before[np.uintp(cuts[event, lag])]
    return sums


@compiled
def _own_cells(cuts: np.ndarray, event: int, by_segment: np.ndarray, lag_of: np.ndarray, sums: np.ndarray) -> None:
    """One event's sum in each cell. Leaves each of its segments' lags in `lag_of`, which must hold zeros."""
    start, lag, so_far = cuts[event, 0], 0, 0.0
    for edge in range(1, len(sums)):
        lag_of[np.uintp(cuts[event, edge] - start)] = 1
    for step in range(cuts[event, -1] - start):
        entered = lag_of[step]
        lag += entered
        so_far = so_far * (1 - entered) + by_segment[np.uintp(start + step)]
        sums[np.uintp(lag)], lag_of[step] = so_far, lag


@compiled
def sweep_spikes(
    cuts: np.ndarray,
    kernel_of: np.ndarray,
    counts: np.ndarray,
    kernels: np.ndarray,
    boost: np.ndarray,
    prior: np.ndarray,
    sharpness: np.ndarray,
    expected: np.ndarray,
    gain: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the posteriors, the cavity likelihoods, and the derivative of log gain by the kernel's value.

    `boost` is exp(grid * kernels), as (kernels, lags, grid). `expected` is updated in place.
    """
    lags, grid = kernels.shape[1], read(GRID_32, 0)
    posterior, cavity, slope = np.empty_like(prior), np.empty_like(prior), np.empty(gain.shape)
    alone, factors, lag_of = np.empty(lags), np.empty(lags), np.zeros((cuts[:, -1] - cuts[:, 0]).max(), np.intp)
    for event in range(len(cuts)):
        kernel, start = kernel_of[event], cuts[event, 0]
        _own_cells(cuts, event, expected, lag_of, alone)
        match = 0.0
        for lag in range(lags):
            match += counts[event, lag] * kernels[kernel, lag]
            alone[lag] /= gain[event, lag]
        own = scaled(grid, match)
        for lag in range(lags):
            own = plus_scaled(own, read(boost, kernel * lags + lag), -alone[lag])
        weights = times(to_likelihood(own), read(prior, event))
        weights = scaled(weights, 1 / total(weights))
        write(posterior, event, weights)

        pull, moments = match, times(weights, grid)
        for lag in range(lags):
            factors[lag] = total(times(weights, read(boost, kernel * lags + lag)))
            slope[event, lag] = total(times(moments, read(boost, kernel * lags + lag)))
        for lag in range(lags):
            pull -= alone[lag] * factors[lag] * kernels[kernel, lag]
            slope[event, lag] /= factors[lag]
            factors[lag] /= gain[event, lag]
        for step in range(cuts[event, -1] - start):
            expected[np.uintp(start + step)] *= factors[np.uintp(lag_of[step])]
            lag_of[step] = 0
        write(
            cavity,
            event,
            to_likelihood(plus_scaled(scaled(own, sharpness[event]), grid, (1 - sharpness[event]) * pull)),
        )
    return posterior, cavity, slope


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
    kernels: np.ndarray,
    prior: np.ndarray,
    weights: np.ndarray,
    residuals: np.ndarray,
    means: np.ndarray,
    passes: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the posteriors and their variances. The weighted `residuals` and the `means` are updated in place."""
    lags, longest = kernels.shape[1], (cuts[:, -1] - cuts[:, 0]).max()
    posterior, variances, cell_weights = np.empty_like(prior), np.empty(len(cuts)), sum_cells(cuts, weights)
    cells, lag_of, shifted = np.empty(lags), np.zeros(longest, np.intp), np.empty(POINTS, np.float32)
    exponents, centres, kept, weight = np.empty(POINTS), np.empty(POINTS), np.empty(POINTS), np.empty(POINTS)
    for _ in range(passes):
        for event in range(len(cuts)):
            kernel, start, linear, curvature = kernel_of[event], cuts[event, 0], 0.0, 0.0
            _own_cells(cuts, event, residuals, lag_of, cells)
            for lag in range(lags):
                linear += cells[lag] * kernels[kernel, lag]
                curvature += cell_weights[event, lag] * kernels[kernel, lag] ** 2
            linear += curvature * means[event]
            for point in range(len(kept)):
                exponents[point], centres[point], kept[point] = normal_point(
                    GRID[point], SPREADS[point], linear, curvature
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
                residuals[start + step] -= weights[start + step] * kernels[kernel, lag_of[step]] * change
                lag_of[step] = 0
    return posterior, variances


@compiled
def kernel_information(
    cuts: np.ndarray, kernel_of: np.ndarray, block_cuts: np.ndarray, slope: np.ndarray, weights: np.ndarray, values: int
) -> tuple[np.ndarray, np.ndarray]:
    """The information on all kernel values, and what blocks share of it.

    Each pair of values is entered once: add the information's transpose to it.
    """
    events, lags = slope.shape
    information, shared = np.zeros((values, values)), np.zeros((len(block_cuts) - 1, values))
    before = running_sum(weights)
    at_cuts = np.empty(cuts.shape)
    for event in range(events):
        for lag in range(lags + 1):
            at_cuts[event, lag] = before[np.uintp(cuts[event, lag])]

    first_block, one = 0, np.uintp(1)  # unsigned indices need no check for negative ones
    for event in range(events):
        offset, own = kernel_of[event] * lags, at_cuts[event]
        for lag in range(lags):
            information[offset + lag, offset + lag] += (own[lag + 1] - own[lag]) * slope[event, lag] ** 2 / 2

        while block_cuts[first_block + 1] <= cuts[event, 0]:
            first_block += 1
        for block in range(first_block, len(shared)):
            if block_cuts[block] >= cuts[event, lags]:
                break
            start, stop = before[block_cuts[block]], before[block_cuts[block + 1]]
            for lag in range(lags):
                overlap = max(min(own[lag + 1], stop) - max(own[lag], start), 0.0)
                shared[block, offset + lag] += overlap * slope[event, lag]

        # A later event's cell meets two of this one's, a fixed number of lags on.
        ahead = 0
        for later in range(event + 1, events):
            if cuts[later, 0] >= cuts[event, lags]:
                break
            while cuts[event, ahead + 1] <= cuts[later, 0]:
                ahead += 1
            other_offset = kernel_of[later] * lags
            for shift in range(ahead, ahead + 2):
                for met in range(lags - shift):
                    mine = np.uintp(met + shift)
                    overlap = max(
                        min(at_cuts[event, mine + one], at_cuts[later, met + 1])
                        - max(at_cuts[event, mine], at_cuts[later, met]),
                        0.0,
                    )
                    information[np.uintp(offset) + mine, np.uintp(other_offset + met)] += (
                        overlap * slope[event, mine] * slope[later, met]
                    )
    return information, shared
