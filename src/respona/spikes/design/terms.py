"""The breathing and spike-history terms of a unit's background. Each needs further cuts in the timeline."""

import numpy as np

from respona.spikes.data import breathing
from respona.spikes.data.clock import ticks
from respona.spikes.design.timeline import Timeline
from respona.spikes.model.background import Terms

BREATH_HARMONICS, BREATH_PARTS = 4, 16
FIRST_HISTORY_BIN = 0.002  # seconds; each later one is twice as long
HISTORY_DEVIATION = 3.0  # under the prior, in log rate


def with_breathing(timeline: Timeline, cycles: np.ndarray) -> Timeline:
    parts = np.arange((len(cycles) - 1) * BREATH_PARTS + 1) / BREATH_PARTS
    return timeline.refined(ticks(np.interp(parts, np.arange(len(cycles)), cycles)))


def history_edges(seconds: float) -> np.ndarray:
    doublings = max(0, round(np.log2(max(seconds, 1e-9) / FIRST_HISTORY_BIN)))
    return np.r_[0, FIRST_HISTORY_BIN * 2.0 ** np.arange(doublings), seconds][: None if seconds else 1]


def with_history(timeline: Timeline, spikes: np.ndarray, seconds: float) -> Timeline:
    return timeline.refined(_history_ticks(spikes, seconds).ravel())


def _history_ticks(spikes: np.ndarray, seconds: float) -> np.ndarray:
    """(edges, spikes). They start one tick late, since a spike must not explain itself."""
    return ticks(history_edges(seconds))[:, None] + ticks(spikes) + 1


def terms_on(timeline: Timeline, cycles: np.ndarray | None, spikes: np.ndarray, history: float) -> Terms:
    """The breath's harmonics come first, then the count of spikes in each bin of the past."""
    parts = [Terms.none(timeline)]
    if cycles is not None:
        columns = breathing.harmonics(breathing.phase_at(timeline.middles, cycles), BREATH_HARMONICS)
        parts.append(Terms(columns, np.arange(1.0, BREATH_HARMONICS + 1).repeat(2) ** 4))
    if history:
        passed = [np.searchsorted(edge, timeline.edges[:-1], side="right") for edge in _history_ticks(spikes, history)]
        parts.append(Terms(-np.diff(passed, axis=0).T, np.full(len(passed) - 1, HISTORY_DEVIATION**-2)))
    return Terms(
        np.asfortranarray(np.hstack([part.columns for part in parts]), float),
        np.concatenate([part.precisions for part in parts]),
    )
