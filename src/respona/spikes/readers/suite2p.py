"""Suite2p's output as traces: a plane's folder, or its Fall.mat."""

from pathlib import Path

import numpy as np

from respona.errors import UserError, listed
from respona.io import regions
from respona.io.arrays import load_array
from respona.io.formats import format_of
from respona.spikes.data.request import Request
from respona.spikes.data.sorting import Sorting
from respona.spikes.readers import companions, description
from respona.spikes.readers.array_files import matlab_names, read_variables
from respona.spikes.readers.reader import Reader, found_in
from respona.status import Inspection

_TRACES = ("F", "spks", "F_chan2")


def _matches(path: Path) -> bool:
    if format_of(path) == "matlab":
        return "iscell" in (names := matlab_names(path)) and bool({"F", "spks"} & set(names))
    beside = path.suffix == ".npy" and path.stem in regions.SUITE2P_ARRAYS and path.with_name("iscell.npy").is_file()
    return beside or found_in(path, "iscell.npy")


def _arrays(path: Path, request: Request) -> dict[str, np.ndarray]:
    if format_of(path) == "matlab":
        return read_variables(path)
    files = regions.suite2p_files(path if path.is_dir() else path.parent, "iscell")
    request.files += files.values()
    return {name: load_array(file) for name, file in files.items()}


def _read_traces(path: Path, request: Request) -> Sorting:
    """By default F, less a share of the neuropil's Fneu."""
    arrays = _arrays(path, request)
    offered = [name for name in _TRACES if name in arrays]
    wanted = request.take("traces") or request.take("spike_times") or (path.stem if path.stem in _TRACES else "")
    if not (found := [name for name in offered if name.lower() == wanted.lower() or not wanted]):
        raise UserError(f"There is no array {wanted or 'F'!r}. Choose --traces from {listed(offered)}.")
    activity = regions.suite2p_activity(arrays, name := found[0])
    values = activity.values
    if (
        (neuropil := name.replace("F", "Fneu", 1)) != name
        and neuropil in arrays
        and (share := request.take("neuropil"))
    ):
        if (surround := regions.suite2p_activity(arrays, neuropil).values).shape != values.shape:
            raise UserError(f"{name} and {neuropil} differ in shape. Copy the plane again.")
        values = values - np.float32(share) * surround
        request.notes.append(f"The traces are {name} - {share:g} x {neuropil}.")
    elif name != "spks" and request.take("neuropil"):
        request.notes.append(f"There is no {neuropil}, so the traces still hold the neuropil.")
    times = companions.sample_times(path, arrays, len(values), request)
    if times is None and request.settings.sample_rate is None:
        if "ops.fs" not in arrays:
            raise UserError(
                "Suite2p's arrays do not say when the frames were taken. Give a file of their times as --sample-times, "
                "or the frames per second of this plane as --sample-rate."
            )
        times = np.arange(len(values)) / float(arrays["ops.fs"].item())
        request.notes.append(f"The frames are taken to start at 0 s, at the {arrays['ops.fs'].item():g} Hz of ops.fs.")
    return companions.imaged_cells(regions.Activity(values, activity.ids, activity.cells, times), request)


def _describe(path: Path, request: Request) -> Inspection:
    arrays = _arrays(path, request)
    if (name := next((name for name in _TRACES if name in arrays), None)) is None:
        raise UserError("There is no F.npy or spks.npy. Copy the plane's whole folder.")
    activity = regions.suite2p_activity(arrays, name)
    facts = {"regions": len(activity.cells), "cells": int(activity.cells.sum()), "frames": len(activity.values)}
    timed = request.settings.sample_rate is not None or "ops.fs" in arrays
    options = ["--noise", "gaussian", *["--sample-times", "FRAMES"] * (not timed), "--events", "EVENTS"]
    problems = ["No region is a cell."] * (not facts["cells"])
    return Inspection("Suite2p output", facts, problems, description.fit_command(path, *options, request=request))


READER = Reader("Suite2p output", _matches, _describe, traces=_read_traces)
