"""Types among neurons, from their readouts' weights. Nothing here knows the kind of stimulus."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.stats import binom
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import pairwise_distances, silhouette_score
from sklearn.preprocessing import normalize

from respona.errors import UserError

FEWEST_NEURONS, NEURONS_PER_CLUSTER, MOST_CLUSTERS = 10, 5, 16
DIMENSIONS, SAMPLE = 32, 1000  # at most; the number of clusters and their stability are found on a sample of neurons
GAP_BY_CHANCE = 0.02
CLOUDS, DRAWS, DRAWN_SHARE = 4, 20, 0.7


@dataclass(frozen=True)
class Types:
    labels: np.ndarray  # (neurons,) from 0, the largest cluster first
    confidences: np.ndarray  # (neurons,) the share of the draws in which each stayed with its cluster
    typicalities: np.ndarray  # (neurons,) the cosine with its cluster's mean
    map: np.ndarray  # (neurons, 2) the first two principal components
    stabilities: np.ndarray  # (clusters,) the mean Jaccard index with the most alike cluster of a draw
    groups: np.ndarray  # (clusters,) from 0; clusters that no gap separates are in one group


def embed(weights: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Unit vectors, whose cosine is the correlation that two neurons' drives would have if they read the same place.

    `weights` are (neurons, channels), and `features` are (samples, channels) of what they multiply. The weights alone
    would mislead, since they are arbitrary along the features that never vary.
    """
    variances, directions = np.linalg.eigh(np.atleast_2d(np.cov(features.T)))
    return normalize(weights @ (directions * variances.clip(min=0) ** 0.5 @ directions.T)).astype(np.float32)


def find_types(embeddings: np.ndarray, count: int | None, seed: int) -> Types:
    """By k-means, into `count` clusters or the number at which they are most distinct."""
    different = len(np.unique(embeddings.round(5), axis=0))
    if different < (needed := max(FEWEST_NEURONS, 2 * (count or 0))):
        raise UserError(
            f"There are {different} different neurons that the model predicts, and these clusters need {needed}. "
            "Fit more neurons, or ask for fewer --clusters."
        )
    rng = np.random.default_rng(seed)
    analysis = PCA(min(DIMENSIONS, *embeddings.shape), svd_solver="covariance_eigh")
    points = analysis.fit_transform(embeddings).astype(float)
    labels = _k_means(points, count or _best_count(points, analysis, different, rng), rng, tries=10).labels_
    labels = np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]
    means = normalize(np.array([embeddings[labels == label].mean(axis=0) for label in range(labels.max() + 1)]))
    stabilities, confidences = _stability(points, labels, rng)
    typicalities = (embeddings * means[labels]).sum(axis=1)
    return Types(labels, confidences, typicalities, points[:, :2], stabilities, _groups(points, labels))


def _best_count(points: np.ndarray, analysis: PCA, different: int, rng: np.random.Generator) -> int:
    """That whose silhouette is farthest above the one in Gaussian clouds of the same covariance, without types."""
    counts = list(range(2, min(MOST_CLUSTERS, different // NEURONS_PER_CLUSTER) + 1))
    sample, by_chance = points[rng.permutation(len(points))[:SAMPLE]], []
    for _ in range(CLOUDS):
        cloud = normalize(analysis.inverse_transform(rng.normal(size=sample.shape) * sample.std(axis=0)))
        by_chance.append(_silhouettes(analysis.transform(cloud), counts, rng))
    return counts[int(np.argmax(_silhouettes(sample, counts, rng) - np.mean(by_chance, axis=0)))]


def _k_means(points: np.ndarray, count: int, rng: np.random.Generator, tries: int = 3) -> KMeans:
    count = min(count, len(np.unique(points.round(5), axis=0)))
    return KMeans(count, n_init=tries, random_state=rng.integers(2**31)).fit(points)


def _silhouettes(points: np.ndarray, counts: list[int], rng: np.random.Generator) -> np.ndarray:
    distances = pairwise_distances(points)
    labels = (_k_means(points, count, rng).labels_ for count in counts)
    return np.array([silhouette_score(distances, labelling, metric="precomputed") for labelling in labels])


def _stability(points: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Each draw clusters some of the neurons anew, and then assigns all."""
    count, jaccards, stayed = labels.max() + 1, [], []
    for _ in range(DRAWS):
        drawn = rng.permutation(len(points))[: min(round(DRAWN_SHARE * len(points)), max(3 * SAMPLE, 20 * count))]
        anew = _k_means(points[drawn], count, rng).predict(points)
        both = np.bincount(labels * count + anew, minlength=count**2).reshape(count, count)
        overlaps = both / (both.sum(axis=1, keepdims=True) + both.sum(axis=0) - both)
        jaccards.append(overlaps.max(axis=1))
        stayed.append(overlaps.argmax(axis=1)[labels] == anew)
    return np.mean(jaccards, axis=0), np.mean(stayed, axis=0)


def _groups(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """K-means cuts a continuum too, and may do so stably. Only a gap between two clusters shows that they are types.

    On the line between their means, there is one if the middle third holds fewer points than a third around either end.
    """
    members = [points[labels == label] for label in range(labels.max() + 1)]
    joined = np.eye(len(members), dtype=bool)
    for first, second in combinations(range(len(members)), 2):
        places = np.r_[_toward(members[first], members[second]), 1 - _toward(members[second], members[first])]
        start, middle, end = ((np.abs(places - centre) < 1 / 6).sum() for centre in (0, 0.5, 1))
        joined[first, second] = binom.cdf(middle, middle + min(start, end), 0.5) > GAP_BY_CHANCE
    return connected_components(joined, directed=False)[1]


def _toward(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Each one's place from its cluster's mean, 0, to the others', 1. It is left out of the mean, which it pulls."""
    means = (points.sum(axis=0) - points) / max(len(points) - 1, 1)
    lines = others.mean(axis=0) - means
    return ((points - means) * lines).sum(axis=1) / (lines**2).sum(axis=1).clip(min=1e-30)
