"""TTL events of Open Ephys binary recordings, on the clock of the file that was sorted.

Open Ephys counts samples from the start of acquisition, and a sorter from the start of its file. Each stream also has a
clock of its own, so events cross from one to another only through the synchronised timestamps of GUI 0.6 and later.
"""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from respona.errors import UserError, about, listed
from respona.io.arrays import load_array
from respona.spikes.read_settings import ReadSettings
from respona.spikes.readers.sorting import Sorting

STRUCTURE = "structure.oebin"
AGREEMENT = 0.002  # seconds within which two streams' edges are the same
ANCHORS = 10_000


def _column(path: Path) -> np.ndarray:
    if not path.is_file():
        raise UserError(f"{path} is missing. Copy the whole recording; only the .dat files may be left out.")
    if (values := load_array(path)).dtype.kind not in "iuf":
        raise UserError(f"{path} does not hold numbers. Copy the recording again.")
    return values.reshape(-1)


def _sample_numbers(folder: Path) -> np.ndarray:
    """GUI 0.5 kept them in timestamps.npy."""
    new = (folder / "sample_numbers.npy").exists() or (folder / "states.npy").exists()
    if (samples := _column(folder / ("sample_numbers.npy" if new else "timestamps.npy"))).dtype.kind == "f":
        raise UserError(f"{folder} has no sample numbers, only seconds. Copy the whole recording.")
    return samples


def _synchronised(folder: Path, rows: np.ndarray) -> np.ndarray:
    """Seconds on the clock that streams share, or NaN."""
    if not ((folder / "sample_numbers.npy").exists() and (folder / "timestamps.npy").exists()):
        return np.full(len(rows), np.nan)
    if len(seconds := _column(folder / "timestamps.npy")) <= rows.max(initial=-1):
        raise UserError(f"{folder / 'timestamps.npy'} is cut short. Copy the recording again.")
    return np.where(seconds[rows] >= 0, seconds[rows], np.nan)


@dataclass(frozen=True)
class Edges:
    """One stream's TTL folder."""

    folder: Path

    @property
    def stream(self) -> str:
        return self.folder.parent.name

    @cached_property
    def table(self) -> pd.DataFrame:
        """`state` is plus or minus the line. A rise and a fall may share a sample, so the order is the file's."""
        old = self.folder / "channel_states.npy"
        states, samples = _column(old if old.exists() else self.folder / "states.npy"), _sample_numbers(self.folder)
        if len(states) != len(samples):
            raise UserError(f"{self.folder} has {len(states):,} states for {len(samples):,} times. Copy it again.")
        seconds = _synchronised(self.folder, np.arange(len(states)))
        return pd.DataFrame({"state": states.astype(int), "sample": samples.astype(np.int64), "seconds": seconds})

    def of(self, line: int) -> pd.DataFrame:
        return self.table[self.table["state"].abs() == line]

    @property
    def lines(self) -> list[int]:
        return sorted(set(self.table["state"].abs().tolist()) - {0})


@dataclass(frozen=True)
class Stream:
    folder: Path
    rate: float
    channels: int

    @property
    def name(self) -> str:
        return self.folder.name

    @cached_property
    def samples(self) -> np.ndarray:
        if not len(samples := _sample_numbers(self.folder)):
            raise UserError(f"{self.folder} holds no samples. Choose another --stream.")
        return samples

    def places(self, samples: np.ndarray) -> np.ndarray:
        """In the stream's file, which leaves out any samples that were lost."""
        first, last = int(self.samples[0]), int(self.samples[-1])
        if last - first + 1 == len(self.samples):
            return samples - first
        inside = samples.clip(first, last)
        return np.searchsorted(self.samples, inside.round().astype(self.samples.dtype)) + (samples - inside.round())

    def samples_at(self, seconds: np.ndarray, own: list[Edges]) -> np.ndarray:
        rows = np.unique(np.linspace(0, len(self.samples) - 1, ANCHORS).astype(int))
        anchors = pd.DataFrame({"sample": self.samples[rows], "seconds": _synchronised(self.folder, rows)})
        anchors = pd.concat([anchors, *(edges.table[["sample", "seconds"]] for edges in own)]).dropna()
        if anchors.empty or np.isnan(seconds).any():
            raise UserError(
                f"The events and the spikes' stream {self.name} have different clocks, which were not synchronised. "
                "Use a line of the spikes' own stream, or align them and give a table."
            )
        known, samples = anchors.sort_values("seconds")[["seconds", "sample"]].to_numpy(float).T
        return np.interp(seconds, known, samples) + (seconds - seconds.clip(known[0], known[-1])) * self.rate


