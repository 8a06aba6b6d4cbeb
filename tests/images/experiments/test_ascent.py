import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import fft, ndimage

import respona
from respona.images import MeiSettings
from respona.images.experiments.ascent import Climb, Constraint, ascend, filtered, moved
from respona.images.experiments.canvas import Canvas
from respona.images.experiments.diverse import diverse_images
from respona.images.experiments.probe import Probe
from respona.images.experiments.search import Search
from respona.images.fused import bridge
from respona.images.models.prediction import running_networks
from tests.images.helpers import quick_fit
from tests.images.training.test_replay import StandIn


def test_ascent_finds_the_top_eigenvector():
    torch.manual_seed(0)
    forms = (half := torch.randn(3, 30, 30)) @ half.mT

    def energy(images, neurons):
        return torch.einsum("bi,bij,bj->b", images.flatten(1), forms[neurons], images.flatten(1))

    values = ascend(energy, torch.randn(3, 1, 5, 6), torch.arange(3), Constraint(2))[1]
    torch.testing.assert_close(values, 4 * torch.linalg.eigvalsh(forms)[:, -1], rtol=2e-3, atol=0)


@given(st.integers(0, 2**16), st.floats(0.5, 6))
def test_the_constraint_holds_both_norm_and_range(seed, norm):
    images = torch.randn(2, 1, 8, 9, generator=torch.Generator().manual_seed(seed)) ** 3
    held = Constraint(norm, (torch.tensor(-1.0), torch.tensor(1.5)))(images)
    assert held.min() >= -1 and held.max() <= 1.5
    torch.testing.assert_close(held.flatten(1).norm(dim=1), torch.full((2,), norm), rtol=1e-3, atol=0)


def test_a_movie_climbs_to_its_filter_whatever_the_smoothing():
    truth = Constraint(1)(torch.randn(2, 1, 4, 6, 7, generator=torch.Generator().manual_seed(0)))
    climb = Climb(200, smooth=lambda gradients: filtered(gradients, lambda frequency: 1 / (frequency + 0.2)))

    def match(movies, neurons):
        return (movies * truth[neurons]).flatten(1).sum(1)

    assert ascend(match, torch.ones_like(truth), torch.arange(2), Constraint(1), climb)[1].min() > 0.999


def test_moving_and_filtering_agree_with_scipy():
    image = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(30, 34)), 1.5)
    ours = moved(torch.tensor(image), 1.4, -2)
    np.testing.assert_allclose(ours[5:-5, 5:-5], ndimage.shift(image, (-2, 1.4))[5:-5, 5:-5], atol=0.01)
    frequency = np.hypot(np.arange(30)[:, None] / 60, np.arange(34) / 68)
    theirs = fft.idctn(fft.dctn(image) / (frequency + 0.1))
    np.testing.assert_allclose(filtered(torch.tensor(image), lambda own: 1 / (own + 0.1)), theirs, atol=1e-9)


def test_jitter_gives_up_detail_that_an_eye_movement_would_spoil():
    columns = torch.arange(24.0).expand(1, 1, 24, 24)
    fine, coarse = (Constraint(1)((2 * torch.pi * columns / period).cos()) for period in (3, 24))

    def response(images, neurons):
        return (images * (fine + coarse)).sum((1, 2, 3))

    still, shaken = (ascend(response, coarse, torch.arange(1), Constraint(1), Climb(jitter=own))[0] for own in (0, 2))
    assert (still * fine).sum() > 0.7 and (shaken * fine).sum().abs() < 0.15


@pytest.mark.parametrize("kind", ["default", "published", "trunk"])
def test_no_step_waits_for_the_device(kind, vgg_file, monkeypatch):
    monkeypatch.setattr(bridge, "LANES", 1001)  # nothing is fused, as on a GPU
    monkeypatch.setattr("respona.images.experiments.diverse.STEPS", 1)
    monkeypatch.setattr("respona.images.experiments.diverse.REPAIRS", 0)
    settings = {"published": {"recipe": "sensorium"}, "trunk": {"core": vgg_file, "layer": "conv1_2", "size": 16}}
    arrays = respona.images.simulate(2, 20, (17, 19), behavior=True).arrays
    few = {name: values[:120] for name, values in arrays.items() if name not in ("tiers", "cortex")}
    (scan,), neurons = quick_fit(few, **settings.get(kind, {})).result_.scans, torch.arange(2)
    with running_networks():
        probe, chosen = Probe([scan.network], Canvas.of(scan)), MeiSettings(top=1, aperture=12, blur=1)
        search = Search.of(probe, chosen, neurons, lambda steps: None).within_apertures(neurons)
        with StandIn() as watched:
            images = search.climb(search.objective(probe), probe.canvas.examples[:2], neurons, 2, 0.3)
            diverse_images(search, images, neurons, 2)
    assert len(watched.calls) > 100
