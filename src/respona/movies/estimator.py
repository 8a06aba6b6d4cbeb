"""The movie estimator."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from respona.errors import about
from respona.estimator import Estimator
from respona.images.metrics.population import Intervals, Scores
from respona.movies.data.movie import Movie
from respona.movies.models.network import MovieNetwork
from respona.movies.result import MovieResult
from respona.movies.settings import MovieParameters, MovieSettings
from respona.movies.training.fitting import Movies, fit_movies
from respona.movies.training.transfer import read_source
from respona.settings import Progress, no_progress

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class MovieModel(MovieParameters, RegressorMixin, Estimator[MovieSettings, MovieResult]):
    """A core of rectified subunits with a readout for each neuron, beside each neuron's LN model.

    After `fit`, `neurons_`, `history_`, `scores_` and `intervals_` are as in the run folder,
    `filters_` are the LN filters, `module_` is the network, and `result_` holds everything.
    """

    _schema = MovieSettings

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array = tags.input_tags.three_d_array = tags.target_tags.multi_output = True
        return tags

    def fit(
        self,
        stimulus: Any,
        responses: Any = None,
        *,
        frame_rate: Any = None,
        frame_times: Any = None,
        progress: Progress = no_progress,
        **arrays: Any,
    ) -> Self:
        """stimulus: (frames,), (frames, width) or (frames, [channels,] height, width). responses: (frames, neurons).

        Give frame_rate in Hz, or frame_times in seconds. The other arrays are optional:
        spikes: in place of responses, each unit's times in seconds, as a mapping or a list.
        tiers: each frame's train, validation or test; by default repeats or long blocks are held out.
        clips: each frame's clip, where the times show no gaps.
        neuron_ids: names. match_ids: which neurons are one cell, or -1.
        behavior: (frames, variables). pupil_center: (frames, 2).
        """
        movie = Movie.from_arrays(stimulus, responses, frame_rate=frame_rate, frame_times=frame_times, **arrays)
        return self._fit([(None, movie)], progress)

    def fit_recordings(self, recordings: Mapping[str, Mapping[str, Any]], *, progress: Progress = no_progress) -> Self:
        """Several recordings on one core. Each is named, and holds the arrays that `fit` takes."""

        def checked(name: str) -> tuple[str, Movie]:
            with about(name):
                return name, Movie.from_arrays(**recordings[name], name=str(name))

        return self._fit(map(checked, recordings), progress)

    def _fit(self, movies: Movies, progress: Progress) -> Self:
        self._result = MovieResult.of(fit_movies(movies, self.settings, read_source(self.settings), progress))
        return self

    def predict(self, stimulus: Any, **options: Any) -> np.ndarray:
        """(frames, neurons), in the fitted responses' units. See `MovieResult.predict` for the options."""
        return self.result_.predict(stimulus, **options)

    def evaluate(self, stimulus: Any, responses: Any = None, **arrays: Any) -> Scores:
        """The population's scores on frames that the fit did not see. Takes what `fit` takes, and a `recording`."""
        return self.result_.evaluate(stimulus, responses, **arrays)

    def score(self, stimulus: Any, responses: Any = None, **arrays: Any) -> float:
        """The mean correlation from `evaluate`, or NaN if no neuron has one."""
        correlation = self.evaluate(stimulus, responses, **arrays)["correlation"]
        return np.nan if correlation is None else correlation

    @property
    def module_(self) -> MovieNetwork:
        return self.result_.module()

    @property
    def filters_(self) -> np.ndarray:
        return self.result_.filters()

    @property
    def neurons_(self) -> pd.DataFrame:
        return self.result_.neurons

    @property
    def history_(self) -> pd.DataFrame:
        return self.result_.history

    @property
    def scores_(self) -> Scores:
        return self.result_.scores

    @property
    def intervals_(self) -> Intervals:
        return self.result_.intervals

    def plot(self, recording: str | None = None) -> "Figure":
        """The scores beside the baseline's, the mosaic of the fields, and each cluster's time course."""
        return self.result_.plot(recording)
