"""Others' weights: Lurz and Sensorium checkpoints, whose architecture and pixel scale are read from the tensors."""

import pickle
import re
import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch
import torch.nn.functional as F
from torch import Tensor

from respona.errors import UserError, listed
from respona.images.models.architecture import Architecture
from respona.images.models.maps import cell_positions
from respona.images.models.network import Network
from respona.images.models.readouts import GaussianReadout
from respona.images.models.scales import Scales
from respona.images.models.separable import SeparableCore, SeparableShape
from respona.io.storage import under

Weights = dict[str, Tensor]
BEHAVIOR_CHANNELS = 3  # pupil size, its change, and running
CORRELATION_LENGTHS = (2, 3, 5, 8, 10, 12, 16, 24, 32)  # pixels
STANDARDISED_WITHIN = 0.4  # of a mean of zero and a standard deviation of one
_CORE_NAMES = {
    r"features\.layer0\.conv": "first",
    r"features\.layer0\.norm": "first_norm",
    r"ds_conv\.in_depth_conv": "mix_in",
    r"ds_conv\.spatial_conv": "spatial",
    r"ds_conv\.out_depth_conv": "mix_out",
}


def read_weights(path: Path) -> Weights:
    """Tensors alone are read: nothing in the file is run."""
    if not path.is_file():
        raise UserError("There is no such file. Give a checkpoint.")
    try:
        safe = path.suffix.lower() == ".safetensors"
        contents = safetensors.torch.load_file(path) if safe else torch.load(path, "cpu", weights_only=True)
    except (
        pickle.UnpicklingError,
        safetensors.SafetensorError,
        RuntimeError,
        EOFError,
        KeyError,
        IndexError,
        ValueError,
        struct.error,
    ):
        contents = None
    if not isinstance(contents, Mapping) or not contents or not all(map(torch.is_tensor, contents.values())):
        raise UserError(
            "This is not a whole file of named tensors alone. Save the model with torch.save(model.state_dict(), FILE)."
        )
    if bad := [name for name, tensor in contents.items() if not tensor.isfinite().all()]:
        raise UserError(f"The tensors {listed(bad, 3)} hold NaN or infinity. Give a checkpoint from before that.")
    return {str(name): tensor.float() if tensor.is_floating_point() else tensor for name, tensor in contents.items()}


@contextmanager
def of_kind(what: str) -> Iterator[None]:
    """For code that takes the tensors' names and shapes for granted."""
    try:
        yield
    except UserError:
        raise
    except (KeyError, IndexError, ValueError, RuntimeError) as error:
        detail = " ".join(str(error).split())[:300]
        raise UserError(f"The tensors are not those of {what} ({detail}). Give one that is.") from None


@dataclass(frozen=True)
class PublishedCore:
    core: SeparableCore  # takes standardised inputs, like every core
    means: Tensor  # of what its authors fed to each input channel
    deviations: Tensor

    @property
    def standardised(self) -> bool:
        return not self.means[0] and bool(self.deviations[0] == 1)


def read_core(weights: Weights, linear: bool) -> PublishedCore:
    """Cores are unpadded, and only their last layer is read, as in both papers."""
    named = {}
    for name, tensor in (under("core.", weights) or weights).items():
        for theirs, ours in _CORE_NAMES.items():
            name = re.sub(theirs, ours, name)
        if "regularizer" not in name:
            named[re.sub(r"features\.layer(\d+)", lambda layer: f"layers.{int(layer[1]) - 1}", name)] = tensor
    with of_kind("a depth-separable Lurz or Sensorium core"):
        (channels, inputs, size, _), later = (
            named["first.weight"].shape,
            [n for n in named if n.endswith("spatial.weight")],
        )
        behavior = BEHAVIOR_CHANNELS * (inputs > BEHAVIOR_CHANNELS)
        core = SeparableCore(
            SeparableShape(
                image_channels=inputs - behavior,
                behavior_channels=behavior,
                channels=channels,
                layers=len(later) + 1,
                first_size=size,
                later_size=named[later[0]].shape[-1] if later else 1,
                linear=linear,
            )
        )
        core.load_state_dict(named)
    core.eval().requires_grad_(False)
    means, deviations = _input_scale(core)
    assert core.first_norm.running_mean is not None
    core.first_norm.running_mean -= core.first.weight.sum((2, 3)) @ means
    core.first.weight.data *= deviations[:, None, None]
    return PublishedCore(core, means, deviations)


