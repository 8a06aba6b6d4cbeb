"""Fits without events."""

from itertools import product

import numpy as np
import pytest
from scipy import special

import respona
from benchmarks.arrays import Arrays
from respona.spikes import SpikeModel
from respona.spikes.loops import gibbs as sampler
from tests.spikes.helpers import bump, cosine, draw, random_events


def within(found, true, tolerance):
    return (np.abs(np.subtract.outer(found, true)).min(axis=1) < tolerance).mean()


@pytest.mark.parametrize(("of_spikes", "apart"), [(True, 1), (False, 0)])
def test_the_sampler_draws_from_the_exact_posterior(of_spikes, apart):
    kernel, data, base = np.array([0.6, 0.3]), np.array([1.0, 3, 2, 0]), 0.7
    size_odds, exact = np.log(special.softmax(-(np.log(sampler.SIZES) ** 2))), np.zeros((3, 17))
    for state in product(range(-1, 16), repeat=3):
        if (np.diff(np.flatnonzero(np.array(state) >= 0)) <= apart).any():
            continue
        linear = np.convolve(np.r_[sampler.SIZES, 0][list(state)], kernel)
        likelihood = data @ linear - base * np.exp(linear).sum() if of_spikes else -((data - linear) ** 2).sum() / 2
        exact[range(3), state] += np.exp(likelihood + np.r_[size_odds - 1, 0][list(state)].sum())
    totals, current = (data, np.full(4, base)) if of_spikes else (np.ones(4), data.copy())
    state, tally, rng = np.full(3, -1), np.zeros((3, 16), np.float32), np.random.default_rng(0)
    for turn in range(20_000):
        sampler.sample(
            of_spikes, kernel, np.full(3, -1.0), size_odds, totals, current, state, tally, 2 + turn % 3, apart, rng
        )
    np.testing.assert_allclose(tally / 20_000, exact[:, :16] / exact[0].sum(), atol=0.006)


@pytest.mark.parametrize("method", ["bayesian", "unrolled"])
def test_strong_responses_are_found_and_noise_has_none(method):
    rng = np.random.default_rng(1)
    events, kernel = random_events(rng, 60, 120), 3 * bump(0.05)
    spikes = {"driven": draw(rng, 120, 8, [(events, kernel)]), "plain": draw(rng, 120, 8)}
    model = SpikeModel(bin=0.025, window=(0, 0.5), method=method).fit(spikes)
    assert list(model.units_["status"]) == ["ok", "no events found"] and model.amplitudes_["event"].isna().all()
    found = model.amplitudes_.nlargest(60, "amplitude")["time"].to_numpy()
    assert within(events, found, 0.075) > 0.85
    assert max(cosine(change_of(model), np.roll(kernel, shift)[12:500:25]) for shift in range(-50, 51, 5)) > 0.93
    assert model.result_.plot_fit()._repr_png_().startswith(b"\x89PNG")


def change_of(model):
    return model.kernels_["value"].to_numpy()


@pytest.mark.parametrize("sign", [1, -1])
def test_transients_are_found_with_their_sizes_and_decay(sign, tmp_path):
    rng, impulses = np.random.default_rng(2), np.zeros(6000)
    rows = np.arange(100, 5800, 100) + rng.integers(0, 70, 57)
    impulses[rows] = rng.uniform(0.5, 2, 57)
    trace = 3 + sign * np.convolve(impulses, np.exp(-np.arange(300) / 18))[:6000] + rng.normal(0, 0.1, 6000)
    np.savetxt(tmp_path / "trace.csv", trace, header="cell", comments="")
    respona.spikes.fit(tmp_path / "trace.csv", noise="gaussian", sample_rate=30, out=tmp_path / "run")
    result = Arrays(respona.load(tmp_path / "run"))
    likely = result.amplitudes.query("p_response >= 0.5")
    times, amplitudes = likely["time"].to_numpy(), likely[["amplitude"]].to_numpy()
    assert within(rows / 30, times, 0.07) == 1 and within(times, rows / 30, 0.07) > 0.9
    sizes = (np.abs(np.subtract.outer(rows / 30, times)) < 0.2) @ amplitudes[:, 0] * result.kernel_values[0, 0, 3, 0]
    assert np.quantile(np.abs(sizes - sign * impulses[rows] * np.exp(-result.lags[3] / 0.6)), 0.9) < 0.17
    assert result.kernel_values[0, 0, 15, 0] / result.kernel_values[0, 0, 3, 0] == pytest.approx(1 / np.e, abs=0.06)


def test_found_events_predict_no_stimulus():
    data = respona.spikes.simulate(units=1, trials=20, strength=2)
    with pytest.raises(respona.UserError, match="fit with --events"):
        SpikeModel().fit(data.spikes, None, data.trials).predict(data.events)
