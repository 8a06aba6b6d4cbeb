import numpy as np
import pytest
from scipy import ndimage

from respona.movies.results import measures
from respona.movies.results.scores import HeldOut, population_intervals, population_scores
from tests.movies.helpers import biphasic, correlations, gaussian


def test_an_ellipse_is_in_the_movies_own_pixels_and_turns_anticlockwise():
    field = ndimage.rotate(gaussian((41, 41), (20, 20), (2, 4)), 30, reshape=False)[3:, :]
    (found,) = measures.ellipses(-field[None], shrink=2).to_dict("records")
    expected = {"x": 40.5, "y": 34.5, "diameter": 2 * 2.355 * 8**0.5, "elongation": 2, "angle": 30}
    assert found == pytest.approx(expected, rel=0.02)
    (bars,) = measures.ellipses(gaussian((1, 30), (0, 11), (1, 2))[None], shrink=1).to_dict("records")
    assert [bars["x"], bars["diameter"]] == pytest.approx([11, 4.71], rel=0.02) and np.isnan(bars["y"])


def test_timing_is_that_of_the_first_lobe():
    lags = np.arange(20)
    course = -np.exp(-((lags - 4.3) ** 2) / 3) + 1.2 * np.exp(-((lags - 11) ** 2) / 3)
    (found,) = measures.timing(course[None, None], frame_rate=50).to_dict("records")
    assert found == {
        "polarity": "off",
        "latency": pytest.approx(0.086, abs=0.001),
        "biphasic": pytest.approx(1.23, abs=0.02),
    }


@pytest.mark.parametrize("most", [2000, 5])
def test_types_differ_in_polarity_speed_or_size(most, monkeypatch):
    monkeypatch.setattr(measures, "MOST_CLUSTERED", most)
    types = np.repeat([0, 1, 2], [12, 6, 3])
    courses = np.array([-biphasic(2), -biphasic(6), biphasic(2)])[types]
    courses += np.random.default_rng(0).normal(0, 0.03, courses.shape)
    labels = measures.clusters(courses, np.full(21, 5.0), np.where(types < 2, "off", "on"))
    assert labels.tolist() == (types + 1).tolist()


def test_colour_types_are_told_apart_and_noise_does_not_split_opponent_cells():
    weights = np.repeat([(1, -1), (-1, 1), (1, 0), (0, 1)], [8, 6, 4, 3], axis=0)
    courses = weights[..., None] * biphasic(3)
    courses += np.random.default_rng(0).normal(0, 0.02, courses.shape)
    polarities = measures.timing(courses, frame_rate=30)["polarity"].to_numpy()
    assert polarities.tolist() == ["opponent"] * 14 + ["on"] * 7
    assert measures.clusters(courses, np.full(21, 5.0), polarities).tolist() == [1] * 8 + [2] * 6 + [3] * 4 + [4] * 3
    np.testing.assert_array_equal(measures.main_courses(courses)[:14], courses[:14, 0])


def held_out(predictions, responses, moments=None, gap=75):
    moments = np.arange(len(responses)) if moments is None else moments
    return HeldOut(responses, predictions, np.ones_like(predictions), moments, gap, np.ones(responses.shape[1], bool))


def test_scores_are_of_single_frames_and_of_the_mean_of_repeats():
    rng, moments = np.random.default_rng(0), np.tile(np.arange(200), 6)
    rates = rng.gamma(2, size=(200, 3))
    responses = rng.poisson(rates[moments]).astype(float)
    scored = held_out(rates[moments], responses, moments)
    assert scored.neurons["correlation"].to_numpy() == pytest.approx(correlations(rates[moments], responses))
    psth = responses.reshape(6, 200, 3).mean(0)
    assert scored.neurons["correlation_to_average"].to_numpy() == pytest.approx(correlations(rates, psth))
    scores = population_scores([scored])
    assert scores["feve"] == pytest.approx(1, abs=0.08) and scores["ln_correlation"] == 0


def test_intervals_cover_zero_when_slow_predictions_meet_a_drift_that_all_neurons_share():
    rng, covered = np.random.default_rng(1), []
    for _ in range(40):
        slow, drift = (ndimage.gaussian_filter1d(rng.normal(size=3000), width)[:, None] for width in (25, 300))
        scored = held_out(slow.repeat(2, 1), drift / drift.std() + rng.normal(size=(3000, 2)))
        low, high = population_intervals([scored])["correlation"]
        covered.append(low < 0 < high)
    assert np.mean(covered) >= 0.9
