from unittest import mock

import numpy as np
from hypothesis import given
from scipy import stats

from respona.spikes.design.timeline import Sums
from respona.spikes.model import coupling
from tests.spikes.timelines import KERNELS, LAGS, SEEDS, example, kernel_columns, slopes


@given(SEEDS)
def test_the_banded_algebra_is_the_dense_one(seed):
    rng, times, timeline, middles, cover = example(seed)
    kernels, variances = rng.normal(0, 1, (KERNELS, LAGS)), rng.uniform(0.2, 2, len(times))
    weights, slope = 30 * timeline.exposure * rng.random(len(middles)), slopes(rng, times)
    responses = np.einsum("el,els->es", kernels[timeline.kernel_of], cover)
    precision = (responses * weights) @ responses.T + np.diag(1 / variances)
    covariance, banded = np.linalg.inv(precision), coupling.Coupling(kernels, Sums(timeline, weights), variances)
    np.testing.assert_allclose(banded.solve(np.eye(len(times))), covariance, atol=1e-9)
    own = np.diag(precision) - 1 / variances
    np.testing.assert_allclose(
        banded.sharpness(1e12) * own, (1 / np.diag(covariance) - 1 / variances).clip(0.01 * own), atol=1e-6
    )

    missed, (score, variance) = covariance - np.diag(1 / np.diag(precision)), banded.neglected(in_log=False)
    np.testing.assert_allclose(score, -np.einsum("ef,fs,s,els->el", missed, responses, weights, cover), atol=1e-9)
    np.testing.assert_allclose(variance, np.einsum("es,ef,fs->s", responses, missed, responses), atol=1e-9)

    seen, residuals = weights > 0, weights * rng.normal(size=len(weights))
    noise, values = np.diag(1 / weights[seen]), residuals[seen] / weights[seen]
    varied = noise + (responses[:, seen].T * variances) @ responses[:, seen]
    ratio = stats.multivariate_normal.logpdf(values, cov=varied) - stats.multivariate_normal.logpdf(values, cov=noise)
    np.testing.assert_allclose(banded.evidence(residuals), ratio, atol=1e-6)

    cross = (responses * weights) @ kernel_columns(timeline, slope, cover)
    for chunk in (1, 2**22):
        with mock.patch.object(coupling, "_CHUNK", chunk):
            np.testing.assert_allclose(banded.lost(slope)[0], cross.T @ covariance @ cross, atol=1e-8)
