"""The passes over every event, compiled.

`expected` holds each segment's expected count. `gain[event, lag]` is the factor by which an event
multiplies it: the mean of exp(amplitude * kernel) under the event's posterior.
"""

import numpy as np

from respona.compiled import compiled


@compiled
def apply_gains(cuts: np.ndarray, gain: np.ndarray, expected: np.ndarray) -> None:
    for event in range(len(cuts)):
        _scale_cells(cuts[event], gain[event], expected)


@compiled
def _scale_cells(cuts: np.ndarray, factors: np.ndarray, expected: np.ndarray) -> None:
    lag = 0
    for segment in range(cuts[0], cuts[-1]):
        lag += segment == cuts[lag + 1]  # no cell is empty, so one step is enough, and it needs no branch
        expected[segment] *= factors[lag]


@compiled
def update_amplitudes(
    cuts: np.ndarray,
    kernel_of: np.ndarray,
    counts: np.ndarray,
    kernels: np.ndarray,
    grid: np.ndarray,
    boost: np.ndarray,
    log_prior: np.ndarray,
    expected: np.ndarray,
    gain: np.ndarray,
    slope: np.ndarray,
    posterior: np.ndarray,
) -> None:
    """Give each event in turn its best posterior over the amplitude `grid`, given the others'.

    `boost` is exp(grid * kernels), as (kernels, lags, grid). The last four arrays are updated in place;
    `slope` is the derivative of log gain by the kernel's value.
    """
    lags, points = kernels.shape[1], len(grid)
    running, factors, weight = np.empty(lags), np.empty(lags), np.empty(points)
    for event in range(len(cuts)):
        kernel, edges = kernel_of[event], cuts[event]
        lag, so_far = 0, 0.0
        for segment in range(edges[0], edges[-1]):
            entered = segment == edges[lag + 1]
            lag += entered
            so_far = so_far * (not entered) + expected[segment]
            running[lag] = so_far

        match = 0.0
        for lag in range(lags):
            match += counts[event, lag] * kernels[kernel, lag]
        for point in range(points):
            weight[point] = log_prior[kernel, point] + match * grid[point]
        for lag in range(lags):
            without_event = running[lag] / gain[event, lag]
            for point in range(points):
                weight[point] -= without_event * boost[kernel, lag, point]

        highest, total = weight[0], 0.0
        for point in range(points):
            highest = max(highest, weight[point])
        for point in range(points):
            weight[point] = np.exp(max(weight[point] - highest, -200.0))
            total += weight[point]
        for point in range(points):
            weight[point] /= total
            posterior[event, point] = weight[point]

        for lag in range(lags):
            mean, moment = 0.0, 0.0
            for point in range(points):
                share = weight[point] * boost[kernel, lag, point]
                mean += share
                moment += share * grid[point]
            factors[lag] = mean / gain[event, lag]
            gain[event, lag], slope[event, lag] = mean, moment / mean
        _scale_cells(edges, factors, expected)


@compiled
def score_and_information(
    cuts: np.ndarray,
    kernel_of: np.ndarray,
    block_cuts: np.ndarray,
    counts: np.ndarray,
    amplitudes: np.ndarray,
    slope: np.ndarray,
    expected: np.ndarray,
    values: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The log likelihood's gradient by all kernel values, their information, and what blocks share of it.

    Each pair of values is entered once: add the information's transpose to it.
    """
    events, lags = counts.shape
    score, information = np.zeros(values), np.zeros((values, values))
    shared = np.zeros((len(block_cuts) - 1, values))
    before = np.zeros(len(expected) + 1)
    for segment in range(len(expected)):
        before[segment + 1] = before[segment] + expected[segment]
    at_cuts = np.empty(cuts.shape)
    for event in range(events):
        for lag in range(lags + 1):
            at_cuts[event, lag] = before[cuts[event, lag]]

    first_block = 0
    for event in range(events):
        offset, own = kernel_of[event] * lags, at_cuts[event]
        for lag in range(lags):
            pull = (own[lag + 1] - own[lag]) * slope[event, lag]
            score[offset + lag] += counts[event, lag] * amplitudes[event] - pull
            information[offset + lag, offset + lag] += pull * slope[event, lag] / 2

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
            other_offset, other = kernel_of[later] * lags, at_cuts[later]
            for shift in range(ahead, ahead + 2):
                for lag in range(shift, lags):
                    met = lag - shift
                    overlap = max(min(own[lag + 1], other[met + 1]) - max(own[lag], other[met]), 0.0)
                    information[offset + lag, other_offset + met] += overlap * slope[event, lag] * slope[later, met]
    return score, information, shared
