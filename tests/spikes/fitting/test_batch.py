"""The pass over the design matrix, and the history term, against statsmodels and dense algebra."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st

from respona.spikes.design.blocks import Blocks
from respona.spikes.fitting.batch import Batch, Point
from respona.spikes.fitting.history import DEVIATION, History, bin_edges
from respona.spikes.model.likelihoods import Activity, Binomial, Gaussian, Poisson
from respona.spikes.model.warp import Warp
from tests.spikes.design.test_terms import TIMES, planned


@pytest.mark.parametrize("likelihood", [Poisson(), Binomial(0.01), Gaussian()], ids=lambda own: type(own).__name__)
@settings(max_examples=4)
@given(st.integers(0, 2**16))
def test_the_sums_are_those_of_the_dense_matrix(likelihood, seed):
    rng = np.random.default_rng(seed)
    matrix = planned(rng.uniform(2, 98, 50), {"time": TIMES, "x": np.sin(TIMES)}, filters="x=0:0.2", bin=0.1).matrix
    dense, blocks = matrix.columns.toarray().astype(float), len(matrix.blocks)
    in_block = np.eye(blocks).repeat(np.diff(matrix.block_rows), axis=0)
    times = [np.sort(rng.uniform(0, 100, 700)) for _ in range(3)]
    activities = [Activity(own, None if likelihood.of_spikes else rng.normal(size=700)) for own in times]
    points = {lane: Point(rng.normal(0, 0.2, matrix.size), rng.normal(1.5, 0.3, blocks)) for lane in (0, 2)}
    batch = Batch(matrix, likelihood, activities, np.ones((3, blocks), bool))
    for lane, sums in batch.sums(points).items():
        row_of = np.searchsorted(matrix.starts / 1e6, times[lane], side="right") - 1
        totals = np.bincount(row_of, activities[lane].values, len(dense))
        exposure = matrix.seconds if likelihood.of_spikes else np.bincount(row_of, minlength=len(dense))

        def misfit(linear, totals=totals, exposure=exposure):
            if not likelihood.of_spikes:
                return exposure * linear**2 / 2 - totals * linear
            due = np.log1p(np.exp(linear) * 0.01) / 0.01 if likelihood.slot else np.exp(linear)
            return exposure * due - totals * linear

        linear, step = dense @ points[lane].coefficients + in_block @ points[lane].levels, 1e-3
        residuals = (misfit(linear - step) - misfit(linear + step)) / (2 * step)
        weights = (misfit(linear - step) + misfit(linear + step) - 2 * misfit(linear)) / step**2
        for found, by_hand in [
            (sums.misfits, misfit(linear) @ in_block),
            (sums.residuals, residuals @ in_block),
            (sums.weights, weights @ in_block),
            (sums.scores, (in_block.T * residuals) @ dense),
            (sums.shared, (in_block.T * weights) @ dense),
            (sums.information, (dense.T * weights) @ dense),
        ]:
            np.testing.assert_allclose(found, by_hand, atol=2e-3, rtol=1e-4)
    rises = batch.largest_rises({1: points[0].coefficients})[1]
    np.testing.assert_allclose(
        rises, np.maximum.reduceat(dense @ points[0].coefficients, matrix.block_rows[:-1]), atol=1e-5
    )


def test_the_history_term_is_a_poisson_glm_of_the_recent_spikes():
    rng, edges = np.random.default_rng(0), np.rint(bin_edges(0.016) / 1e-4).astype(int)
    steps = np.cumsum(np.ceil(rng.gamma(1.6, 150, 2500)).astype(int))
    counts = np.bincount(steps, minlength=500_000)[:500_000]
    before = np.r_[np.zeros(edges[-1] + 1), np.cumsum(counts)]
    design = -np.diff([before[edges[-1] - edge :][:500_000] for edge in edges], axis=0).T
    patterns, pattern_of = np.unique(design @ 8.0 ** np.arange(4), return_index=True, return_inverse=True)[1:]
    glm = sm.GLM(
        np.bincount(pattern_of, counts), np.c_[design[patterns], np.ones(len(patterns))], sm.families.Poisson(),
        exposure=np.bincount(pattern_of) * 1e-4,
    ).fit()  # fmt: skip
    history = History(steps[steps < 500_000] * 1e-4, Blocks(np.array([[0.0, 50]]), 1.0), 0.016, slot=0.0)
    history.fit(Warp())
    assert glm.bse.max() < DEVIATION / 10  # so the prior has no say
    np.testing.assert_allclose(history.coefficients, glm.params, atol=0.02)
    np.testing.assert_allclose(np.sqrt(np.diag(history.covariance)), glm.bse, rtol=0.03)
