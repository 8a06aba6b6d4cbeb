import numpy as np
import pytest

import respona
from respona import UserError
from respona.movies.data.movie import Movie
from respona.movies.data.repeats import Moments
from respona.movies.data.screen import shrink_factor
from respona.movies.data.split import split_frames


def split_of(stimulus, **arrays):
    arrays = {"responses": np.random.default_rng(0).poisson(1, len(stimulus)), "frame_rate": 30} | arrays
    movie = Movie.from_arrays(stimulus, **arrays)
    return split_frames(movie, moments := Moments.of(movie), None, np.zeros(len(stimulus), bool)), moments


def distance(first, second):
    return np.abs(first[:, None] - second).min()


@pytest.mark.parametrize("shape", [(16_000, 3, 3), (60_000,)])
def test_noise_is_held_out_in_long_blocks_with_gaps(shape):
    split, moments = split_of(np.random.default_rng(1).integers(2, size=shape))
    assert moments.showings[100:].max() == 1  # a binary flicker matches by chance over a second
    assert (np.diff(split.test) > 1).sum() == 3 and len(split.test) == pytest.approx(0.15 * shape[0], abs=4)
    assert not np.isin(np.r_[split.test, split.validation][:, None] + [-75, -1, 0, 1, 75], split.train).any()
    assert sum(entry["count"] for entry in split.dropped) == shape[0] - len(
        np.r_[split.train, split.validation, split.test]
    )


def test_a_slow_movie_gets_a_longer_gap():
    slow = respona.movies.simulate(neurons=1, frames=30_000, size=(4, 4), stimulus="slow").arrays["stimulus"]
    assert split_of(slow)[0].gap > 250


def test_a_repeated_segment_is_the_test_and_a_grey_screen_is_no_repeat():
    stimulus = np.random.default_rng(2).normal(size=(8000, 4))
    starts = np.arange(500, 8000, 1500)
    stimulus[starts[:, None] + np.arange(200)] = stimulus[:200] + 1
    stimulus[1000:1400] = 0
    split, moments = split_of(stimulus)
    assert split.test.tolist() == (starts[:, None] + np.arange(29, 200)).ravel().tolist()
    assert set(moments.showings[split.test]) == {5}
    assert distance(split.train, (starts[:, None] + np.arange(200)).ravel()) > 0


def test_a_looped_movie_never_trains_on_what_it_tests():
    split, _ = split_of(np.tile(np.random.default_rng(3).normal(size=(3000, 4)), (4, 1)))
    assert len(split.test) == pytest.approx(4 * 450, abs=30)
    assert distance(np.unique(split.train % 3000), np.unique(split.test % 3000)) > 75


def test_given_tiers_keep_their_whole_test_and_frame_by_frame_ones_are_refused():
    stimulus = np.random.default_rng(4).normal(size=(4000, 4))
    split, _ = split_of(stimulus, tiers=np.repeat(["Train", " val", "TEST", "other"], [2500, 500, 500, 500]))
    assert [split.train[-1], split.validation[-1], split.test[0], split.test[-1]] == [2424, 2924, 3000, 3499]
    with pytest.raises(UserError, match="long blocks"):
        split_of(stimulus, tiers=np.random.default_rng(0).choice(["train", "validation", "test"], 4000))


def test_a_checkerboard_shrinks_to_its_squares():
    squares = np.random.default_rng(0).integers(2, size=(20, 1, 6, 8)).astype(bool)
    assert shrink_factor(squares, None) == 1
    assert shrink_factor(squares.repeat(5, 2).repeat(5, 3), None) == 5
    codec_noise = np.random.default_rng(1).normal(0, 4, (20, 1, 30, 40))
    assert shrink_factor(255.0 * squares.repeat(5, 2).repeat(5, 3) + codec_noise, None) == 5
    assert shrink_factor(np.pad(200 + codec_noise, ((0, 0), (0, 0), (10, 10), (10, 10))), None) == 1  # in black bars
    assert shrink_factor(np.random.default_rng(0).random((2, 1, 300, 400)), None) == 2
