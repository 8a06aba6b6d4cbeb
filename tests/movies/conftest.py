import numpy as np
import pytest

import respona


@pytest.fixture(scope="session")
def retina():
    return respona.movies.simulate(neurons=8, frames=9000, size=(14, 16), repeats=5, rate=15, seed=3)


@pytest.fixture(scope="session")
def movie_file(retina, tmp_path_factory):
    np.savez(path := tmp_path_factory.mktemp("movies") / "retina.npz", **retina.arrays)
    return path


@pytest.fixture(scope="session")
def movie_run(movie_file, tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "movies"
    return out, respona.movies.fit(movie_file, out=out, epochs=10, device="cpu")


@pytest.fixture(scope="session")
def tiny():
    """The arrays of a movie that fits in a moment."""
    return respona.movies.simulate(neurons=3, frames=2000, size=(5, 6), rate=30, seed=1).arrays
