"""The sweeps over single events, each against a slow and obvious twin."""

import tracemalloc

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from respona.spikes.design.timeline import Timeline
from respona.spikes.loops import sweeps
from respona.spikes.loops.grid import EDGES, GRID
from respona.spikes.model import amplitudes
from respona.spikes.model.likelihoods import Poisson
from respona.spikes.model.observations import Spikes
from respona.spikes.stats.clustered import p_clustered
from tests.spikes.timelines import BLOCKS, KERNELS, LAGS, SEEDS, example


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

    noise = Spikes(timeline, Poisson(), np.empty(0)).changed(totals=counts)
    sweep = noise.sweep(np.log(rates), kernels, prior, amplitudes.Belief.of(prior), np.ones(len(times)))
    np.testing.assert_allclose(sweep.belief.probabilities, by_hand, atol=1e-4)
    gains = np.einsum("eg,egs->es", by_hand, boosts)
    np.testing.assert_allclose(sweep.weights.by_segment, expected := base * gains.prod(axis=0), rtol=1e-3)
    np.testing.assert_allclose(sweep.block_residuals, timeline.sum_blocks(counts - expected), atol=1e-2)
    pulls = counts * (by_hand @ GRID)[:, None] - expected * np.einsum("eg,egs->es", by_hand * GRID, boosts) / gains
    score = np.einsum("ek,es,els->kl", np.eye(KERNELS)[timeline.kernel_of], pulls, cover)
    np.testing.assert_allclose(sweep.score.sum(axis=0), score.ravel(), atol=1e-2)


@given(SEEDS)
def test_each_posterior_of_a_trace_is_that_of_a_fine_quadrature(seed):
    rng, times, timeline, middles, cover = example(seed)
    kernels, weights = rng.normal(0, 1, (KERNELS, LAGS)), 60 * timeline.exposure
    responses, trace = np.einsum("el,els->es", kernels[timeline.kernel_of], cover), rng.normal(size=len(middles))
    prior = amplitudes.AmplitudePrior.first(timeline.kernel_of).by_event
    # Each point of the grid stands for a normal distribution, which is laid out here on nodes of its own.
    nodes, node_weights = np.polynomial.hermite_e.hermegauss(60)
    sizes, means, variances = GRID[:, None] + sweeps.SPREADS[:, None] * nodes, np.ones(len(times)), []
    for event, own in enumerate(responses):
        left = trace - means @ responses + means[event] * own
        fit = -((left - sizes[..., None] * own) ** 2 @ weights) / 2
        posterior = special.softmax(fit + np.log(prior[event, :, None] * node_weights.astype(float)))
        means[event] = (posterior * sizes).sum()
        variances.append((posterior * sizes**2).sum() - means[event] ** 2)

    found, residuals = np.ones(len(times)), weights * (trace - responses.sum(axis=0))
    _, found_variances = sweeps.sweep_trace(
        timeline.cuts, timeline.kernel_of, timeline.longest, kernels, prior, weights, responses**2 @ weights,
        residuals, found, 1,
    )  # fmt: skip
    np.testing.assert_allclose([found, found_variances], [means, variances], atol=1e-3)
    np.testing.assert_allclose(residuals, weights * (trace - means @ responses), atol=1e-2)


@given(SEEDS)
def test_the_evidence_for_an_amplitude_prior_is_the_sum_of_the_events_log_marginals(seed):
    rng = np.random.default_rng(seed)
    likelihood = rng.random((50, len(GRID)), np.float32)
    candidates = rng.dirichlet(np.ones(len(GRID)), (4, 3)).astype(np.float32)
    events, below, share = np.flatnonzero(rng.random(50) < 0.8), rng.integers(0, 3, 50), rng.random(50, np.float32)
    priors = candidates[below] * (1 - share[:, None, None]) + candidates[below + 1] * share[:, None, None]
    by_hand = np.log(np.einsum("eg,ecg->ec", likelihood, priors))[events].sum(axis=0)
    np.testing.assert_allclose(sweeps.prior_evidence(likelihood, events, below, share, candidates), by_hand, rtol=1e-4)


def test_quantiles_of_an_even_posterior_and_of_a_miss():
    even = np.diff(EDGES) / EDGES[-1]
    missed = 0.5 * even + 0.5 * (GRID == 0)
    np.testing.assert_allclose(amplitudes.quantile(np.array([even, missed]), 0.3), [0.3 * EDGES[-1], 0])


def test_a_baseline_on_a_search_grid_takes_no_memory_for_its_cells():
    timeline, times = Timeline.regular(0.01, 200, np.array([[0.0, 100], [100, 200]])), np.arange(0.05, 200, 0.1)
    p_clustered(Spikes(timeline, Poisson(), times), 200)  # compiles
    tracemalloc.start()
    try:
        p_clustered(Spikes(timeline, Poisson(), times), 200)
        assert tracemalloc.get_traced_memory()[1] < timeline.cuts.size
    finally:
        tracemalloc.stop()
