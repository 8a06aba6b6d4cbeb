import numpy as np
import pytest
import torch

import respona
from respona.errors import UserError
from respona.images import ImageModel
from respona.images.models.wavelets import HUES, ORIENTATIONS, WAVELENGTH, WaveletShape
from respona.images.training import default


@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 9, 31), (2, 16, 8)])
def test_maps_have_the_stated_shape_and_a_gradient_even_on_a_blank(shape):
    blank, core = torch.zeros(2, *shape, requires_grad=True), WaveletShape().build()
    maps = core(blank)
    assert maps.shape == (2, core.shape.features, *map(len, core.shape.grid(*shape[1:])))
    assert torch.autograd.grad(maps.sum(), blank)[0].isfinite().all()


@pytest.mark.parametrize("channel", range(ORIENTATIONS))
def test_a_grating_drives_its_own_orientation_at_any_phase(channel):
    y, x = np.mgrid[:40, :40]
    across = x * np.cos(angle := np.pi * channel / ORIENTATIONS) + y * np.sin(angle)
    gratings = np.cos(2 * np.pi * across / WAVELENGTH + np.arange(3)[:, None, None, None])
    finest = WaveletShape().build()(torch.tensor(gratings).float())[:, 2 + HUES :, 2, 2][:, :ORIENTATIONS]
    assert (finest.argmax(1) == channel).all()
    assert finest[:, channel].min() > 0.97 * finest[:, channel].max()


def scan_of(kind):
    """Neurons that see the whole image: how rough it is each way, or one pattern, which pooled wavelets cannot tell."""
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(2, 200, 16, 16))
    stripes = np.stack([noise[0] + np.roll(noise[0], 1, 1), noise[1] + np.roll(noise[1], 1, 2)])
    strengths = rng.random((2, 200))
    images = (stripes * strengths[..., None, None]).sum(0)
    drives = strengths.T - 0.5 if kind == "texture" else images[:, 7:9, 7:9].mean((1, 2))[:, None] * [0.7, 0]
    return {"images": images, "responses": rng.poisson(5 * np.exp(drives @ rng.choice([-1.5, 1.5], (2, 12))))}


@pytest.fixture
def wide_fields(monkeypatch):
    monkeypatch.setattr(default, "field_width", lambda data: 0.2)
    monkeypatch.setattr(default, "MOST_MEMBERS", 1)


def kind_of(result):
    return result.scans[0].network.architecture.core.kind


def test_wavelets_replace_a_core_that_has_learned_less_and_the_run_opens(wide_fields, monkeypatch, tmp_path):
    monkeypatch.setitem(default.EPOCHS, "scratch", 1)
    np.savez(path := tmp_path / "scan.npz", **(scan := scan_of("texture")))
    fitted = respona.images.fit(path, out=tmp_path / "run")
    assert kind_of(fitted) == "wavelets" and "--readout gaussian" in fitted.summary
    assert fitted.scores["correlation"] > 0.6
    asked_for = ImageModel(core="wavelets").fit(**scan).predict(scan["images"])
    np.testing.assert_allclose(respona.load(tmp_path / "run").predict(scan["images"]), asked_for, rtol=1e-4)
    assert kind_of(ImageModel(readout="gaussian").fit(**scan).result_) == "separable"
    for core in ("wavelets", tmp_path / "run"):
        with pytest.raises(UserError, match="no use for --fine-tune"):
            ImageModel(core=core, fine_tune=True).fit(**scan)


def test_a_trained_core_stays_where_it_predicts_better(wide_fields):
    result = ImageModel().fit(**scan_of("pattern")).result_
    assert kind_of(result) == "separable" and "wavelets" not in result.summary
