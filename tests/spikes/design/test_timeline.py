import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from respona.spikes.design.timeline import Sums, Timeline
from respona.spikes.loops import pairs
from tests.spikes.timelines import BLOCKS, KERNELS, LAGS, SEEDS, example, kernel_columns, slopes


@given(SEEDS)
def test_cells_count_the_observed_spikes_at_each_lag(seed):
    rng, times, timeline, _, _ = example(seed)
    spikes = rng.integers(-20, 300, 200) * 0.005  # many lie on edges
    observed = np.array([any(start <= round(time, 6) < stop for start, stop in BLOCKS) for time in spikes])
    lags = np.rint((spikes[observed] - times[:, None]) / 0.005) // 10
    by_hand = (lags[:, :, None] == np.arange(LAGS)).sum(axis=1)
    np.testing.assert_array_equal(timeline.sum_cells(timeline.count(spikes[observed])), by_hand)
    np.testing.assert_allclose(timeline.sum_blocks(timeline.exposure), np.diff(BLOCKS)[:, 0])


@given(st.sampled_from([15, 30, 60, 29.97]), SEEDS)
def test_each_frame_after_an_event_falls_in_its_own_bin(rate, seed):
    frames = np.arange(3000) / rate
    events = np.sort(np.random.default_rng(seed).choice(frames[:-20], 30))
    timeline = Timeline.build(events, np.zeros(30, int), np.arange(21) / rate, np.array([[0.0, 300]]))
    np.testing.assert_array_equal(timeline.sum_cells(timeline.count(frames)), 1)


@given(st.sampled_from([1 / 6000, 1 / 30, 1 / 29.97, 0.05]), st.sampled_from([0, -0.1]))
def test_edges_do_not_drift_from_their_labels(bin, start):
    edges = start + bin * np.arange(601)
    timeline = Timeline.build(np.ones(1), np.zeros(1, int), edges, np.array([[0.0, 60]]))
    np.testing.assert_allclose(timeline.edges[timeline.cuts[0]] / 1e6 - 1, edges, atol=1e-6)


@given(SEEDS)
def test_the_information_is_that_of_the_design_matrix(seed):
    rng, times, timeline, middles, cover = example(seed)
    slope, weights = slopes(rng, times), 30 * timeline.exposure * rng.random(len(middles))
    design, blocks = kernel_columns(timeline, slope, cover), (BLOCKS[:, :1] < middles) & (middles < BLOCKS[:, 1:])
    sums = Sums(timeline, weights)
    information = pairs.kernel_information(
        sums.at_cuts, timeline.reach, timeline.aheads, timeline.kernel_of, slope, KERNELS
    )
    np.testing.assert_allclose(information, (design.T * weights) @ design, atol=1e-9)
    np.testing.assert_allclose(sums.by_value(slope, KERNELS), (blocks * weights) @ design, atol=1e-9)
    np.testing.assert_allclose(sums.by_block, blocks @ weights, atol=1e-9)
    np.testing.assert_allclose(timeline.spread_cells(slope), np.einsum("el,els->s", slope, cover), atol=1e-5)
    whole_events = sums.by_value(timeline.in_each_cell(slope[:, 0]), KERNELS)
    np.testing.assert_allclose(sums.by_value(slope[:, 0], KERNELS), whole_events, atol=1e-9)
