"""How much better held-out blocks are predicted with terms than without them.

Each fold is one Newton step from the fit to all blocks, under priors that are learned again without the held-out ones.
"""

from dataclasses import dataclass, replace

import numpy as np

from respona.spikes.design.blocks import FOLDS
from respona.spikes.design.terms import Term
from respona.spikes.fitting import mean_rate
from respona.spikes.fitting.batch import Batch, Point, Sums
from respona.spikes.fitting.mean_rate import Expansion, MeanFit
from respona.spikes.model import priors, smoothing
from respona.spikes.model.priors import Priors, Quadratic

QUADRATIC_NATS = 0.03  # for each spike: a model that lacks a term worth more is fitted again, not extrapolated to
REFIT_TOLERANCES = (4.0, 1.0)
CLEAR_Z = 5.0  # by which a PSTH must vary, for a share of its variance to be given


@dataclass(frozen=True)
class HeldOut:
    """Gains are in bits per spike, or shares of a trace's variance."""

    gain: float  # over the background alone
    contributions: dict[str, float]  # what is lost without each group of terms
    psth_explained: float


@dataclass(frozen=True)
class _Scored:
    """One model's predictions of all blocks, each from the other folds."""

    misfit: float
    psth_error: float  # squared, less what noise alone would give
    psth_noise: float  # the standard deviation of that


def held_out(
    batch: Batch, fits: dict[int, MeanFit], groups: dict[str, list[Term]], folds: np.ndarray
) -> dict[int, HeldOut]:
    matrix = batch.matrix
    # A unit whose spikes all lie in one fold leaves nothing to learn from.
    fits = {lane: fit for lane, fit in fits.items() if len(set(folds[batch.block_counts[lane] > 0])) > 1}
    if not fits:
        return {}
    everything = [term for term in matrix.terms if not term.is_background]
    masks = {name: matrix.mask(terms) for name, terms in groups.items()}
    masks = {name: mask for name, mask in masks.items() if mask.sum() < sum(term.size for term in everything)}
    fold_priors = {lane: _fold_priors(fit, folds) for lane, fit in fits.items()}

    def refitted(lanes: list[int], dropped: list[Term]) -> dict[int, _Scored]:
        smaller, kept = batch.without(dropped), ~matrix.mask(dropped)
        reduced = {lane: fits[lane].reduced_to(smaller.matrix) for lane in lanes}
        mean_rate.converge(smaller, reduced, REFIT_TOLERANCES)
        kept_priors = {lane: [of_fold.among(kept) for of_fold in fold_priors[lane]] for lane in lanes}
        return _cross_validated(smaller, batch, reduced, kept_priors, folds, {})[""]

    scored = _cross_validated(batch, batch, fits, fold_priors, folds, masks)
    background = refitted(list(fits), everything)
    for name in masks:
        losses = {lane: scored[name][lane].misfit - scored[""][lane].misfit for lane in fits}
        if strong := [lane for lane, fit in fits.items() if losses[lane] > QUADRATIC_NATS * fit.count]:
            scored[name] |= refitted(strong, groups[name])

    def summary(lane: int) -> HeldOut:
        full, flat = scored[""][lane], background[lane]
        gains = {
            name: batch.likelihood.gain(scored.get(name, background)[lane].misfit - full.misfit, fits[lane].count)
            for name in groups
        }
        explained = 1 - full.psth_error / flat.psth_error if flat.psth_error > CLEAR_Z * flat.psth_noise else np.nan
        return HeldOut(batch.likelihood.gain(flat.misfit - full.misfit, fits[lane].count), gains, min(explained, 1.0))

    return {lane: summary(lane) for lane in fits}


def _fold_priors(fit: MeanFit, folds: np.ndarray) -> list[Priors]:
    """Each fold's, from the gradient less the held-out blocks' parts, and the usual share of the information."""
    likelihood, kept = fit.local.likelihood, 1 - 1 / FOLDS
    covariance = fit.covariance
    held = np.array([fit.local.block_scores[folds == fold].sum(axis=0) for fold in range(FOLDS)]) @ covariance
    by_term = []
    for shapes, place, precision, marginal, counts in zip(
        fit.priors.shapes,
        fit.priors.places,
        fit.priors.precisions,
        fit.priors.marginals(likelihood, covariance),
        fit.of_counts,
        strict=True,
    ):
        values, lost = fit.evaluated.coefficients[place], held[:, place] @ (marginal.information + precision)
        explained = marginal.information @ values
        linears, information = marginal.linear - lost - (1 - kept) * explained, kept * marginal.information
        if counts:
            bent = priors.skewed(Quadratic(linears.mean(axis=0), information), values)
            linears, information = linears + bent.linear - linears.mean(axis=0), bent.information
        by_term.append(smoothing.learned_covariances(shapes, linears, information))
    return [replace(fit.priors, covariances=[by_fold[fold] for by_fold in by_term]) for fold in range(FOLDS)]


