"""The run folder: it appears whole or not at all, says which format it has, and holds no pickle."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import safetensors.numpy

from respona.errors import UserError, listed
from respona.io.csv_output import Table, write_table

FORMAT = 4
MANIFEST, REPORT = "run.json", "report.html"
MARK = "unfinished-respona-run"  # shows that a .partial folder is ours to clear
LOCK = "lock"
CHECKPOINT = "checkpoint-{}.safetensors"  # in the .partial folder
MODEL, DATA = "model.safetensors", "data.safetensors"
_DESKTOP_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}


@dataclass(frozen=True)
class Stored:
    """A result in the form that is written. The tables are for people and are never read back."""

    manifest: dict[str, Any]
    model: dict[str, np.ndarray]
    data: dict[str, np.ndarray]
    tables: dict[str, Table] = field(default_factory=dict)


def prefixed(prefix: str, arrays: dict[str, Any]) -> dict[str, Any]:
    return {prefix + name: array for name, array in arrays.items()}


def under(prefix: str, arrays: dict[str, Any]) -> dict[str, Any]:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def write_run(folder: Path, stored: Stored, inputs: dict[str, Any], libraries: Iterable[str]) -> None:
    for name, arrays in ((MODEL, stored.model), (DATA, stored.data)):
        _write_arrays(arrays, folder / name)
    for name, table in stored.tables.items():
        write_table(table, folder / name)
    write_manifest(folder, stored.manifest, inputs, libraries)


def write_manifest(folder: Path, contents: dict[str, Any], inputs: dict[str, Any], libraries: Iterable[str]) -> None:
    """Last of all, since it lists the folder's files."""
    manifest = {
        "format": FORMAT,
        **contents,
        "inputs": inputs,
        "versions": {name: version(name) for name in ("respona", "numpy", "numba", "pandas", *libraries)},
        "sha256": {name: file_hash(folder / name) for name in _files(folder)},
    }
    manifest["checksum"] = _checksum(manifest)
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=2, allow_nan=False) + "\n", encoding="utf-8")


def _checksum(manifest: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(manifest | {"checksum": None}, sort_keys=True).encode()).hexdigest()


def _files(folder: Path) -> list[str]:
    """A link, or an empty folder, counts as a file."""
    paths = (path for path in folder.rglob("*") if path.is_symlink() or path.is_file() or not any(path.iterdir()))
    return sorted(path.relative_to(folder).as_posix() for path in paths)


def _write_arrays(arrays: dict[str, np.ndarray], path: Path) -> None:
    path.touch()
    usual = path.stat().st_mode  # safetensors makes its files private to their owner, unlike the rest of the run
    try:
        safetensors.numpy.save_file({key: np.array(array, order="C", copy=None) for key, array in arrays.items()}, path)
    except safetensors.SafetensorError as error:
        raise OSError(f"{path} could not be written ({error})") from None
    path.chmod(usual)


def read_run(folder: Path) -> Stored:
    manifest = read_manifest(folder)
    if manifest["format"] > FORMAT:
        raise UserError(
            f"{folder} has run format {manifest['format']}, and this Respona reads up to {FORMAT}. Upgrade Respona."
        )
    if (manifest["format"] > 2 or "checksum" in manifest) and manifest.get("checksum") != _checksum(manifest):
        raise UserError(f"{folder / MANIFEST} has been altered. Copy the run again, or repeat the fit.")
    if MODEL not in manifest["sha256"]:
        raise UserError(
            f"{folder} holds {manifest.get('family')}, and no fitted model. Give the --out folder of a fit."
        )
    for name in (MODEL, DATA):
        if not is_unaltered(folder, name, manifest):
            raise UserError(f"{folder / name} is missing, cut short or altered. Copy the run again, or repeat the fit.")
    model, data = (safetensors.numpy.load_file(folder / name) for name in (MODEL, DATA))
    return Stored(manifest, model, data)


def is_unaltered(folder: Path, name: str, manifest: dict[str, Any]) -> bool:
    return (folder / name).is_file() and file_hash(folder / name) == manifest["sha256"].get(name)


def read_manifest(folder: Path) -> dict[str, Any]:
    if not folder.exists():
        raise UserError(f"{folder} does not exist. Give the --out folder of a fit.")
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if (
            isinstance(manifest["format"], int)
            and "respona" in manifest["versions"]
            and isinstance(manifest["sha256"], dict)
        ):
            return manifest
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        pass
    raise UserError(f"{folder} is not a Respona run: it has no whole {MANIFEST} of ours. Name another folder.")


def file_hash(*paths: Path) -> str:
    """Of the files' bytes, one after another."""
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()


def check_destination(out: Path, overwrite: bool) -> None:
    """Only an empty folder, or a run that holds no work of the user's, is ever replaced."""
    if not out.exists():
        return
    if not overwrite:
        raise UserError(f"{out} already exists. Choose another --out, or replace an earlier run with --overwrite.")
    if out.is_file() or any(out.iterdir()):
        hashes = read_manifest(out)["sha256"]
        theirs = [
            name
            for name in _files(out)
            if Path(name).name not in _DESKTOP_LITTER
            and name not in (MANIFEST, REPORT)
            and not (name in hashes and (name in (MODEL, DATA) or file_hash(out / name) == hashes[name]))
        ]
        if theirs:
            raise UserError(
                f"{out} holds the added or edited {listed(theirs)}, which --overwrite would delete. "
                "Move that, or choose another --out."
            )
    if out.resolve() == Path.cwd().resolve():
        raise UserError("--out is the working folder, which cannot be replaced. Name a folder inside it, or leave it.")


