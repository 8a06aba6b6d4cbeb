"""How much better held-out spikes are predicted with the kernels than by the baseline alone."""

import numpy as np

from respona.spikes.baseline import Baseline
from respona.spikes.inference import LONGEST_STEP, MAX_ROUNDS, UnitFit
from respona.spikes.timeline import FOLDS

ROUNDS = 3  # a fold starts from the full fit, and learns its smoothing afresh


def assign_folds(blocks: int, seed: int) -> np.ndarray:
    """Each run of FOLDS blocks is dealt out at random: folds then span the recording and follow no cycle in it."""
    deals = np.tile(np.arange(FOLDS), (-(-blocks // FOLDS), 1))
    return np.random.default_rng(seed).permuted(deals, axis=1).ravel()[:blocks]


def bits_per_spike(fit: UnitFit, fold_of_block: np.ndarray) -> float:
    fold_of_segment = fit.timeline.spread_blocks(fold_of_block)
    nats = 0.0
    for fold in range(FOLDS):
        held_out = fold_of_segment == fold
        counts, exposure = fit.counts[held_out], fit.exposure[held_out]
        if counts.sum() == fit.counts.sum():
            return np.nan  # nothing is left to learn from
        with_kernels, without = (rates[held_out] for rates in predict_rates(fit.restricted_to(~held_out)))
        nats += counts @ np.log(with_kernels / without) - exposure @ (with_kernels - without)
    return float(nats / fit.counts.sum() / np.log(2))


def predict_rates(training: UnitFit) -> tuple[np.ndarray, np.ndarray]:
    """Each segment's rate with and without kernels, from the spikes that `training` sees.

    No event's own amplitude and no block's own baseline enters: only their distributions do.
    """
    timeline = training.timeline
    training.baseline = _fresh_baseline(training, with_kernels=True)
    for turn in range(ROUNDS):
        training.improve(relearn=turn == 1)
    seen = timeline.sum_cells(training.exposure).sum(axis=1) + 1e-9
    typical = np.array([_typical(training.posterior[events], seen[events]) for events in training.events_of])
    with_kernels = training.mean_rates(
        _fresh_baseline(training, with_kernels=True).from_neighbours(), typical[timeline.kernel_of]
    )
    without = timeline.spread_blocks(np.exp(_fresh_baseline(training, with_kernels=False).from_neighbours()))
    # A typical block's rate is below the mean rate, so each is scaled to the training count.
    total = training.counts.sum()
    return with_kernels * total / (with_kernels @ training.exposure), without * total / (without @ training.exposure)


def _typical(posterior: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """The seen events' mean posterior, less the tail that no event showed: its exponential would swamp the rest."""
    mean = np.average(posterior, axis=0, weights=seen)
    shown = mean * (np.cumsum(mean[::-1])[::-1] > 0.5 / len(posterior))
    return shown / shown.sum()


def _fresh_baseline(fit: UnitFit, with_kernels: bool) -> Baseline:
    """Fitted from nothing, since the full fit's baseline knows the held-out blocks. Both models get the same."""
    gains = fit.mean_rates(np.zeros(fit.timeline.blocks), fit.posterior) if with_kernels else 1
    counts, seconds = fit.block_counts, fit.timeline.sum_blocks(fit.exposure * gains) / fit.dispersion
    baseline = Baseline(np.log(counts.sum() / seconds.sum()), np.zeros(len(counts)))
    for _ in range(MAX_ROUNDS):
        expected = seconds * np.exp(baseline.log_rates)
        *_, after = baseline.relearned(counts, expected).eliminate(counts, expected, np.empty((len(counts), 0)))
        target = after(np.empty(0))
        farthest = np.abs(target.log_rates - baseline.log_rates).max()
        baseline = baseline.toward(target, 1 / max(1, farthest / LONGEST_STEP))
        if farthest < 0.01:
            break
    return baseline
