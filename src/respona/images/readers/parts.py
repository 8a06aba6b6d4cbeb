"""Any number of images, a few at a time, so that a prediction's memory does not grow with them."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from respona.errors import UserError, about
from respona.images.data.scan import Size, Stimuli, check_states
from respona.images.readers import STATES, folders, pictures, read_labels, read_stimuli
from respona.io import arrays
from respona.io.formats import format_of
from respona.io.storage import check_present

PART_VALUES = 2**22
Reader = tuple[int, Callable[[int, int], np.ndarray]]  # the count, and what reads from one image up to another, in turn


@contextmanager
def stimuli_in_parts(
    path: Path, size: Size | None, labels: tuple[str, ...] = ()
) -> Iterator[tuple[int, Iterator[Stimuli], dict[str, np.ndarray]]]:
    """The number of trials, the trials, and such states and `labels` as it has. Errors within name the file."""
    check_present([path])
    lone = format_of(path) in ("npy", "hdf5")
    with ExitStack() as stack:
        with about(path):
            files = None if lone else stack.enter_context(arrays.files_in(path))
            reader = _file_reader(path, stack) if files is None else _folder_reader(files, size, stack)
        stored = read_labels(path, (*STATES, *labels), files)
        if reader is None:  # the images are missing, or stored so that only the whole can be read
            whole = read_stimuli(path, size)
            reader = len(whole.images), lambda start, stop: whole.images[start:stop]
        with about(path):
            yield reader[0], _parts(*reader, check_states(reader[0], *map(stored.get, STATES))), stored


def _parts(count: int, read: Callable[[int, int], np.ndarray], states: tuple[Any, Any]) -> Iterator[Stimuli]:
    start, stop = 0, 1
    while start < count:
        with arrays.explained():
            images = read(start, stop)
        behavior, pupil = (None if state is None else state[start:stop] for state in states)
        yield Stimuli.of(images, behavior, pupil, first=start)
        start, stop = stop, min(count, stop + max(1, PART_VALUES // images[0].size))


def _file_reader(path: Path, stack: ExitStack) -> Reader | None:
    if format_of(path) == "npy":
        return _array_reader(stack.enter_context(path.open("rb")))
    import h5py

    with arrays.foreign("HDF5"):
        images = stack.enter_context(h5py.File(path)).get("images")
        shaped = getattr(images, "shape", None) and len(images)
    return (len(images), lambda start, stop: images[start:stop]) if shaped else None


def _folder_reader(files: arrays.Files, size: Size | None, stack: ExitStack) -> Reader | None:
    if numbered := folders.trial_files(files)[1].get("images"):
        trials = folders.in_order(numbered, "images")
        return len(trials), lambda start, stop: folders.read_trials(files, trials[start:stop])
    if stored := [name for name in files if name.lower() == "images.npy"]:
        return _array_reader(stack.enter_context(files[stored[0]]()))
    if names := pictures.picture_names(files):
        return len(names), lambda start, stop: pictures.read_pictures(files, names[start:stop], size)
    return None


def _array_reader(file: IO[bytes]) -> Reader | None:
    with arrays.explained():
        if np.lib.format.read_magic(file) != (1, 0):
            return None
        shape, by_column, dtype = np.lib.format.read_array_header_1_0(file)
    if by_column or dtype.kind not in "buif" or len(shape) not in (3, 4) or min(shape) < 1:
        return None
    arrays.check_bytes(each := math.prod(shape[1:]) * dtype.itemsize)

    def read(start: int, stop: int) -> np.ndarray:
        if len(contents := file.read((stop - start) * each)) < (stop - start) * each:
            raise UserError("The file is cut short. Copy it again.")
        return np.frombuffer(contents, dtype).reshape(-1, *shape[1:])

    return shape[0], read
