"""The compiled loops and the baseline's algebra, each against a slow and obvious twin."""

import tracemalloc
from unittest import mock

import numpy as np
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from respona.spikes.design.timeline import Sums, Timeline
from respona.spikes.loops.grid import EDGES, GRID
from respona.spikes.model import amplitudes, baseline, coupling
from respona.spikes.model.background import Background, Information, Terms
from respona.spikes.model.likelihoods import Base, Spikes

BIN, LAGS, KERNELS = 0.05, 4, 2
BLOCKS = np.array([[0.0, 0.33], [0.33, 0.7], [0.8, 1.2]])
SEEDS = st.integers(0, 2**16)


def example(seed, lags=LAGS):
    """Events on a coarse grid, so that some coincide and some share edges. `cover` is (events, lags, segments)."""
    rng = np.random.default_rng(seed)
    times = np.sort(rng.integers(-4, 48, rng.integers(1, 12))) * 0.025
    timeline = Timeline.build(times, rng.integers(0, KERNELS, len(times)), np.arange(lags + 1) * BIN, BLOCKS)
    middles = (timeline.edges[1:] + timeline.edges[:-1]) / 2e6
    cover = np.floor((middles - times[:, None, None]) / BIN) == np.arange(lags)[:, None]
    return rng, times, timeline, middles, cover


def slopes(rng, times):
    return rng.uniform(0.1, 2, (len(times), LAGS)).astype(np.float32)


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


@given(st.sampled_from([15, 30, 60, 29.97]), SEEDS)
def test_each_frame_after_an_event_falls_in_its_own_bin(rate, seed):
    frames = np.arange(3000) / rate
    events = np.sort(np.random.default_rng(seed).choice(frames[:-20], 30))
    timeline = Timeline.build(events, np.zeros(30, int), np.arange(21) / rate, np.array([[0.0, 300]]))
    np.testing.assert_array_equal(timeline.sum_cells(timeline.count(frames)), 1)


@given(SEEDS)
def test_the_information_is_that_of_the_design_matrix(seed):
    rng, times, timeline, middles, cover = example(seed)
    slope, weights = slopes(rng, times), 30 * timeline.exposure * rng.random(len(middles))
    terms = Terms(np.asfortranarray(rng.normal(size=(len(middles), 2))), np.ones(2))
    design = np.einsum("ek,el,els->skl", np.eye(KERNELS)[timeline.kernel_of], slope, cover).reshape(len(middles), -1)
    design, blocks = np.c_[design, terms.columns], (BLOCKS[:, :1] < middles) & (middles < BLOCKS[:, 1:])
    information = Information.of(terms, sums := Sums(timeline, weights), slope, sums.by_value(slope, KERNELS))
    np.testing.assert_allclose(information.own, (design.T * weights) @ design, atol=1e-9)
    np.testing.assert_allclose(information.shared, (blocks * weights) @ design, atol=1e-9)
    np.testing.assert_allclose(information.on_blocks, blocks @ weights, atol=1e-9)
    np.testing.assert_allclose(timeline.spread_cells(slope), np.einsum("el,els->s", slope, cover), atol=1e-5)
    whole_events = sums.by_value(timeline.in_each_cell(slope[:, 0]), KERNELS)
    np.testing.assert_allclose(sums.by_value(slope[:, 0], KERNELS), whole_events, atol=1e-9)


@given(SEEDS, st.sampled_from([1, LAGS, 19]))
def test_each_posterior_is_bayes_rule_given_the_other_events(seed, lags):
    rng, times, timeline, _middles, cover = example(seed, lags)
    rates = rng.uniform(10, 30, len(BLOCKS))
    kernels, base = rng.normal(0, 0.2, (KERNELS, lags)), timeline.spread_blocks(rates) * timeline.exposure
    counts, prior = rng.poisson(base).astype(float), amplitudes.AmplitudePrior.first(timeline.kernel_of, False).by_event
    boosts = np.exp(GRID[:, None] * np.einsum("el,els->es", kernels[timeline.kernel_of], cover)[:, None])
    by_hand, seen = prior.astype(float), base > 0
    for event in range(len(times)):
        others = np.delete(np.einsum("eg,egs->es", by_hand, boosts), event, axis=0).prod(axis=0)
        likelihood = stats.poisson.logpmf(counts[seen], (base * others * boosts[event])[:, seen]).sum(axis=1)
        by_hand[event] = special.softmax(np.log(prior[event]) + likelihood)

    noise = Spikes(timeline, np.empty(0)).changed(totals=counts)
    sweep = noise.sweep(Base(rates), kernels, prior, amplitudes.Belief.of(prior), np.ones(len(times)))
    np.testing.assert_allclose(sweep.belief.probabilities, by_hand, atol=1e-4)
    gains = np.einsum("eg,egs->es", by_hand, boosts)
    np.testing.assert_allclose(sweep.weights.by_segment, expected := base * gains.prod(axis=0), rtol=1e-3)
    np.testing.assert_allclose(sweep.block_residuals, timeline.sum_blocks(counts - expected), atol=1e-2)
    pulls = counts * (by_hand @ GRID)[:, None] - expected * np.einsum("eg,egs->es", by_hand * GRID, boosts) / gains
    score = np.einsum("ek,es,els->kl", np.eye(KERNELS)[timeline.kernel_of], pulls, cover)
    np.testing.assert_allclose(sweep.score.sum(axis=0), score.ravel(), atol=1e-2)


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

    design = np.einsum("ek,el,els->skl", np.eye(KERNELS)[timeline.kernel_of], slope, cover).reshape(len(middles), -1)
    cross = np.c_[(responses * weights) @ design, others := rng.normal(size=len(times))]
    for chunk in (1, 2**22):
        with mock.patch.object(coupling, "_CHUNK", chunk):
            np.testing.assert_allclose(banded.lost(slope, others[:, None])[0], cross.T @ covariance @ cross, atol=1e-8)


