"""A movie's frames, which are read as they are needed."""

import math
import tempfile
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy as np

from respona.errors import UserError
from respona.images.data.scan import numbers

MAX_CHANNELS, MAX_FRAMES = 4, 20_000_000
PIXELS_AT_ONCE, MOST_AT_ONCE = 2**21, 4096  # the latter are frames


def frames_at_once(pixels: int) -> int:
    return int(np.clip(PIXELS_AT_ONCE // pixels, 1, MOST_AT_ONCE))


def evenly(frames: np.ndarray, most: int) -> np.ndarray:
    """One drawn from each of so many equal parts, since a fixed step might beat with the stimulus."""
    if len(frames) <= most:
        return frames
    edges = np.linspace(0, len(frames), most + 1).astype(int)
    return frames[np.random.default_rng(0).integers(edges[:-1], edges[1:])]


def standard_axes(stored: np.ndarray) -> np.ndarray:
    """As (frames, channels, height, width), without a copy. A movie of one axis of space is a single row."""
    if stored.ndim < 4:
        return stored.reshape(len(stored), *[1] * (4 - stored.ndim), *stored.shape[1:])
    channels_last = stored.shape[3] <= MAX_CHANNELS < stored.shape[1]
    return stored.transpose(0, 3, 1, 2) if channels_last else stored


class Frames(ABC):
    def __init__(self, stored_shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.check(stored_shape, dtype)
        shape = standard_axes(np.empty((0, *stored_shape[1:]))).shape
        self.stored_shape, self.dtype = stored_shape, dtype
        self.frame_shape: tuple[int, int, int] = shape[1], shape[2], shape[3]

    @staticmethod
    def check(stored_shape: tuple[int, ...], dtype: np.dtype) -> None:
        if dtype.kind not in "buif":
            raise UserError(f"The stimulus is of type {dtype}. Give an array of numbers.")
        suits = 1 <= len(stored_shape) <= 4 and math.prod(stored_shape) > 0
        if not suits or standard_axes(np.empty((0, *stored_shape[1:]))).shape[1] > MAX_CHANNELS:
            raise UserError(
                f"The stimulus has shape {stored_shape}. Give (frames,), (frames, width), (frames, height, width), or "
                f"(frames, channels, height, width) with at most {MAX_CHANNELS} channels. Do not stack lags."
            )
        if stored_shape[0] > MAX_FRAMES:
            raise UserError(f"It has {stored_shape[0]:,} frames, and the limit is {MAX_FRAMES:,}. Give a part of it.")

    def __len__(self) -> int:
        return self.stored_shape[0]

    def __getitem__(self, indices: np.ndarray) -> np.ndarray:
        """(indices, channels, height, width). Neighbouring frames are read together."""
        frames = standard_axes(self._stored(indices))
        if frames.dtype.kind == "f" and len(frames) and not max(-float(frames.min()), float(frames.max())) < 1e15:
            first = indices[~(np.abs(frames, dtype=float) < 1e15).all(axis=(1, 2, 3))][0]
            raise UserError(
                f"Frame {first}, from 0, has NaN or infinite pixels. Remove such frames, and mark each gap by "
                "frame_times or clips."
            )
        return frames

    @abstractmethod
    def _stored(self, indices: np.ndarray) -> np.ndarray: ...

    def in_parts(self) -> Iterator[np.ndarray]:
        size = frames_at_once(math.prod(self.frame_shape))
        return (self[np.arange(start, min(start + size, len(self)))] for start in range(0, len(self), size))


class ArrayFrames(Frames):
    def __init__(self, values: Any) -> None:
        self.array = numbers(values, "frames")
        super().__init__(self.array.shape, self.array.dtype)

    def _stored(self, indices: np.ndarray) -> np.ndarray:
        return self.array[indices]


class FileFrames(Frames):
    """A C-ordered array that starts `offset` bytes into a file, which this closes.

    A memory map would come to count as the process's own memory.
    """

    def __init__(self, file: IO[bytes], offset: int, stored_shape: tuple[int, ...], dtype: np.dtype) -> None:
        weakref.finalize(self, file.close)
        super().__init__(stored_shape, dtype)
        self.file, self.offset, self.lock = file, offset, threading.Lock()

    def _stored(self, indices: np.ndarray) -> np.ndarray:
        frames = np.empty((len(indices), *self.stored_shape[1:]), self.dtype)
        starts = np.flatnonzero(np.diff(indices, prepend=-2) != 1).tolist()
        with self.lock:
            for start, stop in zip(starts, [*starts[1:], len(indices)], strict=False):
                space = frames[start:stop]
                self.file.seek(self.offset + int(indices[start]) * frames[:1].nbytes)
                if self.file.readinto(space.view(np.uint8).data) != space.nbytes:  # type: ignore[attr-defined]
                    raise UserError("The file of the stimulus is cut short. Copy it again.")
        return frames


class ChosenFrames(Frames):
    """Frames of others in any order, and perhaps only some of their channels."""

    def __init__(self, others: Frames, order: np.ndarray, channels: int | None = None) -> None:
        self.others, self.order, self.channels = others, order, channels or others.frame_shape[0]
        super().__init__((len(order), self.channels, *others.frame_shape[1:]), others.dtype)

    def _stored(self, indices: np.ndarray) -> np.ndarray:
        return self.others[self.order[indices]][:, : self.channels]


def spooled(parts: Iterable[np.ndarray]) -> FileFrames:
    """For formats that cannot be read at random: a nameless temporary file, which goes with the process."""
    file, count, like = tempfile.TemporaryFile(), 0, np.empty(())  # noqa: SIM115
    try:
        for part in parts:
            like = like if like.ndim else part
            if part.shape[1:] != like.shape[1:]:
                raise UserError(f"There are frames of shape {like.shape[1:]} and {part.shape[1:]}. Give one size.")
            file.write(np.ascontiguousarray(part, like.dtype).view(np.uint8).data)
            count += len(part)
    except BaseException:
        file.close()
        raise
    return FileFrames(file, 0, (count, *like.shape[1:]), like.dtype)
