"""Scores of predictions against repeated trials. Missing responses are NaN, and so is any undefined score.

Every score is a function of sums over the images, so a bootstrap of the images is a matrix product.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

FEVE_ABOVE = 0.15  # explainable variance; below it FEVE is mostly noise
DRAWS, NEURONS_AT_ONCE = 500, 512
Scores = dict[str, float | None]
Intervals = dict[str, tuple[float, float] | None]


def correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Pearson's, column by column, over the rows where both are known."""
    known = ~(np.isnan(first) | np.isnan(second))
    products = _products(known, _centred(first, known), _centred(second, known))
    return _correlation(*(values.sum(axis=0) for values in products))


def images_answered(responses: np.ndarray, images: np.ndarray) -> np.ndarray:
    """How many different images each neuron has a response to."""
    return pd.DataFrame(responses).notna().groupby(images).any().sum().to_numpy()


def mean_of_defined(values: np.ndarray) -> float | None:
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if len(defined) else None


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
        parts = self.under(np.ones((1, self.images)))
        return pd.concat(
            [pd.DataFrame({name: own[0] for name, own in part.items()}) for _, part in parts], ignore_index=True
        )

    def under(self, weights: np.ndarray) -> Iterator[tuple[slice, dict[str, np.ndarray]]]:
        """(draws, neurons) scores for some neurons at a time, if each image counted as in (draws, images) `weights`."""
        image = np.unique(self.image_of_trial, return_inverse=True)[1]
        scored = np.broadcast_to(self.scored, self.responses.shape[1])
        for start in range(0, self.responses.shape[1], NEURONS_AT_ONCE):
            some = slice(start, start + NEURONS_AT_ONCE)
            responses = np.where(scored[some], self.responses[:, some].astype(float), np.nan)
            yield some, _scores(weights, image, self.predictions[:, some].astype(float), responses)


def population_scores(comparisons: Sequence[Comparison]) -> Scores:
    """Means over the neurons where each score is defined, and the fraction of the oracle."""
    neurons = pd.concat([comparison.neurons for comparison in comparisons])
    sums = _population_sums({str(name): column.to_numpy()[None] for name, column in neurons.items()}, np.ones(1))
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
            sums = {name: sums.get(name, 0) + own for name, own in _population_sums(scores, neurons[:, some]).items()}
    intervals: Intervals = {}
    for name, score in population_scores(comparisons).items():
        draws = _ratio(*sums[name])
        intervals[name] = None
        if score is not None and np.isfinite(draws).mean() > 0.5:
            low, middle, high = np.nanquantile(draws, (0.025, 0.5, 0.975)).tolist()
            intervals[name] = score + low - middle, score + high - middle
    return intervals


def _population_sums(scores: dict[str, np.ndarray], weights: np.ndarray) -> dict[str, np.ndarray]:
    """(2, draws) for each score: the sums above and below its fraction."""
    fractions = {name: (values, np.ones(1)) for name, values in scores.items()}
    fractions["feve"] = np.where(scores["explainable_variance"] > FEVE_ABOVE, scores["feve"], np.nan), np.ones(1)
    fractions["fraction_oracle"] = scores["correlation"] * scores["oracle"], scores["oracle"] ** 2
    return {
        name: np.array([(weights * np.where(np.isnan(above), 0, part)).sum(axis=1) for part in (above, below)])
        for name, (above, below) in fractions.items()
    }


def _scores(
    weights: np.ndarray, image: np.ndarray, predictions: np.ndarray, responses: np.ndarray
) -> dict[str, np.ndarray]:
    known = ~(np.isnan(responses) | np.isnan(predictions))
    by_image = sparse.csr_array((np.ones(len(image)), (image, np.arange(len(image)))), (weights.shape[1], len(image)))
    model, neuron = _centred(predictions, known), _centred(responses, known)
    repeats = by_image @ known.astype(float)
    shown, repeated, inverse = repeats > 0, repeats > 1, np.nan_to_num(_ratio(1, repeats))

    def moments(counted: np.ndarray, first: np.ndarray, second: np.ndarray, of_trials: bool) -> list[np.ndarray]:
        return [weights @ (by_image @ own if of_trials else own) for own in _products(counted, first, second)]

    def noise_and_signal(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pospisil and Bair (2021): the sum of squares of the mean responses, less what noise adds to it."""
        means = by_image @ values * inverse
        variances = by_image @ ((values - means[image]) ** 2 * known) / np.maximum(repeats - 1, 1)
        noise = _ratio(weights @ (variances * (variances > 1e-24 * means**2)), weights @ repeated)
        spread = _spread(images, weights @ means, weights @ means**2)
        return noise, spread - noise * (weights @ inverse) * _ratio(images - 1, images)

    model_means, sums = by_image @ model * inverse, by_image @ neuron
    single, averaged = moments(known, model, neuron, True), moments(shown, model_means, sums * inverse, False)
    trials, images, paired = single[0], averaged[0], known & repeated[image]
    others = (sums[image] - neuron) / np.maximum(repeats[image] - 1, 1)
    noise, signal = noise_and_signal(neuron)
    total = _ratio(_spread(trials, single[2], single[4]), trials - 1)
    squared_error = _ratio(weights @ (by_image @ np.where(known, predictions - responses, 0) ** 2), trials)

    centre = _ratio(averaged[1], images)
    leverage = sum(
        factor * (weights @ (inverse * model_means**power)) for power, factor in enumerate((centre**2, -2 * centre, 1))
    )
    shared = (averaged[5] - centre * averaged[2]) ** 2 - noise * leverage
    stabilised = 2 * np.sqrt(np.where(known, responses, 0).clip(min=0) + 3 / 8)
    stable_noise, stable_signal = noise_and_signal(_centred(stabilised, known))
    return {
        "correlation": _correlation(*single),
        "correlation_to_average": _correlation(*averaged),
        "oracle": _correlation(*moments(paired, others * paired, neuron * paired, True)),
        "explainable_variance": 1 - _ratio(noise, total),
        "feve": 1 - _ratio(squared_error - noise, total - noise),
        "r2_er": _ratio(shared, _spread(images, averaged[1], averaged[3]) * signal),
        "snr": _ratio(signal, images * noise),
        "snr_anscombe": _ratio(stable_signal, images * stable_noise * ~(responses < -3 / 8).any(axis=0)),
    }


def _products(counted: np.ndarray, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, ...]:
    """What a correlation needs summed. Both are zero where not `counted`."""
    return counted.astype(float), first, second, first**2, second**2, first * second


def _correlation(*sums: np.ndarray) -> np.ndarray:
    count, first, second, first_squares, second_squares, products = sums
    spreads = _spread(count, first, first_squares) * _spread(count, second, second_squares)
    return _ratio(products - _ratio(first * second, count), np.sqrt(spreads) * (count > 2))


def _spread(count: np.ndarray, total: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """The sum of squares about the mean, and exactly zero for a constant."""
    spread = squares - total**2 / np.maximum(count, 1)
    return np.where(spread > 1e-12 * squares, spread, 0)


def _ratio(above: np.ndarray | int, below: np.ndarray) -> np.ndarray:
    """NaN unless `below` is positive."""
    return above / np.where(below > 0, below, np.nan)


def _centred(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Zero where unknown. A constant column comes out as exactly zero, not as rounding error."""
    values = np.where(known, values, 0).astype(float)
    centred = np.where(known, values - _ratio(values.sum(axis=0), known.sum(axis=0)), 0)
    return centred * ((centred**2).sum(axis=0) > 1e-20 * (values**2).sum(axis=0))
