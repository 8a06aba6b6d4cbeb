"""Files of arrays: NumPy's and HDF5, and the folders and zips that hold them. Nothing is unpickled."""

import gzip
import tokenize
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from respona.errors import UserError, about

MAX_BYTES = 32 * 2**30  # of one recording or scan, which is held in memory
MAX_FILES = 2_000_000
SUSPECT_BYTES, SUSPECT_RATIO = 2**30, 300  # no recording this large packs this well
Files = dict[str, Callable[[], IO[bytes]]]  # by their names within a folder or zip
_DAMAGE = (ValueError, EOFError, TypeError, SyntaxError, NotImplementedError, zipfile.BadZipFile, zlib.error)


def check_bytes(size: int, packed: int | None = None) -> None:
    if size > MAX_BYTES:
        raise UserError(f"It takes {size / 2**30:,.0f} GiB, and the limit is {MAX_BYTES >> 30}. Give less at once.")
    if packed is not None and size > max(SUSPECT_BYTES, SUSPECT_RATIO * packed):
        raise UserError(f"It expands more than {SUSPECT_RATIO} times, as no recording does. Check it, and unpack it.")


def check_zip(path: Path) -> None:
    with explained("a zip"), zipfile.ZipFile(path) as zipped:
        check_bytes(sum(member.file_size for member in zipped.infolist()), path.stat().st_size)
        if any(member.flag_bits & 1 for member in zipped.infolist()):
            raise UserError("The zip needs a password. Unpack it first.")


def check_gzip(path: Path) -> None:
    """It does not state its size, so it is unpacked to nowhere first."""
    packed = path.stat().st_size
    with gzip.open(path) as file:
        check_bytes(file.seek(min(MAX_BYTES, max(SUSPECT_BYTES, SUSPECT_RATIO * packed)) + 1), packed)


@contextmanager
def explained(kind: str = "NumPy arrays") -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except (*_DAMAGE, MemoryError, OverflowError, tokenize.TokenError) as error:
        cause = "it is of another kind, or holds Python objects" if "pickle" in str(error) else error
        raise UserError(f"Cannot be read as {kind} ({cause}). Save it again, with only numbers and text.") from None


@contextmanager
def foreign(kind: str) -> Iterator[None]:
    """For another library's parser, which may fail on a damaged file in any way, and warn of what is not ours."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"Cannot be read as {kind} ({str(error)[:200]}). Check the file, or save it again.") from None


def load_array(path: Path) -> np.ndarray:
    """Mapped, so that a header that claims too much costs nothing."""
    with about(path), explained():
        array = np.lib.format.open_memmap(path, "r")
        check_bytes(array.nbytes)
        return np.asarray(array)


@contextmanager
def files_in(path: Path) -> Iterator[Files]:
    """Of a folder or a zip, less hidden files."""
    if path.is_dir():
        found = (file for file in path.rglob("*") if not file.is_dir())
        yield _visible((file.relative_to(path).as_posix(), partial(file.open, "rb")) for file in found)
        return
    check_zip(path)
    with zipfile.ZipFile(path) as zipped:
        yield _visible((name, partial(zipped.open, name)) for name in zipped.namelist() if not name.endswith("/"))


def folder_with(path: Path, name: str, absent: str, several: str) -> Path:
    """The folder itself if it has this file, or else the only one below that does. The rest are the errors."""
    found = [path] if (path / name).is_file() else sorted(file.parent for file in path.rglob(name))
    if len(found) != 1:
        raise UserError(f"{several}: {', '.join(map(str, found[:8]))}." if found else f"There is no {name}. {absent}.")
    return found[0]


def _visible(found: Iterator[tuple[str, Any]]) -> Files:
    files: Files = {}
    for count, (name, opener) in enumerate(found):
        if count > MAX_FILES:
            raise UserError(f"It holds over {MAX_FILES:,} files. Name the recording's own folder.")
        if "/." not in f"/{name}".replace("/./", "/") and not name.startswith("__MACOSX"):
            files[name] = opener
    return files


def unwrapped(data: Any) -> Any:
    """pynwb wraps some HDF5 datasets."""
    return getattr(data, "dataset", data)


def read_dataset(dataset: Any) -> np.ndarray:
    """All of an HDF5 dataset, with its text as text."""
    dataset = unwrapped(dataset)
    check_bytes(dataset.size * dataset.dtype.itemsize)
    values = np.asarray(dataset[()])
    return as_text(values) if values.dtype.kind in "OS" else values


def as_text(values: np.ndarray) -> np.ndarray:
    texts = [value.decode("utf-8", "replace") if isinstance(value, bytes) else str(value) for value in values.flat]
    return np.array(texts, str).reshape(values.shape)
