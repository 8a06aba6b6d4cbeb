"""Which trials train, validate and test. No image is ever in two of these."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from respona.errors import UserError, listed
from respona.images.scan import Scan
from respona.status import record_dropped

HELD_OUT_SHARE = 0.1  # of the images, for each of validation and test where the scan does not say
FEWEST_IMAGES = {"train": 16, "validation": 3}
_SPELLINGS = {"train": ("train", "training"), "validation": ("validation", "valid", "val"), "test": ("test", "testing")}


@dataclass(frozen=True)
class Split:
    """Indices of trials."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray
    dropped: list[dict[str, Any]]


def split_trials(scan: Scan, seed: int) -> Split:
    """Responses play no part, so the test responses cannot steer the fit."""
    rng, image = np.random.default_rng(seed), scan.image_of_trial
    if scan.tiers is None:
        test = _test_images(image, rng)
        train, validation = ~test, np.zeros_like(test)
    else:
        train, validation, test = (np.isin(scan.tiers, names) for names in _SPELLINGS.values())
        if not train.any():
            raise UserError(
                f"No trial has the tier 'train'; the tiers are {listed(np.unique(scan.tiers))}. "
                "Name them train, validation and test, or leave tiers out."
            )
    other = ~(train | validation | test)
    if not validation.any():
        validation = np.isin(image, _draw(np.unique(image[train]), rng)) & train
        train = train & ~validation

    shared = np.zeros_like(train)
    for identity in (scan.fingerprints, image):
        shared |= train & np.isin(identity, identity[validation | test])
        shared |= validation & np.isin(identity, identity[test])
    train, validation = train & ~shared, validation & ~shared
    for tier, trials in (("train", train), ("validation", validation)):
        if (count := len(np.unique(scan.fingerprints[trials]))) < FEWEST_IMAGES[tier]:
            remedy = (
                "Leave tiers out, to split by image" if shared.any() and scan.tiers is not None else "Give more images"
            )
            raise UserError(
                f"The {tier} tier has {count} different images of its own, and needs {FEWEST_IMAGES[tier]}. {remedy}."
            )
    reasons = {"tier is not train, validation or test": other, "image is also held out": shared}
    dropped = record_dropped("trials", {reason: np.flatnonzero(trials) for reason, trials in reasons.items()})
    return Split(np.flatnonzero(train), np.flatnonzero(validation), np.flatnonzero(test), dropped)


def trials_to_score(scan: Scan, seen_fingerprints: np.ndarray) -> np.ndarray:
    """The test tier, or all trials where there are no tiers, less any image that the fit saw."""
    unseen = ~np.isin(scan.fingerprints, seen_fingerprints)
    return np.flatnonzero(unseen if scan.tiers is None else unseen & np.isin(scan.tiers, _SPELLINGS["test"]))


def _draw(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.permutation(images)[: max(FEWEST_IMAGES["validation"], round(HELD_OUT_SHARE * len(images)))]


def _test_images(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The images that were repeated more than most, where a minority were; otherwise a random share."""
    repeats = np.bincount(image)
    favoured = np.flatnonzero(repeats > np.median(repeats))
    by_design = 10 <= len(favoured) <= 0.3 * len(repeats)
    return np.isin(image, favoured if by_design else _draw(np.arange(len(repeats)), rng))


def is_withheld(responses: np.ndarray) -> bool:
    """Competitions store withheld responses as zeros."""
    return not np.nan_to_num(responses).any()
