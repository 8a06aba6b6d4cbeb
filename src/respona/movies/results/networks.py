"""The networks of a fit as a run folder holds them. Recordings share the cores."""

from typing import Any

import numpy as np
import torch

from respona.compute.torch_state import own_random_numbers, usual_modes
from respona.images.models.architecture import Architecture
from respona.images.models.scales import Scales
from respona.io.storage import prefixed, under
from respona.movies.models.core import SubunitShape
from respona.movies.models.linear import LinearNonlinear
from respona.movies.models.network import MovieNetwork, View
from respona.movies.models.readout import PoolingReadout


def store_networks(networks: list[MovieNetwork]) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """From each recording's network, the entries of run.json and the arrays."""
    tensors = prefixed("cores.", networks[0].cores.state_dict())
    for index, network in enumerate(networks):
        of_recording = {name: tensor for name, tensor in network.state_dict().items() if not name.startswith("cores.")}
        tensors |= prefixed(f"recordings.{index}.", of_recording)
    entries = {
        "cores": [core.shape.model_dump() for core, _ in networks[0].members],
        "networks": [
            {"view": network.view.model_dump(), "readout": network.architecture.model_dump(exclude={"core"})}
            for network in networks
        ],
    }
    return entries, {name: tensor.cpu().numpy() for name, tensor in tensors.items()}


@usual_modes()
@own_random_numbers()  # building draws first weights
def load_networks(manifest: dict[str, Any], arrays: dict[str, np.ndarray]) -> list[MovieNetwork]:
    cores, networks = [SubunitShape(**shape).build() for shape in manifest["cores"]], []
    for index, entry in enumerate(manifest["networks"]):
        state = under(f"recordings.{index}.", arrays) | prefixed("cores.", under("cores.", arrays))
        readouts = [PoolingReadout(Architecture(core=core.shape, **entry["readout"]), core) for core in cores]
        architecture, (*_, channels, lags) = readouts[0].architecture, state["linear.courses"].shape
        shape = channels, *state["linear.fields"].shape[2:]
        linear = LinearNonlinear(architecture.neurons, shape, lags, architecture.rectified)
        network = MovieNetwork(View(**entry["view"]), Scales.of(architecture), linear, cores, readouts)
        network.load_state_dict({name: torch.tensor(array) for name, array in state.items()})
        networks.append(network.eval().requires_grad_(False))
    return networks
