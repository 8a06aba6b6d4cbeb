"""TTL events of Open Ephys binary recordings, on the clock of the file that was sorted.

Open Ephys counts samples from the start of acquisition, and a sorter from the start of its file. Each stream also has a
clock of its own, so events cross from one to another through a line that both recorded, or through the synchronised
timestamps of GUI 0.6 and later.
"""

import re
from itertools import product, takewhile
from pathlib import Path

import numpy as np
import pandas as pd

from respona.errors import UserError, listed
from respona.spikes.data import lines
from respona.spikes.data.event_tables import joined_events
from respona.spikes.data.request import Request
from respona.spikes.data.sorting import Sorting
from respona.spikes.read_settings import ReadSettings
from respona.spikes.readers import description, sync
from respona.spikes.readers.open_ephys_files import (
    STRUCTURE,
    Edges,
    Session,
    Stream,
    is_ttl_folder,
    read_session,
    recordings_in,
    sample_numbers,
)
from respona.spikes.readers.reader import Reader
from respona.status import Inspection

AGREEMENT = 0.002  # seconds within which two streams' edges are the same
SAME_START = 0.2  # seconds within which the streams of one recording start


def _read_events(path: Path, request: Request, sorting: Sorting | None) -> pd.DataFrame:
    """Each edge's `time`, `line` and `duration`. Several lines are each a `type`."""
    reading, session = request.reading, read_session(path, "" if sorting is None else sorting.origin)
    if sorting is not None and session.streams and reading.first_sample is None:
        _check_same_recording(session, sorting, reading)
    stream = _sorted_stream(session, sorting, reading)
    rate = (sorting and sorting.sample_rate) or (stream and stream.rate)
    if not rate or (stream is None and reading.first_sample is None):
        raise UserError(
            f"Without its {STRUCTURE}, the sample rate and the number of the sorted file's first sample are not "
            "known. Give the whole recording, or --first-sample and, unless the spikes state it, --sample-rate."
        )
    parts = {}
    for line in reading.line or [_only_line(session)]:
        edges = _edges_of(session, line, stream, reading.event_stream)
        samples = edges.of(line)["sample"].to_numpy(float)
        if stream is not None and edges.stream != stream.name:
            samples = _carried(samples, session, edges.stream, stream, request)
        if stream is None or reading.first_sample is not None:
            places = samples - (reading.first_sample or 0)
        else:
            places = stream.places(samples)
            places += 0 if sorting is None else _samples_before(stream, sorting, places.max(), rate)
        times = sorting.adjust(places / rate) if sorting and sorting.adjust else places / rate
        parts[f"line {line}"] = lines.pulses(times, edges.of(line)["state"].to_numpy() > 0, reading.edge).assign(
            line=line
        )
        request.files += sorted(edges.folder.glob("*.npy"))
    return joined_events(parts)


def _carried(samples: np.ndarray, session: Session, name: str, target: Stream, request: Request) -> np.ndarray:
    """From the sample numbers of the stream `name` to the target's. A line that both saw overrules the timestamps."""
    if (source := next((stream for stream in session.streams if stream.name == name), None)) is None:
        raise UserError(f"{STRUCTURE} does not list the stream {name}. Use a line of the spikes' own stream.")
    anchors = [stream.anchors(session.edges_of(stream)) for stream in (source, target)]
    shared = _shared_lines(session, source, target)

    def by_timestamps(samples: np.ndarray) -> np.ndarray:
        return sync.carried(sync.carried(samples, *anchors[0], 1 / source.rate), *anchors[1][::-1], target.rate)

    if all(len(known) > 1 for known, _ in anchors):
        errors = [np.abs(by_timestamps(ours) - theirs).max() / target.rate for ours, theirs in shared]
        apart = abs(by_timestamps(source.samples[:1].astype(float))[0] - target.samples[0]) / target.rate
        covered = np.ptp(anchors[0][0]) > 0.05 * np.ptp(samples)
        unchecked = not shared and apart < SAME_START and covered and not source.own_clock and not target.own_clock
        if unchecked or min(errors, default=np.inf) < AGREEMENT:
            return by_timestamps(samples)
    if not shared:
        raise UserError(
            f"The events and the spikes' stream {target.name} have different clocks, which were not synchronised. "
            "Use a line of the spikes' own stream, or align them and give a table."
        )
    ours, theirs = max(shared, key=lambda pair: len(pair[0]))
    request.notes.append(f"The events are carried to {target.name} by {len(ours):,} edges that both streams recorded.")
    return sync.carried(samples, ours, theirs, target.rate / source.rate)


