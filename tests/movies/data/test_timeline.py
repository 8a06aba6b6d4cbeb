import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from respona import UserError
from respona.movies.data.spike_counts import count_spikes, sample_traces
from respona.movies.data.timeline import BLANK, Timeline


@given(st.lists(st.sampled_from([1, 1, 1, 2, 4, 5, 90]), max_size=30), st.integers(1, 9), st.integers(0, 99))
def test_each_row_follows_what_was_on_the_screen_and_nothing_from_before_a_gap(steps, memory, seed):
    steps, rng = [1] * 31 + steps, np.random.default_rng(seed)
    timeline = Timeline.of(len(steps) + 1, frame_times=np.r_[0, np.cumsum(steps)] / 60)
    pasts, shown = [], []
    for frame, step in enumerate([*steps, 1]):
        pasts.append(([BLANK] * memory + [*shown, frame])[-memory:])
        shown = [] if step > 4 else shown + [frame] * step
    rows = np.flatnonzero(rng.random(len(pasts)) < 0.5)
    for some in timeline.parts(rows, memory, 10):
        frames, places = timeline.context(rows[some], memory)
        assert len(frames) < 10 + memory
        assert [frames[at + 1 - memory : at + 1].tolist() for at in places] == [pasts[row] for row in rows[some]]


def test_jitter_is_no_dropped_frame_and_a_last_pulse_is_no_frame():
    times = 100 + np.arange(1001) / 59.94 + np.random.default_rng(0).uniform(-0.002, 0.002, 1001)
    timeline = Timeline.of(1000, frame_times=times)
    assert timeline.rate == pytest.approx(59.94, rel=1e-3) and timeline.ticks.tolist() == list(range(1000))


@pytest.mark.parametrize(
    ("timing", "cause"),
    [
        ({}, "no times"),
        ({"frame_rate": 0.033}, "frames a second"),
        ({"frame_times": np.arange(100) * 33.3}, "milliseconds"),
        ({"frame_times": np.arange(90) / 30}, "100 frames and 90"),
        ({"frame_times": np.r_[0:50, 0:50] / 30}, "frame 50"),
        ({"frame_times": np.arange(100) / 30, "frame_rate": 60}, "30 Hz"),
        ({"frame_times": np.random.default_rng(0).exponential(0.03, 100).cumsum()}, "no steady rate"),
    ],
)
def test_bad_times_are_named(timing, cause):
    with pytest.raises(UserError, match=cause):
        Timeline.of(100, **timing)


def test_spikes_are_counted_in_each_frames_first_period_and_unrecorded_time_is_missing():
    rng, times = np.random.default_rng(0), np.delete(np.arange(1000), [100, 101]) / 10
    spikes = {unit: np.r_[rng.uniform(0, 30, 900), rng.uniform(50, 90, 1200)] for unit in "abc"}
    counts = count_spikes(spikes, Timeline.of(998, frame_times=times), {"c": np.array([[10.0, 20.0]])})
    expected = np.delete(np.histogram(spikes["a"], np.arange(1001) / 10)[0], [100, 101])
    recorded = (times < 29.8) | ((times > 50.2) & (times < 89.8))
    assert counts[recorded, 0].tolist() == expected[recorded].tolist()
    assert np.isnan(counts[((times > 30.1) & (times < 49.8)) | (times > 91.1)]).all()
    assert times[~np.isnan(counts[:, 2])][[0, -1]].tolist() == [10.2, 19.9]
    with pytest.raises(UserError, match="different clocks"):
        count_spikes(spikes, Timeline.of(998, frame_times=times + 500), {})


@pytest.mark.parametrize("rate", [4, 100])
def test_traces_are_averaged_over_each_frame(rate):
    times = np.r_[0 : 20 * rate, 25 * rate : 50 * rate] / rate
    (means,) = sample_traces([2 * times], times, Timeline.of(490, frame_rate=10)).T
    middles = np.arange(490) / 10 + 0.05
    assert np.isnan(means[(middles > 20) & (middles < 25)]).all()
    assert means[middles < 19.7] == pytest.approx(2 * middles[middles < 19.7], abs=1e-4)
