"""The networks of a fit as a run folder holds them. Scans share the cores, and so may members."""

from typing import Any

import numpy as np
import torch
from torch import nn

from respona.compute.torch_state import own_random_numbers, usual_modes
from respona.images.models.architecture import Architecture
from respona.images.models.core import CoreShape
from respona.images.models.network import Network
from respona.images.models.readouts import build_readout
from respona.images.models.scales import Scales
from respona.images.models.separable import SeparableShape
from respona.images.models.trunks import TrunkShape
from respona.images.models.wavelets import WaveletShape
from respona.io.storage import prefixed, under

CORE_SHAPES: dict[str, type[CoreShape]] = {
    "separable": SeparableShape,
    "vgg16": TrunkShape,
    "resnet18": TrunkShape,
    "wavelets": WaveletShape,
}


def store_networks(networks: list[Network]) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """From each scan's network, the entries of run.json and the arrays."""
    cores, members, arrays = networks[0].distinct_cores, [], dict[str, np.ndarray]()
    for of_scans in zip(*(network.members for network in networks), strict=True):
        shapes = [readout.architecture.model_dump(exclude={"core"}) for _, readout in of_scans]
        members.append({"core": cores.index(of_scans[0][0]), "scans": shapes})
    for prefix, module in _modules(networks).items():
        arrays |= prefixed(prefix, {name: tensor.cpu().numpy() for name, tensor in module.state_dict().items()})
    return {"cores": [core.shape.model_dump() for core in cores], "members": members}, arrays


@usual_modes()
@own_random_numbers()  # building draws first weights
def load_networks(manifest: dict[str, Any], arrays: dict[str, np.ndarray]) -> list[Network]:
    distinct = [CORE_SHAPES[shape["kind"]](**shape).build() for shape in manifest["cores"]]
    cores, networks = [distinct[member["core"]] for member in manifest["members"]], []
    for shapes in zip(*(member["scans"] for member in manifest["members"]), strict=True):
        readouts = [
            build_readout(Architecture(core=core.shape, **shape)) for core, shape in zip(cores, shapes, strict=True)
        ]
        networks.append(Network(Scales.of(readouts[0].architecture), cores, readouts).eval().requires_grad_(False))
    for prefix, module in _modules(networks).items():
        module.load_state_dict({name: torch.tensor(array) for name, array in under(prefix, arrays).items()})
    return networks


def _modules(networks: list[Network]) -> dict[str, nn.Module]:
    """By their arrays' prefixes."""
    modules: dict[str, nn.Module] = {f"cores.{index}.": core for index, core in enumerate(networks[0].distinct_cores)}
    for scan, network in enumerate(networks):
        modules[f"scans.{scan}."] = network.scales
        modules |= {f"members.{member}.scans.{scan}.": readout for member, readout in enumerate(network.readouts)}
    return modules
