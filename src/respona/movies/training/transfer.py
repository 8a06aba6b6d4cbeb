"""What --core names, read before any movie is."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from respona.errors import UserError, about
from respona.io import storage
from respona.movies.data.movie import Movie
from respona.movies.data.repeats import Moments
from respona.movies.models.core import SubunitCore
from respona.movies.results.fit import FitRecord
from respona.movies.settings import MovieSettings


@dataclass(frozen=True)
class Source:
    name: str
    cores: list[SubunitCore]  # one for each member of an ensemble
    seen: list[tuple[int, np.ndarray]]  # for each of its recordings, the span of a moment and those that it saw
    sha256: str

    def familiar(self, movie: Movie) -> np.ndarray:
        """(frames,) whether the core was trained or validated on each one's moment."""
        return np.logical_or.reduce([Moments.of(movie, span).among(keys) for span, keys in self.seen])


def read_source(settings: MovieSettings) -> Source | None:
    if settings.core is None:
        return None
    with about(path := Path(settings.core)):
        if (stored := storage.read_run(path)).manifest.get("family") != FitRecord.family:
            raise UserError("This is not a movie run. Give the --out folder of `respona movies fit`.")
        recordings = FitRecord.from_stored(stored).recordings
        cores = [core for core, _ in recordings[0].network.members]
        if settings.lags not in (None, cores[0].shape.lags):
            raise UserError(f"The core's filters have {cores[0].shape.lags} lags. Leave out --lags.")
    seen = [(recording.span, recording.seen_moments) for recording in recordings]
    return Source(path.resolve().name, cores, seen, stored.manifest["sha256"][storage.MODEL])
