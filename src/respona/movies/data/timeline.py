"""When each frame was shown, counted in frame periods, and where the movie breaks off."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np

from respona.errors import UserError
from respona.images.data.scan import labels, numbers

BLANK = -1  # stands for a frame before a clip's first, which counts as the movie's mean
LONGEST_HOLD = 4  # periods for which a frame stays on the screen when the next is late; more is a gap
GAP = 10**6  # the ticks between two clips, far beyond any lag
SLOWEST, FASTEST = 0.5, 2000  # Hz
UNEVEN_SHARE = 0.2  # of the intervals, which may lie between whole numbers of periods
RATE_TOLERANCE = 0.03


@dataclass(frozen=True)
class Timeline:
    rate: float  # Hz
    times: np.ndarray  # (frames,) seconds at which each appeared
    ticks: np.ndarray  # (frames,) the same in whole periods, with `GAP` added at each gap
    on_one_clock: bool  # not if the times come from a rate alone, and there are several clips

    @classmethod
    def of(cls, frames: int, frame_rate: Any = None, frame_times: Any = None, clips: Any = None) -> Self:
        """`clips` name each frame's clip. A gap in the times starts a new one too."""
        new_clip = np.zeros(frames - 1, bool)
        if clips is not None:
            names = labels(clips, "clips", frames, "frames")
            new_clip = names[1:] != names[:-1]
        stated = None if frame_rate is None else _checked_rate(frame_rate)
        if frame_times is not None:
            times, rate, periods = _from_times(frame_times, frames, new_clip, stated)
        elif stated is not None:
            times, rate, periods = np.arange(frames) / stated, stated, np.ones(frames - 1, int)
        else:
            raise UserError("The frames have no times. Give --frame-rate or --frame-times, or arrays of those names.")
        steps = np.where(new_clip | (periods > LONGEST_HOLD), GAP, periods)
        return cls(rate, times, np.r_[0, np.cumsum(steps)], frame_times is not None or not new_clip.any())

    @property
    def periods(self) -> np.ndarray:
        """(frames,) for how long each stayed on the screen. A clip's last counts as one."""
        steps = np.diff(self.ticks, append=self.ticks[-1] + 1)
        return np.where(steps > LONGEST_HOLD, 1, steps)

    @property
    def clip_of_frame(self) -> np.ndarray:
        return np.r_[0, np.cumsum(np.diff(self.ticks) > LONGEST_HOLD)]

    @property
    def ends(self) -> np.ndarray:
        """(frames,) the time at which each one's first period ends."""
        return np.where(np.diff(self.ticks, append=-1) == 1, np.roll(self.times, -1), self.times + 1 / self.rate)

    def count(self, seconds: float) -> int:
        return max(1, round(seconds * self.rate))

    def has_rate(self, rate: float) -> bool:
        return abs(self.rate / rate - 1) <= RATE_TOLERANCE

    def context(self, rows: np.ndarray, memory: int) -> tuple[np.ndarray, np.ndarray]:
        """What was on the screen in the `memory` periods up to each of these ascending frames.

        Returns a sequence of frames, some `BLANK`, in which each row follows its own past; and the rows' places in it.
        """
        ticks = self.ticks[rows]
        counts = np.diff(ticks, prepend=ticks[:1] - memory).clip(max=memory)
        places = np.cumsum(counts) - 1
        wanted = np.repeat(ticks - places, counts) + np.arange(counts.sum())
        frames = np.searchsorted(self.ticks, wanted, "right") - 1
        following = self.ticks[(frames + 1).clip(max=len(self.ticks) - 1)]
        in_gap = (wanted > self.ticks[frames]) & (following - self.ticks[frames] > LONGEST_HOLD)
        return np.where(in_gap, BLANK, frames), places

    def parts(self, rows: np.ndarray, memory: int, size: int) -> list[slice]:
        """Of ascending rows, so that each part's `context` is at most about `size + memory` long."""
        lengths = np.cumsum(np.diff(self.ticks[rows], prepend=self.ticks[rows[:1]]).clip(max=memory))
        starts = np.flatnonzero(np.diff(lengths // size, prepend=-1)).tolist()
        return [slice(*ends) for ends in pairwise([*starts, len(rows)])]

    def near(self, marked: np.ndarray, periods: int) -> np.ndarray:
        """(frames,) whether each lies within so many periods of a marked frame of its own clip."""
        ticks = self.ticks[marked]
        return np.searchsorted(ticks, self.ticks + periods, "right") > np.searchsorted(ticks, self.ticks - periods)


def _checked_rate(frame_rate: Any) -> float:
    rate = numbers(frame_rate, "values of frame_rate")
    if rate.size != 1 or not SLOWEST <= rate.item() <= FASTEST:
        raise UserError(f"frame_rate is {rate!s:.40}. Give one number of frames a second, from {SLOWEST} to {FASTEST}.")
    return float(rate.item())


def _from_times(
    frame_times: Any, frames: int, new_clip: np.ndarray, stated: float | None
) -> tuple[np.ndarray, float, np.ndarray]:
    """The times, the rate, and the whole periods from each frame to the next."""
    times = numbers(frame_times, "frame_times").astype(float).ravel()
    if len(times) not in (frames, frames + 1):  # a last pulse often marks the end
        raise UserError(f"There are {frames:,} frames and {len(times):,} frame times. Give one time for each frame.")
    intervals = np.diff(times := times[:frames])
    if len(bad := np.flatnonzero(~np.isfinite(times) | np.r_[False, (intervals <= 0) & ~new_clip])):
        raise UserError(f"The time of frame {bad[0]}, from 0, is missing or not after the one before. Correct it.")
    if not len(within := intervals[~new_clip]):
        return times, _checked_rate(stated), np.ones(frames - 1, int)
    usual = np.quantile(within, 0.5, method="lower")
    rate = 1 / float(within[abs(within / usual - 1) < 0.45].mean())
    if not SLOWEST <= rate <= FASTEST:
        raise UserError(f"The frame times are {1 / rate:.4g} apart. Are they milliseconds or samples? Give seconds.")
    if stated is not None and abs(rate / stated - 1) > RATE_TOLERANCE:
        raise UserError(
            f"The frame times come at {rate:.4g} Hz, and frame_rate is {stated:g}. Give only the right one."
        )
    short = within[within * rate < LONGEST_HOLD] * rate
    if np.mean(abs(short - short.round().clip(min=1)) > 0.35) > UNEVEN_SHARE:
        raise UserError("The frames come at no steady rate, so a lag would have no one length. Resample the movie.")
    return times, rate, (intervals * rate).round().clip(1, GAP).astype(int)
