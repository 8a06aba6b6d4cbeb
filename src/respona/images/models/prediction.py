"""Running a fitted network over any number of images, on a device that gets it right."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from respona.compute.devices import CPU, Tell, choose_device, disagreement, pass_over
from respona.compute.torch_state import torch_threads, usual_modes, whole_float32
from respona.images.data.scan import Stimuli
from respona.images.fused.bridge import fast_operators
from respona.images.models.network import Network

BATCH, BATCH_PIXELS = 64, 2**23


@contextmanager
def running_networks() -> Iterator[None]:
    """For all our own use of fitted networks: fast, in whole float32, and without gradients until they are enabled."""
    with usual_modes(), torch.no_grad(), torch_threads(), whole_float32(), fast_operators():
        yield


def batch_size(pixels: int) -> int:
    return int(np.clip(BATCH_PIXELS // pixels, 1, BATCH))


def batches(images: np.ndarray, trials: np.ndarray) -> Iterator[Tensor]:
    size = batch_size(images[0].size)
    for start in range(0, len(trials), size):
        yield torch.from_numpy(images[trials[start : start + size]].astype(np.float32, order="C", copy=False))


def states_of(network: Network, stimuli: Stimuli) -> Tensor:
    given = (None if part is None else torch.tensor(part) for part in (stimuli.behavior, stimuli.pupil_center))
    return network.states(len(stimuli.images), *given)


@running_networks()
def predict_trials(network: Network, stimuli: Stimuli, trials: np.ndarray) -> np.ndarray:
    """(trials, neurons), in the responses' units."""
    predictions, done = np.empty((len(trials), network.architecture.neurons), np.float32), 0
    states = states_of(network, stimuli)[trials]
    for batch in batches(stimuli.images, trials):
        rows, done = slice(done, done + len(batch)), done + len(batch)
        pixels = network.scales.pixels(batch.to(states.device), network.architecture.shrink)
        predictions[rows] = network.respond(pixels, states[rows]).cpu().numpy()
    return predictions


@running_networks()
def on_device(network: Network, asked_for: str, tell: Tell) -> Network:
    """The network or a copy: on the chosen device if its responses and gradients there are the CPU's, else on that."""
    on_cpu = network if network.scales.pixel_mean.is_cpu else copy.deepcopy(network).cpu()
    if (device := choose_device(asked_for, tell)) == CPU:
        return on_cpu
    moved = copy.deepcopy(on_cpu)
    if fault := disagreement(lambda: _response_and_gradient(moved, device), _response_and_gradient(on_cpu, CPU)):
        pass_over(device, fault, asked_for, tell)
    return on_cpu if fault else moved


@torch.enable_grad()
def _response_and_gradient(network: Network, device: torch.device) -> list[Tensor]:
    scales, shape = network.to(device).scales, network.architecture.image_shape
    noise = torch.randn(2, *shape, generator=torch.Generator().manual_seed(0)).to(device).requires_grad_()
    with fast_operators(device != CPU):  # the CPU's kernels are not worth compiling for two images
        responses = network(scales.pixel_mean + scales.pixel_sd * noise) - scales.response_offset
    responses = responses[:, scales.response_scale > 0]
    return [responses, torch.autograd.grad(responses.mean(1).sum(), noise)[0]]
