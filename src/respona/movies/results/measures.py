"""What a field and a time course say of a neuron, and which neurons are of one type."""

import numpy as np
import pandas as pd

from respona.spikes.stats.clusters import cluster, similarity

HALF_MAXIMUM = 2 * np.sqrt(2 * np.log(2))  # a Gaussian's full width there, in standard deviations
FIRST_LOBE = 0.5  # the polarity is that of the first lobe to reach this share of the largest
BOTH_WAYS = 0.5  # a cell is on-off if the opposite of its filter raises the rate by this share of what the filter does
OPPONENT = 0.3  # the least share of the strongest channel's time course that an opposed channel has
SIZE_TOLERANCE = 1.0  # in log diameter: the standard deviation with which likeness falls
MOST_CLUSTERED = 2000  # the others join the cluster of the neuron that they are most like
NEURONS_AT_ONCE, ROUNDS = 64, 30


def ellipses(fields: np.ndarray, shrink: int) -> pd.DataFrame:
    """Of the Gaussian that best fits the size of each (neurons, height, width) field, in the movie's own pixels.

    An axis of one pixel has no centre and no width.
    """
    parts = [_gaussians(np.abs(fields[at : at + NEURONS_AT_ONCE])) for at in range(0, len(fields), NEURONS_AT_ONCE)]
    centres, covariances = (np.concatenate(pieces) for pieces in zip(*parts, strict=True))
    extended = np.array(fields.shape[1:]) > 1
    y, x = np.where(extended, (centres + 0.5) * shrink - 0.5, np.nan).T
    table = pd.DataFrame({"x": x, "y": y, "diameter": np.nan, "elongation": np.nan, "angle": np.nan})
    if extended.any():
        variances, axes = np.linalg.eigh(covariances[:, extended][:, :, extended])
        table["diameter"] = HALF_MAXIMUM * shrink * np.exp(np.log(variances).mean(1) / 2)
    if extended.all():
        table["elongation"] = np.sqrt(variances[:, 1] / variances[:, 0])
        table["angle"] = np.degrees(np.arctan2(-axes[:, 0, 1], axes[:, 1, 1])) % 180
    return table


def _gaussians(fields: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Adaptive moments: under a weight of its own shape, a Gaussian shows half its covariance."""
    pixels, values = np.indices(fields.shape[1:]).reshape(2, -1).T.astype(float), fields.reshape(len(fields), -1)
    terms = np.c_[pixels, (pixels[:, :, None] * pixels[:, None]).reshape(-1, 4)]
    centres, covariances = pixels[values.argmax(1)], np.tile(4 * np.eye(2), (len(fields), 1, 1))
    for _ in range(ROUNDS):
        precisions = np.linalg.inv(covariances)
        exponents = np.c_[(precisions @ centres[..., None])[..., 0], -precisions.reshape(-1, 4) / 2] @ terms.T
        weights = (values + 1e-30) * np.exp((exponents - exponents.max(1, keepdims=True)).clip(min=-60))
        moments = weights @ terms / weights.sum(1, keepdims=True)
        centres = moments[:, :2]
        covariances = 2 * (moments[:, 2:].reshape(-1, 2, 2) - centres[:, :, None] * centres[:, None]) + 0.02 * np.eye(2)
    return centres, covariances


def main_courses(courses: np.ndarray) -> np.ndarray:
    """(neurons, lags) from (neurons, channels, lags): that of each neuron's strongest channel.

    An opponent cell has its first strong channel's, or noise would choose the sign.
    """
    norms = np.linalg.norm(courses, axis=2)
    first_strong = (norms >= OPPONENT * norms.max(1, keepdims=True)).argmax(1)
    return courses[np.arange(len(courses)), np.where(are_opponent(courses), first_strong, norms.argmax(1))]


def are_opponent(courses: np.ndarray) -> np.ndarray:
    """(neurons,) whether one channel drives each against its strongest one."""
    products = courses @ courses.transpose(0, 2, 1)
    return products.min((1, 2)) < -OPPONENT * products.max((1, 2))


def timing(courses: np.ndarray, frame_rate: float) -> pd.DataFrame:
    """The polarity, the seconds to the first lobe's peak, and the opposite lobe after it as a share of that."""
    rows = []
    for course in main_courses(courses):
        first = int(np.argmax(np.abs(course) >= FIRST_LOBE * np.abs(course).max()))
        upright = np.r_[course * (sign := 1 if course[first] >= 0 else -1), 0]
        peak = first + int(upright[first : first + 1 + np.argmax(upright[first + 1 :] <= 0)].argmax())
        before, height, after = upright[peak - 1 if peak else 1], upright[peak], upright[peak + 1]
        between = (after - before) / (2 * (2 * height - before - after) + 1e-30)  # the top of a parabola
        rows.append(
            ("on" if sign > 0 else "off", (peak + between) / frame_rate, -upright[peak:].min() / (height + 1e-30))
        )
    table = pd.DataFrame(rows, columns=["polarity", "latency", "biphasic"])
    table.loc[are_opponent(courses), "polarity"] = "opponent"
    return table


def rises_both_ways(tables: np.ndarray) -> np.ndarray:
    """Of (neurons, knots) nonlinearities. The outer knots rest on few frames, and do not count."""
    inner = tables[:, tables.shape[1] // 5 : -(tables.shape[1] // 5)]
    rises = inner - inner.min(1, keepdims=True)
    return rises[:, 0] > BOTH_WAYS * rises[:, -1]


def clusters(courses: np.ndarray, diameters: np.ndarray, polarities: np.ndarray) -> np.ndarray:
    """Of neurons of one polarity, by (neurons, ...) time courses and size. They count from 1, the largest first."""
    sizes, labels = np.log(np.nan_to_num(diameters, nan=1)), np.zeros(len(courses), int)

    def likeness(neurons: np.ndarray) -> np.ndarray:
        return similarity(courses[neurons]) * np.exp(
            -(((sizes[neurons, None] - sizes[neurons]) / SIZE_TOLERANCE) ** 2) / 2
        )

    for polarity in np.unique(polarities):
        members = np.flatnonzero(polarities == polarity)
        sample = members[:: -(-len(members) // MOST_CLUSTERED)]
        labels[sample] = labels.max() + cluster(likeness(sample))
        others = np.setdiff1d(members, sample)
        for some in (others[at : at + MOST_CLUSTERED] for at in range(0, len(others), MOST_CLUSTERED)):
            labels[some] = labels[sample[likeness(np.r_[some, sample])[: len(some), len(some) :].argmax(1)]]
    return np.argsort(np.argsort(-np.bincount(labels)[1:], kind="stable"))[labels - 1] + 1
