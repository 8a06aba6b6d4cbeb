"""PNG and JPEG files as one array of images, and the array of responses that goes with them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd
from PIL import Image, ImageOps

from respona.errors import UserError, about, listed
from respona.images.data.scan import Size, check_images, resized
from respona.io import arrays
from respona.io.arrays import Files
from respona.io.formats import format_of
from respona.io.tables import in_natural_order

SUFFIXES = (".png", ".jpg", ".jpeg")
MAX_PIXELS, NATIVE_BYTES = 2**25, 2**29
AXES = ("images", "repeats", "neurons")
CLEARLY = 4  # times as much as the repeats' means must the neurons' vary, to tell the two apart


def picture_names(files: Files) -> list[str]:
    return in_natural_order(name for name in files if name.lower().endswith(SUFFIXES))


def read_pictures(files: Files, names: Sequence[str], size: Size | None) -> np.ndarray:
    """(images, channels, height, width). Grey ones among colour ones get three channels."""
    first = _read_picture(files, names[0], size)
    arrays.check_bytes(first.nbytes * len(names))
    images = np.empty((len(names), *first.shape), first.dtype)
    for index, name in enumerate(names):
        picture = _read_picture(files, name, size) if index else first
        if picture.shape[1:] != first.shape[1:]:
            sizes = " and ".join("{} x {}".format(*pixels.shape[1:]) for pixels in (first, picture))
            raise UserError(f"{names[0]} and {name} are {sizes} pixels. Give --resize HEIGHT WIDTH.")
        if picture.dtype != first.dtype:
            raise UserError(f"{names[0]} and {name} differ in their bits a pixel. Save all alike.")
        if len(picture) > images.shape[1]:
            images = images.repeat(len(picture), axis=1)
        images[index] = picture
    return images


def read_natively(files: Files, names: Sequence[str], size: Size | None) -> np.ndarray:
    """At their own size where they have one and are few enough, since a fit knows an image by its pixels."""
    if size is not None and _read_picture(files, names[0], None).nbytes * len(names) < NATIVE_BYTES:
        with suppress(UserError):
            return read_pictures(files, names, None)
    return read_pictures(files, names, size)


def _read_picture(files: Files, name: str, size: Size | None) -> np.ndarray:
    with (
        about(name),
        arrays.foreign("PNG or JPEG"),
        files[name]() as file,
        Image.open(file, formats=["PNG", "JPEG"]) as image,
    ):
        if image.width * image.height > MAX_PIXELS:
            raise UserError(
                f"It has {image.width * image.height:,} pixels, and the limit is {MAX_PIXELS:,}. Scale it down."
            )
        upright = ImageOps.exif_transpose(image)
        if image.has_transparency_data and np.asarray(upright.convert("RGBA"))[..., 3].min() < 255:
            raise UserError("It is partly transparent, so what the animal saw is not known. Save it on its background.")
        mode = image.mode if image.mode.startswith("I") else "L" if image.mode in ("1", "L", "LA") else "RGB"
        pixels = np.atleast_3d(np.asarray(upright.convert(mode))).transpose(2, 0, 1)
    return pixels if size is None else resized(pixels[None], size)[0]


def shown_images(path: Path, labels: np.ndarray, first: int, size: Size | None) -> np.ndarray:
    """Each trial's image: by its number in an .npy, or its file's name in a folder or zip."""
    codes, names = pd.factorize(labels)
    if format_of(path) == "npy":
        images = arrays.load_array(path)
        with about(path):
            images = check_images(images)[_indices(list(names), len(images), first)]
            images = images if size is None else resized(images, size)
    else:
        with about(path), arrays.files_in(path) as files:
            if first:
                raise UserError("Files are found by their names. Leave out --first.")
            images = read_pictures(files, _files_named(list(names), picture_names(files)), size)
    with about(path):
        arrays.check_bytes(images[0].nbytes * len(codes))
    return images[codes]


def _indices(labels: list[str], count: int, first: int) -> np.ndarray:
    if bad := [label for label in labels if not re.fullmatch(r"-?[0-9]{1,12}(\.0*)?", label)]:
        raise UserError(f"Its images are chosen by number, and the events name {listed(bad, 3)}. Give their folder.")
    indices = np.array([int(float(label)) for label in labels]) - first
    if indices.min() < 0 or indices.max() >= count:
        remedy = (
            "Give --first 1" if indices.min() > 0 and indices.max() == count else "Leave a blank screen's cell empty"
        )
        raise UserError(
            f"It holds images {first} to {count - 1 + first}, and the events name {indices.min() + first} to "
            f"{indices.max() + first}. {remedy}."
        )
    return indices


def _files_named(labels: list[str], names: list[str]) -> list[str]:
    """A label may have other folders before it, other letter case, or no suffix."""

    def keys(name: str) -> list[str]:
        path = PurePosixPath(name.replace("\\", "/").lower())
        path = path.with_suffix("") if path.suffix in SUFFIXES else path
        return ["/".join(path.parts[start:]) for start in range(len(path.parts))]

    known: dict[str, list[str]] = {}
    for name in names:
        for key in keys(name):
            known.setdefault(key, []).append(name)
    found = []
    for label in map(str, labels):
        matches = next((known[key] for key in keys(label) + keys(label.removesuffix(".0")) if key in known), [])
        if len(matches := [name for name in matches if f"/{name}".endswith(f"/{label}")] or matches) != 1:
            cause = (
                f"may be any of {listed(matches, 3)}"
                if matches
                else f"is not among the files, such as {listed(names, 2)}"
            )
            raise UserError(f"The image {label!r} {cause}. Name each file as it is there.")
        found += matches
    return found


def responses_beside(path: Path) -> Path:
    """responses.npy in or beside the pictures' folder or zip, or responses_X.npy beside images_X."""
    named = path.absolute().with_name(re.sub("images", "responses", path.absolute().stem, flags=re.I) + ".npy")
    inside = list(path.glob("responses*.npy"))
    for candidate in (*inside[: len(inside) == 1], named, named.with_name("responses.npy")):
        if candidate.is_file():
            return candidate
    raise UserError(f"It holds pictures, but there is no {named.name} beside it. Give their --responses.")


