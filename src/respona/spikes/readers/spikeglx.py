"""Events of SpikeGLX runs, from their own binaries or from CatGT's lists of edges, on the sorted probe's clock.

Each stream's file counts from its own first sample, at its own rate. A square wave that all of them record ties the
clocks together, as it does in TPrime.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from respona.errors import UserError, about, listed
from respona.io.arrays import check_bytes
from respona.io.cells import NUMBER
from respona.io.tables import Table
from respona.spikes.data import lines
from respona.spikes.data.event_tables import joined_events
from respona.spikes.data.request import Request
from respona.spikes.data.sorting import Sorting
from respona.spikes.readers import description, sync
from respona.spikes.readers.reader import Reader, found_in
from respona.status import Inspection

_STREAM = r"(?P<run>[^/]+?)\.(?P<stream>nidq|imec\d*|obx\d+)(?:\.(?P<band>ap|lf|obx))?"
_RECORDED = re.compile(rf"{_STREAM}\.(meta|bin)")
# Such as run_g0_tcat.nidq.xd_8_1_0.txt: the word, the bit, and the pulse's milliseconds or 0 for any.
_EXTRACTED = re.compile(
    rf"{_STREAM}\.(?P<kind>xi?[ad]|i?X[AD]|i?SY|bft)(?P<numbers>(_-?[\d.]*\d)+)(?P<adjusted>[._]?(adj|corr|tprime)\w*)?\.txt"
)
SYNC_BIT = 6  # of a probe's or a OneBox's SY word
MOST_BYTES = 2**22  # of a .meta file


def read_meta(path: Path) -> dict[str, str]:
    if path.stat().st_size > MOST_BYTES:
        raise UserError(f"{path} is too large for a .meta file. Copy the run again.")
    pairs = (line.partition("=") for line in path.read_text("utf-8-sig", "replace").split("\n"))
    return {name.strip().lstrip("~"): value.strip() for name, sign, value in pairs if sign}


@dataclass(frozen=True)
class Stream:
    """One .meta file, and the .bin of 16-bit words beside it."""

    path: Path

    @cached_property
    def meta(self) -> dict[str, str]:
        return read_meta(self.path)

    @property
    def binary(self) -> Path:
        return self.path.with_suffix(".bin")

    def number(self, *names: str) -> float:
        text = next((self.meta[name] for name in names if name in self.meta), "")
        if not NUMBER.fullmatch(text) or "," in text or not 0 <= float(text) < 1e15:
            raise UserError(f"{self.path} states no {names[0]}. Copy the run again.")
        return float(text)

    @property
    def rate(self) -> float:
        if not 1 <= (rate := self.number("imSampRate", "niSampRate", "obSampRate")) <= 1e6:
            raise UserError(f"{self.path} states a sample rate of {rate:g} Hz. Copy the run again.")
        return rate

    @property
    def start(self) -> float:
        """Seconds from the start of acquisition, which all streams share within milliseconds."""
        return self.number("firstSample") / self.rate

    @cached_property
    def channels(self) -> list[tuple[str, int]]:
        """The name of each saved word, and its index among those that were acquired."""
        found = re.findall(r"\((\w+);(\d{1,6}):\d+\)", self.meta.get("snsChanMap", ""), re.ASCII)
        if not found or len(found) != self.number("nSavedChans"):
            raise UserError(f"{self.path} does not name each saved channel in its snsChanMap. Copy the run again.")
        return [(name, int(index)) for name, index in found]

    def word(self, name: str) -> np.ndarray | None:
        """None if it was not saved, or the binary is absent."""
        names = [own.lower() for own, _ in self.channels]
        if name.lower() not in names or not self.binary.is_file():
            return None
        if not (samples := self.binary.stat().st_size // (2 * len(names))):
            raise UserError(f"{self.binary} is empty. Copy the run again.")
        return np.memmap(self.binary, "<i2", "r", shape=(samples, len(names)))[:, names.index(name.lower())]

    def digital_word(self, line: int) -> np.ndarray | None:
        """The first probes, of phase 3A, record their digital inputs in the SY word."""
        return self.word(f"{'SY' if '.imec' in self.path.name else 'XD'}{line // 16}")

    @property
    def sync_line(self) -> int | None:
        if ".imec" in self.path.name:
            return (
                None if ".imec." in self.path.name else SYNC_BIT
            )  # phase 3A, which numbers no probe, has no sync input
        digital = self.meta.get("syncNiChanType") == "0" and "syncNiChan" in self.meta
        return int(self.number("syncNiChan")) if digital else None

    def sync_edges(self) -> np.ndarray | None:
        """The seconds at which the shared square wave rises."""
        if self.meta.get("syncNiChanType") == "1":
            word = self.word(next((name for name, index in self.channels if index == self.number("syncNiChan")), ""))
            if word is None:
                return None
            samples, rising = lines.edges_of(_in_memory(word))
            return samples[rising] / self.rate
        line = self.sync_line if ".nidq" in self.path.name else SYNC_BIT
        word = None if line is None else self.digital_word(line) if ".nidq" in self.path.name else self.word("SY0")
        return (
            None
            if word is None or line is None
            else _slow_rises(word, line % 16, max(1, int(self.rate / 8))) / self.rate
        )


def _in_memory(word: np.ndarray) -> np.ndarray:
    check_bytes(word.nbytes)
    return np.array(word)


def _slow_rises(word: np.ndarray, bit: int, step: int) -> np.ndarray:
    """Of a wave whose levels last longer than `step` samples. By bisection, since a probe's file may have 100 GB."""
    coarse = (word[::step] >> bit) & 1
    low = np.flatnonzero(np.diff(coarse) > 0) * step
    high = low + step
    while (high - low > 1).any():
        middle = (low + high) // 2
        risen = (word[middle] >> bit) & 1 == 1
        low, high = np.where(risen, low, middle), np.where(risen, middle, high)
    return high


