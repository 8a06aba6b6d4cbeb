"""From each bin's probability of an event to a list of events."""

import numpy as np

from respona.spikes.loops import gibbs
from respona.spikes.loops.gibbs import SIZES
from respona.spikes.model.observations import LEVELS

MOST = 1.75  # bins that hold more events than this between them are listed apart
FAINTEST = 0.02  # a bin less likely than this starts no event


def list_events(tally: np.ndarray, starts: np.ndarray, reach: int, recall: float) -> tuple[np.ndarray, np.ndarray]:
    """The likeliest events, from (bins, sizes) probabilities and the bins' times.

    These are all that are more likely than not, and the next largest until the share `recall` of all amplitude is held.
    Returns their times, and (events, 4): the amplitude's mean, its interval, and the probability of the event.
    An event gathers the bins within `reach` of it, since its time is in doubt too.
    """
    by_bin = tally.sum(axis=1)
    around = np.convolve(by_bin, (0.5, 1, 0.5), "same")
    owner = gibbs.gather(by_bin, np.argsort(-around, kind="stable")[: (around > FAINTEST).sum()], reach, MOST)
    owned, sizes = np.flatnonzero(owner >= 0), np.zeros((owner.max() + 1, len(SIZES)))
    np.add.at(sizes, owner[owned], tally[owned])
    counts = sizes.sum(axis=1)
    times = starts[0] + np.bincount(owner[owned], (by_bin * (starts - starts[0]))[owned]) / counts
    means, largest = sizes @ SIZES, np.argsort(-sizes @ SIZES, kind="stable")
    needed = largest[: np.searchsorted(np.cumsum(means[largest]), recall * (tally @ SIZES).sum())]
    kept = np.union1d(needed, np.flatnonzero(counts > 0.5))
    kept = kept[np.argsort(times[kept])]
    sizes, counts, means = sizes[kept], counts[kept, None], means[kept]
    below = np.maximum(1 - counts, 0) + np.cumsum(np.pad(sizes, ((0, 0), (1, 0))), axis=1) / np.maximum(counts, 1)
    half_step = np.sqrt(SIZES[1] / SIZES[0])
    low, high = (np.r_[0, SIZES][(below < level).sum(axis=1)] * np.maximum(counts[:, 0], 1) for level in LEVELS)
    answered = np.minimum(sizes @ (means.sum() / max(len(means), 1) / 3 < SIZES), 1)
    return times[kept], np.column_stack([means, low / half_step, high * half_step, answered])
