from itertools import pairwise

import numpy as np
import pytest
from scipy import stats

from respona.spikes.design.shapes import over_lags
from respona.spikes.loops.evidence import log_evidence
from respona.spikes.model import smoothing


def estimate(observed, noise):
    information = np.eye(len(observed)) / noise**2
    prior = smoothing.learned_covariance(over_lags(len(observed), 0), information @ observed, information)
    return np.linalg.solve(information + np.linalg.inv(prior), information @ observed)


def test_evidence_is_the_gaussian_marginal_likelihood():
    rng, starts, sizes = np.random.default_rng(0), np.array([0, 2, 7]), smoothing.SIZES
    rows, observed, mixing = rng.normal(size=(7, 6)), rng.normal(size=6), rng.normal(size=(12, 6))
    information = mixing.T @ mixing
    noise = np.linalg.inv(information)
    by_hand = [
        [stats.multivariate_normal.logpdf(observed, cov=noise + size**2 * rows[a:b].T @ rows[a:b]) for size in sizes]
        for a, b in pairwise(starts)
    ] - stats.multivariate_normal.logpdf(observed, cov=noise)
    evidence = log_evidence(rows, rows @ information, rows @ information @ observed[:, None], starts, sizes)
    np.testing.assert_allclose(evidence[0], by_hand)


@pytest.mark.parametrize("lags", [20, 300])
def test_a_lone_peak_survives_while_the_slow_response_under_it_is_smoothed(lags):
    truth, peak = 0.5 * np.sin(np.linspace(0, np.pi, lags)), 2 * lags // 3
    truth[peak] += 1
    errors = np.random.default_rng(1).normal(0, 0.1, lags)
    found = estimate(truth + errors, 0.1)
    assert found[peak] == pytest.approx(truth[peak], abs=0.25)
    assert np.delete(found - truth, peak).std() < 0.65 * errors.std()


@pytest.mark.parametrize("lags", [1, 2, 3, 128, 129])
def test_clear_data_pass_through_at_any_length(lags):
    truth = np.cos(np.arange(lags) / 3)
    np.testing.assert_allclose(estimate(truth, 0.005), truth, atol=0.02)
