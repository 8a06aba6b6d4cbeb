"""Movies in NumPy's files: an .npy of frames, and an .npz or a folder of named arrays."""

import math
import struct
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from respona.errors import UserError, listed
from respona.io import arrays
from respona.movies.data.frames import ArrayFrames, FileFrames, Frames, frames_at_once, spooled

_LOCAL_HEADER = struct.Struct("<26xHH")  # of a zip's member: the lengths of its name and extra field come last


def read_npy(path: Path) -> Frames:
    return _frames(lambda: path.open("rb"), path, 0)


def read_named(path: Path, files: arrays.Files, wanted: tuple[str, ...]) -> tuple[dict[str, Any], list[str]]:
    """The `stimulus` and those that are wanted, and the names of the others."""
    names = {name[:-4].lower(): name for name in files if name.endswith(".npy") and "/" not in name}
    if "stimulus" not in names:
        hint = " For separate pictures, use respona images." * ("images" in names)
        raise UserError(f"There is no array 'stimulus', only {listed(names) or 'other files'}. Save one.{hint}")
    found: dict[str, Any] = {}
    for key in names.keys() & wanted:
        with arrays.explained(), files[names[key]]() as file:
            found[key] = np.lib.format.read_array(file)
    name = names["stimulus"]
    found["stimulus"] = read_npy(path / name) if path.is_dir() else _frames(files[name], path, _start(path, name))
    return found, sorted(names.keys() - found.keys())


def _start(path: Path, name: str) -> int | None:
    """Of a member's bytes in its zip, or None if they are compressed."""
    with zipfile.ZipFile(path) as zipped, path.open("rb") as file:
        if (member := zipped.getinfo(name)).compress_type != zipfile.ZIP_STORED:
            return None
        file.seek(member.header_offset)
        return member.header_offset + _LOCAL_HEADER.size + sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size)))


def _frames(open_array: Callable[[], IO[bytes]], path: Path, start: int | None) -> Frames:
    """Of an .npy whose bytes lie at `start` in the file `path`, unless they are compressed."""
    with arrays.explained(), open_array() as file:
        modern = np.lib.format.read_magic(file) > (1, 0)
        header = np.lib.format.read_array_header_2_0 if modern else np.lib.format.read_array_header_1_0
        shape, by_columns, dtype = header(file)
        Frames.check(shape, dtype)
        size = math.prod(shape) * dtype.itemsize
        if start is not None and start + file.tell() + size > path.stat().st_size:
            raise UserError("The file is cut short. Copy it again.")
        if by_columns:  # as MATLAB has them. No frame's pixels lie together, so it is read whole.
            arrays.check_bytes(size)
            return ArrayFrames(np.ascontiguousarray(np.frombuffer(file.read(size), dtype).reshape(shape, order="F")))
        if start is None:
            return spooled(_parts(file, shape, dtype))
        return FileFrames(path.open("rb"), start + file.tell(), shape, dtype)


def _parts(file: IO[bytes], shape: tuple[int, ...], dtype: np.dtype) -> Iterator[np.ndarray]:
    step = frames_at_once(pixels := math.prod(shape[1:]))
    for count in (min(step, shape[0] - start) for start in range(0, shape[0], step)):
        yield np.frombuffer(file.read(count * pixels * dtype.itemsize), dtype).reshape(count, *shape[1:])
