"""Defaults on units that do what real ones do: answer for longer than the window, drift, wander and get lost."""

import numpy as np
import pandas as pd
import pytest

import respona
from benchmarks.arrays import Arrays
from benchmarks.measure import tables
from benchmarks.tools import odor_session
from respona.spikes import SpikeModel
from respona.spikes.simulation.firing import slow_noise
from tests.spikes.helpers import STEP, bump, covered, draw, random_events

SPACED, LAGS = np.arange(2, 396, 4.0), np.arange(4000) * STEP


def test_a_response_after_the_window_is_no_suppression_and_its_window_is_named():
    rng = np.random.default_rng(0)
    result = SpikeModel().fit([draw(rng, 400, 8, [(SPACED, 1.5 * (LAGS // 1 == 1))]) for _ in range(8)], SPACED).result_
    np.testing.assert_allclose(result.units["baseline_hz"], 8, rtol=0.1)
    assert not result.units["responsive"].any() and "--window 0 2 would cover it" in result.summary


def test_a_sustained_response_and_a_slow_transient_keep_their_size():
    rng = np.random.default_rng(1)
    kernels = SpikeModel().fit([draw(rng, 400, 8, [(SPACED, 1.0 * (LAGS < 3))]) for _ in range(8)], SPACED).kernels_
    assert kernels["change"].mean() == pytest.approx(1, abs=0.1)
    impulses, decay = np.bincount(np.arange(40, 7900, 120), minlength=8000), np.exp(-np.arange(400) / 30)
    trace = np.convolve(impulses, decay)[:8000] + rng.normal(0, 0.3, 8000)
    model = SpikeModel(noise="gaussian", sample_rate=20).fit({"cell": trace}, np.flatnonzero(impulses) / 20 - 0.025)
    assert model.kernels_["change"].sum() == pytest.approx(decay[:20].sum(), rel=0.1)


def test_a_rate_that_falls_within_each_trial_is_no_response():
    rng, starts = np.random.default_rng(2), np.arange(0, 600, 6.0)
    spikes = [draw(rng, 600, 15, log_drift=-0.1 * (np.arange(600_000) * STEP % 6)) for _ in range(32)]
    units = SpikeModel().fit(spikes, starts + rng.uniform(0, 1, 100), np.c_[starts, starts + 5]).units_
    assert not units["responsive"].any() and (units["p_value"] < 0.05).mean() < 0.15


def test_a_rate_that_wanders_is_no_response_to_trains_of_events():
    rng = np.random.default_rng(3)
    events = (np.linspace(5, 280, 30)[:, None] + rng.uniform(0, 4, (30, 1)) + np.arange(8) * 0.2).ravel()
    spikes = [draw(rng, 300, 15, log_drift=0.5 * slow_noise(np.arange(300_000) * STEP, 2, rng)) for _ in range(64)]
    assert (SpikeModel(amplitudes="fixed").fit(spikes, events).units_["p_value"] < 0.05).mean() <= 0.08


@pytest.mark.parametrize("option", ["modulators", "covariates"])
def test_a_slow_column_does_not_explain_a_response_that_drifts(option):
    data, rng = respona.spikes.simulate(units=16, trials=60, seed=4, drift=0.5, strength=1.3), np.random.default_rng(4)
    shams = {name: slow_noise(data.events["time"].to_numpy(), 100, rng) for name in "abcd"}
    model = SpikeModel(**{option: [f"all:{name}" if option == "modulators" else name for name in shams]})
    model.fit(data.spikes, data.events.assign(**shams), data.trials)
    tests = model.effects_ if option == "covariates" else model.contributions_.query("term != 'all'")
    assert len(tests) == 64 and (tests["p_value"] < 0.05).mean() <= 0.11


def test_amplitudes_are_blind_to_columns_and_informed_ones_are_not(recording, spike_run):
    events = recording.events.assign(size=recording.amplitudes[0])
    told = SpikeModel(covariates="size").fit(recording.spikes, events, recording.trials).amplitudes_
    np.testing.assert_allclose(told["amplitude"], spike_run[1].amplitudes["amplitude"], atol=1e-5)
    blind, informed = told.query("unit == '0'")[["amplitude", "informed_amplitude"]].corrwith(told["size"])
    assert informed > 0.9 > blind and "informed_amplitude" not in spike_run[1].amplitudes


def test_events_too_dense_to_resolve_get_a_plain_glm_whose_change_is_the_predicted_one():
    rng, kernel = np.random.default_rng(5), -0.12 * bump(0.1)
    events = random_events(rng, 4000, 200)
    model = SpikeModel().fit(draw(rng, 200, 30, [(events, kernel)]), events)
    assert list(model.responses_["amplitudes"]) == ["fixed"] and "as in a plain GLM" in model.result_.summary
    assert model.responses_["peak"][0] == pytest.approx(-0.12, abs=0.04)
    rates = model.predict([10.0], times=np.r_[0, 10 + model.kernels_["lag"]])["rate"].to_numpy()
    np.testing.assert_allclose(np.log(rates[1:] / rates[0]), model.kernels_["change"], atol=1e-4)


def test_the_change_is_that_of_the_mean_rate_however_the_amplitudes_vary():
    rng, events = np.random.default_rng(6), np.arange(2, 998, 2.0)
    sizes, kernel = (rng.random((len(events), 1)) < 0.3) * 2.0, 1.0 * (LAGS[:1000] < 0.3)
    model = SpikeModel().fit(draw(rng, 1000, 10, [(events, sizes * kernel)]), events)
    assert model.responses_["peak"][0] == pytest.approx(np.log(np.exp(sizes).mean()), abs=0.1)


def test_lags_that_were_never_observed_are_empty_and_a_lost_type_is_named():
    rng, starts = np.random.default_rng(7), np.arange(0, 300, 3.0)
    events = {"time": np.r_[starts + 1.5, starts + 2], "type": ["cue"] * 100 + ["late"] * 100}
    result = SpikeModel().fit(draw(rng, 300, 20), events, np.c_[starts, starts + 2]).result_
    assert list(result.kernels["change"].isna()) == list(result.kernels["lag"] > 0.5) == [False] * 10 + [True] * 10
    assert "No window of 'late' reaches into the observed time" in result.summary


def test_intervals_on_the_change_cover_present_and_absent_responses():
    rng, kernel = np.random.default_rng(8), 0.7 * bump(0.1, 0.05)
    events, sizes = random_events(rng, 150, 300), np.arange(32) % 2
    spikes = [draw(rng, 300, 6, [(events, size * kernel)]) for size in sizes]
    changes, true = Arrays(SpikeModel().fit(spikes, events).result_).changes[:, 0], kernel.reshape(20, 50).mean(axis=1)
    assert 0.9 <= covered(true, changes[sizes == 1]) <= 0.99 and covered(0, changes[sizes == 0]) >= 0.9


def test_an_evoked_spike_and_the_silence_after_it_are_both_measured():
    rng, events = np.random.default_rng(9), np.arange(1, 200.0)
    background = draw(rng, 201, 30, [(events + 0.005, np.full(25, -5.0))])
    spikes = np.r_[background, events + rng.normal(0.0035, 0.0002, len(events))]
    response = SpikeModel(bin=0.001, window=(0, 0.05)).fit(spikes, events).responses_.iloc[0]
    assert response["rise_hz"] == pytest.approx(1000, rel=0.15) and response["fall_hz"] == pytest.approx(-30, abs=4)
    assert response["latency"] == response["rise_latency"] == pytest.approx(0.003, abs=0.001)
    assert response["fall_latency"] == pytest.approx(0.005, abs=0.002)


def test_the_time_after_a_unit_is_lost_is_unobserved():
    rng = np.random.default_rng(10)
    events = random_events(rng, 400, 600)
    kept, lost = (draw(rng, 600, 10, [(events, bump(0.08))]) for _ in range(2))
    result = SpikeModel().fit({"kept": kept, "lost": lost[lost < 300]}, events).result_
    np.testing.assert_allclose(result.units["baseline_hz"], 10, rtol=0.1)
    np.testing.assert_allclose(result.units["observed_stop"], [600, 300], atol=12)
    assert result.amplitudes.query("unit == 'lost'")["time"].max() < 312
    assert [entry["which"] for entry in result.dropped if "is lost" in entry["reason"]] == [["lost"]]


def test_a_place_cell_that_is_silent_in_a_new_place_is_not_lost():
    rng, times = np.random.default_rng(12), np.arange(0, 600, 0.001)
    position = np.where(times < 400, 25 + 25 * np.sin(times), 80 + 20 * np.sin(times))
    spikes = draw(rng, 600, 10, log_drift=np.where(position < 55, 0, -9))
    signals = pd.DataFrame({"time": times, "position": position})[::20]
    result = SpikeModel(tuning="position").fit([spikes, draw(rng, 600, 10)], signals=signals).result_
    assert result.units["observed_stop"].min() > 595
    assert result.tuning.query("unit == '0' and x > 70")["rate"].max() < 0.5


def test_a_slow_unit_that_is_suppressed_gets_amplitudes_of_the_true_size(tmp_path):
    odor_session.write(folder := tmp_path / "session", 25, 150, 9)
    given, truth = tables(folder), np.load(folder / "truth.npz")
    result = SpikeModel().fit(**given | {"spikes": given["spikes"].query("unit == 18")}).result_
    true = truth["amplitudes"][18].mean() * np.linalg.norm(truth["kernels"][18][25::50])
    assert result.amplitudes["amplitude"].mean() == pytest.approx(true, rel=0.6)


def test_predictions_with_a_history_have_the_observed_mean():
    data = respona.spikes.simulate(units=3, trials=40, seed=11, bursting=0.6, refractory=0.003)
    rates = data.fit(history=0.05).predict(data.events, times=np.arange(0.005, 400, 0.01))
    observed = [table[table["time"] % 10 < 8].groupby("unit", observed=True) for table in (rates, data.spikes)]
    np.testing.assert_allclose(observed[0]["rate"].sum() * 0.01, observed[1].size(), rtol=0.1)


def test_the_size_of_a_misfit_tells_good_fits_from_bad():
    rng = np.random.default_rng(12)
    events = random_events(rng, 500, 400)
    plain = draw(rng, 400, 15, [(events, bump(0.08))])
    units = SpikeModel().fit([plain, np.r_[plain, plain + 0.004]], events).units_
    assert units["ks_distance"][0] < 0.03 < 0.2 < units["ks_distance"][1] and (units["psth_explained"] > 0.9).all()
    # Wide bins miss a response that swings within each of them, and its tail shows in the later ones.
    coarse = SpikeModel(window=(0, 0.1)).fit(plain, events).units_
    assert coarse["bits_per_spike"][0] < units["bits_per_spike"][0]


def test_a_covariate_that_changes_the_shape_is_sent_to_modulators():
    rng, times = np.random.default_rng(13), np.arange(2, 598, 2.0)
    events = pd.DataFrame({"time": times, "size": (size := rng.normal(size=len(times)))})
    reshaped = 1.5 * bump(0.03) + 0.6 * size[:, None] * bump(0.08, 0.3)
    scaled = np.exp(0.3 * size[:, None]) * bump(0.06)
    for responses, is_misfit in ((reshaped, True), (scaled, False)):
        model = SpikeModel(covariates="size").fit([draw(rng, 600, 10, [(times, responses)]) for _ in range(3)], events)
        assert ("--modulators all:size" in model.result_.summary) == is_misfit


def test_an_effect_on_a_suppression_is_also_given_as_a_fall_in_rate():
    rng, times = np.random.default_rng(14), np.arange(2, 998, 2.0)
    events = pd.DataFrame({"time": times, "size": (size := rng.normal(size=len(times)))})
    spikes = draw(rng, 1000, 30, [(times, -np.exp(0.4 * size[:, None]) * bump(0.15))])
    effect = SpikeModel(covariates="size").fit(spikes, events).effects_.iloc[0]
    assert effect["low"] > 0 > effect["rate_high"] and effect["rate_effect"] == pytest.approx(-0.4 * 30 / np.e, rel=0.3)


def test_a_fault_of_ours_is_not_reported_as_the_units(recording, monkeypatch):
    def fail(*_):
        raise FloatingPointError("overflow")

    monkeypatch.setattr("respona.spikes.fitting.amplitude_fit.AmplitudeFit.sweep_events", fail)
    with pytest.raises(FloatingPointError, match="While fitting the units 0"):
        recording.fit(n_jobs=1)
