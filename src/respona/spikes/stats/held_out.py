"""How much better held-out data are predicted with the kernels than by the background alone."""

import numpy as np

from respona.spikes.design.timeline import FOLDS
from respona.spikes.fitting.inference import UnitFit
from respona.spikes.model.amplitudes import Belief, without_tail
from respona.spikes.model.background import Background
from respona.spikes.model.likelihoods import Base, Spikes

TOLERANCE = 0.5  # in posterior standard deviations
SHORT_STEP = 0.05  # in log rate: so near, the likelihood is quadratic, and one round is enough


def assign_folds(blocks: int, seed: int) -> np.ndarray:
    """Each run of FOLDS blocks is dealt out at random: folds then span the recording and follow no cycle in it."""
    deals = np.tile(np.arange(FOLDS), (-(-blocks // FOLDS), 1))
    return np.random.default_rng(seed).permuted(deals, axis=1).ravel()[:blocks]


def gain(fit: UnitFit, fold_of_block: np.ndarray, folds: range = range(FOLDS)) -> float:
    """Bits per spike; or for a trace, the share of its variance."""
    noise, units = fit.noise, fit.noise.gain_units()
    saved = unit = 0.0
    for fold in folds:
        held_out = fold_of_block == fold
        if not units[~held_out].any():
            return np.nan  # nothing is left to learn from
        segments, with_kernels, without = predict(fit, ~held_out)
        saved += noise.misfit(without, segments) - noise.misfit(with_kernels, segments)
        unit += units[held_out].sum()
    return saved / unit if unit > 0 else np.nan


def predict(fit: UnitFit, blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From the blocks marked true: the other blocks' segments, and the drive on those with and without kernels.

    No event's own amplitude and no block's own baseline enters: only their distributions do.
    """
    noise, timeline, terms, training = fit.noise, fit.timeline, fit.background.terms, _learned_from(fit, blocks)
    # Fitted from nothing, since the full fit's baseline knows the held-out blocks. Both models get the same.
    response = noise.driven(Base(noise.lift(np.zeros(len(blocks)))), training.kernels, training.belief)
    with_kernels, without = (
        background.base(noise, background.baseline.from_neighbours())
        for background in (Background.fitted(noise, terms, own, blocks) for own in (response, None))
    )
    segments = np.flatnonzero(timeline.spread_blocks(~blocks))

    def held_out(drive: np.ndarray) -> np.ndarray:
        if not isinstance(noise, Spikes):
            return drive[segments]
        # A typical block's rate is below the mean rate, so each is scaled to the training count.
        due = timeline.sum_blocks(noise.exposure, noise.mean(drive))
        return drive[segments] * (noise.block_counts[blocks].sum() / due[blocks].sum())

    typical = noise.predicted(with_kernels, training.kernels, _typical(training, blocks))
    return segments, held_out(typical), held_out(noise.spread(without))


def _learned_from(fit: UnitFit, blocks: np.ndarray) -> UnitFit:
    """It starts from the full fit, and learns its smoothing afresh."""
    training = fit.restricted_to(blocks)

    def is_near() -> bool:
        return np.abs(training.newton_step()[0]).max() < SHORT_STEP

    after = training.linearise()
    if arrives := fit.effects is None and is_near():  # covariates are learned only from new sweeps
        training.relearn_smoothing()
        arrives = is_near()
    training.move(after)
    if not arrives:
        training.noise = fit.noise.restricted_to(blocks)
        training.settle(TOLERANCE, relearn=True, coupled=False)
    return training


def _typical(training: UnitFit, blocks: np.ndarray) -> Belief:
    """The seen events' mean posterior; or under covariates, each event's prior."""
    if training.effects is not None:
        return training.typical()
    timeline, kernel_of = training.timeline, training.timeline.kernel_of
    seen = timeline.seconds_seen * blocks[timeline.block_of] + 1e-9
    counts = np.bincount(kernel_of)
    sums = timeline.sum_kernels(training.belief.probabilities * seen[:, None], len(counts)).reshape(len(counts), -1)
    means = without_tail(sums / sums.sum(axis=1, keepdims=True), counts[:, None])
    return Belief.of(means.astype(np.float32)[kernel_of])
