"""When each unit was there. One that drifts off the electrode is not silent after that, but unobserved."""

from collections.abc import Callable

import numpy as np

QUIET = 0.03  # a block with this share of the unit's usual rate holds only stray spikes
FEWEST_BLOCKS, FEWEST_DUE = 3, 50
UNUSUAL = 4  # times the longest silence while the unit was there


def present_blocks(counts: np.ndarray, seconds: np.ndarray, is_familiar: Callable[[slice, slice], bool]) -> np.ndarray:
    """Whether the unit was there in each block, from its spikes in each and their seconds.

    Only a silence at the start or the end can be an absence, and only in a unit that otherwise keeps firing. A place
    cell is silent in a new place, so `is_familiar` says whether the first blocks are like the second in all else.
    """
    present, rates = np.ones(len(counts), bool), counts / np.maximum(seconds, 1e-9)
    if not counts.any():
        return present
    order = np.argsort(rates)
    usual = rates[order][np.searchsorted(np.cumsum(counts[order]), counts.sum() / 2)]  # that of the median spike
    loud = np.flatnonzero((rates > QUIET * usual) & (counts > 1))
    if len(loud) < 2 * FEWEST_BLOCKS:
        return present
    # A stray spike or two does not end a silence.
    firing = np.flatnonzero(counts[loud[0] : loud[-1] + 1] > 0)
    needed = max(FEWEST_BLOCKS, UNUSUAL * (np.diff(firing).max() - 1))
    lower = np.quantile(rates[loud[0] : loud[-1] + 1], 0.25)
    # The block in which it came or went is only partly its own.
    for silent, absent in (
        (slice(0, loud[0]), slice(0, loud[0] + 1)),
        (slice(loud[-1] + 1, None), slice(loud[-1], None)),
    ):
        expected_count = lower * seconds[silent].sum()
        is_long = (
            len(seconds[silent]) >= needed
            and expected_count >= FEWEST_DUE
            and counts[silent].sum() <= 2 * QUIET * expected_count
        )
        if is_long and is_familiar(silent, slice(loud[0], loud[-1] + 1)):
            present[absent] = False
    return present
