"""One recording's fitted model, with its neurons' fields and its held-out frames."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from respona.errors import UserError
from respona.images.data.split import SPELLINGS
from respona.images.models.input_checks import check_scales, missing_states, pixel_sample
from respona.movies.data.frames import evenly
from respona.movies.data.movie import Movie, Stimulus
from respona.movies.data.repeats import Moments
from respona.movies.data.split import answered_frames, are_withheld, gap_for
from respona.movies.models.network import MovieNetwork
from respona.movies.results import measures
from respona.movies.results.scores import HeldOut, population_scores
from respona.status import OK

CHECKED_FRAMES = 256  # for the scale of the pixels
_IN_MANIFEST = ("name", "neuron_ids", "statuses", "frames", "gap", "span", "dropped")


@dataclass(frozen=True, repr=False)
class RecordingRecord:
    name: str
    network: MovieNetwork
    neuron_ids: list[str] | None
    statuses: list[str]
    frames: dict[str, int]  # how many are in each tier
    gap: int  # frames between training and held-out ones
    span: int  # frames that make up a moment
    dropped: list[dict[str, Any]]

    tiers: np.ndarray  # (frames,) 0, 1 and 2 for training, validation and test; -1 if it was left out
    seen_moments: np.ndarray  # hashes of those that the fit, or its core, trained or validated on
    fields: np.ndarray  # (neurons, height, width) in shrunk pixels, of unit norm and positive at the peak
    time_courses: np.ndarray  # (neurons, channels, lags) of unit norm
    is_linear: np.ndarray  # (neurons,) whether those are the LN filter's; if not, they are of contrast
    responsive: np.ndarray  # (neurons,) whether the model clearly predicts the held-out frames
    nonlinearity: np.ndarray  # (neurons,) the share of the model's variance that its LN model lacks
    validation_correlations: np.ndarray  # (neurons,)
    test_responses: np.ndarray  # (test frames, neurons), as are the next two
    test_predictions: np.ndarray
    test_baseline: np.ndarray
    test_moments: np.ndarray  # (test frames,) a number that repeats share

    def to_stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Its entry in run.json, and its arrays. The fit stores the network."""
        entry = {name: getattr(self, name) for name in _IN_MANIFEST} | {"scores": population_scores([self.test])}
        return entry, {field.name: getattr(self, field.name) for field in fields(self) if field.type is np.ndarray}

    @classmethod
    def from_stored(cls, entry: dict[str, Any], arrays: dict[str, Any], network: MovieNetwork) -> "RecordingRecord":
        return cls(network=network, **{name: entry[name] for name in _IN_MANIFEST}, **arrays)

    @property
    def fitted(self) -> np.ndarray:
        return np.array(self.statuses) == OK

    @property
    def names(self) -> list[str]:
        return self.neuron_ids or [str(neuron) for neuron in range(len(self.statuses))]

    @cached_property
    def test(self) -> HeldOut:
        compared = self.test_responses, self.test_predictions, self.test_baseline
        return HeldOut(*compared, self.test_moments, self.gap, self.fitted)

    @cached_property
    def neurons(self) -> pd.DataFrame:
        view, count = self.network.view, len(self.statuses)
        measured = measures.ellipses(self.fields, view.shrink).join(measures.timing(self.time_courses, view.frame_rate))
        measured.loc[~self.is_linear, "biphasic"] = np.nan
        measured.loc[
            ~self.is_linear | measures.rises_both_ways(self.network.linear.table.cpu().numpy()), "polarity"
        ] = "on-off"
        measured = measured.assign(nonlinearity=self.nonlinearity)[self.responsive].reindex(range(count))
        identity = pd.DataFrame({"recording": self.name, "neuron": range(count), "neuron_id": self.names})
        table = identity.assign(responsive=self.responsive).join(measured).join(self.test.neurons)
        return table.assign(status=self.statuses)

    def filters(self) -> np.ndarray:
        """(neurons, lags, channels, height, width) of the LN models, in shrunk pixels and of unit norm."""
        filters = self.network.linear.filters().cpu().numpy()
        norms = np.linalg.norm(filters.reshape(len(filters), -1), axis=1)
        return np.divide(filters, norms.clip(min=1e-30).reshape(-1, 1, 1, 1, 1), out=filters)

    def check_fits(self, stimulus: Stimulus) -> None:
        network, view, frames = self.network, self.network.view, stimulus.frames
        if frames.frame_shape != view.frame_shape:
            raise UserError(
                f"The frames are (channels, height, width) = {frames.frame_shape}, but the model was fitted to "
                f"{view.frame_shape}. Give frames of that shape."
            )
        if not stimulus.timeline.has_rate(view.frame_rate):
            raise UserError(
                f"The frames come at {stimulus.timeline.rate:.4g} Hz, and the model's lags are those of "
                f"{view.frame_rate:.4g} Hz. Resample the movie to that rate."
            )
        count = network.architecture.behavior
        if stimulus.behavior is not None and count not in (0, stimulus.behavior.shape[1]):
            raise UserError(
                f"behavior has {stimulus.behavior.shape[1]} variables, and the model takes {count}. Give those."
            )
        sample = frames[evenly(np.arange(len(frames)), CHECKED_FRAMES)]
        check_scales(network, pixel_sample(sample), network.states_of(stimulus))

    def predict(self, stimulus: Stimulus, baseline: bool = False) -> np.ndarray:
        """(frames, neurons), of the model or of its LN `baseline`."""
        self.check_fits(stimulus)
        return self.network.predict(stimulus, np.arange(len(stimulus.frames)), ["baseline" if baseline else "model"])[0]

    def compare(self, movie: Movie) -> HeldOut:
        """With the test tier, or with all frames if there are no tiers. What the fit saw never counts, nor its gaps."""
        self.check_fits(movie)
        renamed = movie.neuron_ids and self.neuron_ids and movie.neuron_ids != self.neuron_ids
        if movie.responses.shape[1] != len(self.statuses) or renamed:
            raise UserError(
                f"The movie's {movie.responses.shape[1]:,} neurons are not the model's {len(self.statuses):,}. Give "
                "responses of the neurons that were fitted, in the same order."
            )
        if missing := missing_states(self.network, [name for name, part in vars(movie).items() if part is not None]):
            raise UserError(f"The model takes {' and '.join(missing)}, and would score too low without. Add that.")
        moments = Moments.of(movie, self.span)
        scored = answered_frames(movie.responses) & ~movie.timeline.near(moments.among(self.seen_moments), self.gap)
        if movie.tiers is not None:
            scored &= movie.in_tier(SPELLINGS["test"])
        if are_withheld(movie.responses, scored):
            raise UserError(
                "There is nothing to score: no test frame has both a moment that the fit did not see and responses "
                "that are not withheld. Give a movie with such frames."
            )
        rows = np.flatnonzero(scored)
        predictions, baseline = self.network.predict(movie, rows, ["model", "baseline"])
        gap = max(self.gap, gap_for(movie, None))
        return HeldOut(movie.responses[rows], predictions, baseline, moments.first_showing[rows], gap, self.fitted)
