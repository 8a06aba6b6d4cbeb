"""The Gaussian-process prior on a kernel, with its smoothness, size, latency and decay averaged by evidence.

The data enter as a quadratic log likelihood in the kernel h: linear @ h - h @ information @ h / 2.
"""

from collections.abc import Iterator

import numpy as np

from respona.compute.compiled import compiled

SIZES = np.geomspace(0.02, 4, 7)  # the largest standard deviation over the lags, in log rate
JITTER = 0.003**2  # keeps every prior invertible
MAX_RANK = 128
FIRST_DECAY = 7.0  # of the first prior's log variance, over the window
PEAK_ODDS = 0.1  # of a kernel having a lone peak anywhere
PEAK_VARIANCE, PEAK_Z, MAX_PEAKS = 1.5**2, 3.0, 8
_POINTS_PER_BIN = 4


class Smoother:
    """The candidate priors for one window. Each is a basis, whose weights are independent standard normals."""

    def __init__(self, lag_edges: np.ndarray, smooth: bool = True) -> None:
        self.lags, self.seconds = len(lag_edges) - 1, lag_edges[-1] - lag_edges[0]
        self.smooth = smooth
        event_at = -lag_edges[0] / (lag_edges[1] - lag_edges[0])
        # Evenly spaced events cannot tell a response from its echo one interval later. Start from the earlier.
        after_event = np.arange(self.lags) + 0.5 - np.clip(event_at, 0, self.lags)
        self.first_precision = np.diag(np.exp(FIRST_DECAY * np.abs(after_event) / self.lags * (1 + (after_event < 0))))
        families = [list(_stationary_bases(self.lags)), list(_transient_bases(self.lags, event_at))]
        bases = [_compress(basis) for family in families for basis in family]
        self._rows = np.concatenate(bases)
        self._starts = np.cumsum([0, *map(len, bases)])
        self._log_prior = np.concatenate([np.full(len(family), -np.log(len(family))) for family in families])

    def covariance(self, linear: np.ndarray, information: np.ndarray) -> np.ndarray:
        """The prior that the data support. A bin that stands out from its neighbours is freed from smoothing."""
        if not self.smooth:
            return np.eye(self.lags) * PEAK_VARIANCE
        evidence, variances = self._weigh(linear, information)
        extra = np.full(self.lags, JITTER)
        for lag in _outstanding_lags(linear, information):
            precision = information[lag, lag] + 1 / PEAK_VARIANCE
            explained = (linear[lag] ** 2 / precision - np.log(precision * PEAK_VARIANCE)) / 2
            rest = (
                linear - information[lag] * linear[lag] / precision,
                information - np.outer(information[lag], information[lag]) / precision,
            )
            rest_evidence, rest_variances = self._weigh(*rest)
            if rest_evidence + explained > evidence - np.log(PEAK_ODDS / self.lags):
                (linear, information), evidence, variances = rest, rest_evidence, rest_variances
                extra[lag] = PEAK_VARIANCE
        by_row = np.repeat(variances, np.diff(self._starts))
        used = by_row > 1e-6 * by_row.max()
        rows = self._rows[used]
        return (rows.T * by_row[used]) @ rows + np.diag(extra)

    def _weigh(self, linear: np.ndarray, information: np.ndarray) -> tuple[float, np.ndarray]:
        """The log evidence of all candidates together, and each basis's share of the averaged covariance."""
        evidence = _evidence(self._rows, self._rows @ information, self._rows @ linear, self._starts, SIZES)
        evidence += self._log_prior[:, None]
        weights = np.exp(evidence - evidence.max())
        total, variances = weights.sum(), weights @ SIZES**2
        # Sizes are averaged in the log, or a slight chance of a huge kernel would switch shrinkage off.
        variance = np.exp(weights.sum(axis=0) @ np.log(SIZES**2) / total)
        return evidence.max() + np.log(total), variance * variances / variances.sum()


