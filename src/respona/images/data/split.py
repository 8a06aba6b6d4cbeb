"""Which trials train, validate and test. No image is ever in two of these."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from respona.errors import UserError, listed
from respona.images.data.scan import Scan
from respona.images.data.screening import artefact_trials
from respona.status import record_dropped

HELD_OUT_SHARE = 0.1  # of the images, for each of validation and test where the scan does not say
FEWEST_IMAGES = {"train": 16, "validation": 3}
SILENCE_BY_CHANCE = 1e-9  # a trial without any response is withheld, if that would be rarer than this
SPELLINGS = {"train": ("train", "training"), "validation": ("validation", "valid", "val"), "test": ("test", "testing")}
NO_IMAGES = np.empty(0, np.int64)
TIERS = ("train", "validation", "test", "left out")
LEFT_OUT = TIERS.index("left out")


@dataclass(frozen=True)
class Split:
    """Indices of trials."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray
    dropped: list[dict[str, Any]]

    @property
    def parts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.train, self.validation, self.test

    def tiers(self, trials: int) -> np.ndarray:
        """Each trial's index in `TIERS`."""
        tiers = np.full(trials, LEFT_OUT, np.int8)
        for tier, part in enumerate(self.parts):
            tiers[part] = tier
        return tiers


def split_trials(scan: Scan, seed: int, seen_by_core: np.ndarray = NO_IMAGES) -> Split:
    """The test responses play no part in what trains and validates, so they cannot steer the fit."""
    image, familiar = scan.image_of_trial, scan.among(seen_by_core)
    order = _drawing_order(scan, seed, familiar)
    if scan.tiers is None:
        test = _test_images(image, order)
        train, validation = ~test, np.zeros_like(test)
    else:
        train, validation, test = (np.isin(scan.tiers, names) for names in SPELLINGS.values())
        if not train.any():
            raise UserError(
                f"No trial has the tier 'train'; the tiers are {listed(np.unique(scan.tiers))}. "
                "Name them train, validation and test, or leave tiers out."
            )
    other = ~(train | validation | test)
    if not validation.any():
        validation = np.isin(image, _first_share(order[np.isin(order, image[train])])) & train
        train = train & ~validation

    shared = np.zeros_like(train)
    for identity in (scan.fingerprints, image):
        shared |= train & np.isin(identity, identity[validation | test])
        shared |= validation & np.isin(identity, identity[test])
    train, validation = train & ~shared, validation & ~shared
    remedy = "Leave tiers out, to split by image" if shared.any() and scan.tiers is not None else "Give more images"
    check_enough(scan.fingerprints, train, validation, remedy)
    withheld = np.zeros_like(test)
    withheld[test] = is_withheld(scan.responses[test])
    tested = test & ~withheld & ~familiar
    artefacts = _artefacts(scan, train | validation) | _artefacts(scan, tested)
    reasons = {
        "tier is not train, validation or test": other,
        "image is also held out": shared,
        "test responses are withheld": withheld,
        "the core was trained on this test image": test & familiar & ~withheld,
        "an artefact: many neurons are far outside their range at once": artefacts,
    }
    dropped = record_dropped("trials", {reason: np.flatnonzero(trials) for reason, trials in reasons.items()})
    train, validation, test = (np.flatnonzero(tier & ~artefacts) for tier in (train, validation, tested))
    return Split(train, validation, test, dropped)


def _artefacts(scan: Scan, among: np.ndarray) -> np.ndarray:
    """(trials,) mask of the artefacts within the mask `among`, judged by those trials alone."""
    found = np.zeros_like(among)
    found[among] = artefact_trials(scan.responses[among], scan.image_of_trial[among])
    return found


def check_enough(fingerprints: np.ndarray, train: np.ndarray, validation: np.ndarray, remedy: str) -> None:
    for tier, trials in (("train", train), ("validation", validation)):
        if (count := len(np.unique(fingerprints[trials]))) < FEWEST_IMAGES[tier]:
            raise UserError(
                f"The {tier} tier has {count} different images of its own, and needs {FEWEST_IMAGES[tier]}. {remedy}."
            )


def trials_to_score(scan: Scan, seen_fingerprints: np.ndarray) -> np.ndarray:
    """The test tier, or all trials where there are no tiers, less artefacts, what is withheld and what the fit saw."""
    scored = ~scan.among(seen_fingerprints)
    if scan.tiers is not None:
        scored &= np.isin(scan.tiers, SPELLINGS["test"])
    scored[scored.copy()] = ~is_withheld(scan.responses[scored])
    return np.flatnonzero(scored & ~_artefacts(scan, scored))


def _drawing_order(scan: Scan, seed: int, familiar: np.ndarray) -> np.ndarray:
    """The images by a hash of their pixels and the seed, so that scans which share images hold out the same ones."""
    _, firsts = np.unique(scan.image_of_trial, return_index=True)
    key = np.random.default_rng(seed).integers(2**64, size=2, dtype=np.uint64)
    return np.lexsort(((scan.fingerprints[firsts].view(np.uint64) ^ key[0]) * (key[1] | 1), familiar[firsts]))


def _first_share(images: np.ndarray) -> np.ndarray:
    return images[: max(FEWEST_IMAGES["validation"], round(HELD_OUT_SHARE * len(images)))]


def _test_images(image: np.ndarray, order: np.ndarray) -> np.ndarray:
    """The images that were repeated more than most, where a minority were; otherwise a random share."""
    repeats = np.bincount(image)
    favoured = np.flatnonzero(repeats > np.median(repeats))
    by_design = 10 <= len(favoured) <= 0.3 * len(repeats)
    return np.isin(image, favoured if by_design else _first_share(order))


def is_withheld(responses: np.ndarray) -> np.ndarray:
    """For each trial. Competitions store withheld responses as zeros."""
    zeros = np.nan_to_num(responses) == 0
    silent = zeros.all(axis=1)
    shares = (zeros[~silent].sum(axis=0) + 1) / ((~silent).sum() + 1)
    return silent & (silent.all() or np.log(shares).sum() < np.log(SILENCE_BY_CHANCE))
