"""The scores of images for a movie's frames, beside the LN baseline's, with intervals that allow for slow noise."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from respona.images.metrics.population import DRAWS, Intervals, Scores, population_sums
from respona.images.metrics.scores import all_scores
from respona.images.metrics.sums import Moments, Sums, ratio, scatter

FEWEST_BLOCKS, MOST_BLOCKS, GAPS_IN_BLOCK = 5, 20, 3
VALUES_AT_ONCE = 2**18


@dataclass(frozen=True)
class HeldOut:
    """(frames, neurons) responses, with the predictions of the model and of its LN baseline."""

    responses: np.ndarray
    predictions: np.ndarray
    baseline: np.ndarray
    moments: np.ndarray  # (frames,) ascending in time, but a repeat has the number of its first showing
    gap: int  # frames over which the movie and the responses stay related
    scored: np.ndarray  # (neurons,); one that was not fitted has no scores

    @cached_property
    def distinct(self) -> np.ndarray:
        return np.unique(self.moments)

    @cached_property
    def showings(self) -> np.ndarray:
        """Of each distinct moment."""
        return np.unique(self.moments, return_counts=True)[1]

    @cached_property
    def draws(self) -> dict[str, np.ndarray]:
        """(1 + blocks, neurons) scores: of all the frames, and then without each block of time in turn."""
        moments, moment = len(self.showings), np.unique(self.moments, return_inverse=True)[1]
        blocks = np.clip(moments // (GAPS_IN_BLOCK * self.gap), FEWEST_BLOCKS, MOST_BLOCKS)
        weights = (np.arange(-1, blocks)[:, None] != np.arange(moments) * blocks // max(moments, 1)).astype(float)
        step, parts = max(1, VALUES_AT_ONCE // max(len(moment), 1)), []
        for some in (slice(start, start + step) for start in range(0, len(self.scored), step)):
            responses = np.where(self.scored[some], self.responses[:, some].astype(float), np.nan)
            model = Sums(self.predictions[:, some].astype(float), responses, moment, weights)
            linear = Sums(self.baseline[:, some].astype(float), responses, moment, weights)
            parts.append(all_scores(model) | _correlations(model) | _correlations(linear, "ln_"))
        scores = {name: np.hstack([part[name] for part in parts]) for name in parts[0]}
        return scores | {"gain_over_ln": scores["correlation"] - scores["ln_correlation"]}

    @cached_property
    def neurons(self) -> pd.DataFrame:
        table = pd.DataFrame({name: draws[0] for name, draws in self.draws.items()})
        without = self.draws["correlation"][1:]
        reach = special.stdtrit(len(without) - 1, 0.975) * _jackknife_variance(without) ** 0.5
        table.insert(1, "correlation_low", table["correlation"] - reach)
        table.insert(2, "correlation_high", table["correlation"] + reach)
        return table


def population_scores(held_out: Sequence[HeldOut]) -> Scores:
    """Means over the neurons where each score is defined, and the fraction of the oracle."""
    sums = [population_sums(recording.draws, np.ones(1)) for recording in held_out]
    values = {
        name: float(ratio(*np.sum([of_recording[name][:, 0] for of_recording in sums], axis=0))) for name in sums[0]
    }
    return {name: None if np.isnan(value) else value for name, value in values.items()}


def population_intervals(held_out: Sequence[HeldOut]) -> Intervals:
    """95%. The variance over blocks of time, by the jackknife, is added to that over neurons, by the bootstrap."""
    rng, intervals = np.random.default_rng(0), Intervals()
    over_time = [population_sums(recording.draws, np.ones(1)) for recording in held_out]
    over_neurons = []
    for recording in held_out:
        weights = rng.multinomial(count := len(recording.scored), np.full(count, 1 / count), DRAWS)
        over_neurons.append(population_sums({name: draws[:1] for name, draws in recording.draws.items()}, weights))
    freedom = min(len(recording.draws["correlation"]) for recording in held_out) - 2
    for name, score in population_scores(held_out).items():
        intervals[name] = None
        if score is not None:
            whole = sum(of_recording[name][:, :1] for of_recording in over_time)
            variance = np.nanvar(ratio(*np.sum([of_recording[name] for of_recording in over_neurons], axis=0)))
            variance += sum(
                _jackknife_variance(ratio(*(whole - of_recording[name][:, :1] + of_recording[name][:, 1:])))
                for of_recording in over_time
            )
            reach = float(special.stdtrit(freedom, 0.975) * variance**0.5)
            intervals[name] = (score - reach, score + reach) if np.isfinite(reach) else None
    return intervals


def _correlations(sums: Sums, prefix: str = "") -> dict[str, np.ndarray]:
    """A constant prediction scores zero. Leaving its neuron out would flatter the mean."""

    def correlation(moments: Moments) -> np.ndarray:
        varies = (scatter(moments.count, moments.y, moments.yy) > 0) & (moments.count > 2)
        return np.where(varies, np.nan_to_num(moments.correlation), np.nan)

    return {
        f"{prefix}correlation": correlation(sums.single),
        f"{prefix}correlation_to_average": correlation(sums.averaged),
    }


def _jackknife_variance(without: np.ndarray) -> np.ndarray:
    return (len(without) - 1) * without.var(0)
