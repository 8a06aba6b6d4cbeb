"""What a fit found, in words."""

import pandas as pd

from respona.images.metrics.population import Intervals, Scores

POLARITIES = {
    "off": "OFF (excited by darkening)",
    "on": "ON (excited by brightening)",
    "on-off": "ON-OFF (excited by both light and dark)",
    "opponent": "colour-opponent",
}
FEW_RESPONSIVE = 0.25  # a share of the neurons, below which the clocks are in doubt
SLIGHT_GAIN = 0.01  # in correlation


def of_neurons(neurons: pd.DataFrame) -> str:
    """How many the movie drives, and what those are like."""
    driven = neurons[neurons["responsive"]]
    sentences = [f"The movie clearly drives {len(driven):,} of {len(neurons):,} neurons."]
    if len(driven):
        counts = driven["polarity"].value_counts()
        sentences.append(
            "By polarity: " + ", ".join(f"{count:,} {POLARITIES[str(kind)]}" for kind, count in counts.items()) + "."
        )
        diameter, clusters = driven["diameter"].dropna(), driven["cluster"].nunique()
        size = f", and the median receptive field is {diameter.median():.1f} pixels wide" if len(diameter) else ""
        sentences.append(f"The median latency is {1000 * driven['latency'].median():.0f} ms{size}.")
        sentences += [f"They fall into {clusters:,} clusters."] * (clusters > 1)
    if len(driven) < FEW_RESPONSIVE * len(neurons):
        sentences.append("If you expected more, check that the frames are those shown, and on the responses' clock.")
    return " ".join(sentences)


def of_scores(neurons: pd.DataFrame, scores: Scores, intervals: Intervals, test_frames: int) -> str:
    """Whether the model beats its baseline, and by how much."""
    if scores["correlation"] is None:
        return "There are no test responses to score."

    def stated(name: str) -> str:
        low_high = intervals[name]
        return f"{scores[name]:.3f}" + ("" if low_high is None else " (95%: {:.3f} to {:.3f})".format(*low_high))

    gains = neurons.loc[neurons["responsive"], "gain_over_ln"].dropna()
    sentences = [
        _verdict(scores, intervals, any_responsive=len(gains) > 0),
        f"On {test_frames:,} test frames, the model's mean correlation with the responses is "
        f"{stated('correlation')}, and the baseline's is {stated('ln_correlation')}.",
    ]
    if len(gains):
        sentences.append(
            f"The mean gain is {stated('gain_over_ln')}, and {(gains > SLIGHT_GAIN).sum():,} of {len(gains):,} "
            f"responsive neurons gain over {SLIGHT_GAIN}."
        )
    if scores["oracle"] is not None:
        sentences.append(
            f"With the mean of the repeats (the PSTH), the correlations are {stated('correlation_to_average')} and "
            f"{stated('ln_correlation_to_average')}."
        )
    return " ".join(sentences)


def _verdict(scores: Scores, intervals: Intervals, any_responsive: bool) -> str:
    baseline = "the usual linear-nonlinear (LN) baseline"
    low, high = intervals["gain_over_ln"] or (0, 0)
    if not any_responsive:
        return f"The subunit model is scored beside {baseline}, and predicts no neuron clearly."
    if low <= 0 <= high:
        return f"The subunit model and {baseline} cannot be told apart on these data."
    slightly = "slightly " * (abs(scores["gain_over_ln"] or 0) < SLIGHT_GAIN)
    return f"The subunit model predicts the neurons {slightly}{'better' if low > 0 else 'worse'} than {baseline}."
