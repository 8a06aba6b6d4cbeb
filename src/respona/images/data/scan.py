"""One scan's images and responses, checked."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from respona.errors import UserError
from respona.io.arrays import check_bytes

MAX_CHANNELS, MAX_BEHAVIOR = 16, 64
USE_MOVIES = "For a movie, give its plain frames to `respona movies fit`, which learns the lags."
Size = tuple[int, int]  # height and width


@dataclass(frozen=True)
class Stimuli:
    """All that a prediction needs."""

    images: np.ndarray  # (trials, channels, height, width)
    behavior: np.ndarray | None  # (trials, variables) float32, NaN where missing
    pupil_center: np.ndarray | None  # (trials, 2)
    originals: np.ndarray | None = field(default=None, kw_only=True)  # the fingerprints from before a resizing

    @staticmethod
    def of(images: Any, behavior: Any = None, pupil_center: Any = None, first: int = 0) -> "Stimuli":
        """`first` is the number by which an error calls the first image."""
        images = check_images(images, first)
        return Stimuli(images, *check_states(len(images), behavior, pupil_center))

    def resized(self, size: Size, smooth: bool = True) -> Self:
        if self.images.shape[2:] == size:
            return self
        return replace(self, images=resized(self.images, size, smooth), originals=self.fingerprints)

    @property
    def known_by(self) -> np.ndarray:
        """(2, trials) fingerprints, as given and as resized."""
        return np.stack([self.fingerprints if self.originals is None else self.originals, self.fingerprints])

    def among(self, fingerprints: np.ndarray) -> np.ndarray:
        return np.logical_or(*np.isin(self.known_by, fingerprints))

    @cached_property
    def fingerprints(self) -> np.ndarray:
        """A number for each trial's pixels, the same for the same picture in any file."""
        digests = (hashlib.sha256(image.astype(np.float32, order="C")).digest()[:8] for image in self.images)
        return np.frombuffer(b"".join(digests), "<i8")


@dataclass(frozen=True)
class Scan(Stimuli):
    name: str
    responses: np.ndarray  # (trials, neurons) float32, NaN where missing
    tiers: np.ndarray | None  # (trials,) lower-case text
    image_ids: np.ndarray | None  # (trials,) text
    neuron_ids: list[str] | None
    cortex: np.ndarray | None  # (neurons, 2)
    match_ids: np.ndarray | None  # (neurons,) text that names a cell across scans; empty if it is not matched
    unused: tuple[str, ...] = ()  # what else its file holds

    @classmethod
    def from_arrays(
        cls,
        images: Any,
        responses: Any,
        *,
        tiers: Any = None,
        image_ids: Any = None,
        neuron_ids: Any = None,
        cortex: Any = None,
        match_ids: Any = None,
        animal_ids: Any = None,
        behavior: Any = None,
        pupil_center: Any = None,
        name: str = "scan",
    ) -> "Scan":
        stimuli = Stimuli.of(images, behavior, pupil_center)
        responses = _check_responses(responses, len(stimuli.images))
        trials, neurons = responses.shape
        return cls(
            **vars(stimuli),
            name=name,
            responses=responses,
            tiers=None if tiers is None else np.char.lower(labels(tiers, "tiers", trials, "trials")),
            image_ids=None if image_ids is None else labels(image_ids, "image_ids", trials, "trials"),
            neuron_ids=None if neuron_ids is None else labels(neuron_ids, "neuron_ids", neurons, "neurons").tolist(),
            cortex=None if cortex is None else _check_cortex(cortex, neurons),
            match_ids=None if match_ids is None else cell_names(match_ids, animal_ids, neurons),
        )

    @cached_property
    def image_of_trial(self) -> np.ndarray:
        """Repeats of an image share a number. An id, such as a blank one, never joins pictures that differ."""
        by_pixels = pd.factorize(self.fingerprints)[0]
        if self.image_ids is None:
            return by_pixels
        _, firsts, by_id = np.unique(self.image_ids, return_index=True, return_inverse=True)
        doubtful = np.flatnonzero(by_pixels != by_pixels[firsts[by_id]])
        apart = np.zeros(len(by_id), bool)
        if len(doubtful):
            usual = np.median([self._distance(*pair) for pair in np.random.default_rng(0).choice(len(by_id), (99, 2))])
            apart[doubtful] = [self._distance(trial, firsts[by_id[trial]]) > usual / 2 for trial in doubtful]
        return pd.factorize(np.where(apart, -1 - by_pixels, by_id))[0]

    def _distance(self, first: np.integer, second: np.integer) -> float:
        return float(np.linalg.norm(self.images[first].astype(float) - self.images[second]))


def _plain(values: Any) -> Any:
    """Tensors, also in a list, and masked arrays as plain arrays. PyTorch need not be imported for that."""
    if hasattr(values, "detach"):
        tensor = values.detach().cpu()
        return (tensor.float() if tensor.is_floating_point() and tensor.itemsize < 4 else tensor).numpy()
    if isinstance(values, list | tuple) and len(values) and hasattr(values[0], "detach"):
        return [_plain(part) for part in values]
    return values.astype(float).filled(np.nan) if np.ma.is_masked(values) else values


def numbers(values: Any, what: str) -> np.ndarray:
    try:
        array = np.asarray(_plain(values))
    except ValueError:
        raise UserError(f"The {what} are not all of one shape. Give them as one array.") from None
    if array.dtype == object:  # as nullable pandas columns come
        with suppress(TypeError, ValueError):
            array = np.where(pd.isna(array), np.nan, array).astype(float)
    if array.dtype.kind not in "buif":
        raise UserError(f"The {what} are of type {array.dtype}. Give an array of numbers.")
    return array


