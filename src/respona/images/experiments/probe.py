"""Networks as an optimiser needs them: each image of a batch is shown to one neuron alone."""

from collections.abc import Sequence

import torch
from torch import Tensor

from respona.images.fused.sampling import sample
from respona.images.models.architecture import AnyCore
from respona.images.models.network import Network, Scales
from respona.images.models.readouts import Readout
from respona.images.models.separable import Core

Member = tuple[Network, AnyCore, Readout]


class Probe:
    """The mean of several networks of the same neurons, with behaviour and pupil at their medians.

    It takes *contrasts*: images less the first network's training mean, over its standard deviation.
    """

    def __init__(self, networks: Sequence[Network], members: Sequence[Member] | None = None) -> None:
        self.networks, self.scales = networks, networks[0].scales
        self.shape, self.device = networks[0].architecture.image_shape, self.scales.pixel_mean.device
        self.members = members or [(network, *member) for network in networks for member in network.members]

    def each_member(self) -> list["Probe"]:
        return [Probe(self.networks, [member]) for member in self.members]

    def images(self, contrasts: Tensor) -> Tensor:
        return contrasts * self.scales.contrast + self.scales.pixel_mean

    def contrasts(self, images: Tensor) -> Tensor:
        contrast = self.scales.contrast
        return (images.to(self.device) - self.scales.pixel_mean) / contrast.where(contrast > 0, torch.inf)

    def __call__(self, contrasts: Tensor, neurons: Tensor) -> Tensor:
        """In the responses' units."""
        images, responses = self.images(contrasts), dict[Network, list[Tensor]]()
        for network, core, readout in self.members:
            pixels, scales = network.scales.pixels(images, network.architecture.shrink), network.scales
            rates = _drive(core, readout, pixels, network.states(len(images)), neurons)
            if network.architecture.rectified:  # ELU + 1 would round a suppressed neuron's rate to zero
                rates = torch.where(rates > 0, rates + 1, rates.clamp(max=0).exp())
            responses.setdefault(network, []).append(_in_units(rates, scales, neurons))
        return torch.stack([torch.stack(own).mean(0) for own in responses.values()]).mean(0)


def _in_units(rates: Tensor, scales: Scales, neurons: Tensor) -> Tensor:
    return rates * scales.response_scale[neurons] + scales.response_offset[neurons]


def _drive(core: AnyCore, readout: Readout, pixels: Tensor, states: Tensor, neurons: Tensor) -> Tensor:
    places, behavior = readout.places[neurons], states[:, : readout.architecture.behavior]
    if readout.factorized:
        features = (readout.cells(core(pixels, behavior), states) * places.flatten(1).T[..., None]).sum(0)
    else:
        positions = readout.positions(places[:, None], states).clamp(-1, 1)
        if isinstance(core, Core) and core.shape.reach is not None:
            pixels, positions = _cropped(pixels, positions, core.shape.first_size, core.shape.reach)
        features = sample(core(pixels, behavior), positions)[..., 0]
    offsets = readout.offsets(states[:1]).flatten()[neurons]
    return (features * readout.weights[neurons]).sum(1) + offsets


def _cropped(pixels: Tensor, positions: Tensor, first_size: int, reach: int) -> tuple[Tensor, Tensor]:
    """To what the positions can see. A crop stays inside the image, so it is padded wherever the image would be."""
    whole = torch.tensor(pixels.shape[:1:-1], device=pixels.device) - first_size + 1
    kept, places = whole.clamp(max=2 * reach + 2), (positions + 1) / 2 * (whole - 1)
    starts = (places.long() - reach).clamp(min=0).minimum(whole - kept)
    width, height = (kept + first_size - 1).tolist()
    rows, columns = (
        starts[..., at] + torch.arange(size, device=pixels.device) for at, size in ((1, height), (0, width))
    )
    crops = pixels.take_along_dim(rows[:, None, :, None], 2).take_along_dim(columns[:, None, None], 3)
    return crops, 2 * (places - starts) / (kept - 1).clamp(min=1) - 1
