"""The passes along a timeline's segments and cells, compiled.

Indices are cast to unsigned, which spares the check for negative ones.
"""

import numpy as np

from respona.compute.compiled import compiled


@compiled
def apply_gains(cuts: np.ndarray, gain: np.ndarray, block_cuts: np.ndarray, base: np.ndarray) -> np.ndarray:
    """Each block's `base` times the `gain` of every cell, in each segment.

    It goes by the steps at the cells' edges, so that overlap costs nothing, and along the time, to stay in the cache.
    """
    lags, segments = cuts.shape[1] - 1, block_cuts[-1]
    steps, ratios, cleared, done, block, factor = np.empty(segments + 1), np.empty(lags + 1), 0, 0, 0, 1.0
    for event in range(len(cuts) + 1):
        start, stop = (cuts[event, 0], cuts[event, lags]) if event < len(cuts) else (segments, segments)
        for step in range(stop + 1 - cleared):
            steps[np.uintp(cleared + step)] = 1.0
        cleared = stop + 1
        while done < start:
            block += done == block_cuts[block + 1]
            level, end = base[block], min(start, block_cuts[block + 1])
            for step in range(end - done):
                factor *= steps[np.uintp(done + step)]
                steps[np.uintp(done + step)] = factor * level
            done = end
        if event < len(cuts):
            ratios[0], ratios[lags] = gain[event, 0], 1 / np.float64(gain[event, lags - 1])
            for lag in range(lags - 1):
                ratios[lag + 1] = np.float64(gain[event, lag + 1]) / gain[event, lag]
            for edge in range(lags + 1):
                steps[np.uintp(cuts[event, edge])] *= ratios[edge]
    return steps[:-1]


@compiled
def spread_steps(cuts: np.ndarray, by_edge: np.ndarray, segments: int) -> np.ndarray:
    """The level in each segment, from its steps at the cells' edges."""
    steps, level = np.zeros(segments + 1), 0.0
    for event in range(len(cuts)):
        for edge in range(cuts.shape[1]):
            steps[np.uintp(cuts[event, edge])] += by_edge[event, edge]
    for segment in range(segments):
        level += steps[segment]
        steps[segment] = level
    return steps[:-1]


@compiled
def running_sum(by_segment: np.ndarray) -> np.ndarray:
    """The sum before each edge."""
    before, so_far = np.empty(len(by_segment) + 1), 0.0
    for segment in range(len(by_segment)):
        before[segment] = so_far
        so_far += by_segment[segment]
    before[-1] = so_far
    return before


@compiled
def at_cuts(cuts: np.ndarray, by_edge: np.ndarray) -> np.ndarray:
    picked = np.empty(cuts.shape)
    for event in range(len(cuts)):
        for edge in range(cuts.shape[1]):
            picked[event, edge] = by_edge[np.uintp(cuts[event, edge])]
    return picked


@compiled
def sum_by_value(
    cuts: np.ndarray,
    kernel_of: np.ndarray,
    block_cuts: np.ndarray,
    at_cells: np.ndarray,
    at_blocks: np.ndarray,
    factors: np.ndarray,
    kernels: int,
) -> np.ndarray:
    """(blocks, kernels, lags) sums of the cells times their `factors`, from running sums at both kinds of edge."""
    lags, first, stride = cuts.shape[1] - 1, 0, factors.shape[1] > 1
    sums = np.zeros((len(block_cuts) - 1, kernels, lags))
    for event in range(len(cuts)):
        kernel = kernel_of[event]
        while block_cuts[first + 1] <= cuts[event, 0]:
            first += 1
        for block in range(first, len(sums)):
            if block_cuts[block] >= cuts[event, lags]:
                break
            start, stop = at_blocks[block], at_blocks[block + 1]
            if block_cuts[block] <= cuts[event, 0] and cuts[event, lags] <= block_cuts[block + 1]:
                factor = factors[event, 0]
                for lag in range(lags if stride else 0):
                    sums[block, kernel, lag] += (at_cells[event, lag + 1] - at_cells[event, lag]) * factors[event, lag]
                for lag in range(0 if stride else lags):
                    sums[block, kernel, lag] += (at_cells[event, lag + 1] - at_cells[event, lag]) * factor
                continue
            for lag in range(lags):
                if cuts[event, lag] < block_cuts[block + 1] and block_cuts[block] < cuts[event, lag + 1]:
                    low = start if cuts[event, lag] < block_cuts[block] else at_cells[event, lag]
                    high = stop if cuts[event, lag + 1] > block_cuts[block + 1] else at_cells[event, lag + 1]
                    sums[block, kernel, lag] += (high - low) * factors[event, lag * stride]
    return sums


@compiled
def sum_rows(rows: np.ndarray, group_of: np.ndarray, groups: int) -> np.ndarray:
    sums = np.zeros((groups, rows.shape[1]))
    for row in range(len(rows)):
        group = group_of[row]
        for column in range(rows.shape[1]):
            sums[group, column] += rows[row, column]
    return sums


@compiled
def sum_products(block_cuts: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    sums = np.zeros(len(block_cuts) - 1)
    for block in range(len(sums)):
        start, total = block_cuts[block], 0.0
        for step in range(block_cuts[block + 1] - start):
            total += first[np.uintp(start + step)] * second[np.uintp(start + step)]
        sums[block] = total
    return sums
