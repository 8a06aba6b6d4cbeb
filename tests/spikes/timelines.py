"""Small random timelines, with the dense arrays that slow and obvious twins of the compiled loops work on."""

import numpy as np
from hypothesis import strategies as st

from respona.spikes.design.timeline import Timeline

BIN, LAGS, KERNELS = 0.05, 4, 2
BLOCKS = np.array([[0.0, 0.33], [0.33, 0.7], [0.8, 1.2]])
SEEDS = st.integers(0, 2**16)


def example(seed, lags=LAGS):
    """Events on a coarse grid, so that some coincide and some share edges. `cover` is (events, lags, segments)."""
    rng = np.random.default_rng(seed)
    times = np.sort(rng.integers(-4, 48, rng.integers(1, 12))) * 0.025
    timeline = Timeline.build(times, rng.integers(0, KERNELS, len(times)), np.arange(lags + 1) * BIN, BLOCKS)
    middles = (timeline.edges[1:] + timeline.edges[:-1]) / 2e6
    cover = np.floor((middles - times[:, None, None]) / BIN) == np.arange(lags)[:, None]
    return rng, times, timeline, middles, cover


def slopes(rng, times):
    return rng.uniform(0.1, 2, (len(times), LAGS)).astype(np.float32)


def kernel_columns(timeline, slope, cover):
    """(segments, kernels * lags)."""
    return np.einsum("ek,el,els->skl", np.eye(KERNELS)[timeline.kernel_of], slope, cover).reshape(cover.shape[-1], -1)
