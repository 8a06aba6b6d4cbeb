"""Components, shared kernels, other noises and clusters."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score, silhouette_score

import respona
from benchmarks.arrays import Arrays
from respona.spikes import SpikeModel
from respona.spikes.stats import clusters as population
from tests.spikes.helpers import STEP, bump, change, cosine, covered, draw, random_events


def test_two_components_are_recovered_and_one_is_not_split():
    data = respona.spikes.simulate(units=3, trials=70, seed=1, kernels=2, strength=1.4)
    result = Arrays(data.fit())
    assert result.kernel_names == ["all/1", "all/2"] and result.responses["distinct"].all()
    assert data.recovery(result)["kernel_cosine"].min() > 0.95
    assert list(result.amplitudes["event"][:4]) == [0, 0, 1, 1]
    single = respona.spikes.simulate(units=2, trials=70, seed=1).fit(kernels=2)
    assert not single.responses["distinct"].any() and "cannot be told apart" in single.summary


@pytest.mark.parametrize("method", ["bayesian", "unrolled"])
def test_weak_units_gain_from_a_shared_kernel(method):
    rng, kernel = np.random.default_rng(2), bump(0.05, 0.1) - 0.4 * bump(0.1, 0.3)
    events, sizes = random_events(rng, 200, 150), np.r_[np.linspace(0.4, 1, 9), 0]
    spikes = [draw(rng, 150, 8, [(events, size * kernel)]) for size in sizes]
    own, shared = (
        Arrays(SpikeModel(shared=shared, method=method).fit(spikes, events).result_) for shared in (False, True)
    )
    np.testing.assert_allclose(shared.kernel_values[:, 0, :, 0], shared.kernel_values[[0] * 10, 0, :, 0], atol=1e-6)
    assert cosine(change(shared), kernel[25::50]) > max(0.97, cosine(change(own), kernel[25::50]))
    assert np.corrcoef(shared.amplitude_values[..., 0].mean(axis=1), sizes)[0, 1] > 0.85


def test_binomial_noise_agrees_with_a_logistic_regression():
    rng, kernel = np.random.default_rng(3), np.array([0.5, 2.0, 1.0, -0.5])
    bins = np.arange(10, 19_990, 10) + rng.integers(0, 5, 1998)
    design = np.column_stack([np.ones(20_000), *(np.isin(np.arange(20_000), bins + lag) for lag in range(4))])
    fired = rng.random((20_000, 10)) < 1 / (1 + np.exp(-design @ np.r_[-2.5, kernel]))[:, None]
    glm = sm.GLM(np.c_[fired.sum(1), 10 - fired.sum(1)], design, sm.families.Binomial()).fit()
    spikes = (np.flatnonzero(fired) + 0.5) * STEP
    model = SpikeModel(noise="binomial", bin=0.01, window=(0, 0.04))
    result = Arrays(model.fit(np.r_[spikes, spikes[:7] + 1e-4], bins / 100, [[0, 200]]).result_)
    np.testing.assert_allclose(change(result), glm.params[1:], atol=0.04)
    assert result.ks_p[0] > 0.001 and result.dropped[-1]["count"] == 7
    peak = model.predict([1.0], times=[1.015])["rate"][0]
    assert peak == pytest.approx(1000 / (1 + np.exp(0.5)), rel=0.04)


@pytest.mark.parametrize(("noise", "scale"), [(1.0, 1e-6), (0.02, 4000.0)])
def test_traces_in_any_unit_agree_with_least_squares(noise, scale):
    rng, kernel = np.random.default_rng(4), bump(0.15)[25::50]
    rows, amplitudes = np.sort(rng.choice(np.arange(20, 5960), 300, replace=False)), rng.gamma(5, 0.2, 300)
    design = np.zeros((6000, 300))
    design[rows[:, None] + np.arange(20), np.arange(300)[:, None]] = kernel
    trace = scale * (7 + design @ amplitudes + rng.normal(0, noise, 6000))
    traces = {"cell": trace, "short": trace[:3000], "dead": np.ones(6000), "noise": rng.normal(size=6000)}
    result = Arrays(SpikeModel(noise="gaussian", sample_rate=20).fit(traces, rows / 20 - 0.025).result_)
    assert result.statuses == ["ok", "ok", "flat", "ok"] and list(result.responsive) == [True, True, False, False]
    assert cosine(change(result), kernel) > 0.99 and result.units["baseline"][0] == pytest.approx(7 * scale, rel=0.01)
    true, fitted = (
        amplitudes * np.linalg.norm(kernel) * scale,
        result.amplitudes.query("unit == 'cell'")[["amplitude", "low", "high"]].to_numpy(),
    )
    least_squares = np.linalg.lstsq(np.c_[design, np.ones(6000)], trace)[0][:-1]
    assert np.corrcoef(fitted[:, 0], true)[0, 1] > np.corrcoef(least_squares, true)[0, 1] - 0.002
    assert covered(true, fitted) > (0.88 if noise > 0.1 else 0.8)
    assert result.plot_fit("short")._repr_png_().startswith(b"\x89PNG")


def test_smoothing_can_be_turned_off(recording):
    spikes = recording.spikes.query("unit == 1")
    smooth, rough = (
        np.abs(
            np.diff(change(SpikeModel(smoothing=choice).fit(spikes, recording.events, recording.trials).result_), 2)
        ).mean()
        for choice in ("auto", "off")
    )
    assert rough > 2 * smooth


def test_clusters_follow_the_shapes_and_one_shape_is_one_cluster():
    data = respona.spikes.simulate(units=20, trials=60, seed=8)
    result, real = Arrays(data.fit()), data.kernels.any(axis=1)
    assert adjusted_rand_score(np.flatnonzero(real) % 5, result.clusters[real]) == 1
    assert list(result.units["cluster"].notna()) == list(result.responsive)
    assert result.similarity.loc["0", "5"] == pytest.approx(
        cosine(result.changes[0, 0, :, 0], result.changes[5, 0, :, 0])
    )
    noisy = bump(0.1)[25::50] + np.random.default_rng(0).normal(0, 0.2, (40, 20))
    assert set(population.cluster(population.similarity(noisy))) == {1}


@given(st.integers(0, 2**16))
def test_the_silhouette_is_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    points, labels = rng.normal(size=12), np.r_[1, 2, rng.integers(1, 5, 10)]
    distances = np.abs(points[:, None] - points)
    assert population.silhouette(distances, labels) == pytest.approx(
        silhouette_score(distances, labels, metric="precomputed")
    )


@pytest.mark.parametrize("steady", [0, 1])
def test_components_whose_amplitudes_vary_differently_are_not_mixed(steady):
    rng, kernels = np.random.default_rng(5), [1.2 * bump(0.06, 0.02), 0.8 * bump(0.15, 0.15)]
    events, amplitudes = random_events(rng, 800, 500), (rng.random((2, 800)) > 0.5) * rng.gamma(6, 1 / 6, (2, 800))
    amplitudes[steady] = rng.gamma(25, 1 / 25, 800)
    spikes = draw(
        rng, 500, 10, [(events, own[:, None] * kernel) for own, kernel in zip(amplitudes, kernels, strict=True)]
    )
    result = Arrays(SpikeModel(kernels=2).fit(spikes, events).result_)
    assert min(cosine(change(result, 0, index), kernels[index][25::50]) for index in (0, 1)) > 0.9


def test_a_shared_kernel_takes_the_sign_of_more_spikes_and_each_unit_keeps_its_mean_response():
    data = respona.spikes.simulate(units=3, trials=60)  # two are excited, and one is suppressed
    result = Arrays(data.fit(shared=True))
    assert (result.kernel_values[..., 0].sum(axis=-1) > 0).all()
    assert list(np.sign(result.responses["peak"])) == [1, 1, -1]
    assert result.amplitude_values[2, :, 0].max() < 0.01 < result.amplitude_values[:2, :, 0].mean()


def test_one_spike_to_a_slot_does_not_pass_for_refractoriness():
    data = respona.spikes.simulate(units=3, trials=60, strength=0, baseline=(30, 40))
    assert data.fit(noise="binomial", history=0.01).history["value"].abs().max() < 0.15


def test_opposed_kernels_are_never_one_cluster():
    assert sorted(population.cluster(np.array([[1, -0.9], [-0.9, 1]]))) == [1, 2]
