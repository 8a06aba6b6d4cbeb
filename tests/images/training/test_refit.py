"""The readouts' last Newton step, against slow and obvious twins."""

import numpy as np
import pytest
import torch
from scipy import stats

from respona.images import ImageSettings, simulate
from respona.images.data.scan import Scan
from respona.images.training import refit
from respona.images.training.assembly import assemble
from respona.images.training.disk_cache import TrialStore
from respona.images.training.member import Route
from respona.settings import no_progress

CPU = torch.device("cpu")


def slow_step(head_and_feeds, mean, precision):
    """For each cell, weighted least squares on the working responses, with a free bias for each of its neurons."""
    steps = {}
    for cell in range(len(head_and_feeds[0][0].tuning.own)):
        neurons = [(head, feed, n) for head, feed in head_and_feeds for n in np.flatnonzero(head.cells == cell)]
        size = len(mean)
        matrix, vector = np.zeros((size + len(neurons),) * 2), np.zeros(size + len(neurons))
        matrix[:size, :size], vector[:size] = precision, precision @ mean
        for at, (head, feed, neuron) in enumerate(neurons):
            readout, y = head.readout, feed.data.responses[feed.data.train, neuron].double().numpy()
            x = readout.features(*feed(feed.data.train), slice(neuron, neuron + 1))[0].double().numpy()
            x, y = x[~np.isnan(y)], y[~np.isnan(y)]
            rate = drive = x @ readout.weights[neuron].numpy() + readout.bias[neuron].item()
            variance = np.ones(len(y))
            if feed.data.rectified:
                rate = np.where(drive > 0, drive + 1, np.exp(drive))
                variance = rate + refit.RATE_FLOOR
            slope, dispersion = np.minimum(variance, 1), ((y - rate) ** 2).sum() / variance.sum()
            design = np.c_[x * head.gains[neuron].item(), np.eye(len(neurons))[[at] * len(y)]]
            weighted = design.T * slope**2 / variance / dispersion
            matrix, vector = matrix + weighted @ design, vector + weighted @ (drive + (y - rate) / slope)
        solution = np.linalg.solve(matrix, vector)
        for at, (head, _, neuron) in enumerate(neurons):
            steps[head, neuron] = np.r_[solution[:size] * head.gains[neuron].item(), solution[size + at]]
    return steps


@pytest.mark.parametrize("noise", ["poisson", "gaussian"])
@torch.no_grad()
def test_the_step_is_penalised_weighted_least_squares(noise, monkeypatch):
    mouse = simulate(8, 60, (12, 14), scans=2, matched=0.5, noise=noise)
    mouse.arrays["responses"][::4, 1] = np.nan
    scans = [(name, Scan.from_arrays(**scan.arrays)) for name, scan in mouse.scans.items()]
    settings, route = ImageSettings(ensemble=1), Route(CPU, "float32")
    (member,), _ = assemble(scans, settings, None, route, TrialStore(CPU), no_progress)
    pairs = list(zip(member.recipe.heads, member.recipe.feeds, strict=True))
    for head, _ in pairs:
        head.gains.uniform_(0.5, 1.5)
        head.tuning.own.normal_(std=0.2)
    member.publish()
    mean, precision = torch.full((64,), 0.02), 30 * torch.eye(64) + 1

    def under_that_prior(weights, linear, information):
        return torch.linalg.solve(information + precision, linear + precision @ mean)

    expected = slow_step(pairs, mean.double().numpy(), precision.double().numpy())
    monkeypatch.setattr(refit, "_population_fit", under_that_prior)
    monkeypatch.setattr(refit, "NEURONS_AT_ONCE", 3)
    refit.refit_readouts(pairs)
    for (head, neuron), step in expected.items():
        np.testing.assert_allclose(np.r_[head.readout.weights[neuron], head.readout.bias[neuron]], step, atol=1e-3)


def test_the_learned_prior_is_the_one_that_plain_em_reaches():
    rng, cells = np.random.default_rng(0), 900
    truth = rng.multivariate_normal([0.1, -0.1, 0], np.array([[4, 2, 0], [2, 2, 0], [0, 0, 1]]) / 100, cells)
    information = stats.wishart(6, 15 * np.eye(3)).rvs(cells, rng)
    noise = np.linalg.cholesky(information) @ rng.normal(size=(cells, 3, 1))
    linear = (information @ truth[..., None] + noise)[..., 0]
    mean, covariance = np.zeros(3), np.eye(3)
    for _ in range(300):
        posteriors = np.linalg.inv(information + np.linalg.inv(covariance))
        means = (posteriors @ (linear + np.linalg.solve(covariance, mean))[..., None])[..., 0]
        mean, covariance = means.mean(0), np.cov(means.T, ddof=0) + posteriors.mean(0)
    found = refit._population_fit(
        torch.zeros(cells, 3), torch.tensor(linear).float(), torch.tensor(information).float()
    )
    np.testing.assert_allclose(found, means, atol=0.01)
