import joblib
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from benchmarks.arrays import Arrays
from respona.spikes import SpikeModel
from tests.spikes.helpers import STEP, bump, change, cosine, draw, random_events


def test_kernels_and_amplitudes_are_recovered(recording, spike_run):
    result = Arrays(spike_run[1])
    truth = recording.kernels.reshape(5, 20, -1).mean(axis=2)
    for unit in range(4):
        assert cosine(result.kernel_values[unit, 0, :, 0], truth[unit]) > 0.97
        assert np.corrcoef(result.amplitude_values[unit, :, 0], recording.amplitudes[unit])[0, 1] > 0.2
        assert result.bits_per_spike[unit] > 0.01
    np.testing.assert_allclose(np.linalg.norm(result.kernel_values[..., 0], axis=-1), 1)
    _, low, high = result.kernel_values[:4, 0].transpose(2, 0, 1)
    shapes = truth[:4] / np.linalg.norm(truth[:4], axis=1, keepdims=True)
    assert ((low < shapes) & (shapes < high)).mean() > 0.85 and (high - low).mean() < 0.15


def test_with_equal_amplitudes_and_much_data_it_agrees_with_a_poisson_glm():
    rng, kernel = np.random.default_rng(0), np.array([0.2, 0.9, 0.4, -0.3, -0.5])
    bins = np.sort(rng.choice(np.arange(20, 5980), 1500, replace=False))
    spikes = draw(rng, 600, 40, [(bins / 10, kernel.repeat(100))])
    design = np.column_stack([np.ones(6000), *(np.isin(np.arange(6000), bins + lag) for lag in range(5))])
    glm = sm.GLM(np.histogram(spikes, np.arange(6001) / 10)[0], design, sm.families.Poisson()).fit()
    result = Arrays(SpikeModel(bin=0.1, window=(0, 0.5)).fit(spikes, bins / 10, [[0, 600]]).result_)
    np.testing.assert_allclose(change(result), glm.params[1:], atol=0.02)
    assert result.units["baseline_hz"][0] == pytest.approx(np.exp(glm.params[0]) / 0.1, rel=0.02)
    widths = np.diff(result.kernel_values[0, 0, :, 1:])[:, 0] * np.linalg.norm(change(result))
    across = np.eye(5) - np.outer(kernel, kernel) / (kernel @ kernel)  # a kernel of unit norm has no doubt of its size
    np.testing.assert_allclose(widths, 3.92 * np.sqrt(np.diag(across @ glm.cov_params()[1:, 1:] @ across)), rtol=0.15)


def test_a_peak_one_bin_wide_stays_so_though_events_fall_anywhere():
    rng, kernel = np.random.default_rng(1), np.zeros(20)
    kernel[7] = 2
    events = random_events(rng, 600, 300)
    found = change(SpikeModel().fit(draw(rng, 300, 8, [(events, kernel.repeat(50))]), events).result_)
    np.testing.assert_allclose(found, kernel, atol=0.15)


def test_overlapping_types_are_told_apart():
    rng, lags = np.random.default_rng(2), np.arange(1000) * STEP
    cue, up, down = np.arange(2, 798, 3.0), np.sin(np.pi * lags) * 0.8, -np.exp(-lags / 0.2)
    reward = (cue + rng.uniform(0.1, 0.5, len(cue))).round(3)
    events = pd.DataFrame({"time": np.r_[reward, cue], "Type": ["reward"] * len(cue) + ["cue"] * len(cue)})
    model = SpikeModel().fit(draw(rng, 800, 20, [(cue, up), (reward, down)]), events)
    assert model.result_.kernel_names == ["cue", "reward"]
    for index, truth in enumerate((up, down)):
        assert cosine(change(model.result_, kernel=index), truth[25::50]) > 0.96
    np.testing.assert_array_equal(model.amplitudes_[["time", "kernel"]], events)


