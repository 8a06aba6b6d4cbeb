"""The evidence for each of a family of Gaussian priors. Their Cholesky factors are too small for a LAPACK call."""

import numpy as np

from respona.compute.compiled import compiled

SIZES = 8  # tried for each basis, side by side


@compiled
def log_evidence(
    rows: np.ndarray, informed: np.ndarray, linear: np.ndarray, starts: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """(data sets, bases, SIZES), for data sets that share their information.

    The bases are runs of `rows` between `starts`. `informed` is rows @ information, and `linear` is (rows, data sets).
    """
    sets, rank = linear.shape[1], (starts[1:] - starts[:-1]).max()
    evidence, precisions = np.zeros((sets, len(starts) - 1, SIZES)), sizes**-2
    # A row for each data set lies below the matrix, so that factorising it whitens them too.
    factor, inverse, left = np.empty((rank + sets, rank, SIZES)), np.empty((rank, SIZES)), np.empty(SIZES)
    for basis in range(len(starts) - 1):
        start, count, determinant = starts[basis], starts[basis + 1] - starts[basis], np.ones(SIZES)
        for i in range(count + sets):
            for j in range(min(i + 1, count)):
                entry = 0.0
                if i < count:
                    for value in range(rows.shape[1]):
                        entry += informed[start + i, value] * rows[start + j, value]
                else:
                    entry = linear[start + j, i - count]
                for size in range(SIZES):
                    left[size] = entry
                for k in range(j):
                    for size in range(SIZES):
                        left[size] -= factor[i, k, size] * factor[j, k, size]
                if j < i:
                    for size in range(SIZES):
                        factor[i, j, size] = left[size] * inverse[j, size]
                else:
                    for size in range(SIZES):
                        pivot = max(left[size], 0.0) + precisions[size]
                        inverse[i, size] = 1 / np.sqrt(pivot)
                        determinant[size] *= pivot / precisions[size]
            for size in range(SIZES if i < count and (i % 16 == 15 or i == count - 1) else 0):
                evidence[:, basis, size] -= np.log(determinant[size]) / 2  # one log serves many rows
                determinant[size] = 1.0
            for j in range(count if i >= count else 0):
                for size in range(SIZES):
                    evidence[i - count, basis, size] += factor[i, j, size] ** 2 / 2
    return evidence
