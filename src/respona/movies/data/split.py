"""Which frames train, validate and test. Neighbours share their past and their noise, so whole blocks are held out."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from respona.errors import UserError, listed
from respona.images.data.split import SPELLINGS
from respona.movies.data.frames import frames_at_once
from respona.movies.data.movie import Movie
from respona.movies.data.repeats import Moments
from respona.status import record_dropped

TEST_SHARE, VALIDATION_SHARE = 0.15, 0.1
MOST_BLOCKS, GAPS_IN_PART = 4, 50  # each held-out tier has a block in each part of the movie
SHORTEST_GAP = 2.5  # seconds, which is more than the lags that a fit may choose
LONGEST_GAP = 0.01  # of the frames, unless the lags need more
FORGOTTEN = 0.1  # the correlation between frames below which they count as unrelated
FEWEST = {"train": 500, "validation": 50}  # frames
FEWEST_SHOWINGS, FEWEST_REPEATED, MOST_REPEATED = 3, 50, 0.6  # the last is a share of the frames


@dataclass(frozen=True)
class Split:
    """Ascending indices of frames."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray
    gap: int  # periods between training frames and held-out ones
    dropped: list[dict[str, Any]]


def split_frames(movie: Movie, moments: Moments, lags: int | None, familiar: np.ndarray) -> Split:
    """`familiar` frames are those that a transferred core was trained on. No seed plays a part."""
    answered, gap = answered_frames(movie.responses), gap_for(movie, lags)
    if movie.tiers is None:
        test = _repeated_by_design(moments, answered & ~familiar)
        test = test if test.any() else _blocks(moments, answered & ~familiar, TEST_SHARE, 0.75, gap)
        train, validation = ~test, np.zeros_like(test)
    else:
        train, validation, test = (movie.in_tier(names) for names in SPELLINGS.values())
        if not train.any():
            raise UserError(
                f"No frame has the tier 'train'; the tiers are {listed(movie.tier_names)}. Name them train, "
                "validation and test, or leave tiers out."
            )
    other = ~(train | validation | test)
    if not validation.any():
        validation = _blocks(moments, train & answered, VALIDATION_SHARE, 0.3, gap)
        train = train & ~validation

    def shown_in(held_out: np.ndarray) -> np.ndarray:
        return np.isin(moments.first_showing, moments.first_showing[held_out])

    tested, held_out = shown_in(test), shown_in(test | validation)
    shared = (train & held_out) | (validation & tested)
    beside = (train & movie.timeline.near(held_out, gap)) | (validation & movie.timeline.near(tested, gap))
    withheld = test & are_withheld(movie.responses, test)
    reasons = {
        "tier is not train, validation or test": other,
        "no response was recorded": ~answered & ~other,
        "the same moment of the movie is also held out": shared & answered,
        "in the gap beside held-out frames": beside & ~shared & answered,
        "test responses are withheld": withheld & answered,
        "the core was trained on this moment": test & familiar & ~withheld & answered,
    }
    kept = ~np.logical_or.reduce(list(reasons.values()))
    train, validation, test = (np.flatnonzero(tier & kept) for tier in (train, validation, test))
    remedy = (
        "Give a longer movie, whose repeats count once"
        if movie.tiers is None
        else "Give tiers in long blocks, or leave them out"
    )
    check_enough(train, validation, remedy)
    return Split(train, validation, test, gap, dropped_frames(reasons))


def dropped_frames(marked_by_reason: dict[str, np.ndarray]) -> list[dict[str, Any]]:
    """Entries for `dropped`, whose `which` are stretches: a first frame, and the one after the last."""
    stretches = {
        why: np.flatnonzero(np.diff(np.r_[0, marked, 0])).reshape(-1, 2) for why, marked in marked_by_reason.items()
    }
    entries = record_dropped("frames", stretches)
    return [entry | {"count": int(marked_by_reason[entry["reason"]].sum())} for entry in entries]


def check_enough(train: np.ndarray, validation: np.ndarray, remedy: str) -> None:
    for tier, frames in (("train", train), ("validation", validation)):
        if len(frames) < FEWEST[tier]:
            raise UserError(
                f"The {tier} tier keeps {len(frames):,} frames apart from the held-out ones, and needs "
                f"{FEWEST[tier]}. {remedy}."
            )


def answered_frames(responses: np.ndarray) -> np.ndarray:
    return ~np.isnan(np.fmax.reduce(responses, axis=1))


def are_withheld(responses: np.ndarray, marked: np.ndarray) -> bool:
    """Competitions store withheld responses as zeros."""
    return not any(
        np.nan_to_num(reduce(responses, axis=1))[marked].any() for reduce in (np.fmax.reduce, np.fmin.reduce)
    )


def gap_for(movie: Movie, lags: int | None) -> int:
    """A slow movie tells the time, and with it a drifting neuron's rate. So the gap outlasts its correlations too."""
    count, least = len(movie.frames), max(movie.timeline.count(SHORTEST_GAP), 2 * (lags or 0))
    samples = min(count, max(64, frames_at_once(math.prod(movie.frames.frame_shape))))
    gap, longest = least, max(least, int(LONGEST_GAP * count))
    while gap < longest:
        firsts = np.linspace(0, count - 1 - gap, samples).astype(int)
        before, after = (movie.frames[firsts + lag][..., ::2, ::2].astype(np.float32) for lag in (0, gap))
        before, after = before - before.mean(0), after - after.mean(0)
        if np.vdot(before, after) <= FORGOTTEN * np.linalg.norm(before) * np.linalg.norm(after):
            break
        gap = min(longest, math.ceil(1.4 * gap))
    return gap


def _repeated_by_design(moments: Moments, usable: np.ndarray) -> np.ndarray:
    """The moments that were shown more often than most, where those leave enough others to train on."""
    firsts = moments.first_showing == np.arange(len(usable))
    usual = np.median(moments.showings[firsts])
    favoured = usable & (moments.showings >= max(FEWEST_SHOWINGS, 2 * usual))
    by_design = (favoured & firsts).sum() >= FEWEST_REPEATED and favoured.sum() <= MOST_REPEATED * usable.sum()
    return favoured & by_design


def _blocks(moments: Moments, usable: np.ndarray, share: float, phase: float, gap: int) -> np.ndarray:
    """A block from each of some equal parts of the moments, `phase` of the way through it, with all its repeats."""
    distinct = np.unique(moments.first_showing[usable])
    parts = np.clip(len(distinct) // (GAPS_IN_PART * gap), 1, MOST_BLOCKS)
    within_part = np.arange(len(distinct)) * parts / max(len(distinct), 1) % 1
    return usable & np.isin(moments.first_showing, distinct[abs(within_part - phase) < share / 2])