@dataclass(frozen=True)
class Run:
    """The files of one gate and trigger, by the name that they start with."""

    name: str
    files: list[Path]

    @classmethod
    def at(cls, path: Path, sorting: Sorting | None) -> "Run":
        folder = path if path.is_dir() else path.parent
        folder = folder.parent if re.search(r"_imec\d+$", folder.resolve().name) else folder
        by_run: dict[str, list[Path]] = {}
        for file in sorted(folder.rglob("*") if path.is_dir() else [*folder.glob("*"), *folder.glob("*/*")]):
            if name := _parts(file):
                by_run.setdefault(name["run"], []).append(file)
        sorted_runs = [name["run"] for raw in (sorting.raw_files if sorting else ()) if (name := _parts(Path(raw)))]
        names = (
            [name["run"]] if (name := _parts(path)) else [own for own in by_run if own in sorted_runs] or list(by_run)
        )
        if len(names) != 1:
            raise UserError(f"There are several runs. Give the file with the events, of one of {listed(names)}.")
        gates = [re.sub(r"_t(cat|\d+)$", "", own) for own in (names[0], *sorted_runs)]
        if len(gates) > 1 and gates[0] != gates[1] and all(re.search(r"_g\d+$", gate) for gate in gates[:2]):
            raise UserError(
                f"The spikes' clock starts with {sorted_runs[0]}, and these events are of {names[0]}. Give that run, "
                "or join the runs with CatGT."
            )
        # Where the probe's files were joined and the events' were not, the probe's belong to the run too.
        probes = [file for own in sorted_runs[:1] for file in by_run.get(own, []) if ".imec" in file.name]
        if sorted_runs and sorted_runs[0] != names[0] and not probes and not re.search(r"_t(cat|0)$", names[0]):
            raise UserError(
                f"The spikes were sorted from {sorted_runs[0]}, whose .meta is not beside {names[0]}. Copy it there."
            )
        return cls(names[0], [file for file in by_run[names[0]] if not probes or ".imec" not in file.name] + probes)

    def of(self, stream: str) -> list[Path]:
        return [file for file in self.files if _stream_of(file) == stream]

    @property
    def streams(self) -> list[str]:
        return sorted({_stream_of(file) for file in self.files})

    def recorded(self, stream: str) -> list[Stream]:
        return [Stream(file) for file in self.of(stream) if file.suffix == ".meta"]

    def sync_edges(self, stream: str, request: Request) -> np.ndarray | None:
        for file in filter(_is_sync, self.of(stream)):
            request.files.append(file)
            return _read_edges(file)
        return next((edges for own in self.recorded(stream) if (edges := own.sync_edges()) is not None), None)

    @property
    def edge_files(self) -> list[Path]:
        """CatGT's, less the sync wave's and TPrime's copies."""
        extracted = [file for file in self.files if (name := _EXTRACTED.fullmatch(file.name)) and not name["adjusted"]]
        return [file for file in extracted if not _is_sync(file)]