def test_the_background_alone_agrees_with_a_poisson_glm():
    rng, edges = np.random.default_rng(0), np.arange(4001) * 0.05
    timeline = Timeline.build(np.ones(1), np.zeros(1, int), np.array([0, 0.05]), np.array([[0.0, 100], [100, 200]]))
    timeline, columns = (
        timeline.refined(np.rint(edges * 1e6).astype(int)),
        np.asfortranarray(rng.normal(size=(4000, 2))),
    )
    counts = rng.poisson(np.exp(columns @ (0.5, -0.3)))
    fitted = Background.fitted(Spikes(timeline, timeline.middles.repeat(counts)), Terms(columns, np.full(2, 1e-6)))
    glm = sm.GLM(counts, sm.add_constant(columns), sm.families.Poisson()).fit()
    np.testing.assert_allclose(fitted.coefficients, glm.params[1:], atol=1e-3)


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

    lost_score, lost, after = state.eliminate(
        (counts - expected) @ block_of, expected @ block_of, information[-blocks:, :values]
    )
    step = np.linalg.solve(information[:values, :values] - lost, score[:values] - lost_score)
    np.testing.assert_allclose(step, joint[:values], atol=1e-8)
    np.testing.assert_allclose(after(step).log_rates, state.log_rates + joint[values] + joint[-blocks:], atol=1e-8)


def test_the_kalman_evidence_is_the_gaussian_marginal_likelihood():
    rng = np.random.default_rng(0)
    observed, information = rng.normal(size=20), rng.uniform(1, 9, 20)
    spreads, correlations, noise = np.array([0.1, 1, 1]), np.array([0.8, 0, 0.8]), np.diag(1 / information)
    by_hand = [
        stats.multivariate_normal.logpdf(observed, cov=noise + autoregressive(20, *pair))
        for pair in zip(spreads, correlations, strict=True)
    ] - stats.multivariate_normal.logpdf(observed, cov=noise)
    np.testing.assert_allclose(baseline._evidence(information * observed, information, spreads, correlations), by_hand)


def test_quantiles_of_an_even_posterior_and_of_a_miss():
    even = np.diff(EDGES) / EDGES[-1]
    missed = 0.5 * even + 0.5 * (GRID == 0)
    np.testing.assert_allclose(amplitudes.quantile(np.array([even, missed]), 0.3), [0.3 * EDGES[-1], 0])


def test_a_baseline_on_a_search_grid_takes_no_memory_for_its_cells():
    timeline = Timeline.regular(0.01, 200, np.array([[0.0, 100], [100, 200]]))
    noise = Spikes(timeline, np.arange(0.05, 200, 0.1))
    Background.fitted(Spikes(timeline, noise.times), Terms.none(timeline))  # compiles
    tracemalloc.start()
    try:
        level = Background.fitted(noise, Terms.none(timeline)).baseline.level
        assert tracemalloc.get_traced_memory()[1] < timeline.cuts.size
    finally:
        tracemalloc.stop()
    np.testing.assert_allclose(np.exp(level), 10, rtol=0.01)


@given(st.sampled_from([1 / 6000, 1 / 30, 1 / 29.97, 0.05]), st.sampled_from([0, -0.1]))
def test_edges_do_not_drift_from_their_labels(bin, start):
    edges = start + bin * np.arange(601)
    timeline = Timeline.build(np.ones(1), np.zeros(1, int), edges, np.array([[0.0, 60]]))
    np.testing.assert_allclose(timeline.edges[timeline.cuts[0]] / 1e6 - 1, edges, atol=1e-6)