def _input_scale(core: SeparableCore) -> tuple[Tensor, Tensor]:
    """The first batch norm saw each filter's output. Its mean gives the inputs' own, and its variance their spread.

    Pixels are taken to correlate as exp(-distance / length), at the length that fits best. Behaviour came in its
    standard deviations.
    """
    shape, filters, norm = core.shape, core.first.weight.double(), core.first_norm
    assert norm.running_mean is not None and norm.running_var is not None
    sums, variances = filters.sum((2, 3)), norm.running_var.double().clamp(min=1e-12)
    means = torch.linalg.pinv(sums) @ norm.running_mean.double()
    pixels = cell_positions(shape.first_size, shape.first_size).double() * (shape.first_size - 1) / 2
    grey, fits = filters[:, : shape.image_channels].sum(1).flatten(1), []
    for length in CORRELATION_LENGTHS:
        of_pixels = (grey @ (-torch.cdist(pixels, pixels) / length).exp() * grey).sum(1, keepdim=True)
        shares = torch.cat([of_pixels, sums[:, shape.image_channels :] ** 2], dim=1) / variances[:, None]
        squares = torch.linalg.pinv(shares).sum(1)
        fits.append((float((shares @ squares - 1).norm()), float(squares[0].clamp(min=1e-12).sqrt())))
    deviations = F.pad(torch.full((shape.image_channels,), min(fits)[1]), (0, shape.behavior_channels), value=1)
    if max(float(means[: shape.image_channels].abs().max()), abs(min(fits)[1] - 1)) < STANDARDISED_WITHIN:
        means[: shape.image_channels], deviations[:] = 0, 1
    return means.float(), deviations.float()


def read_networks(weights: Weights, published: PublishedCore, size: tuple[int, int]) -> dict[str, Network]:
    """One for each scan that has a readout."""
    names = dict.fromkeys(name.split(".")[1] for name in weights if name.startswith("readout."))
    if not names:
        raise UserError("The checkpoint is a core without a readout, and predicts nothing. Give it to fit as --core.")
    with of_kind("Gaussian readouts of the core's last layer"):
        return {
            name: _network(under(f"readout.{name}.", weights), under(f"shifter.{name}.mlp.", weights), published, size)
            for name in names
        }


def _network(named: Weights, shifter: Weights, published: PublishedCore, size: tuple[int, int]) -> Network:
    shape, features = published.core.shape, named["_features"][0, :, 0].T
    if "feature_sharing_index" in named:
        features = features[named["feature_sharing_index"]] * named["scales"].view(-1, 1)
    architecture = Architecture(
        image_shape=(shape.image_channels, *size),
        shrink=1,
        core=shape,
        neurons=len(features),
        behavior=shape.behavior_channels,
        shifter=bool(shifter),
        resizes="as Sensorium",
    )
    readout, scales = GaussianReadout(architecture), Scales.of(architecture)
    tensors = {"places": _positions(named).clamp(-1, 1), "weights": features, "bias": named["bias"]}
    readout.load_state_dict(tensors | {f"shifter.{name}": tensor for name, tensor in shifter.items()})
    pixels, behavior = slice(shape.image_channels), published.means[shape.image_channels :]
    scales.pixel_mean[:, 0, 0], scales.pixel_sd[:, 0, 0] = published.means[pixels], published.deviations[pixels]
    scales.contrast[:] = scales.pixel_sd
    scales.state_mean[: len(behavior)] = scales.state_median[: len(behavior)] = behavior
    return Network(scales, [published.core], [readout]).eval().requires_grad_(False)


def _positions(named: Weights) -> Tensor:
    """An affine map stands alone. One with hidden layers has ELUs between them, and ends in a tanh."""
    if "source_grid" not in named:
        return named["_mu"].view(-1, 2)
    positions, layers = named["source_grid"], len(under("mu_transform.", named)) // 2
    for layer in range(layers):
        positions = F.linear(
            positions, named[f"mu_transform.{2 * layer}.weight"], named[f"mu_transform.{2 * layer}.bias"]
        )
        positions = F.elu(positions) if layer < layers - 1 else positions
    return positions.tanh() if layers > 1 else positions
