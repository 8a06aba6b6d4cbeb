"""How much better held-out data are predicted with the kernels than by the background alone."""

import numpy as np

from respona.spikes.amplitudes import Belief, without_tail
from respona.spikes.background import Background
from respona.spikes.inference import UnitFit
from respona.spikes.noise import Spikes
from respona.spikes.timeline import FOLDS

ROUNDS = 3  # a fold starts from the full fit, and learns its smoothing afresh


def assign_folds(blocks: int, seed: int) -> np.ndarray:
    """Each run of FOLDS blocks is dealt out at random: folds then span the recording and follow no cycle in it."""
    deals = np.tile(np.arange(FOLDS), (-(-blocks // FOLDS), 1))
    return np.random.default_rng(seed).permuted(deals, axis=1).ravel()[:blocks]


def gain(fit: UnitFit, fold_of_block: np.ndarray, folds: range = range(FOLDS)) -> float:
    """Bits per spike; or for a trace, the share of its variance."""
    noise, fold_of_segment = fit.noise, fit.timeline.spread_blocks(fold_of_block)
    saved = unit = 0.0
    for fold in folds:
        held_out = fold_of_segment == fold
        training = fit.restricted_to(~held_out)
        if not training.noise.gain_unit():
            return np.nan  # nothing is left to learn from
        with_kernels, without = predict(training)
        saved += noise.misfit(without, held_out) - noise.misfit(with_kernels, held_out)
        unit += noise.gain_unit() - training.noise.gain_unit()
    return saved / unit if unit > 0 else np.nan


def predict(training: UnitFit) -> tuple[np.ndarray, np.ndarray]:
    """Each segment's drive with and without kernels, from the data that `training` sees.

    No event's own amplitude and no block's own baseline enters: only their distributions do.
    """
    noise, terms = training.noise, training.background.terms
    nothing = noise.lift(np.zeros(len(noise.exposure)))
    # Fitted from nothing, since the full fit's baseline knows the held-out blocks. Both models get the same.
    training.background = Background.fitted(noise, terms, noise.driven(nothing, training.kernels, training.belief))
    for turn in range(ROUNDS):
        training.improve(relearn=turn == 1)
    fitted = training.background.refitted(noise, noise.driven(nothing, training.kernels, training.belief))
    with_kernels, without = (
        background.drive(noise, background.baseline.from_neighbours())
        for background in (fitted, Background.fitted(noise, terms))
    )
    drives = noise.driven(with_kernels, training.kernels, _typical(training)), without
    if not isinstance(noise, Spikes):
        return drives
    # A typical block's rate is below the mean rate, so each is scaled to the training count.
    with_kernels, without = (drive * noise.totals.sum() / (noise.mean(drive) @ noise.exposure) for drive in drives)
    return with_kernels, without


def _typical(training: UnitFit) -> Belief:
    """The seen events' mean posterior; or under covariates, each event's prior."""
    if training.effects is not None:
        return training.typical()
    kernel_of, seen = (
        training.timeline.kernel_of,
        training.timeline.sum_cells(training.noise.exposure).sum(axis=1) + 1e-9,
    )
    means = [
        without_tail(np.average(training.belief.probabilities[own], axis=0, weights=seen[own]), own.sum())
        for own in kernel_of == np.arange(len(training.kernels))[:, None]
    ]
    return Belief.of(np.array(means, np.float32)[kernel_of])
