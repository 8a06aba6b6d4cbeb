"""`respona inspect`: what a file or folder holds, what looks wrong, and the command that would use it."""

import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from respona import arrays, storage
from respona.errors import UserError, about, listed

_OF_SCANS = r"(^|/)(data/images/\d+|images)\.npy$|\.(png|jpe?g)$"
_KNOWN = rf"{_OF_SCANS}|(^|/)(spike_times|(channel_)?states|spks)\.npy$|structure\.oebin$"
CHECKPOINTS = (".pth", ".pt", ".tar", ".safetensors", ".ckpt")


@dataclass(frozen=True, repr=False)
class Inspection:
    kind: str
    facts: dict[str, Any] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    command: list[str] = field(default_factory=list)  # capitals stand for what the user adds

    def __repr__(self) -> str:
        lines = [self.kind, *(f"  {name}: {_shown(value)}" for name, value in self.facts.items())]
        lines += [f"Looks wrong: {problem}" for problem in self.problems]
        lines += [f"Next: {shlex.join(['respona', *self.command])}"] * bool(self.command)
        return "\n".join("".join(mark if mark.isprintable() else "?" for mark in line) for line in lines)


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{_shown(count)} {name}" for name, count in value.items())
    return f"{value:,}" if isinstance(value, int) else f"{value:.6g}" if isinstance(value, float) else str(value)


def inspect(path: str | Path, *, sample_rate: float | None = None) -> Inspection:
    """Of spikes, events, traces, a scan, two-photon output, a checkpoint or a run. `sample_rate` is in Hz."""
    storage.check_present([path := Path(path)])
    path = Path(f"./{path}").absolute() if str(path).startswith("-") else path
    if (describe := _image_describer(path)) is None:
        from respona.spikes.description import describe as describe_spikes

        kind, facts, problems, command = describe_spikes(path, sample_rate)
        if path.suffix.lower() == ".nwb":
            from respona.images.description import imaging_series

            if series := imaging_series(path):
                facts |= series
                command = command or [
                    "images",
                    "from-imaging",
                    str(path),
                    "--events",
                    str(path),
                    "--images",
                    "IMAGES",
                    "--out",
                    "scan.npz",
                ]
        return Inspection(kind, facts, problems, command)
    if sample_rate is not None:
        raise UserError(f"{path} counts nothing in samples. Leave out --sample-rate.")
    return Inspection(*describe(path))


def _image_describer(path: Path) -> Callable[[Path], tuple[Any, ...]] | None:
    """For anything but spikes and events, which need no PyTorch."""
    suffix = path.suffix.lower()
    if (path / storage.MANIFEST).is_file():
        return _describe_run
    if path.is_dir() or suffix == ".zip":
        with about(path), arrays.files_in(path) as files:
            if not any(re.search(_KNOWN if path.is_dir() else _OF_SCANS, name, re.I) for name in files):
                return partial(_describe_files, list(files))
    if path.is_dir():
        marks = ("spike_times.npy", "structure.oebin", "states.npy", "channel_states.npy")
        if any(next(path.rglob(mark), None) for mark in marks):
            return None
    elif not (suffix in (".zip", ".h5", ".hdf5", ".hdf", *CHECKPOINTS) or _holds_images(path) or _is_pytorch(path)):
        return None
    from respona.images import description

    if path.is_file() and (suffix in CHECKPOINTS or _is_pytorch(path)):
        return description.describe_checkpoint
    return description.describe_suite2p if next(path.rglob("spks.npy"), None) else description.describe_scan


def _is_pytorch(path: Path) -> bool:
    """Published checkpoints may have no suffix."""
    with path.open("rb") as file:
        return not path.suffix and file.read(2) in (b"PK", b"\x80\x02")


def _holds_images(path: Path) -> bool:
    if path.suffix.lower() == ".npy":
        return arrays.load_array(path).ndim > 2 or "responses" in path.name.lower()
    if path.suffix.lower() != ".npz":
        return False
    with about(path), arrays.files_in(path) as files:
        return bool({"images.npy", "responses.npy"} & set(map(str.lower, files)))


def _describe_files(names: list[str], path: Path) -> tuple[Any, ...]:
    """Of no format that has a reader, though its files may have."""
    roles = {
        role: name for role in ("spikes", "events", "trials") for name in names if name.lower().startswith(f"{role}.")
    }
    facts = {"files": listed(sorted(names), 20) or "none"}
    if path.is_file() or "spikes" not in roles:
        advice = "Unpack it first." if path.is_file() else "Inspect its files one by one."
        return "Files that are no scan, sorting or Open Ephys binary recording", facts | {"next": advice}
    options = [word for role, name in roles.items() for word in (f"--{role}", str(path / name))][1:]
    return "A folder of tables", facts, [], ["spikes", "fit", *options, "--out", "RUN"]


def _describe_run(path: Path) -> tuple[Any, ...]:
    from respona.status import describe_dropped
    from respona.workflows import runs

    manifest = storage.read_manifest(path)
    facts = {"format": manifest["format"], "written by": f"Respona {manifest['versions']['respona']}"}
    if manifest.get("family") not in runs.FAMILIES:
        return f"A Respona folder of {manifest.get('family')}", facts
    result = runs.load(path)
    facts |= {"result": result.summary, "left out": "; ".join(describe_dropped(result.dropped)) or "nothing"}
    edited = [
        f"{name} is missing or was edited."
        for name, digest in manifest["sha256"].items()
        if not (path / name).is_file() or storage.file_hash(path / name) != digest
    ]
    return f"A Respona run of {result.family}", facts, edited, ["report", str(path)]
