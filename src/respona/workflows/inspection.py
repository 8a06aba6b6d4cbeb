"""`respona inspect`: what a file or folder holds, what looks wrong, and the command that would use it."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path, PurePosixPath

from respona.errors import UserError, about, listed
from respona.io import arrays, storage
from respona.status import Inspection, describe_dropped

_OF_SCANS = r"(^|/)(data/images/\d+|images)\.npy$|\.(png|jpe?g)$"
_OF_RIGS = {"spike_times.npy", "structure.oebin", "states.npy", "channel_states.npy"}
CHECKPOINTS = (".pth", ".pt", ".tar", ".safetensors", ".ckpt")


def inspect(path: str | Path, *, sample_rate: float | None = None) -> Inspection:
    """Of spikes, events, traces, a scan, two-photon output, a checkpoint or a run. `sample_rate` is in Hz."""
    storage.check_present([path := Path(path)])
    path = Path(f"./{path}").absolute() if str(path).startswith("-") else path
    if (describe := _describer(path)) is None:
        from respona.spikes.readers import description

        return description.describe(path, sample_rate)
    if sample_rate is not None:
        raise UserError(f"{path} counts nothing in samples. Leave out --sample-rate.")
    return describe(path)


def _describer(path: Path) -> Callable[[Path], Inspection] | None:
    """None for spikes, events and traces that may count in samples."""
    suffix, names = path.suffix.lower(), set[str]()
    if (path / storage.MANIFEST).is_file():
        return _describe_run
    if path.is_dir() or suffix == ".zip":
        with about(path), arrays.files_in(path) as files:
            if path.is_dir() and (names := {PurePosixPath(name).name for name in files}) & _OF_RIGS:
                return None
            if "spks.npy" not in names and not any(re.search(_OF_SCANS, name, re.I) for name in files):
                return partial(_describe_files, list(files))
    elif suffix == ".nwb":
        return _describe_nwb
    elif _is_checkpoint(path):
        from respona.images.readers.description import describe_checkpoint

        return describe_checkpoint
    elif suffix not in arrays.HDF5 and not _holds_images(path):
        return None
    from respona.images.readers.description import describe_scan, describe_suite2p

    return describe_suite2p if "spks.npy" in names else describe_scan


def _is_checkpoint(path: Path) -> bool:
    """Published ones may have no suffix."""
    if path.suffix:
        return path.suffix.lower() in CHECKPOINTS
    with path.open("rb") as file:
        return file.read(2) in (b"PK", b"\x80\x02")


def _holds_images(path: Path) -> bool:
    if path.suffix.lower() == ".npy":
        return arrays.load_array(path).ndim > 2 or "responses" in path.name.lower()
    if path.suffix.lower() != ".npz":
        return False
    with about(path), arrays.files_in(path) as files:
        return bool({"images.npy", "responses.npy"} & set(map(str.lower, files)))


def _describe_nwb(path: Path) -> Inspection:
    from respona.images.readers.description import with_imaging
    from respona.spikes.readers.description import describe_nwb

    with arrays.opened_nwb(path) as file:
        return with_imaging(describe_nwb(path, file), path, file)


def _describe_files(names: list[str], path: Path) -> Inspection:
    """Of no format that has a reader, though its files may have."""
    roles = {
        role: name for role in ("spikes", "events", "trials") for name in names if name.lower().startswith(f"{role}.")
    }
    facts = {"files": listed(sorted(names), 20) or "none"}
    if path.is_file() or "spikes" not in roles:
        advice = "Unpack it first." if path.is_file() else "Inspect its files one by one."
        return Inspection("Files that are no scan, sorting or Open Ephys binary recording", facts | {"next": advice})
    options = [word for role, name in roles.items() for word in (f"--{role}", str(path / name))][1:]
    return Inspection("A folder of tables", facts, [], ["spikes", "fit", *options, "--out", "RUN"])


def _describe_run(path: Path) -> Inspection:
    from respona.workflows import runs

    manifest = storage.read_manifest(path)
    facts = {"format": manifest["format"], "written by": f"Respona {manifest['versions']['respona']}"}
    if manifest.get("family") not in runs.FAMILIES:
        return Inspection(f"A Respona folder of {manifest.get('family')}", facts)
    result = runs.load(path)
    facts |= {"result": result.summary, "left out": "; ".join(describe_dropped(result.dropped)) or "nothing"}
    edited = [
        f"{name} is missing or was edited."
        for name, digest in manifest["sha256"].items()
        if not (path / name).is_file() or storage.file_hash(path / name) != digest
    ]
    return Inspection(f"A Respona run of {result.family}", facts, edited, ["report", str(path)])