@dataclass(frozen=True)
class Session:
    """One recording. A TTL folder that was copied alone has no streams."""

    streams: list[Stream]
    edges: list[Edges]

    @property
    def lines(self) -> list[int]:
        return sorted({line for edges in self.edges for line in edges.lines})


def is_ttl_folder(path: Path) -> bool:
    return (path / "states.npy").is_file() or (path / "channel_states.npy").is_file()


def recordings_in(path: Path) -> list[Path]:
    above = [folder for folder in (path.resolve(), *path.resolve().parents[:3]) if (folder / STRUCTURE).is_file()]
    return above[:1] or sorted(file.parent for file in path.rglob(STRUCTURE))


def read_session(path: Path, origin: str = "") -> Session:
    if not (found := recordings_in(path)):
        if not is_ttl_folder(path):
            raise UserError(f"There is no {STRUCTURE}. Give an Open Ephys binary recording, or a file of events.")
        return Session([], [Edges(path)])
    named = [own for own in found if "/".join(own.resolve().parts[-3:]) + "/" in origin]
    if len(found) > 1 and len(found := named or found) > 1:
        raise UserError(
            f"There are several recordings. Give the one that was sorted: {', '.join(map(str, found[:8]))}."
        )
    try:
        streams = [
            Stream(
                found[0] / "continuous" / Path(own["folder_name"]).name, float(own["sample_rate"]), own["num_channels"]
            )
            for own in json.loads((found[0] / STRUCTURE).read_bytes())["continuous"]
        ]
        if not all(1 <= stream.rate <= 1e6 for stream in streams):
            raise ValueError("a sample rate is out of range")
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{found[0] / STRUCTURE} is damaged ({error}). Copy the recording again.") from None
    folders = [path.resolve()] if is_ttl_folder(path) else sorted(filter(is_ttl_folder, found[0].glob("events/*/*")))
    return Session(streams, [Edges(folder) for folder in folders])


def read_open_ephys(path: Path, sorting: Sorting | None, reading: ReadSettings) -> tuple[pd.DataFrame, list[Path]]:
    """Each edge's `time`, `line` and `duration`, and the files that say so. Several lines are each a `type`."""
    with about(path):
        session = read_session(path, "" if sorting is None else sorting.origin)
        if sorting is not None and session.streams and reading.first_sample is None:
            _check_same_recording(session, sorting, reading)
        stream = _sorted_stream(session, sorting, reading)
        rate = (sorting and sorting.sample_rate) or (stream and stream.rate)
        if not rate or (stream is None and reading.first_sample is None):
            raise UserError(
                f"Without its {STRUCTURE}, the sample rate and the number of the sorted file's first sample are not "
                "known. Give the whole recording, or --first-sample and, unless the spikes state it, --sample-rate."
            )
        tables, files = [], list[Path]()
        for line in reading.line or [_only_line(session)]:
            edges = _edges_of(session, line, stream, reading.event_stream)
            samples, states = edges.of(line)["sample"].to_numpy(float), edges.of(line)["state"].to_numpy()
            if stream is not None and edges.stream != stream.name:
                own = [other for other in session.edges if other.stream == stream.name]
                samples = stream.samples_at(edges.of(line)["seconds"].to_numpy(), own)
            places = (
                stream.places(samples)
                if stream and reading.first_sample is None
                else samples - (reading.first_sample or 0)
            )
            durations = np.where(np.diff(states, append=states[-1]), np.diff(places, append=np.nan), np.nan) / rate
            table = pd.DataFrame({"time": places / rate, "line": line, "duration": durations})
            tables.append(table[(states > 0) == (reading.edge == "rising")])
            files += sorted(edges.folder.glob("*.npy"))
            if stream is not None and sorting is not None and reading.first_sample is None:
                _check_length(stream, sorting, places.max(), rate)
        events = pd.concat(tables).sort_values("time", kind="stable", ignore_index=True)
        if events.empty:
            raise UserError(f"There is no {reading.edge} edge on that line. Choose another --line or --edge.")
    return events.assign(type="line " + events["line"].astype(str)) if len(tables) > 1 else events, files


