"""What sets an amplitude, the breathing, and predictions that use both."""

import numpy as np
import pandas as pd
import pytest

import respona
from benchmarks.arrays import Arrays
from respona import UserError
from respona.spikes import SpikeModel, SpikeSettings
from respona.spikes.data import breathing
from respona.spikes.data.samples import parse_cycles
from tests.spikes.helpers import bump, draw, random_events


@pytest.fixture(scope="module")
def dosed():
    rng = np.random.default_rng(0)
    times = random_events(rng, 900, 500)
    events = pd.DataFrame({"time": times, "Dose": rng.uniform(10, 30, 900), "side": rng.choice(["left", "right"], 900)})
    gaps = np.log2(np.diff(times, prepend=-np.inf).clip(0.05, 30))
    means = np.exp(0.04 * (events["Dose"].to_numpy() - 20) + 0.15 * gaps)
    spikes = [
        draw(rng, 500, 15, [(times, (means * rng.gamma(6, 1 / 6, 900))[:, None] * bump(0.06))]) for _ in range(12)
    ]
    return SpikeModel(covariates="dose,side", since_last=True).fit(spikes, events), spikes, events


def test_effects_are_recovered_with_their_intervals(dosed):
    effects = dosed[0].effects_
    true = effects["covariate"].map({"dose": 0.04, "side: right against left": 0, "log2 seconds since last": 0.15})
    assert ((effects["low"] < true) & (true < effects["high"])).mean() > 0.85
    assert ((effects["p_value"] < 0.01) == (true > 0)).mean() > 0.9
    np.testing.assert_allclose(effects.groupby("covariate")["effect"].mean()[:2], [0.04, 0.15], rtol=0.15)


def test_predictions_follow_the_covariates_and_the_spikes(dosed):
    model, spikes, events = dosed
    new = pd.DataFrame({"time": [10, 50], "dose": [12, 28], "side": "left"})
    rates = model.predict(new, times=[5, 10.07, 50.07]).groupby("time")["rate"].mean().to_numpy()
    assert rates[0] == pytest.approx(15, rel=0.04) and np.log(rates[2] / 15) > 1.6 * np.log(rates[1] / 15)
    rates = model.predict(events, times=np.arange(0.005, 500, 0.01)).groupby("unit", sort=False)["rate"].sum()
    np.testing.assert_allclose(rates * 0.01, list(map(len, spikes)), rtol=0.04)
    with pytest.raises(UserError, match="'up', and was fitted on 'left', 'right'"):
        model.predict(new.assign(side="up"))


def test_a_preferred_phase_is_found_and_improves_the_amplitudes():
    data = respona.spikes.simulate(units=5, trials=80, seed=5, phase_tuning=0.7, breathing=0.5)
    result = Arrays(data.fit())
    errors = np.angle(np.exp(1j * (result.units["preferred_phase"].to_numpy() - data.preferred_phases)), deg=True)
    assert np.abs(errors[:4]).max() < 20 and np.isnan(errors[4])
    np.testing.assert_allclose(result.units["breathing_depth"], 0.5, atol=0.07)
    histograms = result.phases.pivot(index="unit", columns="phase", values="amplitude")
    centres = np.angle(histograms.to_numpy() @ np.exp(1j * histograms.columns.to_numpy()))
    assert (np.cos(centres - data.preferred_phases)[:4] > 0.9).all()
    without = Arrays(SpikeModel().fit(data.spikes, data.events, data.trials).result_)
    gains = data.recovery(result)["amplitude_correlation"] - data.recovery(without)["amplitude_correlation"]
    assert gains.min() > 0.05
    assert result.plot_phases()._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(("strength", "align"), [(1, False), (0, True)])
def test_breathing_alone_invents_nothing(strength, align):
    result = respona.spikes.simulate(units=10, trials=50, seed=6, breathing=1.2, strength=strength).fit(align=align)
    assert result.units["preferred_phase"].isna().all()
    assert result.units["responsive"].sum() == 8 * strength


@pytest.mark.parametrize("inhalation", ["positive", "negative", "rising", "falling"])
def test_onsets_come_from_a_noisy_drifting_trace(inhalation):
    rng, times = np.random.default_rng(7), np.arange(0, 60, 0.002)
    cycles = np.r_[-0.2, np.cumsum(rng.gamma(25, 0.33 / 25, 250))]
    phase = breathing.phase_at(times, cycles)
    trace = {"positive": np.sin, "negative": np.sin, "rising": np.cos, "falling": np.cos}[inhalation](phase)
    trace = (
        trace * (-1 if inhalation in ("negative", "rising") else 1) + 5 + times / 20 + rng.normal(0, 0.1, len(times))
    )
    true = cycles[(cycles > 1) & (cycles < 59)]
    for given, rate in (({"Time": times, "flow": trace}, None), (trace, 500)):
        found = parse_cycles(given, SpikeSettings(inhalation=inhalation, phase_rate=rate))
        found = found[(found > true[0] - 0.1) & (found < true[-1] + 0.1)]
        assert len(found) == len(true) and np.abs(found - true).mean() < 0.01


def test_there_is_no_phase_in_a_gap_of_the_record():
    cycles = np.r_[np.arange(10.0), 100 + np.arange(10.0)]
    np.testing.assert_allclose(
        breathing.phase_at(np.array([-1, 2.5, 50, 200]), cycles), [np.nan, np.pi, np.nan, np.nan]
    )


def test_a_few_extreme_events_do_not_invent_an_effect():
    data = respona.spikes.simulate(units=4, trials=30, seed=12)
    events = data.events.assign(skewed=np.random.default_rng(0).lognormal(0, 1.5, len(data.events)))
    model = SpikeModel(kernels=2, since_last=True, covariates="skewed").fit(data.spikes, events, data.trials)
    assert len(model.effects_) == 16 and model.effects_["p_value"].min() > 1e-3


def test_a_covariate_is_not_taken_for_the_events_type_by_its_name(recording):
    events = recording.events.assign(label=np.resize(["a", "b"], len(recording.events)))
    model = SpikeModel(covariates="label").fit(recording.spikes.query("unit == 0"), events, recording.trials)
    assert model.result_.kernel_names == ["all"] and len(model.predict(events[:4]))
