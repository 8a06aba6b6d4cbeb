"""Events of SpikeGLX runs, from their own binaries or from CatGT's lists of edges, on the sorted probe's clock.

Each stream's file counts from its own first sample, at its own rate. A square wave that all of them record ties the
clocks together, as it does in TPrime.
"""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from respona.errors import UserError, listed
from respona.spikes.data import lines
from respona.spikes.data.event_tables import joined_events
from respona.spikes.data.request import Request
from respona.spikes.data.sorting import Sorting
from respona.spikes.readers import description, sync
from respona.spikes.readers.reader import Reader, found_in
from respona.spikes.readers.spikeglx_files import (
    EXTRACTED,
    Run,
    Stream,
    in_memory,
    name_parts,
    read_edges,
    stream_of,
)
from respona.status import Inspection


def _matches(path: Path) -> bool:
    patterns = ("*.nidq.meta", "*.obx.meta", "*.ap.meta", "*.nidq.x*.txt", "*.nidq.X*.txt", "*.obx.x*.txt")
    return found_in(path, *patterns) if path.is_dir() else name_parts(path) is not None


def _choose(run: Run, option: str, offered: list[str], request: Request) -> str:
    if (name := request.take(option)) is not None:
        offered = [stream for stream in run.streams if stream == name] or [
            stream for stream in run.streams if name.lower() in stream
        ]
    if len(offered) != 1:
        raise UserError(f"Give --{option.replace('_', '-')}, from {listed(offered or run.streams)}.")
    return offered[0]


def _read_events(path: Path, request: Request, sorting: Sorting | None) -> pd.DataFrame:
    run, reading = Run.at(path, sorting), request.reading
    if path.is_dir() and not reading.line and not reading.event_times and (files := run.edge_files):
        if len(files) > 1:
            raise UserError(f"CatGT listed several lines' edges. Give one as --events: {', '.join(map(str, files))}.")
        path = files[0]
    if extracted := EXTRACTED.fullmatch(path.name):
        events, stream = _from_edge_file(path, extracted, request), extracted["stream"]
    else:
        others = [stream for stream in run.streams if not stream.startswith("imec")] or run.streams
        stream = stream_of(path) or _choose(run, "event_stream", others, request)
        events = _from_binary(run, stream, request)
    if sorting is None:
        return events
    if extracted and extracted["adjusted"]:  # TPrime has put these on the clock of its choice
        return (
            events
            if sorting.adjust
            else events.assign(time=events["time"] * _stretch(run, _probe(run, sorting, request), sorting))
        )
    return events.assign(time=_on_the_spikes_clock(events["time"].to_numpy(), path, run, stream, sorting, request))


def _from_edge_file(path: Path, name: re.Match[str], request: Request) -> pd.DataFrame:
    request.files.append(path)
    events = pd.DataFrame({"time": read_edges(path)})
    if events.empty:
        raise UserError(f"{path} lists no edge. Choose another line.")
    if name["kind"] == "bft":  # a field of bits, whose values are in a second file
        request.files.append(values := path.with_name(path.name.replace(".bft_", ".bfv_")))
        if not values.is_file() or len(codes := read_edges(values)) != len(events):
            raise UserError(f"{values} must have a value for each time. Copy both files again.")
        return events.assign(type=codes)
    milliseconds = float(name["numbers"].rpartition("_")[2])
    return events.assign(duration=milliseconds / 1000) if milliseconds > 0 else events


def _from_binary(run: Run, name: str, request: Request) -> pd.DataFrame:
    if not (found := [stream for stream in run.recorded(name) if stream.binary.is_file()]):
        raise UserError(f"There is no .bin beside a .meta of {name}. Copy both, or give CatGT's list of edges.")
    stream, parts = found[-1], {}  # of a probe's two bands, lf is the smaller
    request.files.append(stream.path)
    for channel in request.take_keys("event_times"):
        if (word := stream.word(channel)) is None:
            raise UserError(
                f"There is no channel {channel!r}. Choose --event-times from "
                f"{listed(channel for channel, _ in stream.channels)}."
            )
        if not lines.is_line(values := in_memory(word)):
            raise UserError(f"The channel {channel!r} does not step between two levels. Choose other --event-times.")
        parts[channel] = values
    for line in request.take("line") or ([] if parts else [_only_line(stream)]):
        if (word := stream.digital_word(line)) is None:
            raise UserError(f"Line {line} was not saved. Choose --line from {listed(_active_lines(stream))}.")
        parts[f"line {line}"] = (in_memory(word) >> line % 16) & 1
    edges = {label: lines.edges_of(values) for label, values in parts.items()}
    return joined_events(
        {
            label: lines.pulses(samples / stream.rate, rising, request.take("edge"))
            for label, (samples, rising) in edges.items()
        }
    )


