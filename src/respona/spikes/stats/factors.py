"""Causes that a recording's units share, such as the sniff or the stimulus that really came, from their amplitudes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

ROUNDS, FOLDS = 30, 5


@dataclass(frozen=True)
class Borrowed:
    amplitudes: np.ndarray  # (events, units)
    explained: np.ndarray  # (units,) the share of its amplitudes' variance that the other units predict, held out


def borrow(means: np.ndarray, variances: np.ndarray, told: np.ndarray, count: int) -> Borrowed:
    """From each amplitude's (events, units) posterior mean and variance, NaN where it has none.

    `told` are the means that know of each event's own columns too, if any do.

    The other units say what to expect of an event. The posterior then moves with its prior, as far as it was in doubt.
    """
    known, means = np.isfinite(means), means.astype(float)
    surprises = np.nan_to_num(means - np.nanmean(means, axis=0))
    spread = np.maximum((surprises**2).sum(axis=0) / known.sum(axis=0), 1e-300)
    prior = spread + np.nanmean(variances, axis=0)
    standard = surprises / np.sqrt(spread)
    expected, explained = np.zeros(means.shape), np.zeros(means.shape[1])
    fold_of = np.arange(len(means)) * FOLDS // len(means)
    for unit, scores in enumerate(_scores_from_others(standard, count)):
        of_unit, scores = standard[:, unit], scores * known[:, unit, None]
        expected[:, unit] = scores @ _shrunk_regression(scores, of_unit)
        errors = [
            of_unit[fold_of == fold]
            - scores[fold_of == fold] @ _shrunk_regression(scores[fold_of != fold], of_unit[fold_of != fold])
            for fold in range(FOLDS)
        ]
        explained[unit] = 1 - (np.concatenate(errors) ** 2).sum() / max(of_unit @ of_unit, 1e-300)
    # A posterior mean shows only the share spread / prior of a change in the prior's mean.
    shifts = expected * prior / np.sqrt(spread)
    shifts *= np.minimum(1, np.sqrt(prior) / np.maximum(shifts.std(axis=0), 1e-300))
    left = np.maximum(prior - shifts.var(axis=0), 0) / prior  # of the prior's variance, and so of the spikes' say
    say = left / (left * spread / prior + 1 - spread / prior)
    informed = means + shifts * (1 - say * (1 - variances / prior).clip(0, 1)) + (say - 1) * surprises
    # What the columns have told already is not added twice.
    of_unit, theirs = np.nan_to_num(told - means), np.nan_to_num(informed - means)
    repeated = (of_unit * theirs).sum(axis=0) / np.maximum((of_unit**2).sum(axis=0), 1e-300)
    return Borrowed(told + theirs - repeated.clip(0, 1) * of_unit, (explained * prior / spread).clip(max=1))


def _scores_from_others(standard: np.ndarray, count: int) -> Iterator[np.ndarray]:
    """Factor analysis of (events, units) values of unit variance. For each unit, the (events, count) factors as the
    other units alone show them."""
    noise = np.ones(standard.shape[1])
    directions = np.linalg.qr(np.random.default_rng(0).normal(size=(standard.shape[1], count + 5)))[0]
    for _ in range(ROUNDS):  # each is a step of subspace iteration, too
        scaled = standard / np.sqrt(noise * len(standard))
        directions, sizes, _ = np.linalg.svd(scaled.T @ np.linalg.qr(scaled @ directions)[0], full_matrices=False)
        loadings = directions[:, :count] * np.sqrt(np.maximum(sizes[:count] ** 2 - 1, 1e-9) * noise[:, None])
        noise = np.maximum(1 - (loadings**2).sum(axis=1), 0.1)
    weighted = loadings / noise[:, None]
    total, precision = standard @ weighted, loadings.T @ weighted + np.eye(loadings.shape[1])
    return (
        (total - np.outer(standard[:, unit], weights)) @ np.linalg.inv(precision - np.outer(weights, loadings[unit]))
        for unit, weights in enumerate(weighted)
    )


def _shrunk_regression(columns: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Of values of unit variance. Each coefficient loses what noise alone would have given it."""
    covariance = np.linalg.pinv(columns.T @ columns)
    plain = covariance @ (values @ columns)
    return plain * np.maximum(1 - np.diag(covariance) / np.maximum(plain**2, 1e-300), 0)
