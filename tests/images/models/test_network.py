"""The module that users get, and the images that it accepts."""

import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

import respona
from respona import UserError
from respona.images.fused.bridge import fast_operators
from respona.images.fused.sampling import sample
from respona.images.models.maps import pool, resize
from tests.images.helpers import quick_fit

SIDES = st.tuples(st.integers(1, 30), st.integers(1, 30))


@pytest.mark.filterwarnings("ignore:.*torch.jit.script.*:DeprecationWarning")  # from PyTorch's own forward mode
@pytest.mark.parametrize("settings", [{}, {"readout": "factorized", "shrink": 2}, {"layer": "conv2_1"}], ids=str)
def test_derivatives_of_any_order_agree_with_finite_differences(settings, vgg_file):
    arrays = respona.images.simulate(4, 40, (8, 9), behavior=True).arrays
    settings = settings | ({"core": vgg_file, "size": 16, "readout": "gaussian"} if "layer" in settings else {})
    network, pupil = quick_fit(arrays, epochs=3, **settings).module_, torch.ones(1, 2)
    exact = copy.deepcopy(network).double()
    image, direction = torch.tensor(arrays["images"][:1]).float(), torch.linspace(-1, 2, 72).view(1, 8, 9).sin()

    def rate(image, network=network):
        return network(image, pupil_center=pupil).log().sum()

    def difference(function):
        ahead, behind = (function(image.double() + step * direction.double()) for step in (1e-4, -1e-4))
        return ((ahead - behind) / 2e-4).float()

    slope = difference(lambda image: rate(image, exact))
    curvature = difference(torch.func.grad(lambda image: rate(image, exact))).flatten()
    assert slope != 0 and curvature.any()
    for found in (torch.autograd.functional.jvp(rate, image, direction), torch.func.jvp(rate, (image,), (direction,))):
        torch.testing.assert_close(found[1], slope, rtol=1e-2, atol=0)
    for hessian in (torch.autograd.functional.hessian(rate, image), torch.func.hessian(rate)(image)):
        along = hessian.reshape(72, 72) @ direction.flatten()
        torch.testing.assert_close(along, curvature, rtol=0, atol=1e-2 * curvature.abs().max())
    torch.testing.assert_close(torch.func.vmap(rate)(image[None].repeat(2, 1, 1, 1)), rate(image).expand(2))


@given(SIDES, SIDES)
def test_resizing_pooling_and_sampling_are_pytorchs(old, new):
    torch.manual_seed(0)
    maps, positions = torch.randn(2, 3, *old).double(), torch.randn(2, 9, 2).double()
    if min(*old, *new) > 1:  # PyTorch's own goes wrong at a side of one
        torch.testing.assert_close(resize(maps, *new), F.interpolate(maps, new, mode="bilinear", antialias=True))
    torch.testing.assert_close(pool(maps, *new), F.adaptive_avg_pool2d(maps, new), atol=1e-6, rtol=0)
    with fast_operators():
        by_grid_sample = sample(maps, positions)
    torch.testing.assert_close(sample(maps, positions), by_grid_sample)


SCALES = {
    "0 to 1": lambda images: images / 255,
    "0 to 255": lambda images: images.astype(float),
    "-1 to 1": lambda images: images / 127.5 - 1,
    "standardised": lambda images: (images - 128.0) / 45,
}


@pytest.fixture(scope="module", params=SCALES)
def scaled(request, small):
    return request.param, quick_fit(small | {"images": SCALES[request.param](small["images"])}, epochs=8).result_


def test_images_on_another_scale_are_refused_with_both_ranges(scaled, small, tmp_path):
    name, result = scaled
    # Images from -1 to 1 are also standardised ones of low contrast.
    for other in SCALES.keys() - {name} - ({"-1 to 1"} if name == "standardised" else set()):
        images, fitted = SCALES[other](small["images"]), SCALES[name](small["images"])
        ranges = f"{images.min():.3g} to {images.max():.3g}, .* from {fitted.min():.3g} to {fitted.max():.3g}"
        with pytest.raises(UserError, match=ranges):
            result.predict(images)


def test_gratings_dark_images_and_strong_meis_are_taken(scaled, small):
    name, result = scaled
    grating, bar = np.sin(np.arange(19) * np.ones((1, 17, 1))), 255.0 * (np.arange(19) == 9) * np.ones((1, 17, 1))
    shown = [127.5 + 127.5 * grating, 128 + 2 * grating, small["images"] // 30, bar, 255 - bar, 0 * bar]
    shown = [SCALES[name](images) for images in shown]
    shown += [respona.images.mei(result, top=2, norm=norm, method="plain", starts=1).meis for norm in (10, 60)]
    for images in shown:
        assert np.isfinite(result.predict(images)).all()
