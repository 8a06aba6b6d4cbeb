"""An image result as a run folder holds it."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import nn

from respona.images.metrics import population_scores
from respona.images.models.architecture import AnyCore, Architecture
from respona.images.models.network import Network, Scales
from respona.images.models.readouts import Readout
from respona.images.result import ImageResult, ScanResult
from respona.images.results.migration import to_format_3
from respona.images.settings import ImageSettings
from respona.images.training.loop import HISTORY
from respona.io.storage import Stored, prefixed, under

_FIELDS = ("name", "neuron_ids", "statuses", "trials")
_DATA = (
    "seen_fingerprints",
    "validation_correlations",
    "validation_images",
    "test_responses",
    "test_predictions",
    "test_images",
    "example_images",
    "cortex",
)


def _modules(networks: list[Network]) -> dict[str, nn.Module]:
    """By their arrays' prefixes. Scans share the cores, and so may members."""
    modules: dict[str, nn.Module] = {f"cores.{index}.": core for index, core in enumerate(networks[0].distinct_cores)}
    for scan, network in enumerate(networks):
        modules[f"scans.{scan}."] = network.scales
        modules |= {f"members.{member}.scans.{scan}.": readout for member, readout in enumerate(network.readouts)}
    return modules


def to_stored(result: ImageResult) -> Stored:
    members = result.scans[0].network.members
    cores = result.scans[0].network.distinct_cores
    manifest = {
        "family": "images",
        "settings": result.settings and result.settings.model_dump(),
        "seed": result.settings and result.settings.seed,
        "scores": result.scores,
        "intervals": result.intervals,
        "notes": result.notes,
        "dropped": result.dropped,
        "training": result.training,
        "cores": [core.shape.model_dump() for core in cores],
        "members": [{"core": cores.index(core)} for core, _ in members],
        "scans": [
            {name: getattr(scan, name) for name in _FIELDS}
            | {
                "scores": population_scores([scan.test]),
                "shape": scan.network.architecture.model_dump(exclude={"core"}),
            }
            for scan in result.scans
        ],
    }
    model, data = (
        dict[str, np.ndarray](),
        prefixed("history.", {name: np.asarray(result.history[name]) for name in HISTORY}),
    )
    for prefix, module in _modules([scan.network for scan in result.scans]).items():
        model |= prefixed(prefix, {name: tensor.cpu().numpy() for name, tensor in module.state_dict().items()})
    for index, scan in enumerate(result.scans):
        data |= prefixed(f"scans.{index}.", {name: getattr(scan, name) for name in _DATA})
    return Stored(manifest, model, data, {"neurons.csv": result.neurons, "history.csv": result.history})


def from_stored(stored: Stored) -> ImageResult:
    stored = to_format_3(stored) if stored.manifest["format"] < 3 else stored
    manifest = stored.manifest
    with torch.random.fork_rng(devices=[]):  # building draws first weights
        networks = _build(manifest)
    for prefix, module in _modules(networks).items():
        module.load_state_dict({name: torch.tensor(array) for name, array in under(prefix, stored.model).items()})
    scans = [
        ScanResult(
            network=network,
            dropped=[
                {key: value for key, value in entry.items() if key != "scan"}
                for entry in manifest["dropped"]
                if entry.get("scan", scan["name"]) == scan["name"]
            ],
            **{name: scan[name] for name in _FIELDS},
            **under(f"scans.{index}.", stored.data),
        )
        for index, (scan, network) in enumerate(zip(manifest["scans"], networks, strict=True))
    ]
    return ImageResult(
        settings=manifest["settings"] and ImageSettings.parse(manifest["settings"]),
        scans=scans,
        history=pd.DataFrame(under("history.", stored.data), columns=HISTORY),
        training=manifest["training"],
        notes=manifest["notes"],
    )


def _build(manifest: dict[str, Any]) -> list[Network]:
    networks, cores = [], list[AnyCore]()
    for scan in manifest["scans"]:
        shapes = [Architecture(core=core, **scan["shape"]) for core in manifest["cores"]]
        cores = cores or [shape.core.build() for shape in shapes]
        chosen = [member["core"] for member in manifest["members"]]
        network = Network(Scales.of(shapes[0]), [cores[at] for at in chosen], [Readout(shapes[at]) for at in chosen])
        networks.append(network.float().eval().requires_grad_(False))
    return networks