def _parts(path: Path) -> re.Match[str] | None:
    return _RECORDED.fullmatch(path.name) or _EXTRACTED.fullmatch(path.name)


def _stream_of(path: Path) -> str:
    return name["stream"] if (name := _parts(path)) else ""


def _read_edges(file: Path) -> np.ndarray:
    with about(file):
        if not file.stat().st_size:
            return np.empty(0)
        table = Table.open(file)
        return table.read(table.keys[:1]).iloc[:, 0].to_numpy()


def _is_sync(file: Path) -> bool:
    """Pulses of 500 ms, one a second."""
    if not (name := _EXTRACTED.fullmatch(file.name)) or name["adjusted"] or not name["numbers"].endswith("_500"):
        return False
    return len(edges := _read_edges(file)) > 2 and abs(np.median(np.diff(edges)) - 1) < 0.01


def _matches(path: Path) -> bool:
    patterns = ("*.nidq.meta", "*.obx.meta", "*.ap.meta", "*.nidq.x*.txt", "*.nidq.X*.txt", "*.obx.x*.txt")
    return found_in(path, *patterns) if path.is_dir() else _parts(path) is not None


def _choose(run: Run, option: str, offered: list[str], request: Request) -> str:
    if (name := request.take(option)) is not None:
        offered = [own for own in run.streams if own == name] or [own for own in run.streams if name.lower() in own]
    if len(offered) != 1:
        raise UserError(f"Give --{option.replace('_', '-')}, from {listed(offered or run.streams)}.")
    return offered[0]


def _read_events(path: Path, request: Request, sorting: Sorting | None) -> pd.DataFrame:
    run, reading = Run.at(path, sorting), request.reading
    if path.is_dir() and not reading.line and not reading.event_times and (files := run.edge_files):
        if len(files) > 1:
            raise UserError(f"CatGT listed several lines' edges. Give one as --events: {', '.join(map(str, files))}.")
        path = files[0]
    if extracted := _EXTRACTED.fullmatch(path.name):
        events, stream = _from_edge_file(path, extracted, request), extracted["stream"]
    else:
        others = [own for own in run.streams if not own.startswith("imec")] or run.streams
        stream = _stream_of(path) or _choose(run, "event_stream", others, request)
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
    events = pd.DataFrame({"time": _read_edges(path)})
    if events.empty:
        raise UserError(f"{path} lists no edge. Choose another line.")
    if name["kind"] == "bft":  # a field of bits, whose values are in a second file
        request.files.append(values := path.with_name(path.name.replace(".bft_", ".bfv_")))
        if not values.is_file() or len(codes := _read_edges(values)) != len(events):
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
                f"{listed(own for own, _ in stream.channels)}."
            )
        if not lines.is_line(values := _in_memory(word)):
            raise UserError(f"The channel {channel!r} does not step between two levels. Choose other --event-times.")
        parts[channel] = values
    for line in request.take("line") or ([] if parts else [_only_line(stream)]):
        if (word := stream.digital_word(line)) is None:
            raise UserError(f"Line {line} was not saved. Choose --line from {listed(_active_lines(stream))}.")
        parts[f"line {line}"] = (_in_memory(word) >> line % 16) & 1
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
            values = _in_memory(word)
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
    rates = [own.rate for own in run.recorded(probe or "") if ".lf." not in own.path.name]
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
    starts = [own[0].start for name in (stream, probe or "") if (own := run.recorded(name))]
    shift = starts[0] - starts[1] if len(starts) == 2 else 0.0
    ours, theirs = (
        (None, None) if probe in (None, stream) else (run.sync_edges(own, request) for own in (stream, probe or ""))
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
        if len(adjusted := _read_edges(copies[0])) != len(times):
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
        facts[file.name] = f"{len(edges := _read_edges(file)):,} edges, from {description.span(edges)} s"
    options = [[str(path)]] if _EXTRACTED.fullmatch(path.name) else [[str(file)] for file in run.edge_files] or options
    commands = [description.fit_command("SORTING", "--events", *own) for own in options]
    return Inspection(
        "A SpikeGLX run",
        facts,
        ["There is no digital line with events, in a .bin or in a list of CatGT's."] * (not commands),
        commands[0] if commands else [],
        commands[1:],
    )


READER = Reader("a SpikeGLX run", _matches, _describe, events=_read_events)
