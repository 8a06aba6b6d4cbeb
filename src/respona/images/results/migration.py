"""Image runs of formats 1 and 2, which held one scan and one member, and the readout as it was trained."""

import numpy as np

from respona.io.storage import Stored, prefixed, under


def to_format_3(old: Stored) -> Stored:
    (member,), (scan,) = old.manifest["members"], old.manifest["scans"]
    training = dict(member["training"])
    shape = {name: value for name, value in scan["shape"].items() if name != "cortex_terms"}
    manifest = old.manifest | {
        "notes": [],
        "cores": [member["core"] | {"image_channels": shape["image_shape"][0]}],
        "members": [{"core": 0}],
        "scans": [scan | {"shape": shape, "trials": training.pop("trials")}],
        "training": training,
    }
    own = under("members.0.scans.0.", old.model)
    trained = under("readout.", own)
    readout = {
        "places": trained["cortex_terms"] @ trained["cortex_map"] + trained["offsets"],
        "weights": trained["shared_weights"] + trained["own_weights"],
        "bias": trained["bias"],
    }
    scales = {name: array for name, array in own.items() if not name.startswith("readout.")}
    scales |= {name: np.empty(0, np.float32) for name in ("state_mean", "state_sd", "state_median")}
    scales |= {"pixel_range": np.full(2, np.nan, np.float32), "contrast": scales["pixel_sd"]}
    data = {name.removeprefix("members.0."): array for name, array in old.data.items()}
    data["scans.0.validation_correlations"] = np.full(len(trained["bias"]), np.nan)
    data["scans.0.validation_images"] = np.zeros(len(trained["bias"]), int)
    data["scans.0.cortex"] = np.empty((0, 2))
    model = prefixed("cores.0.", under("members.0.core.", old.model))
    model |= prefixed("scans.0.", scales) | prefixed("members.0.scans.0.", readout)
    return Stored(manifest, model, data)
