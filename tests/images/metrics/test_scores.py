import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from respona.images.metrics.population import Comparison, population_intervals, population_scores
from respona.images.metrics.scores import SCORES, Score
from tests.images.helpers import quick_fit


@pytest.mark.parametrize("repeats", ["equal", "ragged"])
def test_scores_agree_with_the_peers(shared, repeats):
    reference = dict(np.load(shared / "reference/metrics.npz"))
    responses = reference[f"{repeats}_responses"].reshape(500, 40)
    compared = Comparison(reference["predictions"].repeat(10, axis=0), responses, np.arange(50).repeat(10))
    scores = compared.neurons.drop(columns=[] if repeats == "equal" else ["r2_er", "snr", "snr_anscombe"])
    reference[f"{repeats}_feve"][reference[f"{repeats}_explainable_variance"] <= 0] = np.nan  # a share of nothing
    for name in scores:
        np.testing.assert_allclose(scores[name], reference[f"{repeats}_{name}"], atol=1e-6)
    assert population_scores([compared])["fraction_oracle"] == pytest.approx(reference[f"{repeats}_fraction_oracle"])


@given(st.integers(0, 2**16))
def test_correlations_agree_with_scipy_under_missing_trials(seed):
    rng = np.random.default_rng(seed)
    image = rng.integers(0, 20, 70)
    predictions, responses = rng.random(20)[image], np.where(rng.random(70) < 0.2, np.nan, rng.random(70))
    scores = Comparison(predictions[:, None], responses[:, None], image).neurons.iloc[0]
    image, predictions, responses = (values[~np.isnan(responses)] for values in (image, predictions, responses))
    averages = [(predictions[image == i][0], responses[image == i].mean()) for i in set(image)]
    others = [np.delete(responses, trial)[np.delete(image, trial) == i] for trial, i in enumerate(image)]
    pairs = [(response, rest.mean()) for response, rest in zip(responses, others, strict=True) if len(rest)]
    assert scores["correlation"] == pytest.approx(stats.pearsonr(predictions, responses)[0])
    assert scores["correlation_to_average"] == pytest.approx(stats.pearsonr(*np.transpose(averages))[0])
    assert scores["oracle"] == pytest.approx(stats.pearsonr(*np.transpose(pairs))[0])


def test_noise_corrected_scores_find_the_truth_with_unequal_repeats():
    rng = np.random.default_rng(0)
    image = np.arange(400).repeat(rng.integers(2, 9, 400))
    predicted, missed = rng.normal(size=(2, 400, 200))[:, image]
    scores = population_scores([Comparison(predicted, predicted + missed + rng.normal(0, 2, missed.shape), image)])
    truth = {"explainable_variance": 1 / 3, "feve": 0.5, "r2_er": 0.5, "snr": 0.5}
    assert {name: scores[name] for name in truth} == pytest.approx(truth, abs=0.015)


def test_undefined_scores_stay_empty():
    responses = np.c_[np.arange(9.0), np.full(9, 0.1), np.full(9, np.nan)]
    compared = Comparison(np.arange(9.0)[:, None].repeat(3, axis=1), responses, np.arange(9))
    defined = {name: value for name, value in population_scores([compared]).items() if value is not None}
    assert defined == pytest.approx({"correlation": 1, "correlation_to_average": 1})
    assert compared.neurons[1:].isna().all(axis=None)
    assert {name for name, interval in population_intervals([compared]).items() if interval} == set(defined)


@pytest.mark.parametrize("neurons", [20, 300])
def test_intervals_cover_the_mean_of_many_experiments(neurons):
    rng, image = np.random.default_rng(0), np.arange(40).repeat(4)

    def experiment():
        drive = rng.normal(size=(40, 5)) @ rng.normal(0, 0.35, (5, neurons))
        predictions = np.exp(drive + rng.normal(0, 0.3, drive.shape) - 0.05)
        return [Comparison(predictions[image], rng.poisson(np.exp(drive)[image]), image)]

    experiments = [experiment() for _ in range(60)]
    scores, intervals = ([*map(measure, experiments)] for measure in (population_scores, population_intervals))
    for name in ("correlation", "correlation_to_average", "oracle", "fraction_oracle", "explainable_variance"):
        values = np.array([own[name] for own in scores])
        low, high = np.transpose([own[name] for own in intervals])
        assert ((low < values.mean()) & (values.mean() < high)).mean() >= 0.85, name
        assert np.median(high - low) < 7 * values.std(), name


@pytest.mark.parametrize(
    ("images", "repeated", "given"), [(1879, 15, False), (1879, 60, True), (12, 12, True), (6, 6, False)]
)
def test_scores_that_need_repeats_need_enough_of_them(images, repeated, given):
    rng, image = np.random.default_rng(0), np.r_[np.arange(images), np.arange(repeated)]
    rates = rng.gamma(2, 2, (images, 30))[image]
    compared = [Comparison(rates, rng.poisson(rates), image)]
    for scores in (population_scores(compared), population_intervals(compared)):
        defined = {name for name, score in scores.items() if score is not None}
        assert defined == (set(scores) if given else {"correlation", "correlation_to_average"})


def test_the_summary_says_why_scores_are_withheld(small):
    test = np.flatnonzero(small["tiers"] == "test")
    firsts = test[np.unique(small["image_ids"][test], return_index=True)[1]]
    kept = np.r_[np.flatnonzero(small["tiers"] != "test"), firsts, firsts[:4]]
    summary = quick_fit({name: small[name][kept] for name in ("images", "responses", "tiers")}).result_.summary
    assert "withheld: only 4 of 50 test images" in summary and "oracle" not in summary


def test_a_new_score_is_one_function_and_one_line(monkeypatch):
    monkeypatch.setitem(SCORES, "variance", Score(lambda sums: sums.total_variance, needs_repeats=False))
    responses = np.random.default_rng(0).normal(size=(40, 3))
    compared = Comparison(responses, responses, np.arange(40))
    np.testing.assert_allclose(compared.neurons["variance"], responses.var(0, ddof=1))
    low, high = population_intervals([compared])["variance"]
    assert low < population_scores([compared])["variance"] < high