def as_trials(responses: np.ndarray, count: int, axes: str | None) -> tuple[np.ndarray, np.ndarray]:
    """Each trial's image and responses. A repeat that is NaN for every neuron was not shown."""
    if responses.dtype.kind not in "buif" or not 1 <= responses.ndim <= 3 or not responses.size:
        raise UserError(
            f"The responses are {responses.shape} of {responses.dtype}. Give numbers, by images and neurons."
        )
    order = _axes_of(responses, count) if axes is None else re.findall("[a-z]+", axes.lower())
    if not len(set(order)) == len(order) == responses.ndim or not {"images"} <= set(order) <= set(AXES):
        raise UserError(f"--axes must name the {responses.ndim} axes of the responses, from {listed(AXES)}.")
    order += [name for name in AXES if name not in order]
    responses = responses.reshape(*responses.shape, *[1] * (3 - responses.ndim)).transpose([*map(order.index, AXES)])
    if len(responses) != count:
        raise UserError(f"There are {count:,} pictures, and responses to {len(responses):,}. Give one for each.")
    shown = ~np.isnan(responses).all(axis=2)
    return np.nonzero(shown)[0], responses[shown]


def _axes_of(responses: np.ndarray, count: int) -> list[str]:
    if count not in responses.shape:
        raise UserError(f"There are {count:,} pictures, and the responses are {responses.shape}. Give one for each.")
    others = [axis for axis in range(responses.ndim) if responses.shape[axis] != count]
    names = dict.fromkeys(others, "neurons") if len(others) == responses.ndim - 1 else {}
    if len(names) == 2:
        values = np.ma.masked_invalid(responses.astype(float))
        spreads = {
            axis: values.mean(tuple({0, 1, 2} - {axis})).var() * responses.size / responses.shape[axis]
            for axis in others
        }
        low, high = sorted(others, key=lambda axis: spreads[axis])
        names = {low: "repeats", high: "neurons"} if spreads[high] > CLEARLY * max(spreads[low], values.var()) else {}
    if len(names) != responses.ndim - 1:
        raise UserError(f"The responses are {responses.shape}. Name their --axes, such as neurons,images,repeats.")
    return [names.get(axis, "images") for axis in range(responses.ndim)]