def test_a_drifting_baseline_does_not_pass_for_a_response():
    rng = np.random.default_rng(3)
    events = np.r_[random_events(rng, 60, 300), 300 + random_events(rng, 900, 300)]  # denser as the rate rises
    result = Arrays(SpikeModel().fit(draw(rng, 600, 5, log_drift=np.linspace(0, 1.5, 600_000)), events).result_)
    assert np.abs(change(result)).max() < 0.06
    assert np.exp(result.locate()[1].block_levels[[0, -1]]) == pytest.approx([5, 22], rel=0.25)


def test_odd_units_get_a_status_and_change_no_other(recording, spike_run, monkeypatch):
    rng, events = np.random.default_rng(4), recording.events["time"].to_numpy()
    spikes = {
        "silent": [],
        "between trials": np.arange(50) * 10 + 9.0,
        "rare": [3.0, 4.0],
        "fast": draw(rng, 800, 200, [(events, 0.3 * recording.kernels[0])]),
        "one burst": 101 + np.arange(40) * STEP,
        "clockwork": events + 0.01,
        "usual": recording.spikes.query("unit == 1")["time"],
    }
    monkeypatch.setattr(joblib, "cpu_count", lambda: 3)
    model = SpikeModel().fit(spikes, events, recording.trials)
    assert list(model.units_["status"]) == ["silent", "silent", "too few spikes", "ok", "ok", "ok", "ok"]
    assert np.isfinite(model.kernels_[["value", "low", "high"]]).all(axis=None)
    assert model.units_["baseline_hz"][3] == pytest.approx(200, rel=0.03)
    assert change(model.result_, 5).argmax() == 0
    np.testing.assert_array_equal(Arrays(model.result_).kernel_values[-1], Arrays(spike_run[1]).kernel_values[1])
    np.testing.assert_array_equal(Arrays(model.result_).amplitude_values[-1], Arrays(spike_run[1]).amplitude_values[1])
    assert {"what": "units", "reason": "too few spikes", "count": 1, "which": ["rare"]} in model.result_.dropped


def test_unresponsive_units_gain_nothing():
    rng = np.random.default_rng(5)
    poisson = [draw(rng, 200, rate) for rate in rng.uniform(1, 20, 12)]
    bursty = [np.r_[times, times + 0.004, times + 0.009] for times in poisson]
    bits = Arrays(SpikeModel().fit(poisson + bursty, random_events(rng, 300, 200)).result_).bits_per_spike
    assert -0.003 < bits.mean() < 0.0003 and bits.max() < 0.01


def test_bits_per_spike_are_close_to_those_of_the_true_rate():
    rng, events = np.random.default_rng(6), np.arange(2, 998, 2.0)
    kernel = np.r_[np.full(200, np.log(4)), np.zeros(800)]
    bits = Arrays(SpikeModel().fit(draw(rng, 1000, 10, [(events, kernel)]), events).result_).bits_per_spike[0]
    mean = 0.1 * 4 + 0.9
    assert bits == pytest.approx((0.4 * np.log2(4 / mean) + 0.9 * np.log2(1 / mean)) / mean, rel=0.08)


def test_rare_events_that_fill_their_slots_predict_only_their_share():
    rng, events, slot = np.random.default_rng(0), np.arange(2, 798, 2.0), 0.02
    chances = np.full(40_000, 0.1)
    for event in events[::5]:
        chances[round(event / slot) + 5 :][:10] = 0.999
    spikes = (np.flatnonzero(rng.random(len(chances)) < chances) + 0.5) * slot
    model = SpikeModel(noise="binomial", slot=slot, bin=0.1).fit(spikes, events)
    assert model.predict([0.0], times=[0.15])["rate"][0] * slot == pytest.approx(0.8 * 0.1 + 0.2, abs=0.05)
    assert Arrays(model.result_).bits_per_spike[0] > 0.05


@pytest.mark.parametrize(("events", "trials"), [([5.0], None), ([5.0, 5.3], [[4, 7]])])
def test_the_least_data_gives_wide_intervals(events, trials):
    kernels = SpikeModel().fit(np.random.default_rng(7).uniform(0, 10, 100), events, trials).kernels_
    assert ((kernels["low"] < 0) & (kernels["high"] > 0)).all()


