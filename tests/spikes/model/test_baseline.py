import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from respona.spikes.loops import kalman
from respona.spikes.model.baseline import Baseline, FreeBaseline


def covariance_of(blocks, drift, correlation, own):
    return drift * correlation ** np.abs(np.subtract.outer(np.arange(blocks), np.arange(blocks))) + own * np.eye(blocks)


@given(st.integers(0, 2**16), st.sampled_from([0, 0.6, 0.99]), st.sampled_from([0, 0.3, 0.98]), st.booleans())
def test_eliminating_the_baseline_gives_the_joint_newton_step(seed, correlation, drift_share, holds_one_out):
    rng, blocks, values = np.random.default_rng(seed), 6, 3
    state = Baseline(1.3 + rng.normal(0, 0.2, blocks), 1.3, 0.4, drift_share, correlation)
    block_of = np.eye(blocks).repeat(5, axis=0)
    design = np.c_[rng.random((len(block_of), values)), np.ones(len(block_of)), block_of]
    expected = rng.uniform(1, 5, len(design)) * (1 - holds_one_out * block_of[:, 2])
    counts = rng.poisson(expected)
    score, information = design.T @ (counts - expected), (design.T * expected) @ design
    precision = np.zeros_like(information)
    precision[-blocks:, -blocks:] = np.linalg.inv(covariance_of(blocks, *state.process))
    joint = np.linalg.solve(information + precision, score - precision[:, -blocks:] @ (state.levels - state.mean))

    free = FreeBaseline(state, (counts - expected) @ block_of, expected @ block_of, information[-blocks:, :values])
    step = np.linalg.solve(free.information(information[:values, :values]), free.score(score[:values]))
    np.testing.assert_allclose(step, joint[:values], atol=1e-7)
    np.testing.assert_allclose(free.after(step).levels, state.levels + joint[values] + joint[-blocks:], atol=1e-7)


def test_the_kalman_evidence_is_the_gaussian_marginal_likelihood():
    rng = np.random.default_rng(0)
    seen, weights = rng.normal(size=40), rng.uniform(1, 9, 40)
    priors = np.array([(0.01, 0.8, 0.5), (1, 0, 0), (1, 0.8, 0.1)])
    by_hand = np.array(
        [stats.multivariate_normal.logpdf(seen, cov=np.diag(1 / weights) + covariance_of(40, *own)) for own in priors]
    )
    found = kalman.log_evidence(seen, weights, *priors.T.copy())
    np.testing.assert_allclose(found - found[0], by_hand - by_hand[0])
