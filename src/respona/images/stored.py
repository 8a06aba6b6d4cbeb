"""An image result in run format 1, whose arrays have a place for each ensemble member and each scan."""

import numpy as np
import pandas as pd
import torch

from respona.images.network import Architecture, Network
from respona.images.result import ImageResult
from respona.images.settings import ImageSettings
from respona.images.training import HISTORY
from respona.storage import Stored, prefixed, under

_MEMBER, _SCAN = "members.0.", "scans.0."
_DATA = ("seen_fingerprints", "test_responses", "test_predictions", "test_images", "example_images")


def _stored_name(name: str) -> str:
    """Scans share a member's core; everything else belongs to one scan."""
    return _MEMBER + ("" if name.startswith("core.") else _SCAN) + name


def to_stored(result: ImageResult) -> Stored:
    architecture = result.network.architecture
    scan = {"name": result.scan_name, "neuron_ids": result.neuron_ids, "statuses": result.statuses}
    manifest = {
        "family": "images",
        "settings": result.settings.model_dump(),
        "seed": result.settings.seed,
        "scores": result.scores,
        "dropped": result.dropped,
        "members": [{"core": architecture.core.model_dump(), "training": result.training}],
        "scans": [scan | {"shape": architecture.model_dump(exclude={"core"})}],
    }
    model = {_stored_name(name): tensor.cpu().numpy() for name, tensor in result.network.state_dict().items()}
    data = prefixed(_SCAN, {name: getattr(result, name) for name in _DATA})
    data |= prefixed(_MEMBER + "history.", {name: np.asarray(result.history[name]) for name in HISTORY})
    return Stored(manifest, model, data, {"neurons.csv": result.neurons, "history.csv": result.history})


def from_stored(stored: Stored) -> ImageResult:
    (member,), (scan,) = stored.manifest["members"], stored.manifest["scans"]
    with torch.random.fork_rng(devices=[]):  # building draws first weights
        network = Network(Architecture(core=member["core"], **scan["shape"]))
    network.load_state_dict({name: torch.tensor(stored.model[_stored_name(name)]) for name in network.state_dict()})
    return ImageResult(
        settings=ImageSettings.parse(stored.manifest["settings"]),
        network=network.eval().requires_grad_(False),
        history=pd.DataFrame(under(_MEMBER + "history.", stored.data), columns=HISTORY),
        training=member["training"],
        dropped=stored.manifest["dropped"],
        scan_name=scan["name"],
        neuron_ids=scan["neuron_ids"],
        statuses=scan["statuses"],
        **under(_SCAN, stored.data),
    )