def test_a_clock_that_starts_late_changes_nothing(recording, spike_run):
    late = 1.7e9
    spikes = recording.spikes.query("unit == 0")["time"] + late
    result = Arrays(SpikeModel().fit(spikes, recording.events + late, recording.trials + late).result_)
    np.testing.assert_allclose(result.kernel_values[0], Arrays(spike_run[1]).kernel_values[0], atol=1e-6)


def test_whisker_kernels_follow_the_log_psth(shared):
    spikes, events, trials = (
        pd.read_csv(shared / "data/whisker-thalamus" / name) for name in ("spikes.csv.gz", "events.csv", "trials.csv")
    )
    kernels = SpikeModel(bin=0.005, window=(0, 0.125)).fit(spikes, events, trials).kernels_
    for unit, kernel in kernels.groupby("unit"):
        lags = np.subtract.outer(spikes["time"][spikes["unit"] == unit].to_numpy(), events["time"].to_numpy())
        psth = np.histogram(lags, np.arange(26) * 0.005)[0]
        assert kernel["lag"][kernel["value"].idxmax()] == 0.0125
        assert np.corrcoef(np.log(psth + 0.5), kernel["value"])[0, 1] > 0.9


def test_evenly_spaced_events_give_the_response_and_not_its_echo():
    rng, events, lags = np.random.default_rng(8), np.arange(2, 597, 0.5), np.arange(1000) * STEP
    kernel, amplitudes = lags / 0.08 * np.exp(1 - lags / 0.08), rng.gamma(2, 0.4, (len(events), 1))
    result = Arrays(SpikeModel().fit(draw(rng, 600, 10, [(events, amplitudes * kernel)]), events).result_)
    assert cosine(change(result), kernel[25::50]) > 0.98


def test_strong_overlapping_responses_keep_their_size_and_predict():
    rng, lags = np.random.default_rng(9), np.arange(1000) * STEP
    events, kernel = random_events(rng, 1000, 600), 2 * lags / 0.06 * np.exp(1 - lags / 0.06)
    amplitudes = (rng.random(1000) > 0.3) * rng.uniform(0.6, 1.4, 1000)
    result = Arrays(SpikeModel().fit(draw(rng, 600, 3, [(events, amplitudes[:, None] * kernel)]), events).result_)
    np.testing.assert_allclose(change(result), amplitudes.mean() * kernel.reshape(20, 50).mean(axis=1), atol=0.2)
    assert result.bits_per_spike[0] > 0.5


def test_single_events_of_a_quiet_unit_with_a_huge_response_are_recovered():
    rng, kernel = np.random.default_rng(3), 3 * bump(0.08)
    events = random_events(rng, 300, 600)
    amplitudes = (rng.random((12, 300)) > 0.3) * rng.uniform(0.6, 1.4, (12, 300))
    result = (
        SpikeModel().fit([draw(rng, 600, 1, [(events, own[:, None] * kernel)]) for own in amplitudes], events).result_
    )
    found = result.amplitude_matrix()[0].to_numpy().T / np.linalg.norm(kernel[25::50])
    np.testing.assert_allclose(found.mean(axis=1), amplitudes.mean(axis=1), rtol=0.2)
    correlations = np.diag(np.corrcoef(found, amplitudes), 12)
    assert np.median(correlations) > 0.72 and correlations.min() > 0.5


@pytest.mark.parametrize("seed", range(3))
def test_an_unresponsive_unit_that_drifts_in_late_gains_nothing(seed):
    rng = np.random.default_rng(seed)
    spikes = [rng.uniform(start, 600, 1200) for start in (0, 450, 540)]
    bits = Arrays(SpikeModel(seed=seed).fit(spikes, random_events(rng, 200, 600)).result_).bits_per_spike
    assert np.abs(bits).max() < 0.01