def _outstanding_lags(linear: np.ndarray, information: np.ndarray) -> np.ndarray:
    """Lags whose unsmoothed value is far from their neighbours' mean, the farthest first."""
    lags = len(linear)
    if lags < 3:
        return np.arange(0)
    neighbours = np.eye(lags, k=1) + np.eye(lags, k=-1)
    contrast = np.eye(lags) - neighbours / neighbours.sum(axis=1, keepdims=True)
    solved = np.linalg.solve(information + np.eye(lags) / PEAK_VARIANCE, contrast.T)
    z = np.abs(linear @ solved) / np.sqrt((contrast.T * solved).sum(axis=0))
    return np.argsort(-z)[: min((z > PEAK_Z).sum(), MAX_PEAKS)]


def _points(lags: int) -> np.ndarray:
    """(lags, points) times within each bin, in bins from the window's start."""
    return (np.arange(lags * _POINTS_PER_BIN).reshape(lags, -1) + 0.5) / _POINTS_PER_BIN


def _bumps(time: np.ndarray, width: float, envelope: np.ndarray | float) -> np.ndarray:
    """Gaussian bumps one width apart, averaged over each bin: a squared-exponential process in `time`."""
    centres = np.arange(time.min() - width, time.max() + 1.5 * width, width)
    return (envelope * np.exp(-(((time - centres[:, None, None]) / width) ** 2) / 2)).mean(axis=-1)


def _stationary_bases(lags: int) -> Iterator[np.ndarray]:
    """Equally smooth at every lag, down to not at all."""
    for width in lags / 2.0 ** np.arange(1, np.log2(min(2 * lags, MAX_RANK))):
        yield _bumps(_points(lags), width, 1.0)
    if lags <= MAX_RANK:
        yield np.eye(lags)


def _transient_bases(lags: int, event_at: float) -> Iterator[np.ndarray]:
    """Nothing until an onset, then fast at first and ever slower and weaker."""
    start = event_at if 0 < event_at < lags else 0
    delays = (lags - start) * np.r_[0, np.geomspace(1 / 80, 1 / 2, 9)]
    for onset in np.unique(np.r_[0, np.floor(2 * (start + delays)) / 2].clip(max=lags - 0.5)):
        since, left = np.maximum(_points(lags) - onset, 0), lags - onset
        for decay in left * np.array([1 / 20, 1 / 9, 1 / 4, 1]):
            envelope = -np.expm1(-4 * since / decay) * np.exp(-since / decay)
            for width in (0.15, 0.3, 0.6, 1.2):
                yield _bumps(np.log(since + decay), width, envelope)


def _compress(basis: np.ndarray) -> np.ndarray:
    """The same process in as few rows as hold nearly all of it, with a largest variance of one."""
    variances, directions = np.linalg.eigh(basis @ basis.T)
    rows = directions[:, variances > 1e-4 * variances[-1]].T @ basis
    return rows / np.sqrt((rows**2).sum(axis=0).max())


@compiled
def _evidence(
    rows: np.ndarray, informed: np.ndarray, linear: np.ndarray, starts: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """Log evidence of each basis at each size. These Cholesky factors are too small to be worth a LAPACK call."""
    evidence = np.zeros((len(starts) - 1, len(sizes)))
    factor = np.empty((MAX_RANK + 8, MAX_RANK + 8, len(sizes)))
    whitened = np.empty((MAX_RANK + 8, len(sizes)))
    for basis in range(len(evidence)):
        start = starts[basis]
        for i in range(starts[basis + 1] - start):
            for j in range(i + 1):
                entry = 0.0
                for lag in range(rows.shape[1]):
                    entry += informed[start + i, lag] * rows[start + j, lag]
                for size in range(len(sizes)):
                    left = entry
                    for k in range(j):
                        left -= factor[i, k, size] * factor[j, k, size]
                    if j < i:
                        factor[i, j, size] = left / factor[j, j, size]
                    else:
                        factor[i, i, size] = np.sqrt(max(left, 0.0) + sizes[size] ** -2)
            for size in range(len(sizes)):
                left = linear[start + i]
                for k in range(i):
                    left -= factor[i, k, size] * whitened[k, size]
                whitened[i, size] = left / factor[i, i, size]
                evidence[basis, size] += whitened[i, size] ** 2 / 2 - np.log(factor[i, i, size] * sizes[size])
    return evidence
