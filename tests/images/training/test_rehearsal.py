"""`--device auto`, against stand-ins for faulty GPUs. The stand-in is the CPU under the name cpu:0."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import respona
from respona import UserError
from respona.compute import devices
from respona.images.fused import bridge
from respona.images.models import prediction
from respona.images.pretrained.transfer import read_source
from respona.images.training import fitting, rehearsal
from respona.images.training.member import Route
from tests.images.helpers import quick_fit

GPU = "cpu:0"


class Faulty(TorchDispatchMode):
    """Where `applies(operator's name, arguments)`, it crashes, or doubles the outputs."""

    def __init__(self, applies, crashes):
        super().__init__()
        self.applies, self.crashes = applies, crashes

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        output = operator(*arguments, **keywords or {})
        if not self.applies(str(operator), arguments):
            return output
        if self.crashes:
            raise RuntimeError(f"{operator} is broken here")
        return tuple(part if part is None else 2 * part for part in output)


def channels_last_norm(name, arguments):
    return "batch_norm_backward" in name and not arguments[1].is_contiguous()


def any_convolution(name, arguments):
    return "convolution_backward" in name


def as_on_mps(name, arguments):
    """What PyTorch 2.13 gets wrong there."""
    if "adaptive_avg_pool2d" in name and arguments[0].shape[-2] > 1:
        return any(old % new for old, new in zip(arguments[0].shape[-2:], arguments[1], strict=True))
    pooling = "pool2d" in name and "backward" in name and not arguments[1].is_contiguous()
    return pooling or "_aa_backward" in name or channels_last_norm(name, arguments)


@pytest.fixture
def stand_in(monkeypatch):
    """Lists a GPU, on which the checks run under the given fault."""
    monkeypatch.setattr(devices, "_listed", lambda: [GPU])
    monkeypatch.setattr(bridge, "LANES", 1001)  # nothing is fused on a GPU

    def spoil(module, name, fault):
        sound = getattr(module, name)

        def faulty(*arguments):
            with fault if str(getattr(arguments[-1], "device", arguments[-1])) == GPU else nullcontext():
                return sound(*arguments)

        monkeypatch.setattr(module, name, faulty)

    def install(fault):
        spoil(rehearsal, "_steps", fault)
        spoil(prediction, "_response_and_gradient", fault)

    return install


SETTINGS = [
    {"precision": "float32"},
    {"precision": "bfloat16"},
    {"precision": "float32", "recipe": "lurz"},
    {"precision": "bfloat16", "recipe": "sensorium", "readout": "factorized"},
    {"precision": "bfloat16", "core": "run"},
    {"precision": "float32", "core": "vgg", "fine_tune": True},
]


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_a_sound_gpu_is_used_at_its_fastest(stand_in, vgg_file, image_run, settings):
    core = {"run": image_run[0], "vgg": vgg_file}.get(settings.get("core"))
    chosen, told = respona.images.ImageSettings(**settings | {"core": core}), []
    route = rehearsal.choose_route(chosen, read_source(chosen), None, told.append)
    assert (route, told) == (Route(torch.device(GPU), chosen.precision), [])


@pytest.mark.parametrize(("crashes", "why"), [(True, "is broken here"), (False, "differed from the CPU's")])
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_gpu_that_fails_with_the_fast_operators_gets_plain_ones(stand_in, small, crashes, why, precision):
    stand_in(fault := Faulty(channels_last_norm, crashes))
    with fault:  # on the whole fit
        result = quick_fit(small, device="auto", precision=precision).result_
    assert result.training.device == GPU and "plain operators" in result.summary and why in result.summary
    np.testing.assert_allclose(result.history["loss"], quick_fit(small).history_["loss"], rtol=0.01)


@pytest.mark.parametrize(("crashes", "why"), [(True, "is broken here"), (False, "differed from the CPU's")])
def test_a_gpu_that_always_fails_is_passed_over_or_refused(stand_in, small, image_run, crashes, why):
    stand_in(Faulty(any_convolution, crashes))
    result, told = quick_fit(small, device="auto").result_, []
    assert result.training.device == "cpu" and f"{GPU} is not used" in result.summary and why in result.summary
    np.testing.assert_array_equal(result.history["loss"], quick_fit(small).history_["loss"])
    with pytest.raises(UserError, match=why):
        quick_fit(small, device=GPU)
    network = image_run[1].module()
    assert prediction.on_device(network, "auto", told.append) is network and why in told[0]


def test_a_sound_gpu_gets_a_copy_of_the_network(stand_in, image_run):
    network = image_run[1].module()
    assert prediction.on_device(network, GPU, pytest.fail) is not network


@pytest.mark.parametrize("settings", [{"readout": "factorized", "shrink": 2}, {"fine_tune": True}], ids=str)
def test_the_plain_operators_avoid_what_mps_cannot_do(vgg_file, small, monkeypatch, settings):
    monkeypatch.setattr(fitting, "choose_route", lambda *_: Route(devices.CPU, "float32", plain=True))
    settings = settings | ({"core": vgg_file, "layer": "conv2_1"} if "fine_tune" in settings else {})
    few = {name: small[name][small["image_ids"] % 8 == 0] for name in ("images", "responses")}
    with Faulty(as_on_mps, crashes=True):
        network = quick_fit(few, **settings).module_
        images = torch.tensor(few["images"][:2]).float().requires_grad_()
        assert torch.autograd.grad(network(images).sum(), images)[0].abs().sum() > 0


@pytest.mark.skipif(bool(devices.accelerators()), reason="needs a PyTorch that can use no GPU")
def test_a_card_that_pytorch_counts_but_cannot_use_is_passed_over(small, image_run, scan_file, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert devices.accelerators() == []
    assert "cuda:0 is not used" in quick_fit(small, device="auto").result_.summary
    assert np.isfinite(respona.images.predict(image_run[0], scan_file)).all()
    with pytest.raises(UserError, match="cuda cannot be used"):
        quick_fit(small, device="cuda")
