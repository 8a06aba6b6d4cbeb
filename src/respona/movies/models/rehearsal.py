"""A GPU earns its use by computing a small network's responses and gradients as the CPU does."""

import copy

import torch
from torch import Tensor

from respona.compute.devices import CPU, Tell, choose_device, disagreement, pass_over
from respona.compute.torch_state import own_random_numbers, usual_modes, whole_float32
from respona.images.models.architecture import Architecture
from respona.movies.models.core import SubunitCore, SubunitShape
from respona.movies.models.readout import PoolingReadout

SHAPE = SubunitShape(frame_rate=30, image_channels=1, subunits=4, size=(5, 5), stride=2, lags=6, pooled_lags=4)
FRAMES, FRAME_SHAPE, NEURONS = 40, (1, 13, 17), 6


@usual_modes()
@own_random_numbers()
@whole_float32()
def trusted_device(asked_for: str, tell: Tell, gpu: str | None = None) -> torch.device:
    """`gpu` is the one that `auto` should try, if not the first."""
    if (device := choose_device(gpu if gpu and asked_for == "auto" else asked_for, tell)) == CPU:
        return CPU
    torch.manual_seed(0)
    core = SHAPE.build()
    readout = PoolingReadout(
        Architecture(image_shape=FRAME_SHAPE, shrink=1, core=SHAPE, neurons=NEURONS, readout="factorized"), core
    )
    for tensor in (*core.parameters(), *readout.parameters()):
        tensor.data.normal_(std=0.2)
    pixels = torch.randn(FRAMES, *FRAME_SHAPE)
    on_cpu = _rates_and_gradients(*copy.deepcopy((core, readout)), pixels)
    if fault := disagreement(
        lambda: _rates_and_gradients(core.to(device), readout.to(device), pixels.to(device)), on_cpu
    ):
        pass_over(device, fault, asked_for, tell)
    return CPU if fault else device


def _rates_and_gradients(core: SubunitCore, readout: PoolingReadout, pixels: Tensor) -> list[Tensor]:
    maps = core(pixels)
    rates = readout(maps, maps.new_zeros(len(maps), 0))
    return [rates.detach(), *torch.autograd.grad(rates.sum(), [*core.parameters(), *readout.parameters()])]
