"""What `respona inspect` says of scans, two-photon output and checkpoints."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from respona.errors import UserError, about, listed
from respona.images.data.scan import Stimuli
from respona.images.data.split import split_trials
from respona.images.readers import imaging, read_scan, read_stimuli
from respona.images.readers.pictures import SUFFIXES, responses_beside
from respona.io import arrays
from respona.io.formats import format_of
from respona.status import Inspection, describe_dropped


def _images(stimuli: Stimuli) -> dict[str, Any]:
    channels, height, width = stimuli.images.shape[1:]
    return {
        "images": len(np.unique(stimuli.fingerprints)),
        "size": f"{height} x {width} pixels, {({1: 'grey', 3: 'colour'}).get(channels, f'{channels} channels')}",
        "pixel values": f"{stimuli.images.min():.4g} to {stimuli.images.max():.4g}",
    }


def describe_scan(path: Path) -> Inspection:
    if format_of(path) == "npy" and "responses" in path.name.lower():
        values = arrays.load_array(path)
        facts = {"shape": values.shape, "missing values": int(pd.isna(values).sum())}
        return Inspection(
            "An array of responses", facts, [], ["images", "fit", "PICTURES", "--responses", str(path), "--out", "RUN"]
        )
    try:
        scan = read_scan(path)
    except UserError as problem:
        facts, doubts = _images(read_stimuli(path)), [str(problem)] * (format_of(path) != "npy")
        predict = ["images", "predict", "RUN", str(path), "--out", "rates.npy"]
        as_movie = ["movies", "fit", str(path), "--spikes", "SPIKES", "--frame-times", "TIMES", "--out", "RUN"]
        return Inspection("Images without responses", facts, doubts, predict, [as_movie] * (not doubts))
    responses, repeats = np.ma.masked_invalid(scan.responses), np.bincount(scan.image_of_trial)
    optional = ("image_ids", "neuron_ids", "cortex", "match_ids", "behavior", "pupil_center")
    facts = {"neurons": responses.shape[1], "trials": len(responses)} | _images(scan)
    facts |= {
        "repeats of an image": f"{repeats.min()} to {repeats.max()}",
        "responses": f"{responses.min():.4g} to {responses.max():.4g}, with {np.ma.count_masked(responses):,} missing",
        "tiers": "none"
        if scan.tiers is None
        else {str(k): int(n) for k, n in pd.Series(scan.tiers).value_counts().items()},
        "also has": ", ".join(name for name in optional if getattr(scan, name) is not None) or "nothing",
    }
    if scan.image_ids is not None and scan.image_ids[0].lower().endswith(SUFFIXES):
        facts |= {
            "order of the pictures": listed(pd.unique(scan.image_ids), 4),
            "responses from": str(responses_beside(path)),
        }
    problems = [f"The arrays {', '.join(scan.unused)} would not be used."] * bool(scan.unused)
    if constant := int((np.ma.ptp(responses, axis=0).filled(0) == 0).sum()):
        problems.append(f"{constant:,} neurons have constant responses, or none.")
    try:
        problems += [f"A fit would leave out {line}." for line in describe_dropped(split_trials(scan, 0).dropped)]
    except UserError as problem:
        problems.append(str(problem))
    core = ["--core", "vgg16"] * (scan.images.shape[1] == 3)
    return Inspection("A scan", facts, problems, ["images", "fit", str(path), *core, "--out", "RUN"])


def describe_suite2p(path: Path) -> Inspection:
    activity = imaging.read_activity(path, None)
    facts = {"regions": len(activity.cells), "cells": int(activity.cells.sum()), "frames": len(activity.values)}
    options = ["--frame-times", "FRAMES", "--events", "EVENTS", "--images", "IMAGES", "--out", "scan.npz"]
    return Inspection(
        "Suite2p output",
        facts,
        ["No region is a cell."] * (not facts["cells"]),
        ["images", "from-imaging", str(path), *options],
    )


def with_imaging(found: Inspection, path: Path, file: Any) -> Inspection:
    """Adds the series of an open NWB file."""
    facts = {
        f"imaging series {name}": f"{len(series.rois.data):,} regions, of shape {series.data.shape}"
        for name, series in imaging.series_in(file).items()
    }
    if not facts:
        return found
    command = ["images", "from-imaging", str(path), "--events", str(path), "--images", "IMAGES", "--out", "scan.npz"]
    return replace(found, facts=found.facts | facts, command=found.command or command)


def describe_checkpoint(path: Path) -> Inspection:
    from respona.images.pretrained import checkpoints, transfer
    from respona.images.pretrained.importing import PUBLISHED_SIZE, pixel_scale

    with about(path):
        weights, fit = checkpoints.read_weights(path), ["images", "fit", "SCAN", "--core", str(path), "--out", "RUN"]
        facts: dict[str, Any] = {"parameters": sum(tensor.numel() for tensor in weights.values())}
        if kind := transfer.trunk_kind(weights):
            return Inspection(f"Weights of {kind}", facts, [], fit)
        published = checkpoints.read_core(weights, linear=False)
        shape, read_out = published.core.shape, any(name.startswith("readout.") for name in weights)
        networks = checkpoints.read_networks(weights, published, PUBLISHED_SIZE) if read_out else {}
    facts |= {
        "core": f"{shape.layers} layers of {shape.channels} channels",
        "filter sizes": f"{shape.first_size}, then {shape.later_size}",
        "takes": pixel_scale(published) + ", and behaviour" * bool(shape.behavior_channels),
        "nonlinearity": "the file cannot say; give --linear if there is none",
    }
    for name, network in networks.items():
        facts[f"readout {name}"] = (
            f"{network.architecture.neurons:,} neurons" + ", with a shifter" * network.architecture.shifter
        )
    return Inspection(
        "A Lurz or Sensorium checkpoint",
        facts,
        [],
        ["images", "import", str(path), "--out", "RUN"] if networks else fit,
    )