def check_images(values: Any, first: int = 0) -> np.ndarray:
    """As (trials, channels, height, width), without a copy."""
    images = numbers(values, "images")
    if images.ndim == 3:
        images = images[:, None]
    elif images.ndim == 4 and images.shape[3] in (1, 3, 4) and images.shape[1] > 4:
        images = images.transpose(0, 3, 1, 2)  # as image libraries keep them
    if images.ndim != 4 or not images.size or images.shape[1] > MAX_CHANNELS:
        raise UserError(
            f"The images have shape {np.shape(_plain(values))}. Give (trials, height, width), or "
            f"(trials, channels, height, width) with at most {MAX_CHANNELS} channels. {USE_MOVIES}"
        )
    extremes = np.array([images.min(axis=(1, 2, 3)), images.max(axis=(1, 2, 3))], float)
    if len(bad := np.flatnonzero(~(np.abs(extremes) < 1e15).all(axis=0))):
        raise UserError(f"Image {first + bad[0]}, from 0, has NaN or infinite pixels. Correct it, or remove its trial.")
    return images


def resized(images: np.ndarray, size: Size, smooth: bool = True) -> np.ndarray:
    """Bilinear, and unless `smooth` without anti-aliasing. Whole numbers stay whole."""
    import torch

    check_bytes(images.shape[0] * images.shape[1] * size[0] * size[1] * images.itemsize)
    out = np.empty((*images.shape[:2], *size), np.float32 if images.dtype.kind in "fb" else images.dtype)
    for image, space in zip(images, out, strict=True):
        new = torch.nn.functional.interpolate(
            torch.tensor(image[None].astype(np.float32)), size, mode="bilinear", antialias=smooth
        )
        space[:] = new[0] if out.dtype.kind == "f" else new[0].round()
    return out


def _check_responses(values: Any, trials: int) -> np.ndarray:
    responses = numbers(values, "responses")
    responses = responses[:, None] if responses.ndim == 1 else responses
    if responses.ndim != 2 or not responses.size:
        raise UserError(f"The responses have shape {responses.shape}. Give (trials, neurons).")
    if len(responses) != trials:
        remedy = (
            "Transpose them to (trials, neurons)" if responses.shape[1] == trials else "Give one row for each image"
        )
        raise UserError(f"There are {trials:,} images but {len(responses):,} rows of responses. {remedy}.")
    if len(bad := np.argwhere((responses > np.float32(1e15)) | (responses < np.float32(-1e15)))):
        raise UserError(
            f"The response of neuron {bad[0, 1]} in trial {bad[0, 0]} is infinite. Mark it as missing, with NaN."
        )
    return responses.astype(np.float32, copy=False)


def labels(values: Any, name: str, count: int, of: str) -> np.ndarray:
    given = np.asarray(_plain(values))
    if given.size != count or given.squeeze().ndim > 1:
        raise UserError(f"{name} has shape {given.shape}, but there are {count:,} {of}. Give one for each.")
    text = np.char.decode(given, "utf-8", "replace") if given.dtype.kind == "S" else given.astype(str)
    return np.char.strip(text.ravel())


def cell_names(match_ids: Any, animal_ids: Any, neurons: int) -> np.ndarray:
    """Each animal numbers its own cells, and 7.0 is 7."""
    cells, animals = (
        pd.Series(labels(values, name, neurons, "neurons")).str.removesuffix(".0")
        for name, values in (
            ("match_ids", match_ids),
            ("animal_ids", [""] * neurons if animal_ids is None else animal_ids),
        )
    )
    return np.where(cells.str.lower().isin(["", "-1", "nan", "na", "<na>", "none"]), "", animals + "/" + cells).astype(
        str
    )


def check_states(trials: int, behavior: Any = None, pupil_center: Any = None) -> tuple[Any, Any]:
    return (
        _check_states(behavior, "behavior", trials, range(1, MAX_BEHAVIOR + 1)),
        _check_states(pupil_center, "pupil_center", trials, range(2, 3)),
    )


def _check_states(values: Any, name: str, trials: int, widths: range) -> np.ndarray | None:
    if values is None:
        return None
    states = numbers(values, f"values of {name}")
    states = states[:, None] if states.ndim == 1 else states
    if states.ndim != 2 or len(states) != trials or states.shape[1] not in widths:
        width = widths[0] if len(widths) == 1 else f"up to {widths[-1]} variables"
        raise UserError(f"{name} has shape {np.shape(_plain(values))}. Give ({trials}, {width}): a row for each image.")
    if len(bad := np.argwhere(np.abs(states, dtype=float) > 1e15)):
        raise UserError(f"{name} is infinite in trial {bad[0, 0]}. Mark it as missing, with NaN.")
    return states.astype(np.float32)


def _check_cortex(values: Any, neurons: int) -> np.ndarray:
    cortex = numbers(values, "cortex positions").astype(float)
    if cortex.shape not in ((neurons, 2), (neurons, 3)):
        raise UserError(f"cortex has shape {cortex.shape}, but there are {neurons:,} neurons. Give each one's x and y.")
    if len(bad := np.flatnonzero(~np.isfinite(cortex[:, :2]).all(axis=1))):
        raise UserError(
            f"Neuron {bad[0]} has no finite position in cortex. Give every neuron one, or leave cortex out."
        )
    return cortex[:, :2]
