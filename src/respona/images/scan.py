"""One scan's images and responses, checked."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from respona.errors import UserError

MAX_CHANNELS = 16


@dataclass(frozen=True)
class Scan:
    name: str
    images: np.ndarray  # (trials, channels, height, width)
    responses: np.ndarray  # (trials, neurons) float32, NaN where missing
    tiers: np.ndarray | None  # (trials,) lower-case text
    image_ids: np.ndarray | None  # (trials,) text
    neuron_ids: list[str] | None
    cortex: np.ndarray | None  # (neurons, 2)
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
        name: str = "scan",
    ) -> "Scan":
        images = check_images(images)
        responses = _check_responses(responses, len(images))
        trials, neurons = responses.shape
        return cls(
            name,
            images,
            responses,
            None if tiers is None else np.char.lower(_labels(tiers, "tiers", trials, "trials")),
            None if image_ids is None else _labels(image_ids, "image_ids", trials, "trials"),
            None if neuron_ids is None else _labels(neuron_ids, "neuron_ids", neurons, "neurons").tolist(),
            None if cortex is None else _check_cortex(cortex, neurons),
        )

    @cached_property
    def fingerprints(self) -> np.ndarray:
        """A number for each trial's pixels, the same for the same picture in any file."""
        digests = (hashlib.sha256(image.astype(np.float32, order="C")).digest()[:8] for image in self.images)
        return np.frombuffer(b"".join(digests), "<i8")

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


def _numbers(values: Any, what: str) -> np.ndarray:
    try:
        array = values.astype(float).filled(np.nan) if np.ma.is_masked(values) else np.asarray(values)
    except ValueError:
        raise UserError(f"The {what} are not all of one shape. Give them as one array.") from None
    if array.dtype.kind not in "buif":
        raise UserError(f"The {what} are of type {array.dtype}. Give an array of numbers.")
    return array


def check_images(values: Any) -> np.ndarray:
    """As (trials, channels, height, width), without a copy."""
    images = _numbers(values, "images")
    if images.ndim == 3:
        images = images[:, None]
    elif images.ndim == 4 and images.shape[3] in (1, 3, 4) and images.shape[1] > 4:
        images = images.transpose(0, 3, 1, 2)  # as image libraries keep them
    if images.ndim != 4 or not images.size or images.shape[1] > MAX_CHANNELS:
        raise UserError(
            f"The images have shape {np.shape(values)}. Give (trials, height, width), or "
            f"(trials, channels, height, width) with at most {MAX_CHANNELS} channels."
        )
    extremes = np.array([images.min(axis=(1, 2, 3)), images.max(axis=(1, 2, 3))], float)
    if len(bad := np.flatnonzero(~(np.abs(extremes) < 1e15).all(axis=0))):
        raise UserError(f"Image {bad[0]}, from 0, has NaN or infinite pixels. Correct it, or remove its trial.")
    return images


def _check_responses(values: Any, trials: int) -> np.ndarray:
    responses = _numbers(values, "responses")
    responses = responses[:, None] if responses.ndim == 1 else responses
    if responses.ndim != 2 or not responses.size:
        raise UserError(f"The responses have shape {responses.shape}. Give (trials, neurons).")
    if len(responses) != trials:
        remedy = (
            "Transpose them to (trials, neurons)" if responses.shape[1] == trials else "Give one row for each image"
        )
        raise UserError(f"There are {trials:,} images but {len(responses):,} rows of responses. {remedy}.")
    if len(bad := np.argwhere(np.abs(responses, dtype=float) > 1e15)):
        raise UserError(
            f"The response of neuron {bad[0, 1]} in trial {bad[0, 0]} is infinite. Mark it as missing, with NaN."
        )
    return responses.astype(np.float32, copy=False)


def _labels(values: Any, name: str, count: int, of: str) -> np.ndarray:
    labels = np.asarray(values)
    if labels.size != count or labels.squeeze().ndim > 1:
        raise UserError(f"{name} has shape {labels.shape}, but there are {count:,} {of}. Give one for each.")
    text = np.char.decode(labels, "utf-8", "replace") if labels.dtype.kind == "S" else labels.astype(str)
    return np.char.strip(text.ravel())


def _check_cortex(values: Any, neurons: int) -> np.ndarray:
    cortex = _numbers(values, "cortex positions").astype(float)
    if cortex.shape not in ((neurons, 2), (neurons, 3)):
        raise UserError(f"cortex has shape {cortex.shape}, but there are {neurons:,} neurons. Give each one's x and y.")
    if len(bad := np.flatnonzero(~np.isfinite(cortex[:, :2]).all(axis=1))):
        raise UserError(
            f"Neuron {bad[0]} has no finite position in cortex. Give every neuron one, or leave cortex out."
        )
    return cortex[:, :2]
