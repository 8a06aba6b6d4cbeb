"""The compiled loops and the baseline's algebra, each against a slow and obvious twin."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from respona.spikes import amplitudes, baseline, loops
from respona.spikes.amplitudes import GRID
from respona.spikes.timeline import Timeline

BIN, LAGS, KERNELS = 0.05, 4, 2
BLOCKS = np.array([[0.0, 0.33], [0.33, 0.7], [0.8, 1.2]])
SEEDS = st.integers(0, 2**16)


def example(seed):
    """Events on a coarse grid, so that some coincide and some share edges. `cover` is (events, lags, segments)."""
    rng = np.random.default_rng(seed)
    times = np.sort(rng.integers(-4, 48, rng.integers(1, 12))) * 0.025
    timeline = Timeline.build(times, rng.integers(0, KERNELS, len(times)), np.arange(LAGS + 1) * BIN, BLOCKS)
    middles = (timeline.edges[1:] + timeline.edges[:-1]) / 2e6
    cover = np.floor((middles - times[:, None, None]) / BIN) == np.arange(LAGS)[:, None]
    return rng, times, timeline, middles, cover


@given(SEEDS)
def test_cells_count_the_observed_spikes_at_each_lag(seed):
    rng, times, timeline, _, _ = example(seed)
    spikes = rng.integers(-20, 300, 200) * 0.005  # many lie on edges
    observed = np.array([any(start <= round(time, 6) < stop for start, stop in BLOCKS) for time in spikes])
    np.testing.assert_array_equal(timeline.observes(spikes), observed)
    lags = np.rint((spikes[observed] - times[:, None]) / 0.005) // 10
    by_hand = (lags[:, :, None] == np.arange(LAGS)).sum(axis=1)
    np.testing.assert_array_equal(timeline.sum_cells(timeline.count(spikes[observed])), by_hand)
    np.testing.assert_allclose(timeline.sum_blocks(timeline.exposure), np.diff(BLOCKS)[:, 0])


@given(SEEDS)
def test_score_and_information_are_those_of_the_design_matrix(seed):
    rng, times, timeline, middles, cover = example(seed)
    slope, means = rng.uniform(0.1, 2, (len(times), LAGS)), rng.uniform(0.1, 2, len(times))
    expected = 30 * timeline.exposure * rng.random(len(middles))
    counts = timeline.sum_cells(rng.poisson(expected).astype(float))
    kernel = np.eye(KERNELS)[timeline.kernel_of]
    design = np.einsum("ek,el,els->skl", kernel, slope, cover).reshape(len(middles), -1)
    blocks = (BLOCKS[:, :1] < middles) & (middles < BLOCKS[:, 1:])

    score, information, shared = loops.score_and_information(
        timeline.cuts, timeline.kernel_of, timeline.block_cuts, counts, means, slope, expected, KERNELS * LAGS
    )
    np.testing.assert_allclose(score, (kernel.T @ (counts * means[:, None])).ravel() - expected @ design, atol=1e-9)
    np.testing.assert_allclose(information + information.T, (design.T * expected) @ design, atol=1e-9)
    np.testing.assert_allclose(shared, (blocks * expected) @ design, atol=1e-9)


@given(SEEDS)
def test_each_posterior_is_bayes_rule_given_the_other_events(seed):
    rng, times, timeline, _middles, cover = example(seed)
    kernels, base = rng.normal(0, 0.3, (KERNELS, LAGS)), 20 * timeline.exposure
    counts, prior = rng.poisson(base).astype(float), amplitudes.FIRST_PRIOR
    boosts = np.exp(GRID[:, None] * np.einsum("el,els->es", kernels[timeline.kernel_of], cover)[:, None])
    by_hand, seen = np.tile(prior, (len(times), 1)), base > 0
    for event in range(len(times)):
        others = np.delete(np.einsum("eg,egs->es", by_hand, boosts), event, axis=0).prod(axis=0)
        likelihood = stats.poisson.logpmf(counts[seen], (base * others * boosts[event])[:, seen]).sum(axis=1)
        by_hand[event] = special.softmax(np.log(prior) + likelihood)

    boost, expected = np.exp(kernels[..., None] * GRID), base.copy()
    gain = (boost @ prior)[timeline.kernel_of]
    loops.apply_gains(timeline.cuts, gain, expected)
    posterior, log_prior = np.empty_like(by_hand), np.log([prior] * KERNELS)
    loops.update_amplitudes(
        timeline.cuts, timeline.kernel_of, timeline.sum_cells(counts), kernels, GRID, boost, log_prior,
        expected, gain, np.empty_like(gain), posterior,
    )  # fmt: skip
    np.testing.assert_allclose(posterior, by_hand, atol=1e-6)
    np.testing.assert_allclose(expected, base * np.einsum("eg,egs->es", by_hand, boosts).prod(axis=0), rtol=1e-5)


def autoregressive(blocks, spread, correlation):
    return spread**2 * correlation ** np.abs(np.subtract.outer(np.arange(blocks), np.arange(blocks)))


@given(SEEDS, st.sampled_from([0, 0.6, 0.99]))
def test_eliminating_the_baseline_gives_the_joint_newton_step(seed, correlation):
    rng, blocks, values = np.random.default_rng(seed), 6, 3
    state = baseline.Baseline(1.3, rng.normal(0, 0.2, blocks), 0.4, correlation)
    block_of = np.eye(blocks).repeat(5, axis=0)
    design = np.c_[rng.random((len(block_of), values)), np.ones(len(block_of)), block_of]
    expected = rng.uniform(1, 5, len(design))
    counts = rng.poisson(expected)
    score, information = design.T @ (counts - expected), (design.T * expected) @ design
    precision = np.zeros_like(information)
    precision[-blocks:, -blocks:] = np.linalg.inv(autoregressive(blocks, 0.4, correlation))
    joint = np.linalg.solve(information + precision, score - precision[:, -blocks:] @ state.offsets)

    lost_score, lost, after = state.eliminate(counts @ block_of, expected @ block_of, information[-blocks:, :values])
    step = np.linalg.solve(information[:values, :values] - lost, score[:values] - lost_score)
    np.testing.assert_allclose(step, joint[:values], atol=1e-8)
    np.testing.assert_allclose(after(step).log_rates, state.log_rates + joint[values] + joint[-blocks:], atol=1e-8)


def test_the_kalman_evidence_is_the_gaussian_marginal_likelihood():
    rng = np.random.default_rng(0)
    observed, information = rng.normal(size=9), rng.uniform(1, 9, 9)
    spreads, correlations, noise = np.array([0.1, 1.0]), np.array([0, 0.8]), np.diag(1 / information)
    by_hand = [
        [stats.multivariate_normal.logpdf(observed, cov=noise + autoregressive(9, s, c)) for c in correlations]
        for s in spreads
    ] - stats.multivariate_normal.logpdf(observed, cov=noise)
    np.testing.assert_allclose(baseline._evidence(information * observed, information, spreads, correlations), by_hand)


def test_quantiles_of_an_even_posterior_and_of_a_miss():
    even = np.diff(amplitudes.EDGES) / amplitudes.EDGES[-1]
    missed = 0.5 * even + 0.5 * (GRID == 0)
    np.testing.assert_allclose(amplitudes.quantile(np.array([even, missed]), 0.3), [0.3 * amplitudes.EDGES[-1], 0])
