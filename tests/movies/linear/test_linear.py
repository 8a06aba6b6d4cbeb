"""The LN fit on cells that share none of the simulator's code, and its parts against slow twins."""

import numpy as np
import pytest
import torch
from scipy import ndimage, stats

from respona.movies.linear.bases import hermite_functions
from respona.movies.linear.evidence import geometric_shapes, regress
from tests.movies.helpers import biphasic, correlations, cosines, drive, gaussian, quickly

SIZE = (12, 14)


def kernels():
    lags, (rows, columns) = np.arange(12)[:, None, None], np.indices(SIZE)
    centre, wide = gaussian(SIZE, (5, 6), (1.5, 2)), gaussian(SIZE, (6, 7), (2.5, 2.5))
    return np.array([
        biphasic(3)[:, None, None] * centre,
        -biphasic(5)[:, None, None] * wide * np.cos(0.6 * rows + 0.6 * columns),
        np.exp(-((lags - 4) ** 2) / 8) * wide * np.cos(0.8 * columns + 0.7 * lags),  # it prefers one direction
    ])  # fmt: skip


@pytest.mark.parametrize("smoothing", [0, 0.8])
def test_filters_and_rates_are_recovered(smoothing):
    rng = np.random.default_rng(5)
    stimulus = 100 + 20 * ndimage.gaussian_filter(rng.normal(size=(12_000, *SIZE)), smoothing)
    first, second, third = (drive(stimulus, kernel) for kernel in kernels())
    rates = np.c_[np.exp(first - 1), 2 / (1 + np.exp(2 - 3 * second)), np.logaddexp(0, 2 * third - 1)]
    model = quickly({"stimulus": stimulus, "responses": rng.poisson(rates), "frame_rate": 30}, lags=None)
    assert cosines(model.filters_, kernels()).min() > 0.95
    assert correlations(model.predict(stimulus, baseline=True), rates).min() > 0.98
    assert 8 <= model.filters_.shape[1] <= 27


def test_an_opponent_cell_is_recovered_from_colour_frames_and_signed_responses():
    rng = np.random.default_rng(6)
    stimulus = rng.integers(256, size=(6000, 8, 9, 3), dtype=np.uint8)
    kernel = np.einsum("l,c,yx->lyxc", biphasic(2), [1, -1, 0], gaussian((8, 9), (3, 5), (1.5, 1.5)))
    responses = drive(stimulus, kernel) + rng.normal(size=6000)
    model = quickly({"stimulus": stimulus, "responses": responses, "frame_rate": 30})
    assert cosines(model.filters_, kernel.transpose(0, 3, 1, 2)[None])[0] > 0.97
    assert "Gaussian" in model.result_.summary and model.scores_["correlation"] > 0.66


def test_regression_gives_the_evidence_and_means_of_its_prior():
    rng = np.random.default_rng(0)
    design, shape = rng.normal(size=(60, 6)), geometric_shapes(torch.arange(6))[8:9]
    values = design @ (shape[0].numpy() ** 0.5 * rng.normal(size=6)) + rng.normal(size=60)
    found = regress(torch.tensor(design.T @ values)[None, None], torch.tensor(design.T @ design)[None], shape)
    priors = [size * np.diag(shape[0].numpy()) for size in np.geomspace(0.01, 100, 300)]
    densities = [stats.multivariate_normal(cov=design @ own @ design.T + np.eye(60)).logpdf(values) for own in priors]
    best = priors[np.argmax(densities)]
    assert float(found.log_evidence) == pytest.approx(max(densities) - stats.norm.logpdf(values).sum(), abs=0.02)
    means = np.linalg.solve(design.T @ design + np.linalg.inv(best), design.T @ values)
    assert found.means.numpy().ravel() == pytest.approx(means, abs=0.005)


def test_hermite_functions_are_orthonormal():
    (functions,) = hermite_functions(60, torch.tensor([29.3]), torch.tensor([3.0]), 10)
    assert (functions.T @ functions).numpy() == pytest.approx(np.eye(10), abs=1e-4)