def _active_lines(stream: Stream) -> dict[int, int]:
    """The number of rising edges on each line that has any."""
    found: dict[int, int] = {}
    for first in range(0, 64, 16):
        if (word := stream.digital_word(first)) is not None:
            values = in_memory(word)
            changed = np.flatnonzero(values[1:] != values[:-1])
            rises = values[changed + 1] & ~values[changed]
            found |= {first + bit: count for bit in range(16) if (count := int(((rises >> bit) & 1).sum()))}
    return found


def _only_line(stream: Stream) -> int:
    if len(found := [line for line in _active_lines(stream) if line != stream.sync_line]) != 1:
        raise UserError(
            f"The lines {listed(found)} have events. Give --line."
            if found
            else "No digital line but the sync wave has events. Name an analog one, as with --event-times XA0."
        )
    return found[0]


def _probe(run: Run, sorting: Sorting, request: Request) -> str | None:
    """The one that was sorted. None if the run has no file of any."""
    probes = [stream for stream in run.streams if stream.startswith("imec")]
    named = re.findall(r"imec\d+", sorting.origin)[-1:]
    if not probes or (named and named[0] not in probes and request.reading.stream is None):
        return None
    return _choose(run, "stream", named or probes, request)


def _stretch(run: Run, probe: str | None, sorting: Sorting) -> float:
    """A sorter is often told the nominal rate, and not the calibrated one by which CatGT counts."""
    rates = [file.rate for file in run.recorded(probe or "") if ".lf." not in file.path.name]
    if not rates or sorting.sample_rate is None:
        return 1.0
    if abs(rates[0] / sorting.sample_rate - 1) > 0.01:
        raise UserError(
            f"The spikes were sampled at {sorting.sample_rate:g} Hz, and {probe} at {rates[0]:g}. Check --stream."
        )
    return rates[0] / sorting.sample_rate


def _on_the_spikes_clock(
    times: np.ndarray, path: Path, run: Run, stream: str, sorting: Sorting, request: Request
) -> np.ndarray:
    probe = _probe(run, sorting, request)
    starts = [files[0].start for name in (stream, probe or "") if (files := run.recorded(name))]
    shift = starts[0] - starts[1] if len(starts) == 2 else 0.0
    ours, theirs = (
        (None, None) if probe in (None, stream) else (run.sync_edges(name, request) for name in (stream, probe or ""))
    )
    if ours is not None and theirs is not None and min(len(ours), len(theirs)) >= 3:
        if (pairs := sync.paired_edges(ours + shift, theirs, reach=0.4)) is None:
            raise UserError(f"The sync waves of {stream} and {probe} do not match. Check that they are of one run.")
        times = sync.carried(times + shift, *pairs)
        request.notes.append(f"The events are carried from {stream} to {probe} by {len(pairs[0]):,} sync edges.")
    elif probe != stream and sorting.adjust:
        # TPrime put the spikes on some stream's clock. If that is not the events' own, it wrote them again too.
        copies = [
            file
            for file in run.of(stream)
            if file != path and file.name.startswith(path.stem) and not file.name[len(path.stem)].isdigit()
        ]
        if not copies or path.suffix != ".txt":
            return times
        request.files.append(copies[0])
        request.notes.append(f"The events' times are the adjusted ones of {copies[0].name}.")
        if len(adjusted := read_edges(copies[0])) != len(times):
            raise UserError(f"{copies[0]} has {len(adjusted):,} edges for {len(times):,}. Run TPrime again.")
        return adjusted
    elif probe != stream:
        times = times + shift
        request.notes.append(
            f"No sync wave of both {stream} and the probe is here, so any drift between their clocks remains."
        )
    times = times * _stretch(run, probe, sorting)
    return sorting.adjust(times) if sorting.adjust else times


def _describe(path: Path, request: Request) -> Inspection:
    run = Run.at(path, None)
    facts, options = dict[str, str](), list[list[str]]()
    for name in run.streams:
        for stream in run.recorded(name):
            facts[stream.path.stem.removeprefix(f"{run.name}.")] = (
                f"{stream.rate:.10g} Hz, {len(stream.channels)} channels" + ", no .bin" * (not stream.binary.is_file())
            )
            for line, count in ({} if name.startswith("imec") else _active_lines(stream)).items():
                facts[f"line {line} of {name}"] = f"{count:,} rising edges" + ", the sync wave" * (
                    line == stream.sync_line
                )
                options += [[str(stream.binary), "--line", str(line)]] * (line != stream.sync_line)
    for file in run.edge_files:
        facts[file.name] = f"{len(edges := read_edges(file)):,} edges, from {description.span(edges)} s"
    options = [[str(path)]] if EXTRACTED.fullmatch(path.name) else [[str(file)] for file in run.edge_files] or options
    commands = [description.fit_command("SORTING", "--events", *words) for words in options]
    return Inspection(
        "A SpikeGLX run",
        facts,
        ["There is no digital line with events, in a .bin or in a list of CatGT's."] * (not commands),
        commands[0] if commands else [],
        commands[1:],
    )


READER = Reader("a SpikeGLX run", _matches, _describe, events=_read_events)
