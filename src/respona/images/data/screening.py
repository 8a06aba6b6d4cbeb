"""Responses that no neuron gave: artefacts of the recording, and codes for missing values.

All arrays are (trials, neurons), with NaN where a response is missing.
"""

import numpy as np

# A neuron's usual range leaves out this share of its responses at each end. Wild is so many of those ranges beyond it.
WILD = ((0.02, 2), (0.1, 10))
WILD_SHARE, FEWEST_WILD = 1 / 3, 3  # of the neurons, for a trial to be an artefact
FEWEST_TRIALS, JUDGED_NEURONS = 16, 500
ABSURD = 20  # times the largest believable response
ROUNDING = 2e-4  # of a neuron's range: deconvolved responses dip this far below zero
STRAY_TRIALS, STRAY_SHARE, CODE_SHARE = 2, 0.01, 0.1


def artefact_trials(responses: np.ndarray, images: np.ndarray) -> np.ndarray:
    """(trials,) whether many neurons at once lie far outside their usual range, as under a light leak or a jolt.

    If most repeats of an image do that, it is the image that drives them, and they are no artefacts.
    """
    if len(responses) < FEWEST_TRIALS:
        return np.zeros(len(responses), bool)
    judged, flagged = _some_neurons(responses), np.zeros(len(responses), bool)
    ranked, last = np.sort(judged, axis=0), (~np.isnan(judged)).sum(axis=0) - 1
    for share, ranges in WILD:
        left_out = np.ceil(share * last).astype(int)
        low, high = np.take_along_axis(ranked, np.stack([left_out, last - left_out]), axis=0)
        varies, reach = high > low, ranges * (high - low)
        wild = (((judged > high + reach) | (judged < low - reach)) & varies).sum(axis=1)
        flagged |= wild >= np.maximum(FEWEST_WILD, WILD_SHARE * (varies & ~np.isnan(judged)).sum(axis=1))
    flagged_repeats, repeats = np.bincount(images, flagged)[images], np.bincount(images)[images]
    return flagged & ~((flagged_repeats > 1) & (flagged_repeats > repeats / 2))


def absurd_responses(responses: np.ndarray) -> np.ndarray:
    """Single values, such as 65535, that dwarf both the neuron's third largest and that of nine neurons in ten."""

    def third_largest(values: np.ndarray) -> np.ndarray:
        return np.partition(np.nan_to_num(np.abs(values)), -3, axis=0)[-3]

    limits = np.full(responses.shape[1], ABSURD * np.quantile(third_largest(_some_neurons(responses)), 0.9) or np.inf)
    suspects = np.fmax(np.fmax.reduce(responses), -np.fmin.reduce(responses)) > limits
    limits[suspects] = np.maximum(limits[suspects], ABSURD * third_largest(responses[:, suspects]))
    return (responses > limits) | (responses < -limits)


def negative_responses(responses: np.ndarray) -> np.ndarray:
    """Those below zero by more than rounding, in neurons that vary."""
    spans = np.fmax.reduce(responses) - np.fmin.reduce(responses)
    return (responses < -ROUNDING * spans) & (spans > 0)


def are_signed(responses: np.ndarray) -> bool:
    """Whether negative responses belong to the data, as in dF/F, and are not strays or a code such as -1."""
    negative, known = negative_responses(responses), (~np.isnan(responses)).sum(axis=0)
    if negative.any(axis=1).sum() <= STRAY_TRIALS:
        return False
    share = STRAY_SHARE if np.ptp(responses[negative]) else CODE_SHARE
    return bool(negative.sum() > share * known.sum() or (negative.sum(axis=0) > 10 * share * known).any())


def _some_neurons(responses: np.ndarray) -> np.ndarray:
    return responses[:, :: -(-responses.shape[1] // JUDGED_NEURONS)]
