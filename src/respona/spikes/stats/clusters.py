"""Clusters of units with like kernels, or like breathing-phase histograms."""

import numpy as np
from scipy import ndimage
from scipy.cluster import hierarchy

LATENCY_SLACK = 0.1  # of the window: kernels that differ only by so much delay count as one shape
MAX_CLUSTERS = 12
ALIKE = 0.9  # the cosine above which two groups are never told apart
OPPOSED = -0.3  # the cosine below which they always are
CLEAR = 0.35  # the least mean silhouette that counts as structure


def similarity(profiles: np.ndarray) -> np.ndarray:
    """Cosines between (units, ...) profiles."""
    flat = _unit_rows(profiles)
    return flat @ flat.T


def similarity_at_best_delay(kernels: np.ndarray) -> np.ndarray:
    """From (units, kernels, lags), in steps of a quarter of the slack."""
    best, flat = similarity(kernels), _unit_rows(kernels)
    for delay in np.linspace(0, LATENCY_SLACK * kernels.shape[-1], 5)[1:]:
        cosines = _unit_rows(ndimage.shift(kernels, (0, 0, delay), order=1, mode="grid-constant")) @ flat.T
        best = np.maximum(best, np.maximum(cosines, cosines.T))
    return best


def cluster(cosines: np.ndarray) -> np.ndarray:
    """Average linkage on the angles, cut where the silhouette is best. Clusters count from 1, the largest first."""
    labels = np.ones(len(cosines), int)
    if len(cosines) < 2:
        return labels
    angles = np.arccos(cosines.clip(-1, 1)) * (1 - np.eye(len(cosines)))
    tree = hierarchy.linkage(angles[np.triu_indices(len(angles), 1)], "average")
    apart = int((tree[:, 2] > np.arccos(ALIKE)).sum()) + 1
    cuts = [hierarchy.fcluster(tree, count, "maxclust") for count in range(2, min(apart, MAX_CLUSTERS) + 1)]
    scores = [silhouette(angles, cut) if cut.max() > 1 else 0.0 for cut in cuts]  # ties can leave one cluster
    if cuts and max(scores) >= CLEAR:
        labels = cuts[int(np.argmax(scores))]
    else:  # opposed shapes have no mean to show
        labels = hierarchy.fcluster(tree, np.arccos(OPPOSED), "distance")
    by_size = np.argsort(-np.bincount(labels)[1:], kind="stable")
    return np.argsort(by_size)[labels - 1] + 1


def silhouette(distances: np.ndarray, labels: np.ndarray) -> float:
    members = labels[:, None] == np.unique(labels)
    sums, sizes = distances @ members, members.sum(axis=0)
    others = (members @ sizes) - 1
    inside, nearest = sums[members] / np.maximum(others, 1), np.where(members, np.inf, sums / sizes).min(axis=1)
    return float(np.mean((others > 0) * (nearest - inside) / np.maximum(np.maximum(nearest, inside), 1e-12)))


def _unit_rows(profiles: np.ndarray) -> np.ndarray:
    flat = profiles.reshape(len(profiles), np.prod(profiles.shape[1:]))
    return flat / np.maximum(np.linalg.norm(flat, axis=1, keepdims=True), 1e-300)
