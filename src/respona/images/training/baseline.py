"""The linear model beside which every fit is scored: ridge regression on the pixels, on the same split."""

import math

import numpy as np
import torch
from torch import Tensor

from respona.images.metrics.sums import correlation
from respona.images.models.maps import resize
from respona.images.training.data import TrainingData
from respona.images.training.ridge import regress

MOST_VALUES = 800  # of an image; larger ones are resized, which also smooths the filters
TRIALS_AT_ONCE, NEURONS_AT_ONCE = 256, 512


def linear_correlations(data: TrainingData) -> np.ndarray:
    """Each neuron's on the test trials. It gets the behaviour and pupil position that the network gets."""
    if not len(data.test):
        return np.full(len(data.statuses), np.nan)
    parts = data.train.split(TRIALS_AT_ONCE)
    features = torch.cat([_features(data, rows) for rows in parts])
    features -= features.mean(0)
    products, squares = torch.zeros(features.shape[1], len(data.statuses)), torch.zeros(len(data.statuses))
    for rows, some in zip(parts, features.split(TRIALS_AT_ONCE), strict=True):
        centred = (data.responses[rows].cpu() - data.mean_responses).nan_to_num_()
        products.addmm_(some.T, centred)
        squares += centred.square().sum(0)
    _, weights = regress(features.T @ features, products, squares, len(features))
    tested = torch.cat([_features(data, rows) for rows in data.test.split(TRIALS_AT_ONCE)])
    starts = range(0, len(data.statuses), NEURONS_AT_ONCE)
    return np.concatenate([
        correlation((tested @ weights[:, some]).numpy(), data.test_responses[:, some])
        for some in (slice(start, start + NEURONS_AT_ONCE) for start in starts)
    ])  # fmt: skip


def _features(data: TrainingData, rows: Tensor) -> Tensor:
    images = data.images[rows].cpu()
    factor = min(1, (MOST_VALUES / math.prod(images.shape[1:])) ** 0.5)
    pixels = resize(images, *(max(1, int(side * factor)) for side in images.shape[2:])).flatten(1)
    # One penalty serves all features, and a single pixel matters far less than a state.
    return torch.cat([pixels, data.states[rows].cpu() * pixels.shape[1] ** 0.5], dim=1)