def check_present(inputs: Iterable[Path]) -> None:
    if absent := [path for path in inputs if not path.exists()]:
        raise UserError(f"{absent[0]} does not exist. Check the path.")


def distinct_names(paths: Sequence[Path], what: str) -> list[str]:
    """Each file's own name, after those of its folders where that is needed to tell them apart."""
    whole = [Path(os.path.normpath(path.absolute())) for path in paths]
    parts = [(path if path.is_dir() else path.with_suffix("")).parts for path in whole]
    for depth in range(1, max(map(len, parts), default=1) + 1):
        if len(set(names := ["/".join(folders[-depth:]) for folders in parts])) == len(names):
            return names
    raise UserError(f"Two of the {what} {listed(paths)} have one name. Give each once, or rename one.")


def check_new_folder(out: Path) -> None:
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise UserError(f"{out} already exists. Choose another --out, or remove it.")


def check_output_file(out: Path, suffix: str, overwrite: bool, inputs: Iterable[Path]) -> None:
    if out.suffix != suffix or out.is_dir():
        raise UserError(f"The result is saved as one {suffix} file, which {out} cannot be. Choose another --out.")
    if out.exists() and any(out.resolve().is_relative_to(path.resolve()) for path in inputs):
        raise UserError(f"{out} is part of the input. Choose another --out.")
    if out.exists() and not overwrite:
        raise UserError(f"{out} already exists. Choose another --out, or replace it with --overwrite.")


@contextmanager
def new_run(out: Path, overwrite: bool) -> Iterator[Path]:
    """An empty folder to fill, which becomes `out` if the block ends well. If not, any `Checkpoint` stays."""
    out = out.resolve()
    with _partial_folder(out) as partial:
        fresh, replaced, finished = partial / "run", partial / "replaced", False
        try:
            _restore(replaced, out)  # a fit may have been killed between the two renames of _put_in_place
            check_destination(out, overwrite)
            for left_over in (fresh, replaced):
                shutil.rmtree(left_over, ignore_errors=True)
            fresh.mkdir()
            yield fresh
            for path in filter(Path.is_file, fresh.rglob("*")):
                _flush(path)
            place = _put_in_place(fresh, out, replaced, overwrite)
            finished = True
        finally:
            _restore(replaced, out)
            shutil.rmtree(fresh, ignore_errors=True)
            if finished or not any(partial.glob(CHECKPOINT.format("*"))):
                _clear(partial)
    if place != out:
        raise UserError(
            f"{out} changed while the work ran, so it was left as it is. The new result is whole, and is saved as "
            f"{place}. Keep both, or move it."
        )


@contextmanager
def _partial_folder(out: Path) -> Iterator[Path]:
    """The locked folder beside `out` in which its run is built. It goes afterwards if it is empty."""
    partial = out.with_name(out.name + ".partial")
    held = {path.name for path in partial.iterdir()} - {LOCK} if partial.is_dir() else set()
    if partial.is_file() or (held and MARK not in held):
        raise UserError(f"{partial} is in the way, and no fit left it there. Move it, or choose another --out.")
    new_parents = [parent for parent in out.parents if not parent.exists()]
    partial.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(partial / LOCK)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(f"Another fit is writing {out}. Wait for it, or choose another --out.") from None
    try:
        (partial / MARK).touch()
        yield partial
    finally:
        with suppress(OSError):  # Windows deletes it on release instead
            (partial / LOCK).unlink()
        lock.release()
        with suppress(OSError):  # only empty folders go, so a fit that starts now loses nothing
            for folder in (partial, *new_parents):
                folder.rmdir()


def _clear(partial: Path) -> None:
    """All but the lock. The mark goes last, so that what a kill leaves is still known as ours."""
    with suppress(OSError):
        for path in sorted(partial.iterdir(), key=lambda path: path.name == MARK):
            if path.is_dir():
                shutil.rmtree(path)
            elif path.name != LOCK:
                path.unlink()


def _put_in_place(fresh: Path, out: Path, replaced: Path, overwrite: bool) -> Path:
    """Returns where the run now is: beside `out`, if that has come to hold something that must stay."""
    try:
        check_destination(out, overwrite)
        if out.exists():
            out.rename(replaced)
    except (UserError, PermissionError):  # Windows will not move a folder in which a file is open
        out = next(free for number in count(2) if not (free := out.with_name(f"{out.name}-{number}")).exists())
    return fresh.rename(out)


@dataclass(frozen=True)
class Checkpoint:
    """The state of a fit that fills `folder` from `new_run`. Only a fit of the same `identity` finds it."""

    folder: Path
    identity: Callable[[], Any]  # the settings and the inputs' hashes, which are known once all inputs are read

    @property
    def _path(self) -> Path:
        digest = hashlib.sha256(json.dumps([FORMAT, version("respona"), self.identity()]).encode()).hexdigest()
        return self.folder.parent / CHECKPOINT.format(digest[:32])

    def load(self) -> dict[str, np.ndarray] | None:
        with suppress(FileNotFoundError, safetensors.SafetensorError):
            return safetensors.numpy.load_file(self._path)
        return None

    def save(self, arrays: dict[str, np.ndarray]) -> None:
        with new_file(self._path) as draft:
            _write_arrays(arrays, draft)


def _restore(replaced: Path, out: Path) -> None:
    if replaced.exists() and not out.exists():
        replaced.rename(out)


@contextmanager
def new_file(out: Path) -> Iterator[Path]:
    """A path to write, which takes the place of `out` if the block ends well."""
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".respona-") as folder:
        yield (draft := Path(folder, out.name))
        _flush(draft)
        draft.replace(out)


def _flush(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())
