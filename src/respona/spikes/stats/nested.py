"""Means over units that are nested in sessions and animals, with intervals and tests.

This is a hierarchical bootstrap, corrected for few animals. The plain one (Saravanan and others, 2020) counts the
units' noise again at each level, and takes the scatter of three animals for the whole truth. So here:

- Each level is resampled whole, by a random weight on each cluster's residual (a wild bootstrap), whose variance needs
  no draws. An animal's residual already holds the noise of its sessions and units.
- A cluster pulls the mean toward itself, so its residual is enlarged to match (Bell and McCaffrey, 2002).
- The error is itself estimated from few clusters, so intervals are Student's, with fewer degrees of freedom where a
  few clusters hold most of the units.
- The level that gives the widest interval counts. That is the top one, unless its clusters agree by luck.
- Units that were recorded together share noise. Sessions hold that, but where only units are resampled it is added.
- Draws from all levels show how errors go together across lags, for a band that holds at all lags at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from respona.spikes.stats.variance import Z_95

ALPHA, DRAWS = 0.05, 2000
MOST_DRAWN_FREEDOM = 8  # more degrees of freedom hardly change how Student's t goes together across lags
Levels = Sequence[np.ndarray]  # for each level, from the top down to the units, each unit's cluster as a number from 0


@dataclass(frozen=True)
class Estimate:
    """The interval and the test are NaN where a group has only one cluster of the top level."""

    values: np.ndarray  # (lags, 3) value, low and high. The 95% band holds at all lags at once.
    p_value: float  # against zero at every lag
    clearest: int  # the lag that is furthest from zero, for its error


@dataclass(frozen=True)
class Noise:
    """Of units that were recorded together."""

    errors: np.ndarray  # (units, lags) the standard error of each unit's values
    series: np.ndarray  # (units, moments) of unit norm, such that the product of two rows is their correlation


@dataclass(frozen=True)
class _Error:
    """Of an estimate, if the clusters of one level are independent."""

    residuals: np.ndarray  # (clusters, lags) each one's part of it
    deviation: np.ndarray  # (lags,)
    freedom: np.ndarray  # (lags,)

    def p_values(self, estimate: np.ndarray) -> np.ndarray:
        return 2 * special.stdtr(self.freedom, -np.abs(estimate) / np.maximum(self.deviation, 1e-100))

    def reach(self, alpha: float) -> np.ndarray:
        """Half the width of an interval that misses so often."""
        return -special.stdtrit(self.freedom, alpha / 2) * self.deviation


def mean(
    values: np.ndarray,
    levels: Levels,
    group: np.ndarray,
    less: np.ndarray | None = None,
    noise: Noise | None = None,
    least_error: float = 0.0,
) -> Estimate:
    """Of (units, lags) values in the units marked `group`, or its difference from that in the units marked `less`.

    Every unit counts alike, and NaN is a missing value. The two groups may share sessions or animals.
    """
    groups = [(1, group)] if less is None else [(1, group), (-1, less)]
    estimate = sum(sign * _plain_mean(values[members]) for sign, members in groups)
    errors = [_error(values, clusters, groups) for clusters in levels]
    units = errors[-1]
    deviation = np.sqrt(units.deviation**2 + (0 if noise is None else _shared_variance(values, groups, noise)))
    errors[-1] = _Error(units.residuals, np.maximum(deviation, least_error), units.freedom)
    assert isinstance(estimate, np.ndarray)
    p_at_lags = np.max([error.p_values(estimate) for error in errors], axis=0)
    if not (tested := np.isfinite(p_at_lags)).any():
        blank = np.full(len(estimate), np.nan)
        return Estimate(np.c_[estimate, blank, blank], np.nan, int(np.nan_to_num(np.abs(estimate)).argmax()))

    clearest, count = int(np.nanargmin(p_at_lags)), tested.sum()
    p, alpha = min(count * p_at_lags[clearest], 1.0), ALPHA / count  # Bonferroni's, which the draws can only improve
    if count > 1:
        residuals = np.vstack([error.residuals[:, tested] for error in errors])
        drawn = _drawn_least_p(residuals, errors[0].freedom[tested].min())
        p = min(p, max((1 + (drawn <= p_at_lags[clearest]).sum()) / (1 + DRAWS), p_at_lags[clearest]))
        alpha = float(np.clip(np.sort(drawn)[round(ALPHA * DRAWS) - 1], alpha, ALPHA))
    reach = np.max([error.reach(alpha) for error in errors], axis=0)
    return Estimate(np.c_[estimate, estimate - reach, estimate + reach], float(p), clearest)


def fraction(flags: np.ndarray, levels: Levels, group: np.ndarray) -> np.ndarray:
    """The share of a group's (units,) flags that are 1 and not 0, with its low and high.

    The interval is Wilson's, for as many independent units as would give the same error. It stays within 0 and 1.
    """
    share, count = np.nanmean(flags[group]), np.isfinite(flags[group]).sum()
    errors = [_error(flags[:, None], clusters, [(1, group)]) for clusters in levels]
    if 0 < share < 1:
        worth = min(count, share * (1 - share) * (Z_95 / np.max([error.reach(ALPHA) for error in errors])) ** 2)
    else:  # all units agree, so there is no scatter to go by
        worth = count * (Z_95 / special.stdtrit(errors[0].freedom[0], ALPHA / 2)) ** 2
    added = Z_95**2 / worth if np.isfinite(errors[0].freedom[0]) else np.nan
    middle, reach = share + added / 2, np.sqrt(added * share * (1 - share) + added**2 / 4)
    return np.r_[share, (middle - reach) / (1 + added), (middle + reach) / (1 + added)].clip(0, 1)


def fraction_difference(flags: np.ndarray, levels: Levels, group: np.ndarray, less: np.ndarray) -> Estimate:
    """Units that all agree would give no error, so it is at least that with a 0 and a 1 added to each group."""
    padded = [np.r_[flags[members & np.isfinite(flags)], 0, 1] for members in (group, less)]
    found = mean(
        flags[:, None],
        levels,
        group,
        less,
        least_error=np.sqrt(sum(group_flags.var() / len(group_flags) for group_flags in padded)),
    )
    return Estimate(found.values.clip(-1, 1), found.p_value, 0)


def _plain_mean(values: np.ndarray) -> np.ndarray:
    counts = np.isfinite(values).sum(axis=0)
    return np.nansum(values, axis=0) / np.where(counts > 0, counts, np.nan)


def _error(values: np.ndarray, clusters: np.ndarray, groups: list[tuple[int, np.ndarray]]) -> _Error:
    """Of the signed sum of the groups' means. A cluster that is in both groups has one residual, so pairing counts."""
    shape = clusters.max() + 1, values.shape[1]
    residuals, parts, variance = np.zeros(shape), np.zeros(shape), np.zeros(shape[1])
    for sign, members in groups:
        of_members, count = values[members], members.sum()
        by_cluster = sparse.csr_array((np.ones(count), (clusters[members], np.arange(count))), (shape[0], count))
        counts = by_cluster @ np.isfinite(of_members).astype(float)
        total = np.where((counts > 0).sum(axis=0) > 1, counts.sum(axis=0), np.nan)
        shares = counts / total
        of_group = by_cluster @ np.nan_to_num(of_members - _plain_mean(of_members)) / total / np.sqrt(1 - shares)
        residuals += sign * of_group
        # Satterthwaite's degrees of freedom, from the part of the variance that each cluster is expected to give.
        group_variance = (of_group**2).sum(axis=0) + 1e-100
        parts += group_variance * shares / np.sqrt(1 - (shares**2).sum(axis=0))
        variance += group_variance
    freedom = np.maximum(1 / ((parts / variance) ** 2).sum(axis=0), 1)
    return _Error(residuals, np.sqrt((residuals**2).sum(axis=0)), freedom)


