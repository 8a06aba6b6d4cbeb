"""Scans, and images alone, from any of the files that hold them."""

import hashlib
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from respona.errors import UserError, about, listed
from respona.images.data import movie_signs
from respona.images.data.scan import USE_MOVIES, Scan, Size, Stimuli
from respona.images.readers import folders, pictures
from respona.images.readers.folders import Contents
from respona.io import arrays
from respona.io.formats import format_of
from respona.io.storage import check_present, distinct_names

STATES = ("behavior", "pupil_center")
_OF_SCAN = ("tiers", "image_ids", "image_classes", "neuron_ids", "cortex", "match_ids", "animal_ids", *STATES)


def read_scan(
    path: Path,
    name: str | None = None,
    responses: Path | None = None,
    axes: str | None = None,
    size: Size | None = None,
) -> Scan:
    """`responses` and their `axes` go with picture files, which are resized to `size` as they are read."""
    found, names = _read(path, ("images", "responses"), _OF_SCAN, size, responses, axes)
    unused = tuple(name for name in names if _our_name(name) not in found)
    with about(path):
        scan = Scan.from_arrays(**_within_classes(found), name=name or distinct_names([path], "scans")[0])
    return replace(scan, unused=unused)


def read_stimuli(path: Path, size: Size | None = None) -> Stimuli:
    found, _ = _read(path, ("images",), STATES, size)
    with about(path):
        return Stimuli.of(found["images"], found.get("behavior"), found.get("pupil_center"))


def read_labels(path: Path, names: tuple[str, ...], files: arrays.Files | None) -> dict[str, np.ndarray]:
    """Those of a scan's arrays for each trial or neuron that it has, as they are stored."""
    return _read(path, (), names, opened=files)[0]


def scan_hash(scan: Scan) -> str:
    """Of the contents, since a folder has no one file to hash."""
    digest = hashlib.sha256()
    for name in ("fingerprints", "responses", "tiers", "image_ids", "neuron_ids", "cortex", "match_ids", *STATES):
        if (part := getattr(scan, name)) is not None:
            digest.update(name.encode())
            digest.update(np.ascontiguousarray(part).view(np.uint8).data)
    return digest.hexdigest()


def _read(
    path: Path,
    required: Sequence[str],
    optional: Sequence[str],
    size: Size | None = None,
    responses: Path | None = None,
    axes: str | None = None,
    opened: arrays.Files | None = None,
) -> Contents:
    """`opened` are the files of the folder or zip, where they have been listed already."""
    check_present(filter(None, (path, responses)))
    wanted, stored, contents = (*required, *optional), format_of(path), None
    if stored == "npy":
        contents = {"images": arrays.load_array(path)} if "images" in wanted else {}, ["images"]
    with about(path):
        if stored == "video":
            raise UserError(f"It is a video. {USE_MOVIES}")
        if stored == "hdf5":
            contents = folders.read_hdf5(path, wanted)
        elif contents is None:
            with arrays.files_in(path) if opened is None else nullcontext(opened) as files:
                contents = folders.read_folder(files, wanted) or _read_npz(files, wanted)
                if contents is None:
                    return _read_pictures(path, files, wanted, size, responses, axes), []
        if responses is not None or axes is not None:
            raise UserError("--responses and --axes are for a folder or zip of pictures. Leave them out.")
        if missing := [name for name in required if name not in contents[0]]:
            movie_signs.check_names(contents[1])
            raise UserError(
                f"There is no array {listed(missing)}, only {listed(contents[1])}. Save {listed(required)}."
            )
    return contents


def _read_npz(files: arrays.Files, wanted: tuple[str, ...]) -> Contents | None:
    """A folder of the same arrays serves as well."""
    names = {name.removesuffix(".npy"): name for name in files if name.endswith(".npy") and "/" not in name}
    if not names or ("images" not in map(str.lower, names) and pictures.picture_names(files)):
        return None
    found: dict[str, np.ndarray] = {}
    for key in (key for key in names if _our_name(key) in wanted):
        with arrays.explained(), files[names[key]]() as file:
            array = np.lib.format.read_array(file)
        if (earlier := found.setdefault(_our_name(key), array)) is not array and not np.array_equal(earlier, array):
            raise UserError(f"It has two arrays of {_our_name(key)}, such as {key}, which differ. Keep one.")
    return found, list(names)


def _our_name(name: str) -> str:
    """The layout of Lurz and others calls the neurons' names unit_ids."""
    return "neuron_ids" if name.lower() == "unit_ids" else name.lower()


def _read_pictures(
    path: Path,
    files: arrays.Files,
    wanted: tuple[str, ...],
    size: Size | None,
    responses: Path | None,
    axes: str | None,
) -> dict[str, np.ndarray]:
    if not (names := pictures.picture_names(files)):
        raise UserError("It holds no data/images/0.npy, no arrays, and no PNG or JPEG files. Give a scan.")
    if "responses" not in wanted:
        return {"images": pictures.read_pictures(files, names, size)} if "images" in wanted else {}
    shown, values = pictures.as_trials(
        arrays.load_array(responses or pictures.responses_beside(path)), len(names), axes
    )
    images = pictures.read_natively(files, names, size)
    arrays.check_bytes(images[0].nbytes * len(shown))
    return {"images": images[shown], "responses": values, "image_ids": np.array(names)[shown]}


def _within_classes(found: dict[str, Any]) -> dict[str, Any]:
    """An id names an image only within its class."""
    classes, ids = found.pop("image_classes", None), found.get("image_ids")
    if classes is None or ids is None:
        return found
    if classes.shape != ids.shape:
        raise UserError(f"There are {classes.size:,} image classes for {ids.size:,} ids. Give one for each.")
    class_numbers = np.unique(classes, return_inverse=True)[1]
    return found | {"image_ids": np.char.add(np.char.mod("%d/", class_numbers), arrays.as_text(ids))}
