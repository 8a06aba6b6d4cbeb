"""`respona inspect`: what a file or folder holds, what looks wrong, and the command that would use it."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from respona.errors import UserError, about, listed
from respona.io import arrays, regions, storage
from respona.io.formats import format_of
from respona.io.nwb import opened_nwb
from respona.spikes.data.request import Request
from respona.spikes.readers import registry
from respona.spikes.readers.reader import Reader, found_in
from respona.spikes.settings import SpikeSettings
from respona.status import Inspection, describe_dropped

_OF_SCANS = r"(^|/)(data/images/\d+|images)\.npy$|\.(png|jpe?g)$"
_OF_MOVIES = r"^stimulus\.npy$|(^|/)data/videos/0\.npy$"


def inspect(path: str | Path, *, sample_rate: float | None = None) -> Inspection:
    """Of spikes, events, traces, a scan, a movie, two-photon output, a checkpoint or a run. `sample_rate` is in Hz."""
    storage.check_present([path := Path(path)])
    path = Path(f"./{path}").absolute() if str(path).startswith("-") else path
    with about(path):
        describe = _describe_run if (path / storage.MANIFEST).is_file() else _movie_describer(path)
        describe = describe or _image_file_describer(path)
        if describe is None and (reader := registry.reader_of(path)) is not None:
            request = Request.of(SpikeSettings.parse({"sample_rate": sample_rate}))
            found = _with_imaging(_with_own_events(reader.describe(path, request), path, reader), path)
            return _with_stimuli(found, path)
        describe = describe or _folder_describer(path)
    if sample_rate is not None:
        raise UserError(f"{path} counts nothing in samples. Leave out --sample-rate.")
    return describe(path)


def _movie_describer(path: Path) -> Callable[[Path], Inspection] | None:
    """An .npy of frames cannot be told from one of images."""
    if (stored := format_of(path)) in ("npz", "zip"):
        with arrays.files_in(path) as files:
            names = [name.lower() for name in files]
        is_movie = "images.npy" not in names and any(re.search(_OF_MOVIES, name) for name in names)
    else:
        is_movie = stored == "video" or any((path / name).is_file() for name in ("stimulus.npy", "data/videos/0.npy"))
    if not is_movie:
        return None
    from respona.movies.readers.description import describe_movie

    return describe_movie


def _with_stimuli(found: Inspection, path: Path) -> Inspection:
    """An NWB file's stimulus series may be movies."""
    if format_of(path) != "nwb":
        return found
    with opened_nwb(path) as file:
        if not file.stimulus:
            return found
        from respona.movies.readers.description import with_stimuli

        return with_stimuli(found, path, file)


def _image_file_describer(path: Path) -> Callable[[Path], Inspection] | None:
    """None for a folder, and for any file that the spike family may read."""
    if (stored := format_of(path)) == "zip":
        return _folder_describer(path)
    if not (stored in ("checkpoint", "hdf5") or _is_unnamed_checkpoint(path) or _holds_images(path)):
        return None
    from respona.images.readers.description import describe_checkpoint, describe_scan

    return describe_scan if stored in ("hdf5", "npy", "npz") else describe_checkpoint


def _folder_describer(path: Path) -> Callable[[Path], Inspection]:
    """Of a folder or zip that is no rig's."""
    with arrays.files_in(path) as files:
        if not any(re.search(_OF_SCANS, name, re.I) for name in files):
            return partial(_describe_files, list(files))
    from respona.images.readers.description import describe_scan

    return describe_scan


def _is_unnamed_checkpoint(path: Path) -> bool:
    """Published ones may have no suffix."""
    if path.suffix or path.is_dir():
        return False
    with path.open("rb") as file:
        return file.read(2) in (b"PK", b"\x80\x02")


def _holds_images(path: Path) -> bool:
    if format_of(path) == "npy":
        of_spikes = re.search("spike|count|raster|trace", path.name, re.I)
        return (arrays.load_array(path).ndim > 2 and not of_spikes) or "responses" in path.name.lower()
    if format_of(path) != "npz":
        return False
    with arrays.files_in(path) as files:
        return bool({"images.npy", "responses.npy"} & set(map(str.lower, files)))


def _with_own_events(found: Inspection, path: Path, reader: Reader) -> Inspection:
    """A sorting often lies within the rig's folder, which then has its events."""
    rigs = [other for other in registry.READERS if other.events and not other.spikes and other.matches(path)]
    if reader.spikes is None or "EVENTS" not in found.command or not rigs:
        return found
    try:
        rig = rigs[0].describe(path, Request.of())
    except UserError as problem:
        return replace(found, problems=[*found.problems, str(problem)])
    commands = [
        [str(path) if word == "SORTING" else word for word in words] for words in (rig.command, *rig.other_commands)
    ]
    if str(path) not in commands[0][2:3]:
        return replace(found, facts=found.facts | rig.facts)
    rate = found.command[3 : found.command.index("--events")]
    first, *others = ([*command[:3], *rate, *command[3:]] for command in commands)
    return Inspection(found.kind, found.facts | rig.facts, found.problems + rig.problems, first, others)


def _with_imaging(found: Inspection, path: Path) -> Inspection:
    """Two-photon output serves both families."""
    if found.kind == "Suite2p output" and found_in(path, "spks.npy"):
        from respona.images.readers.description import describe_suite2p

        return replace(describe_suite2p(path), other_commands=[found.command])
    if format_of(path) != "nwb":
        return found
    with opened_nwb(path) as file:
        if not (series := regions.series_in(file)):
            return found
        from respona.images.readers.description import with_imaging

        imaged = with_imaging(Inspection(found.kind), path, file)
    # The events are those that the spike family's command names.
    events = found.command[-4:-2] if "--event-times" in found.command else ["--events", "EVENTS"]
    own_events = imaged.command[3:5] * ("--event-times" in events)
    scan = [*imaged.command[:3], *["--series", "NAME"] * (len(series) > 1), *own_events, *events, *imaged.command[5:]]
    commands = [found.command, *found.other_commands]
    commands.insert(len(commands) - 1, scan)
    return Inspection(found.kind, found.facts | imaged.facts, found.problems, commands[0], commands[1:])


def _describe_files(names: list[str], path: Path) -> Inspection:
    """Of no format that has a reader, though its files may have."""
    roles = {
        role: name
        for role in ("spikes", "events", "trials", "units")
        for name in names
        if name.lower().startswith(f"{role}.")
    }
    facts = {"files": listed(sorted(names), 20) or "none"}
    if path.is_file() or "spikes" not in roles:
        advice = "Unpack it first." if path.is_file() else "Inspect its files one by one."
        return Inspection("Files that are no scan, and no folder of a known rig or sorter", facts | {"next": advice})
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
