"""The models of one fit with their scores, and what they can be asked."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from respona.errors import UserError, listed
from respona.images.metrics.population import Intervals, Scores
from respona.images.results.fit import HISTORY, TrainingLog
from respona.io.storage import Stored, prefixed, under
from respona.movies.data.movie import Movie, Stimulus
from respona.movies.models.network import MovieNetwork
from respona.movies.results import findings, measures
from respona.movies.results.networks import load_networks, store_networks
from respona.movies.results.recording import RecordingRecord
from respona.movies.results.scores import population_intervals, population_scores
from respona.movies.settings import MovieSettings
from respona.status import OK


@dataclass(frozen=True, repr=False)
class FitRecord:
    family: ClassVar[str] = "movies"
    settings: MovieSettings
    recordings: list[RecordingRecord]
    history: pd.DataFrame
    training: TrainingLog
    notes: list[str]

    @classmethod
    def of(cls, record: "FitRecord") -> Self:
        return cls(record.settings, record.recordings, record.history, record.training, record.notes)

    def to_stored(self) -> Stored:
        of_networks, model = store_networks([recording.network for recording in self.recordings])
        entries, data = [], {f"history.{name}": np.asarray(self.history[name]) for name in HISTORY}
        for index, (entry, arrays) in enumerate(recording.to_stored() for recording in self.recordings):
            entries.append(entry)
            data |= prefixed(f"recordings.{index}.", arrays)
        manifest = {"family": self.family, "settings": self.settings.model_dump(), "seed": self.settings.seed}
        manifest |= {"scores": self.scores, "intervals": self.intervals, "notes": self.notes, "dropped": self.dropped}
        manifest |= {"training": asdict(self.training), **of_networks, "recordings": entries}
        tables = {"neurons.csv": self.neurons, "time_courses.csv": self.time_courses, "history.csv": self.history}
        return Stored(manifest, model, data, {**tables})

    @classmethod
    def from_stored(cls, stored: Stored) -> Self:
        manifest = stored.manifest
        recordings = [
            RecordingRecord.from_stored(manifest["recordings"][at], under(f"recordings.{at}.", stored.data), network)
            for at, network in enumerate(load_networks(manifest, stored.model))
        ]
        history = pd.DataFrame(under("history.", stored.data), columns=HISTORY)
        training = TrainingLog.from_stored(manifest["training"])
        return cls(MovieSettings.parse(manifest["settings"]), recordings, history, training, manifest["notes"])

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.summary}>"

    def recording(self, name: str | None = None) -> RecordingRecord:
        by_name = {recording.name: recording for recording in self.recordings}
        if name is None and len(by_name) == 1:
            return self.recordings[0]
        if name not in by_name:
            raise UserError(f"The run has the recordings {listed(by_name)}. Name one of those with --recording.")
        return by_name[name]

    def module(self, recording: str | None = None) -> MovieNetwork:
        """A `torch.nn.Module` from a clip to its responses. Its weights are frozen."""
        return self.recording(recording).network

    def filters(self, recording: str | None = None) -> np.ndarray:
        """(neurons, lags, channels, height, width): each LN model's filter, of unit norm. Lag 0 is the present."""
        return self.recording(recording).filters()

    def field_arrays(self) -> dict[str, np.ndarray]:
        """As fields.npz holds them. With several recordings, each name ends in the recording's number from 0."""
        arrays: dict[str, np.ndarray] = {}
        for index, recording in enumerate(self.recordings):
            linear, suffix = recording.network.linear, f"_{index}" * (len(self.recordings) > 1)
            of_recording = {
                "fields": recording.fields,
                "time_courses": recording.time_courses,
                "tiers": recording.tiers,
            }
            of_recording |= {"ln_fields": linear.fields.cpu().numpy(), "ln_courses": linear.courses.cpu().numpy()}
            arrays |= {name + suffix: array for name, array in of_recording.items()}
        return arrays

    @cached_property
    def scores(self) -> Scores:
        return population_scores([recording.test for recording in self.recordings])

    @cached_property
    def intervals(self) -> Intervals:
        """95%, for each of `scores`."""
        return population_intervals([recording.test for recording in self.recordings])

    @cached_property
    def _courses(self) -> np.ndarray:
        """(neurons, channels, lags) of all recordings."""
        courses = [recording.time_courses for recording in self.recordings]
        channels, lags = np.max([course.shape[1:] for course in courses], axis=0)
        return np.concatenate(
            [
                np.pad(course, ((0, 0), (0, channels - course.shape[1]), (0, lags - course.shape[2])))
                for course in courses
            ]
        )

    @cached_property
    def main_courses(self) -> np.ndarray:
        """(neurons, lags) of all recordings: each neuron's time course in its main channel."""
        return measures.main_courses(self._courses)

    @cached_property
    def neurons(self) -> pd.DataFrame:
        table = pd.concat([recording.neurons for recording in self.recordings], ignore_index=True)
        typed = table[table["responsive"]]
        labels = measures.clusters(
            self._courses[typed.index], *(typed[name].to_numpy() for name in ("diameter", "polarity"))
        )
        table.insert(4, "cluster", pd.Series(labels, typed.index, "Int64"))
        return table

    @property
    def time_courses(self) -> pd.DataFrame:
        """Of the responsive neurons. `lag` is in seconds."""
        tables = []
        for recording in self.recordings:
            neurons = np.flatnonzero(recording.responsive)
            row, channel, lag = np.indices((courses := recording.time_courses[neurons]).shape).reshape(3, -1)
            columns = {"neuron": neurons[row], "channel": channel, "lag": lag / recording.network.view.frame_rate}
            tables.append(pd.DataFrame({"recording": recording.name, **columns, "weight": courses.ravel()}))
        return pd.concat(tables, ignore_index=True)

    @property
    def dropped(self) -> list[dict[str, Any]]:
        several = len(self.recordings) > 1
        return [
            entry | ({"of": recording.name} if several else {})
            for recording in self.recordings
            for entry in recording.dropped
        ]

    def frames(self, tier: str) -> int:
        return sum(recording.frames[tier] for recording in self.recordings)

    @property
    def findings(self) -> list[str]:
        """The answer, in two paragraphs."""
        scored = findings.of_scores(self.neurons, self.scores, self.intervals, self.frames("test"))
        return [findings.of_neurons(self.neurons), scored]

    @property
    def summary(self) -> str:
        statuses, members = self.neurons["status"], len(self.recordings[0].network.members)
        of_recordings = f" of {len(self.recordings)} recordings" * (len(self.recordings) > 1)
        fitted = (
            f"Fitted {(statuses == OK).sum():,} of {len(statuses):,} neurons{of_recordings} to {self.frames('train'):,}"
            f" frames in {len(self.history)} epochs{f', as an ensemble of {members}' * (members > 1)}."
        )
        return " ".join([fitted, *self.findings, *self.notes])

    def predict(
        self, stimulus: Any, *, recording: str | None = None, baseline: bool = False, **shown: Any
    ) -> np.ndarray:
        """(frames, neurons), in the fitted responses' units; with `baseline`, those of the LN models.

        `shown` are any `frame_rate`, `frame_times`, `clips`, `behavior` and `pupil_center`. The rate is by default the
        fitted one, and behaviour and pupil are at their medians.
        """
        chosen = self.recording(recording)
        return chosen.predict(Stimulus.of(stimulus, **at_fitted_rate(shown, chosen)), baseline)

    def evaluate(self, stimulus: Any, responses: Any = None, *, recording: str | None = None, **arrays: Any) -> Scores:
        """The population's scores on frames that the fit did not see. Takes what `MovieModel.fit` takes."""
        chosen = self.recording(recording)
        movie = Movie.from_arrays(stimulus, responses, **at_fitted_rate(arrays, chosen))
        return population_scores([chosen.compare(movie)])


def at_fitted_rate(arrays: dict[str, Any], recording: RecordingRecord) -> dict[str, Any]:
    """Unless they have times of their own."""
    timed = arrays.get("frame_rate") is not None or arrays.get("frame_times") is not None
    return arrays if timed else arrays | {"frame_rate": recording.network.view.frame_rate}
