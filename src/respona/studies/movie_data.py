"""A study's movies: read or simulated, and cut to a fit's neurons and frames. Only movie studies import this."""

from dataclasses import replace

import numpy as np

from respona.errors import UserError
from respona.movies import readers, simulation
from respona.movies.data.movie import Movie
from respona.movies.data.repeats import Moments
from respona.movies.data.split import Split, split_frames
from respona.movies.settings import MovieReading
from respona.studies.data import Data, Subset
from respona.studies.schema import MovieSource

STRETCH_SECONDS = 10  # a subset of the frames is made of such stretches


def load_movie(data: Data, reading: MovieReading) -> Movie:
    source = data.source
    assert isinstance(source, MovieSource)
    if source.simulate is None:
        paths = data.paths(source.path, source.frame_times, source.responses, source.spikes, source.calcium)
        return readers.read_movie(readers.Files(*paths), reading, data.name)
    if idle := reading.changed(*MovieReading.model_fields):
        raise UserError(f"{idle[0]} is for files, and this is simulated. Leave it out.")
    return Movie.from_arrays(**simulation.simulate(source.simulate).arrays, name=data.name)


def usual_split(movie: Movie) -> Split:
    return split_frames(movie, Moments.of(movie), None, np.zeros(len(movie.frames), bool))


def cut_movie(movie: Movie, neurons: Subset, frames: Subset) -> Movie:
    """The held-out frames are the same for every seed."""
    names = np.array(movie.neuron_ids or range(movie.responses.shape[1]), str)
    cells = names if movie.match_ids is None else np.where(movie.match_ids == "", names, movie.match_ids)
    kept = neurons.of(cells.tolist())
    match_ids = None if movie.match_ids is None else movie.match_ids[kept]
    movie = replace(movie, responses=movie.responses[:, kept], neuron_ids=names[kept].tolist(), match_ids=match_ids)
    if frames.count is None:
        return movie
    split, tiers = usual_split(movie), np.zeros(len(movie.frames), np.int32)
    stretch = np.arange(len(split.train)) // movie.timeline.count(STRETCH_SECONDS)
    turns = np.random.default_rng(frames.seed).permutation(stretch[-1] + 1)[stretch]
    tiers[split.train[np.argsort(turns, kind="stable")[: frames.count]]] = 1
    tiers[split.validation], tiers[split.test] = 2, 3
    return replace(movie, tiers=tiers, tier_names=np.array(["unused", "train", "validation", "test"]))
