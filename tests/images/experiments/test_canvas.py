"""Most exciting inputs stay within what training varied."""

from dataclasses import replace

import numpy as np
import pytest

from respona.images import mei
from respona.images.experiments.canvas import Canvas
from tests.images.helpers import quick_fit


def fitted_to(images, responses):
    return quick_fit({"images": images, "responses": responses}).result_


def with_all_predicted(result):
    """One epoch teaches nothing, and the limits hold for any network."""
    (scan,) = result.scans
    return replace(result, scans=[replace(scan, trials=scan.trials | {"validation": 0})])


@pytest.fixture(scope="module")
def grey(small):
    return small["images"][:100], small["responses"][:100]


@pytest.mark.parametrize("method", ["robust", "plain"])
def test_grey_saved_as_colour_stays_grey(grey, method):
    images = np.stack([grey[0] // 2] * 3, axis=1) + (
        np.random.default_rng(0).random((100, 3, 17, 19)) < 0.1
    )  # as in a JPEG
    result = with_all_predicted(fitted_to(images, grey[1]))
    found = mei(result, neurons=[0], starts=1, method=method, controls=method == "robust")
    for array in (own for own in found.arrays.values() if own.ndim == 4):
        assert not np.ptp(array, axis=1).any() and np.ptp(array) > 30


def test_patterns_on_white_stay_on_white_and_where_they_were(grey):
    images = np.full_like(grey[0], 255)
    images[:, 4:13, 4:15] = np.where(grey[0] < 110, 0, 255)[:, 4:13, 4:15]
    ((image,),) = mei(with_all_predicted(fitted_to(images, grey[1])), neurons=[0]).meis
    assert image.min() < 100 and image.max() == 255 and (image[:3] == 255).all() and (image[:, :3] == 255).all()


def test_bars_around_pictures_stay_and_are_not_their_background(grey):
    background = Canvas.of(fitted_to(np.pad(grey[0], ((0, 0), (5, 5), (0, 0))), grey[1]).scans[0]).background[0]
    assert not background[:4].any() and (background[5:-5] - 128).abs().max() < 3


def test_binary_noise_has_a_grey_background(grey):
    assert (Canvas.of(fitted_to(grey[0] > 128, grey[1]).scans[0]).background - 0.5).abs().max() < 0.05


def test_a_colour_that_training_never_showed_is_left_out(grey):
    images = np.stack([grey[0], grey[0], grey[0][::-1]], axis=1)  # red and green always agree
    (image,) = mei(with_all_predicted(fitted_to(images, grey[1])), neurons=[0]).meis
    assert np.abs(image[0] - image[1]).max() < 0.1 < 10 < np.abs(image[0] - image[2]).max()