def _shared_variance(values: np.ndarray, groups: list[tuple[int, np.ndarray]], noise: Noise) -> np.ndarray:
    """(lags,) what the covariances between different units add. Noise that moves all alike leaves no scatter to see."""
    weighted = np.zeros(values.shape)
    for sign, members in groups:
        of_members, errors = values[members], np.nan_to_num(noise.errors[members])
        count = np.maximum(np.isfinite(of_members).sum(axis=0), 1)
        # Smoothing leaves less noise in a weak kernel than its error says, and the units' scatter shows the most.
        unshared = 1 - (noise.series[members].mean(axis=0) ** 2).sum()
        scatter = np.nansum((of_members - _plain_mean(of_members)) ** 2, axis=0)
        most = scatter / np.maximum(unshared * (errors**2).sum(axis=0), 1e-100)
        weighted[members] = sign * errors * np.sqrt(most.clip(max=1)) / count
    return np.maximum(((noise.series.T @ weighted) ** 2).sum(axis=0) - (weighted**2).sum(axis=0), 0)


def _drawn_least_p(residuals: np.ndarray, freedom: float) -> np.ndarray:
    """(DRAWS,) the least p value over the lags, where the truth is zero, from all clusters' (clusters, lags) residuals.

    Each draw is judged by an error that is drawn too, as the estimate is by one that was estimated.
    """
    # Normal weights on these few directions give the same draws as weights on every cluster.
    _, sizes, directions = np.linalg.svd(residuals / (np.linalg.norm(residuals, axis=0) + 1e-100), full_matrices=False)
    directions = (sizes[:, None] * directions)[sizes >= 0.01 * sizes[0]]
    rng, degrees = np.random.default_rng(0), int(min(freedom + 0.5, MOST_DRAWN_FREEDOM))

    def drawn_squares() -> np.ndarray:
        return (rng.standard_normal((DRAWS, len(directions)), np.float32) @ directions) ** 2

    squares, errors = drawn_squares(), sum(drawn_squares() for _ in range(degrees)) / degrees
    return 2 * special.stdtr(degrees, -np.sqrt((squares / (errors + 1e-100)).max(axis=1)))