def _cross_validated(
    batch: Batch,
    whole: Batch,
    fits: dict[int, MeanFit],
    fold_priors: dict[int, list[Priors]],
    folds: np.ndarray,
    masks: dict[str, np.ndarray],
) -> dict[str, dict[int, _Scored]]:
    """Of these models, under the name '', and of what they come to without the coefficients of each mask.

    They are scored in the `whole` batch, since a model that lacks the kernels still has an error in their PSTHs.
    """
    kept = whole.matrix.mask(batch.matrix.terms)
    results: dict[str, dict[int, list[Sums]]] = {name: {lane: [] for lane in fits} for name in ("", *masks)}
    dropping = {
        lane: {name: (mask, _making_up(fit, mask)) for name, mask in masks.items()} for lane, fit in fits.items()
    }
    for fold in range(FOLDS):
        blocks, points = np.flatnonzero(folds == fold), {}
        for lane, held in batch.sums({lane: fit.evaluated for lane, fit in fits.items()}, blocks).items():
            points[lane] = _fold_points(fits[lane], held, fold_priors[lane][fold], dropping[lane])
        for name, by_lane in results.items():
            named = {lane: _among_all(by_name[name], kept) for lane, by_name in points.items()}
            for lane, sums in whole.sums(named, blocks, int(not name)).items():
                by_lane[lane].append(sums)
    return {
        name: {lane: _scored(whole, by_fold) for lane, by_fold in by_lane.items()} for name, by_lane in results.items()
    }


def _among_all(point: Point, kept: np.ndarray) -> Point:
    """With zeros for the coefficients that its model lacks."""
    coefficients = np.zeros(len(kept))
    coefficients[kept] = point.coefficients
    return Point(coefficients, point.levels)


def _fold_points(
    fit: MeanFit, held: Sums, fold_priors: Priors, masks: dict[str, tuple[np.ndarray, np.ndarray]]
) -> dict[str, Point]:
    """What the other blocks say. A held-out block's level is that which its neighbours predict."""
    local = Expansion(fit, fit.sums.less(held))
    whole = fold_priors.mode(local.likelihood)
    steps = [
        whole,
        *(whole - making_up @ whole[mask] for mask, making_up in masks.values()),
    ] - fit.evaluated.coefficients
    return {
        name: Point(fit.evaluated.coefficients + step, local.baseline.after(step).levels)
        for name, step in zip(("", *masks), steps, strict=True)
    }


def _making_up(fit: MeanFit, mask: np.ndarray) -> np.ndarray:
    """(coefficients, the masked ones) how all move when those are taken to zero. It depends on the design, and hardly
    on the spikes, so the folds share it."""
    rows = fit.covariance[mask]
    return priors.solve(rows[:, mask], rows).T


def _scored(batch: Batch, by_fold: list[Sums]) -> _Scored:
    """A typical block's rate is below the mean rate, so each fold is shifted to what suits the other folds."""
    residuals, weights = (
        np.array([getattr(sums, name).sum() for sums in by_fold]) for name in ("residuals", "weights")
    )
    shifts = (residuals.sum() - residuals) / np.maximum(weights.sum() - weights, 1e-12)
    shifts = np.log1p(shifts.clip(min=-0.999)) if batch.likelihood.of_spikes else shifts
    misfit = (
        sum(sums.misfits.sum() for sums in by_fold) + batch.likelihood.misfit_after(shifts, residuals, weights).sum()
    )
    error = noise = 0.0
    in_psth = batch.matrix.psth_columns
    for sums in by_fold:
        if len(sums.scores):
            held = sums.weights > 0  # each block's own level is left out, since a PSTH averages it away
            parts = (sums.scores[held] - (sums.residuals[held] / sums.weights[held])[:, None] * sums.shared[held])[
                :, in_psth
            ]
            seconds = np.maximum(batch.matrix.block_squares[held][:, in_psth].sum(axis=0), 1e-9)
            # Products of different blocks' residuals hold only what the blocks have in common.
            squares = (parts**2).sum(axis=0)
            error += ((parts.sum(axis=0) ** 2 - squares) / seconds).sum()
            noise += 2 * ((squares / seconds) ** 2).sum()
    return _Scored(float(misfit), error, float(np.sqrt(noise)))
