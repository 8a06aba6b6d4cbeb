"""Scans in a folder of the Lurz and Sensorium layout or in an .npz, and images alone in an .npy."""

import hashlib
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from respona.errors import UserError, about, listed
from respona.images.scan import Scan, check_images

MAX_BYTES = 32 * 2**30  # a scan is held in memory
_OPTIONAL = ("tiers", "image_ids", "neuron_ids", "cortex")
_IN_FOLDER = {
    "tiers": ["trials/tiers"],
    "image_ids": ["trials/frame_image_id", "trials/image_id", "trials/colorframeprojector_image_id"],
    "image_classes": ["trials/frame_image_class", "trials/image_class", "trials/colorframeprojector_image_class"],
    "neuron_ids": ["neurons/unit_ids"],
    "cortex": ["neurons/cell_motor_coordinates"],
}


def read_scan(path: Path) -> Scan:
    arrays, names = _read(path, ("images", "responses"), _OPTIONAL)
    with about(path):
        scan = Scan.from_arrays(**arrays, name=path.resolve().name if path.is_dir() else path.stem)
    return replace(scan, unused=tuple(name for name in names if name.lower() not in arrays))


def read_images(path: Path) -> np.ndarray:
    arrays, _ = _read(path, ("images",), ())
    with about(path):
        return check_images(arrays["images"])


def scan_hash(scan: Scan) -> str:
    """Of the contents, since a folder has no one file to hash."""
    digest = hashlib.sha256()
    for part in (scan.fingerprints, scan.responses, scan.tiers, scan.image_ids, scan.neuron_ids, scan.cortex):
        digest.update(b"none" if part is None else np.ascontiguousarray(part).tobytes())
    return digest.hexdigest()


def _read(path: Path, required: tuple[str, ...], optional: tuple[str, ...]) -> tuple[dict[str, np.ndarray], list[str]]:
    """The arrays asked for, and the names of all that are there."""
    if not path.exists():
        raise UserError(f"{path} does not exist. Check the path.")
    if path.is_dir():
        arrays = {name: _read_trials(path, name) for name in required}
        names = sorted(folder.name for folder in (path / "data").iterdir() if folder.is_dir())
        return arrays | (_read_meta(path / "meta") if optional else {}), names
    with about(path), _explained():
        if path.suffix.lower() == ".npy":
            return _pick({"images": np.lib.format.open_memmap(path, "r")}, required, optional), ["images"]
        with zipfile.ZipFile(path) as zipped:
            _check_bytes(sum(member.file_size for member in zipped.infolist()))
        with np.load(path) as archive:
            return _pick(archive, required, optional), list(archive)


def _pick(
    contents: Mapping[str, np.ndarray], required: tuple[str, ...], optional: tuple[str, ...]
) -> dict[str, np.ndarray]:
    keys = {key.lower(): key for key in contents}
    if missing := [name for name in required if name not in keys]:
        raise UserError(
            f"There is no array {listed(missing)}, only {listed(contents)}. "
            f"Save an .npz with {listed(required)}; unpack a zipped scan folder first."
        )
    return {name: contents[keys[name]] for name in (*required, *optional) if name in keys}


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error, tokenize.TokenError) as error:
        cause = "it is of another kind, or holds Python objects" if "pickle" in str(error) else error
        raise UserError(
            f"Cannot be read as NumPy arrays ({cause}). Save it again with numpy, as arrays of numbers or text."
        ) from None


def _load(file: Path) -> np.ndarray:
    with about(file), _explained():
        return np.load(file)


def _check_bytes(size: int) -> None:
    if size > MAX_BYTES:
        raise UserError(
            f"The scan takes {size / 2**30:,.0f} GiB, and the limit is {MAX_BYTES >> 30}. Scale the images down."
        )


def _read_trials(scan: Path, name: str) -> np.ndarray:
    folder = scan / "data" / name
    files = {int(file.stem): file for file in folder.glob("*.npy") if file.stem.isdecimal()}
    if not files:
        raise UserError(f"{scan} has no data/{name}/0.npy. Name the folder that holds data and meta, or an .npz.")
    if max(files) >= len(files):
        absent = next(trial for trial in range(len(files)) if trial not in files)
        raise UserError(f"{folder} lacks {absent}.npy. Trials are numbered from 0 without gaps: copy the scan again.")
    first = _load(files[0])
    with about(scan):
        _check_bytes(first.nbytes * len(files))
    trials = np.empty((len(files), *first.shape), first.dtype)
    for trial, file in files.items():
        array = _load(file)
        if array.shape != first.shape:
            raise UserError(f"{file} has shape {array.shape}, but 0.npy has {first.shape}. Make all trials alike.")
        trials = trials.astype(np.result_type(trials, array), copy=False)
        trials[trial] = array
    return trials


def _read_meta(meta: Path) -> dict[str, np.ndarray]:
    arrays = {}
    for name, places in _IN_FOLDER.items():
        if files := [file for place in places if (file := meta / f"{place}.npy").exists()]:
            arrays[name] = _load(files[0])
    classes = arrays.pop("image_classes", None)
    if classes is not None and "image_ids" in arrays:  # an id names an image only within its class
        if classes.shape != arrays["image_ids"].shape:
            raise UserError(
                f"{meta} has {classes.size:,} image classes for {arrays['image_ids'].size:,} ids. Give one for each."
            )
        class_numbers = np.unique(classes, return_inverse=True)[1]
        arrays["image_ids"] = np.char.add(np.char.mod("%d/", class_numbers), arrays["image_ids"].astype(str))
    return arrays
