import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

from benchmarks.population import experiment, p_values
from respona.spikes.stats import nested


def animals_of_ten_units(rng, count):
    animal = np.arange(count).repeat(10)
    return rng.normal(0, 3, count)[animal] + rng.normal(size=10 * count), [animal, np.arange(10 * count)]


def test_groups_of_animals_get_welchs_test_of_their_means():
    values, levels = animals_of_ten_units(np.random.default_rng(0), 8)
    found = nested.mean(values[:, None], levels, levels[0] < 3, levels[0] >= 3)
    means = values.reshape(8, 10).mean(axis=1)
    expected = stats.ttest_ind(means[:3], means[3:], equal_var=False)
    np.testing.assert_allclose(
        [found.p_value, *found.values[0, 1:]], [expected.pvalue, *expected.confidence_interval()]
    )


def test_groups_within_animals_get_the_paired_test():
    rng = np.random.default_rng(1)
    values, levels = animals_of_ten_units(rng, 5)
    area = np.arange(50) % 2 == 0
    values += area * rng.normal(2, 2, 5)[levels[0]]
    expected = stats.ttest_rel(*values.reshape(5, 5, 2).mean(axis=1).T).pvalue
    assert nested.mean(values[:, None], levels, area, ~area).p_value == pytest.approx(expected)


@pytest.mark.parametrize("count", [0, 120, 400])
def test_the_fraction_of_independent_units_has_wilsons_interval(count):
    found = nested.fraction(1.0 * (np.arange(400) < count), [np.arange(400)], np.ones(400, bool))
    np.testing.assert_allclose(found, [count / 400, *proportion_confint(count, 400, method="wilson")], atol=5e-4)


def test_animals_that_agree_by_luck_are_no_surer_than_their_units():
    values, levels = np.tile([-1.0, 1.2], 15)[:, None], [np.arange(3).repeat(10), np.arange(30)]
    found = nested.mean(values, levels, np.ones(30, bool))
    assert found.p_value == pytest.approx(stats.ttest_1samp(values[:, 0], 0).pvalue)


@pytest.mark.parametrize(("animals", "within"), [((3, 3), False), ((3, 6), False), ((4, 4), True)])
def test_animals_that_differ_make_no_effect_and_a_real_one_is_found(animals, within):
    rng = np.random.default_rng(0)
    null, real = (
        np.array([p_values(experiment(rng, animals, within, spread, effect)) for _ in range(count)])
        for spread, effect, count in ((1.0, 0, 200), (0.3, 2, 30))
    )
    assert (null < 0.05).mean(axis=0).max() <= 0.08 and (real < 0.05).mean(axis=0)[:2].min() >= 0.7


def test_noise_that_all_units_share_is_no_mean_response():
    rng, units, everyone = np.random.default_rng(0), [np.arange(100)], np.ones(100, bool)
    series = 0.4 * rng.normal(size=1000) + rng.normal(size=(100, 1000))
    noise = nested.Noise(np.full((100, 1), 1.08), series / np.linalg.norm(series, axis=1, keepdims=True))
    draws = 0.4 * rng.normal(size=(600, 1, 1)) + rng.normal(size=(600, 100, 1))
    rejected = [
        np.mean([nested.mean(own, units, everyone, noise=given).p_value < 0.05 for own in draws])
        for given in (noise, None)
    ]
    assert 0.02 < rejected[0] <= 0.08 and rejected[1] > 0.5


@given(st.integers(0, 999), st.floats(0, 0.8))
def test_a_band_leaves_zero_just_when_its_test_rejects_whatever_is_missing(seed, missing):
    rng = np.random.default_rng(seed)
    data = experiment(rng, (4, 4), within=seed % 2 == 0, effect=1.5)
    values = np.where(rng.random(data.kernels.shape) < missing, np.nan, data.kernels)
    found = nested.mean(values, data.levels, data.treated, ~data.treated)
    assert ((found.values[:, 1] > 0) | (found.values[:, 2] < 0)).any() == (found.p_value <= 0.0501)
