"""Predictions beside responses: each neuron's scores, the population's, and their intervals."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from respona.images.metrics.scores import all_scores
from respona.images.metrics.sums import Sums, ratio

FEVE_ABOVE = 0.15  # explainable variance; below it FEVE is mostly noise
DRAWS, NEURONS_AT_ONCE = 500, 512
Scores = dict[str, float | None]
Intervals = dict[str, tuple[float, float] | None]


@dataclass(frozen=True)
class Comparison:
    """(trials, neurons) predictions and responses. Repeats of an image may be unequal in number."""

    predictions: np.ndarray
    responses: np.ndarray
    image_of_trial: np.ndarray
    scored: np.ndarray | bool = True  # a neuron that was not fitted has no scores

    @cached_property
    def images(self) -> int:
        return len(np.unique(self.image_of_trial))

    @cached_property
    def neurons(self) -> pd.DataFrame:
        parts = [scores for _, scores in self.under(np.ones((1, self.images)))]
        return pd.DataFrame({name: np.concatenate([part[name][0] for part in parts]) for name in parts[0]})

    @property
    def repeated_images(self) -> int:
        return int((np.unique(self.image_of_trial, return_counts=True)[1] > 1).sum())

    def under(self, weights: np.ndarray) -> Iterator[tuple[slice, dict[str, np.ndarray]]]:
        """(draws, neurons) scores for some neurons at a time, if each image counted as in (draws, images) `weights`."""
        image = np.unique(self.image_of_trial, return_inverse=True)[1]
        scored = np.broadcast_to(self.scored, self.responses.shape[1])
        for start in range(0, self.responses.shape[1], NEURONS_AT_ONCE):
            some = slice(start, start + NEURONS_AT_ONCE)
            responses = np.where(scored[some], self.responses[:, some].astype(float), np.nan)
            yield some, all_scores(Sums(self.predictions[:, some].astype(float), responses, image, weights))


def population_scores(comparisons: Sequence[Comparison]) -> Scores:
    """Means over the neurons where each score is defined, and the fraction of the oracle."""
    neurons = pd.concat([comparison.neurons for comparison in comparisons])
    sums = population_sums({str(name): column.to_numpy()[None] for name, column in neurons.items()}, np.ones(1))
    return {name: float(above[0] / below[0]) if below[0] > 0 else None for name, (above, below) in sums.items()}


def population_intervals(comparisons: Sequence[Comparison]) -> Intervals:
    """95% intervals, from drawing each scan's neurons and its test images again.

    A draw holds fewer different images, which lowers its correlations. The draws are therefore centred on the score.
    """
    rng, sums = np.random.default_rng(0), dict[str, np.ndarray]()
    for comparison in comparisons:
        images, neurons = (
            rng.multinomial(count, np.full(count, 1 / count), DRAWS).astype(float) if count else np.empty((DRAWS, 0))
            for count in (comparison.images, comparison.responses.shape[1])
        )
        for some, scores in comparison.under(images):
            sums = {name: sums.get(name, 0) + new for name, new in population_sums(scores, neurons[:, some]).items()}
    intervals: Intervals = {}
    for name, score in population_scores(comparisons).items():
        draws = ratio(*sums[name])
        intervals[name] = None
        if score is not None and np.isfinite(draws).mean() > 0.5:
            low, middle, high = np.nanquantile(draws, (0.025, 0.5, 0.975)).tolist()
            intervals[name] = score + low - middle, score + high - middle
    return intervals


def population_sums(scores: dict[str, np.ndarray], weights: np.ndarray) -> dict[str, np.ndarray]:
    """(2, draws) for each score: the sums above and below its fraction."""
    fractions = {name: (values, np.ones(1)) for name, values in scores.items()}
    fractions["feve"] = np.where(scores["explainable_variance"] > FEVE_ABOVE, scores["feve"], np.nan), np.ones(1)
    fractions["fraction_oracle"] = scores["correlation"] * scores["oracle"], scores["oracle"] ** 2
    return {
        name: np.array([(weights * np.where(np.isnan(above), 0, part)).sum(axis=1) for part in (above, below)])
        for name, (above, below) in fractions.items()
    }
