"""Intervals, probabilities and tests against the truth, and against other libraries."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.diagnostic import lilliefors
from statsmodels.stats.multitest import multipletests

import respona
from benchmarks.arrays import Arrays
from respona.spikes import SpikeModel
from respona.spikes.results.verdicts import discoveries
from respona.spikes.stats import rescaling
from respona.spikes.stats.features import peak_of
from tests.spikes.helpers import STEP, bump, covered, draw, random_events


def test_single_events_are_calibrated():
    data = respona.spikes.simulate(units=9, trials=100, seed=11)
    result, real = Arrays(data.fit()), data.kernels.any(axis=1)
    true = data.amplitudes[real] * np.linalg.norm(data.kernels[real, 25::50], axis=1, keepdims=True)
    found, p = result.amplitude_values[real], result.p_response[real].ravel()
    assert 0.92 < covered(true, found) < 0.99
    assert np.polyfit(found[..., 0].ravel(), true.ravel(), 1)[0] == pytest.approx(1, abs=0.15)
    answered = (true > true.mean(axis=1, keepdims=True) / 3).ravel()
    assert max(abs((p - answered)[part].mean()) for part in np.array_split(np.argsort(p), 5)) < 0.12
    assert list(result.responsive) == list(real)


def test_dense_overlap_converges_and_covers():
    data = respona.spikes.simulate(units=4, trials=60, seed=1, event_rate=8, strength=0.6)
    result, true = Arrays(data.fit()), data.kernels.reshape(4, 20, -1).mean(axis=2)
    assert covered(true / np.linalg.norm(true, axis=1, keepdims=True), result.kernel_values[:, 0]) > 0.85


def test_p_values_are_not_small_for_bursty_or_drifting_units_that_do_not_respond():
    rng = np.random.default_rng(0)
    poisson = [draw(rng, 120, rate, log_drift=np.linspace(0, 1, 120_000)) for rate in rng.uniform(0.5, 15, 50)]
    bursty = [np.r_[times, times + rng.exponential(0.1, len(times)), times + 0.005] for times in poisson]
    result = Arrays(SpikeModel(bin=0.1).fit(poisson + bursty, random_events(rng, 150, 120)).result_)
    assert (result.p_values < 0.05).mean() < 0.1 and 0.25 < np.median(result.p_values) < 0.75
    assert not result.responsive.any()
    assert (result.ks_p[50:] < 0.001).all()


def test_each_kernel_is_tested_with_the_other_free():
    rng, cue = np.random.default_rng(1), np.arange(2, 598, 3.0)
    events = {"time": np.r_[cue, cue + rng.uniform(0, 0.3, len(cue))], "type": ["a"] * len(cue) + ["b"] * len(cue)}
    table = SpikeModel().fit([draw(rng, 600, 15, [(cue, bump(0.1))]) for _ in range(10)], events).responses_
    first, second = (table[table["kernel"] == name] for name in "ab")
    assert first["responsive"].all() and (second["p_value"] < 0.05).sum() <= 2
    assert first["peak"].median() == pytest.approx(1, abs=0.12)
    assert first["latency"].median() == pytest.approx(0.023, abs=0.02)
    assert first["duration"].median() == pytest.approx(0.245, abs=0.04)


def test_a_right_model_passes_time_rescaling_and_a_wrong_one_fails():
    rng, kernel = np.random.default_rng(2), (1.6 * bump(0.08))[25::50].repeat(50)
    events, spikes = random_events(rng, 300, 200), []
    for _ in range(40):
        amplitudes = (rng.random(300) > 0.4) * rng.gamma(8, 1 / 8, 300)
        spikes.append(draw(rng, 200, 8, [(events, amplitudes[:, None] * kernel)]).round(3))
    right = Arrays(SpikeModel().fit(spikes, events).result_).ks_p
    assert (right < 0.05).mean() <= 0.2 and 0.2 < np.median(right) < 0.7
    assert (Arrays(SpikeModel().fit(spikes[:10], random_events(rng, 300, 200)).result_).ks_p < 0.05).all()


def test_a_history_term_finds_the_refractory_period():
    rng = np.random.default_rng(3)
    spikes = [np.cumsum(0.008 + rng.exponential(1 / 30, 5000)) for _ in range(6)]
    events = random_events(rng, 200, 190)
    model = SpikeModel(history=0.032).fit(spikes, events)
    history = model.result_.history.groupby("stop")["value"].mean()
    assert (history[:0.008] < -4).all() and (history[0.016:].abs() < 0.1).all()
    assert np.median(model.units_["ks_p"]) > 0.1
    assert (SpikeModel().fit(spikes, events).units_["ks_p"] < 1e-6).all()


@pytest.mark.parametrize("count", [20, 300, 3000])
def test_the_ks_p_value_is_lilliefors(count):
    rng, compared = np.random.default_rng(count), 0
    for intervals in rng.gamma(1 + 1.5 / np.sqrt(count), size=(30, count)):
        if 0.005 < (theirs := lilliefors(intervals, "exp", "table")[1]) < 0.5:
            assert rescaling.ks_test(intervals)[0] == pytest.approx(theirs, rel=0.35)
            compared += 1
    assert compared > 10


@given(st.lists(st.floats(0, 0.2), min_size=1, max_size=30))
def test_discoveries_are_benjamini_and_hochbergs(p):
    found, adjusted = multipletests(p, method="fdr_bh")[:2]
    clear = np.abs(adjusted - 0.05) > 1e-9
    np.testing.assert_array_equal(discoveries(np.r_[p, np.nan])[:-1][clear], found[clear])


def test_the_features_of_a_triangle():
    lags = (np.arange(100) + 0.5) * STEP * 10
    triangle = -np.interp(lags, [0.105, 0.305, 0.705], [0, 2, 0])
    np.testing.assert_allclose(peak_of(lags, triangle, 0.01), [0.205, 0.305, -2, 0.3])
