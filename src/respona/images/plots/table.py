"""The table of neurons as a report shows it, and what its scores mean."""

from typing import Any

import numpy as np
import pandas as pd

from respona.errors import counted
from respona.images.metrics.population import FEVE_ABOVE
from respona.status import OK

MEANINGS = {
    "neuron": "Its column in the responses, from 0.",
    "correlation": "Of the prediction with single test trials. Noise keeps it below 1.",
    "x": "Where it looks, from -1 at the image's left to 1 at its right.",
    "y": "The same, from -1 at the top to 1 at the bottom.",
    "linear_correlation": "The test correlation of a linear model of the pixels, as a baseline.",
    "correlation_to_average": "Of the prediction with the mean response to each test stimulus.",
    "oracle": "How well the other repeats of a stimulus predict each trial: a rough ceiling for the correlation.",
    "explainable_variance": "The share of its variance that is due to the stimulus, and is not noise.",
    "feve": "The fraction of that explainable variance that the model explains. 1 is perfect.",
    "r2_er": "The squared correlation with the noise-free responses, without bias. Trust it above an snr of 0.1.",
    "snr": "The variance that is due to the stimulus, over that of the noise.",
    "snr_anscombe": "The same after a square root, which evens out the noise of counts.",
}


def as_shown(neurons: pd.DataFrame, hidden: list[str]) -> pd.DataFrame:
    """With the score beside the name, and without columns that say nothing."""
    hidden = hidden + ["neuron_id"] * bool((neurons["neuron_id"] == neurons["neuron"].astype(str)).all())
    hidden += ["status"] * bool((neurons["status"] == OK).all())
    names = list(neurons.columns[: neurons.columns.get_loc("neuron_id") + 1])
    return neurons[[name for name in dict.fromkeys([*names, "correlation", *neurons]) if name not in hidden]]


def answer(neurons: pd.DataFrame) -> str:
    """How well the typical neuron is predicted, for a reader who knows none of the scores."""
    if (scored := neurons.dropna(subset="correlation")).empty:
        return ""
    correlations, linear = scored["correlation"], scored["linear_correlation"]
    sentences = [
        f"For images that it never saw, the network predicts the median neuron's single trials with a correlation of "
        f"{correlations.median():z.2f}, and the best neuron's with {correlations.max():z.2f}."
    ]
    if len(feve := scored["feve"][scored["explainable_variance"] > FEVE_ABOVE].dropna()):
        reliable = counted(len(feve), "reliable neuron")
        sentences.append(f"In {reliable}, it explains a median {feve.median():z.0%} of the variance that is not noise.")
    if linear.notna().any():
        sentences.append(f"It beats a linear model in {(correlations > linear).sum():,} of {len(scored):,} neurons.")
    return " ".join(sentences)


def scores_in_words(neuron: Any) -> str:
    """Of a row of the table."""
    sentences = {
        "On test trials, its correlation with the model is {:.3f}.": neuron.correlation,
        "A linear model reaches {:.3f}.": neuron.linear_correlation,
        "Its own repeats reach {:.3f} (the oracle).": neuron.oracle,
        "Of the variance that is not noise, the model explains {:z.0%} (feve).": neuron.feve,
        "Its squared correlation with the noise-free responses is about {:.2f} (r2_er).": neuron.r2_er,
    }
    return " ".join(sentence.format(score) for sentence, score in sentences.items() if np.isfinite(score))
