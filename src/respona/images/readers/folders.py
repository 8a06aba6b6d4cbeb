"""Scans in the layout of Lurz and Sensorium: a folder, a zip of one, or the older HDF5 file."""

import io
import re
from pathlib import Path

import numpy as np

from respona.errors import UserError, about, listed
from respona.io import arrays
from respona.io.arrays import Files

OF_TRIALS = ("images", "responses", "behavior", "pupil_center")
_PLACES = {
    "tiers": ["trials/tiers"],
    "image_ids": ["trials/frame_image_id", "trials/image_id", "trials/colorframeprojector_image_id"],
    "image_classes": ["trials/frame_image_class", "trials/image_class", "trials/colorframeprojector_image_class"],
    "trial_ids": ["trials/trial_idx"],
    "neuron_ids": ["neurons/unit_ids"],
    "cortex": ["neurons/cell_motor_coordinates"],
    "match_ids": ["neurons/multi_match_id"],
    "animal_ids": ["neurons/animal_ids"],
}
_TRIAL = re.compile(r"(?P<root>|.*/)data/(?P<name>[^/]+)/(?P<trial>[0-9]{1,9})\.npy")
Contents = tuple[dict[str, np.ndarray], list[str]]  # the arrays that were asked for, and the names of all


def trial_files(files: Files) -> tuple[str, dict[str, dict[int, str]]]:
    """The scan's place among the files, and each array's files by trial; none if they are not in this layout."""
    trials: dict[str, dict[str, dict[int, str]]] = {}
    for match in filter(None, map(_TRIAL.fullmatch, files)):
        trials.setdefault(match["root"], {}).setdefault(match["name"], {})[int(match["trial"])] = match[0]
    if len(trials) > 1:
        raise UserError(f"It holds the scans {listed(trials)}. Give each one's own folder.")
    return next(iter(trials.items()), ("", {}))


def read_folder(files: Files, wanted: tuple[str, ...]) -> Contents | None:
    root, by_name = trial_files(files)
    if not by_name:
        return None
    present = [name for name in wanted if name in OF_TRIALS and name in by_name]
    found = {name: read_trials(files, in_order(by_name[name], name)) for name in present}
    for name in wanted:
        if places := [file for place in _PLACES.get(name, ()) if (file := f"{root}meta/{place}.npy") in files]:
            found[name] = _parse(places[0], _bytes(files, places[0]))
    return found, sorted(by_name)


def _bytes(files: Files, name: str) -> bytes:
    with about(name), arrays.explained(), files[name]() as file:
        return file.read()


def _parse(name: str, contents: bytes) -> np.ndarray:
    with about(name), arrays.explained():
        return np.lib.format.read_array(io.BytesIO(contents))


def in_order(numbered: dict[int, str], name: str) -> list[str]:
    if max(numbered) >= len(numbered):
        absent = next(trial for trial in range(len(numbered)) if trial not in numbered)
        raise UserError(f"data/{name} lacks {absent}.npy. Trials count from 0 without gaps: copy the scan again.")
    return [numbered[trial] for trial in range(len(numbered))]


def read_trials(files: Files, numbered: list[str]) -> np.ndarray:
    first = _parse(numbered[0], contents := _bytes(files, numbered[0]))
    arrays.check_bytes(first.nbytes * len(numbered))
    size, header = len(contents), contents[: len(contents) - first.nbytes]
    trials = np.empty((len(numbered), *first.shape), first.dtype)
    for trial, file in enumerate(numbered):
        contents = _bytes(files, file)
        if len(contents) == size and contents.startswith(header) and first.flags.c_contiguous:
            array = np.frombuffer(contents, first.dtype, offset=len(header)).reshape(first.shape)  # parsing is slow
        elif (array := _parse(file, contents)).shape != first.shape:
            raise UserError(
                f"{file} has shape {array.shape}, but {numbered[0]} has {first.shape}. Make all trials alike."
            )
        trials = trials.astype(np.result_type(trials, array), copy=False)
        trials[trial] = array
    return trials


def read_hdf5(path: Path, wanted: tuple[str, ...]) -> Contents:
    import h5py

    with arrays.foreign("HDF5"), h5py.File(path) as file:
        found = {}
        for name in wanted:
            places = [name, *(place.replace("trials/", "item_info/") for place in _PLACES.get(name, ()))]
            if datasets := [file[place] for place in places if isinstance(file.get(place), h5py.Dataset)]:
                found[name] = arrays.read_dataset(datasets[0])
        return found, [name for name in file if isinstance(file[name], h5py.Dataset)]
