"""Scores of predictions against repeated trials. Missing responses are NaN, and so is any undefined score."""

import numpy as np
import pandas as pd

FEVE_ABOVE = 0.15  # explainable variance; below it FEVE is mostly noise


def correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Pearson's, column by column, over the rows where both are known."""
    known = ~(np.isnan(first) | np.isnan(second))
    first, second = _centred(first, known), _centred(second, known)
    spreads = (first**2).sum(axis=0) * (second**2).sum(axis=0)
    return _ratio((first * second).sum(axis=0), np.sqrt(spreads) * (known.sum(axis=0) > 2))


def mean_of_defined(values: np.ndarray) -> float | None:
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if len(defined) else None


def neuron_scores(predictions: np.ndarray, responses: np.ndarray, image_of_trial: np.ndarray) -> pd.DataFrame:
    """A row for each neuron, from (trials, neurons) arrays. Repeats may be unequal in number."""
    predictions, responses = predictions.astype(float), responses.astype(float)
    _, image = np.unique(image_of_trial, return_inverse=True)
    known = ~np.isnan(responses)

    def by_image(values: np.ndarray) -> np.ndarray:
        return pd.DataFrame(np.where(known, values, 0)).groupby(image).sum().to_numpy(float)

    repeats, sums = by_image(np.ones(1)), by_image(responses)
    means, predicted_means = _ratio(sums, repeats), _ratio(by_image(predictions), repeats)
    variances = _ratio(by_image((responses - means[image]) ** 2), repeats - 1)
    noise = _ratio(np.nansum(variances, axis=0), (repeats > 1).sum(axis=0))
    total = _ratio((_centred(responses, known) ** 2).sum(axis=0), known.sum(axis=0) - 1)
    squared_error = _ratio(np.nansum((predictions - responses) ** 2, axis=0), known.sum(axis=0))

    # Pospisil and Bair (2021): sums of squares of the mean responses, less what noise adds to them.
    shown, images = repeats > 0, (repeats > 0).sum(axis=0)
    model, neuron = _centred(predicted_means, shown), _centred(means, shown)
    noise_of_means = np.nan_to_num(_ratio(1, repeats)) * noise
    signal = (neuron**2).sum(axis=0) - noise_of_means.sum(axis=0) * _ratio(images - 1, images)
    shared = (model * neuron).sum(axis=0) ** 2 - (model**2 * noise_of_means).sum(axis=0)
    return pd.DataFrame({
        "correlation": correlation(predictions, responses),
        "correlation_to_average": correlation(predicted_means, means),
        "oracle": correlation(_ratio(sums[image] - responses, repeats[image] - 1), responses),
        "explainable_variance": 1 - _ratio(noise, total),
        "feve": 1 - _ratio(squared_error - noise, total - noise),
        "r2_er": _ratio(shared, (model**2).sum(axis=0) * signal),
        "snr": _ratio(signal, images * noise),
    })  # fmt: skip


def population_scores(neurons: pd.DataFrame) -> dict[str, float | None]:
    """Means over the neurons where each score is defined, and the fraction of the oracle."""
    scores = {str(name): mean_of_defined(column.to_numpy()) for name, column in neurons.items()}
    scores["feve"] = mean_of_defined(neurons["feve"][neurons["explainable_variance"] > FEVE_ABOVE].to_numpy())
    achieved, oracle = neurons[["correlation", "oracle"]].dropna().to_numpy().T
    scores["fraction_oracle"] = float(achieved @ oracle / (oracle @ oracle)) if oracle.any() else None
    return scores


def _ratio(above: np.ndarray | int, below: np.ndarray) -> np.ndarray:
    """NaN unless `below` is positive."""
    return above / np.where(below > 0, below, np.nan)


def _centred(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Zero where unknown. A constant column comes out as exactly zero, not as rounding error."""
    values = np.where(known, values, 0).astype(float)
    centred = np.where(known, values - _ratio(values.sum(axis=0), known.sum(axis=0)), 0)
    return centred * ((centred**2).sum(axis=0) > 1e-20 * (values**2).sum(axis=0))