def _shared_lines(session: Session, source: Stream, target: Stream) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each sync line, the sample numbers of its rising edges in both streams."""
    ours, theirs = (
        [
            (line, (edges.rises(line) - stream.samples[0]) / stream.rate)
            for edges in session.edges_of(stream)
            for line in edges.lines
        ]
        for stream in (source, target)
    )
    found = []
    for (line, times), (other_line, other) in product(ours, theirs):
        # Pulses on two different lines might be a command and its late effect, unless they come like a clock's.
        steps = np.diff(times)
        regular = len(steps) >= 10 and np.ptp(np.quantile(steps, [0.1, 0.9])) < AGREEMENT
        reach = min(0.45 * np.median(steps), 2) if len(steps) else 0
        if (line == other_line or regular) and reach > SAME_START and (pair := sync.paired_edges(times, other, reach)):
            found.append((pair[0] * source.rate + source.samples[0], pair[1] * target.rate + target.samples[0]))
    return found


def _matching(name: str, names: list[str], option: str) -> str:
    """In full, or a part that only one has."""
    found = [candidate for candidate in names if candidate == name] or [
        candidate for candidate in names if name.lower() in candidate.lower()
    ]
    if len(set(found)) != 1:
        raise UserError(f"{option} {name!r} does not name one stream. Choose from {listed(dict.fromkeys(names))}.")
    return found[0]


def _check_same_recording(session: Session, sorting: Sorting, reading: ReadSettings) -> None:
    """Against where the sorting lies, and what its dat_path says. The data may have been moved since."""
    recording = session.streams[0].folder.resolve().parents[1]
    above = [] if sorting.folder is None else [sorting.folder.resolve(), *sorting.folder.resolve().parents]
    around = [folder for folder in above if (folder / STRUCTURE).exists() and len(sorting.raw_files) < 2]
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


def _samples_before(stream: Stream, sorting: Sorting, last_edge: float, rate: float) -> int:
    """A sorter is often given several recordings end to end. Kilosort 4 lists them, and otherwise the spikes run on."""
    remedy = "give --first-sample: this one's first sample number less the samples before it"
    if len(sorting.raw_files) > 1:
        earlier = _earlier_streams(stream, [Path(raw).parent for raw in sorting.raw_files])
        if earlier is None:
            raise UserError(
                f"The spikes were sorted from {len(sorting.raw_files)} files end to end, which are not all here. So "
                f"{remedy}."
            )
        return sum(len(sample_numbers(folder)) for folder in earlier)
    seconds = len(stream.samples) / rate
    beyond, count = (
        sum(int((times > after).sum()) for times in sorting.spikes.values()) for after in (seconds + 1, -1)
    )
    # Edges beyond the samples show that those were cut.
    if beyond > 0.01 * count and last_edge <= len(stream.samples) and sorting.traces is None and not sorting.adjust:
        raise UserError(
            f"The recording lasts {seconds:g} s, and {beyond / count:.0%} of the spikes come later. If several were "
            f"sorted together, {remedy}."
        )
    return 0


def _earlier_streams(stream: Stream, listed_folders: list[Path]) -> list[Path] | None:
    """The folders, as they lie here, of the files that were sorted before this stream's. None if that is unclear."""
    here = stream.folder.resolve()
    shared = [_common_parts(listed_folder.parts[::-1], here.parts[::-1]) for listed_folder in listed_folders]
    if max(shared) < 4 or shared.count(max(shared)) > 1:  # experiment/recording/continuous/stream
        return None
    place = shared.index(max(shared))
    root = _common_parts(*(listed_folder.parts for listed_folder in listed_folders))
    if (depth := len(listed_folders[place].parts) - root) > len(here.parents):
        return None
    folders = [
        here.parents[depth - 1].joinpath(*listed_folder.parts[root:]) for listed_folder in listed_folders[:place]
    ]
    return folders if all(map(Path.is_dir, folders)) else None


def _common_parts(*paths: tuple[str, ...]) -> int:
    """How many they all start with."""
    return len(list(takewhile(lambda parts: len(set(parts)) == 1, zip(*paths, strict=False))))


def _describe(path: Path, request: Request) -> Inspection:
    if len(recordings := recordings_in(path)) > 1:
        found = {f"recording {number}": str(recording) for number, recording in enumerate(recordings, start=1)}
        return Inspection("Several Open Ephys recordings", found, [], ["inspect", str(recordings[0])])
    session, facts, problems = read_session(path), {}, []
    for stream in session.streams:
        facts[f"stream {stream.name}"] = (
            f"{stream.rate:g} Hz, {stream.channels} channels, first sample {stream.samples[0]}"
        )
    rates = {stream.name: stream.rate for stream in session.streams}
    for edges in session.edges:
        for line in edges.lines:
            of_line, rate = edges.of(line), rates.get(edges.stream, request.settings.sample_rate)
            samples = of_line["sample"]
            text = f"{len(edges.rises(line)):,} rising edges, in samples {samples.min()} to {samples.max()}"
            text += f", or {np.ptp(samples) / rate:.4g} s" if rate else ""
            text += "; starts with a falling edge" * bool(of_line["state"].iloc[0] < 0)
            facts[f"line {line}" + f" of {edges.stream}" * bool(rates)] = text
        if len(rates) > 1 and len(edges.table) and edges.table["seconds"].isna().all():
            problems.append(
                f"{edges.stream} is not synchronised, so its events need a line that the spikes' stream also has."
            )
    options = ["--events", str(path), "--line", str(session.lines[0]) if len(session.lines) == 1 else "N"]
    if not session.streams:
        problems.append(f"There is no {STRUCTURE}, so no sample rate and no first sample are stated.")
        options += ["--first-sample", "N"]
    problems += ["No TTL line has events."] * (not session.lines)
    return Inspection("An Open Ephys binary recording", facts, problems, description.fit_command("SORTING", *options))


def _matches(path: Path) -> bool:
    return path.is_dir() and (is_ttl_folder(path) or bool(recordings_in(path)))


READER = Reader(
    "an Open Ephys binary recording",
    _matches,
    _describe,
    events=_read_events,
    options=("line", "edge", "stream", "event_stream", "first_sample"),
)
