"""Image runs of earlier formats, brought to today's."""

import math
from dataclasses import replace

import numpy as np

from respona.images.models.architecture import Architecture
from respona.images.results.networks import CORE_SHAPES
from respona.io.storage import Stored, prefixed, under


def up_to_date(stored: Stored) -> Stored:
    version = stored.manifest["format"]
    stored = _to_format_3(stored) if version < 3 else stored
    return _to_format_4(stored) if version < 4 else stored


def _to_format_4(old: Stored) -> Stored:
    """Format 3 kept only the first member's `mask_cell`. Each one's is the least that gives its masks their size."""
    members = []
    for index, member in enumerate(old.manifest["members"]):
        core, shapes = old.manifest["cores"][member["core"]], []
        for number, scan in enumerate(old.manifest["scans"]):
            first = Architecture(core=CORE_SHAPES[core["kind"]](**core), **scan["shape"])
            mask_size = old.model[f"members.{index}.scans.{number}.places"].shape[1:]
            sides = [math.ceil(len(centres) / cells) for centres, cells in zip(first.grid, mask_size, strict=False)]
            shapes.append(scan["shape"] | ({"mask_cell": max(sides)} if first.readout == "factorized" else {}))
        members.append(member | {"scans": shapes})
    return replace(old, manifest=old.manifest | {"members": members})


def _to_format_3(old: Stored) -> Stored:
    """Formats 1 and 2 held one scan and one member, and the readout as it was trained."""
    (member,), (scan,) = old.manifest["members"], old.manifest["scans"]
    training = dict(member["training"])
    shape = {name: value for name, value in scan["shape"].items() if name != "cortex_terms"}
    manifest = old.manifest | {
        "notes": [],
        "cores": [member["core"] | {"kind": "separable", "image_channels": shape["image_shape"][0]}],
        "members": [{"core": 0}],
        "scans": [scan | {"shape": shape, "trials": training.pop("trials")}],
        "training": training,
    }
    arrays = under("members.0.scans.0.", old.model)
    trained = under("readout.", arrays)
    readout = {
        "places": trained["cortex_terms"] @ trained["cortex_map"] + trained["offsets"],
        "weights": trained["shared_weights"] + trained["own_weights"],
        "bias": trained["bias"],
    }
    scales = {name: array for name, array in arrays.items() if not name.startswith("readout.")}
    scales |= {name: np.empty(0, np.float32) for name in ("state_mean", "state_sd", "state_median")}
    scales |= {"pixel_range": np.full(2, np.nan, np.float32), "contrast": scales["pixel_sd"]}
    data = {name.removeprefix("members.0."): array for name, array in old.data.items()}
    data["scans.0.validation_correlations"] = np.full(len(trained["bias"]), np.nan)
    data["scans.0.validation_images"] = np.zeros(len(trained["bias"]), int)
    data["scans.0.cortex"] = np.empty((0, 2))
    model = prefixed("cores.0.", under("members.0.core.", old.model))
    model |= prefixed("scans.0.", scales) | prefixed("members.0.scans.0.", readout)
    return Stored(manifest, model, data)
