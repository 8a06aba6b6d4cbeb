"""The run folder: it appears whole or not at all, says which format it has, and holds no pickle."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import pandas as pd
import safetensors.numpy

from respona.errors import UserError, listed
from respona.tables import write_table

FORMAT = 2
MANIFEST, REPORT = "run.json", "report.html"
MARK = "unfinished-respona-run"  # shows that a .partial folder is ours to clear
MODEL, DATA = "model.safetensors", "data.safetensors"
_DESKTOP_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}


@dataclass(frozen=True)
class Stored:
    """A result in the form that is written. The tables are for people and are never read back."""

    manifest: dict[str, Any]
    model: dict[str, np.ndarray]
    data: dict[str, np.ndarray]
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)


def prefixed(prefix: str, arrays: dict[str, Any]) -> dict[str, Any]:
    return {prefix + name: array for name, array in arrays.items()}


def under(prefix: str, arrays: dict[str, Any]) -> dict[str, Any]:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def write_run(folder: Path, stored: Stored, inputs: dict[str, Any], libraries: Iterable[str]) -> None:
    for name, arrays in ((MODEL, stored.model), (DATA, stored.data)):
        # safetensors' own writer would make the file private to its owner, unlike the rest of the run.
        contiguous = {key: np.array(array, order="C", copy=None) for key, array in arrays.items()}
        (folder / name).write_bytes(safetensors.numpy.save(contiguous))
    for name, table in stored.tables.items():
        write_table(table, folder / name)
    manifest = {
        "format": FORMAT,
        **stored.manifest,
        "inputs": inputs,
        "versions": {name: version(name) for name in ("respona", "numpy", "numba", "pandas", *libraries)},
        "sha256": {name: file_hash(folder / name) for name in (MODEL, DATA, *stored.tables)},
    }
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=2, allow_nan=False) + "\n", encoding="utf-8")


def read_run(folder: Path) -> Stored:
    manifest = _read_manifest(folder)
    if manifest["format"] > FORMAT:
        raise UserError(
            f"{folder} has run format {manifest['format']}, and this Respona reads up to {FORMAT}. Upgrade Respona."
        )
    for name in (MODEL, DATA):
        if not (folder / name).is_file() or file_hash(folder / name) != manifest["sha256"].get(name):
            raise UserError(f"{folder / name} is missing, cut short or altered. Copy the run again, or repeat the fit.")
    model, data = (safetensors.numpy.load((folder / name).read_bytes()) for name in (MODEL, DATA))
    return Stored(manifest, model, data)


def _read_manifest(folder: Path) -> dict[str, Any]:
    if not folder.exists():
        raise UserError(f"{folder} does not exist. Give the --out folder of a fit.")
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if isinstance(manifest["format"], int) and "respona" in manifest["versions"] and manifest["sha256"]:
            return manifest
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        pass
    raise UserError(f"{folder} is not a Respona run: it has no whole {MANIFEST} of ours. Name another folder.")


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_destination(out: Path, overwrite: bool) -> None:
    """Only an empty folder, or a run that holds no work of the user's, is ever replaced."""
    if not out.exists():
        return
    if not overwrite:
        raise UserError(f"{out} already exists. Choose another --out, or replace an earlier run with --overwrite.")
    if out.is_file() or any(out.iterdir()):
        hashes = _read_manifest(out)["sha256"]
        theirs = [
            path.name
            for path in sorted(out.iterdir())
            if path.name not in (MANIFEST, REPORT, *_DESKTOP_LITTER)
            and not (path.name in hashes and (path.suffix != ".csv" or file_hash(path) == hashes[path.name]))
        ]
        if theirs:
            raise UserError(
                f"{out} holds the added or edited {listed(theirs)}, which --overwrite would delete. "
                "Move that, or choose another --out."
            )
    if out.resolve() == Path.cwd().resolve():
        raise UserError("--out is the working folder, which cannot be replaced. Name a folder inside it, or leave it.")


def check_new_folder(out: Path) -> None:
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise UserError(f"{out} already exists. Choose another --out, or remove it.")


def check_output_file(out: Path, suffix: str, overwrite: bool, inputs: Iterable[Path]) -> None:
    if out.suffix != suffix or out.is_dir():
        raise UserError(f"Predictions are saved as one {suffix} file, which {out} cannot be. Choose another --out.")
    if out.exists() and any(out.resolve().is_relative_to(path.resolve()) for path in inputs):
        raise UserError(f"{out} is part of the input. Choose another --out.")
    if out.exists() and not overwrite:
        raise UserError(f"{out} already exists. Choose another --out, or replace it with --overwrite.")


@contextmanager
def new_run(out: Path, overwrite: bool) -> Iterator[Path]:
    """An empty folder to fill, which becomes `out` if the block ends well."""
    out = out.resolve()
    partial = out.with_name(out.name + ".partial")
    if partial.exists() and not (partial / MARK).exists() and (partial.is_file() or any(partial.iterdir())):
        raise UserError(f"{partial} is in the way, and no fit left it there. Move it, or choose another --out.")
    new_parents = [parent for parent in out.parents if not parent.exists()]
    partial.mkdir(parents=True, exist_ok=True)
    (partial / MARK).touch()
    lock = filelock.FileLock(partial / "lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(f"Another fit is writing {out}. Wait for it, or choose another --out.") from None
    fresh, replaced = partial / "run", partial / "replaced"
    try:
        _restore(replaced, out)  # a fit may have been killed between the two renames below
        check_destination(out, overwrite)
        for left_over in (fresh, replaced):
            shutil.rmtree(left_over, ignore_errors=True)
        fresh.mkdir()
        yield fresh
        for path in fresh.iterdir():
            _flush(path)
        check_destination(out, overwrite)
        if out.exists():
            out.rename(replaced)
        fresh.rename(out)
    finally:
        _restore(replaced, out)
        lock.release()
        shutil.rmtree(partial, ignore_errors=True)
        with suppress(OSError):  # only empty folders go, which is after a failure
            for parent in new_parents:
                parent.rmdir()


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