def _matching(name: str, names: list[str], option: str) -> str:
    """In full, or a part that only one has."""
    found = [own for own in names if own == name] or [own for own in names if name.lower() in own.lower()]
    if len(set(found)) != 1:
        raise UserError(f"{option} {name!r} does not name one stream. Choose from {listed(dict.fromkeys(names))}.")
    return found[0]


def _check_same_recording(session: Session, sorting: Sorting, reading: ReadSettings) -> None:
    """Against where the sorting lies, and what its dat_path says. The data may have been moved since."""
    recording = session.streams[0].folder.resolve().parents[1]
    around = [
        folder for file in sorting.files[:1] for folder in file.resolve().parents if (folder / STRUCTURE).exists()
    ]
    named = re.findall(r"/(experiment\d+/recording\d+)/", sorting.origin)
    renamed = not re.fullmatch(r"experiment\d+/recording\d+", place := "/".join(recording.parts[-2:]))
    if (around and around[0] != recording) or (named and not renamed and place not in named):
        raise UserError(
            f"The spikes were sorted from {around[0] if around else named[0]}, and these events are of {recording}. "
            "Give that recording, or --first-sample if several were sorted together."
        )
    streams = re.findall(r"/continuous/([^/]+)/", sorting.origin)
    if streams and reading.stream is None and not set(streams) & {stream.name for stream in session.streams}:
        raise UserError(f"The spikes were sorted from the stream {streams[0]}, which is not here. Check the folders.")


def _sorted_stream(session: Session, sorting: Sorting | None, reading: ReadSettings) -> Stream | None:
    if not (streams := session.streams):
        return None
    if reading.stream is not None:
        name = _matching(reading.stream, [stream.name for stream in streams], "--stream")
        streams = [stream for stream in streams if stream.name == name]
    if sorting is not None and (rate := sorting.sample_rate) is not None:
        if not (alike := [stream for stream in streams if abs(stream.rate / rate - 1) < 0.01]):
            rates = ", ".join(f"{stream.name} {stream.rate:g} Hz" for stream in streams)
            raise UserError(f"The spikes were sampled at {rate:g} Hz, unlike {rates}. Check the folders and --stream.")
        named = [stream for stream in alike if re.search(rf"/{re.escape(stream.name)}/", sorting.origin)]
        sized = [stream for stream in alike if sorting.channels in (stream.channels, stream.channels - 1)]
        streams = named or sized or alike
    if len(streams) > 1:
        raise UserError(f"The spikes may come from any of {listed(stream.name for stream in streams)}. Give --stream.")
    return streams[0]


def _only_line(session: Session) -> int:
    if len(lines := session.lines) != 1:
        raise UserError(f"The lines {listed(lines)} have events. Give --line." if lines else "No TTL line has events.")
    return lines[0]


def _edges_of(session: Session, line: int, stream: Stream | None, name: str | None) -> Edges:
    """Several streams may have the line. That settles it only if they saw the same edges, as on a sync line."""
    if not (found := [edges for edges in session.edges if line in edges.lines]):
        lines = "; ".join(f"{edges.stream} has {edges.lines}" for edges in session.edges)
        raise UserError(f"Line {line} has no events. Lines count from 1: {lines}. Choose another --line.")
    if name is not None:
        name = _matching(name, [edges.stream for edges in found], "--event-stream")
        found = [edges for edges in found if edges.stream == name]
    first, *others = sorted(found, key=lambda edges: stream is None or edges.stream != stream.name)
    for other in others:
        ours, theirs = (edges.of(line)["seconds"].to_numpy() for edges in (first, other))
        if len(ours) != len(theirs) or not (np.abs(ours - theirs) < AGREEMENT).all():
            counts = ", ".join(f"{edges.stream} ({len(edges.of(line)):,} edges)" for edges in found)
            raise UserError(f"Line {line} may be that of {counts}. Give --event-stream, or that TTL folder.")
    return first


def _check_length(stream: Stream, sorting: Sorting, last_edge: float, rate: float) -> None:
    """A sorter is often given several recordings end to end. Edges beyond the samples show that those were cut."""
    if not isinstance(sorting.spikes, dict) or last_edge > len(stream.samples):
        return
    seconds = len(stream.samples) / rate
    beyond, count = (sum(int((own > after).sum()) for own in sorting.spikes.values()) for after in (seconds + 1, -1))
    if beyond > 0.01 * count:
        raise UserError(
            f"The recording lasts {seconds:g} s, and {beyond / count:.0%} of the spikes come later. If several were "
            "sorted together, give --first-sample: this one's first sample number less the samples before it."
        )
