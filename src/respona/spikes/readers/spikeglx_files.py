"""The files of a SpikeGLX run: each stream's .meta and .bin, and CatGT's lists of edges."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from respona.errors import UserError, about, listed
from respona.io.arrays import check_bytes
from respona.io.cells import NUMBER
from respona.io.tables import Table
from respona.spikes.data import lines
from respona.spikes.data.request import Request
from respona.spikes.data.sorting import Sorting

_STREAM = r"(?P<run>[^/]+?)\.(?P<stream>nidq|imec\d*|obx\d+)(?:\.(?P<band>ap|lf|obx))?"
_RECORDED = re.compile(rf"{_STREAM}\.(meta|bin)")
# Such as run_g0_tcat.nidq.xd_8_1_0.txt: the word, the bit, and the pulse's milliseconds or 0 for any.
EXTRACTED = re.compile(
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
        names = [channel.lower() for channel, _ in self.channels]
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
            samples, rising = lines.edges_of(in_memory(word))
            return samples[rising] / self.rate
        line = self.sync_line if ".nidq" in self.path.name else SYNC_BIT
        word = None if line is None else self.digital_word(line) if ".nidq" in self.path.name else self.word("SY0")
        return (
            None
            if word is None or line is None
            else _slow_rises(word, line % 16, max(1, int(self.rate / 8))) / self.rate
        )


def in_memory(word: np.ndarray) -> np.ndarray:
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
            if name := name_parts(file):
                by_run.setdefault(name["run"], []).append(file)
        sorted_runs = [name["run"] for raw in (sorting.raw_files if sorting else ()) if (name := name_parts(Path(raw)))]
        names = (
            [name["run"]]
            if (name := name_parts(path))
            else [run_name for run_name in by_run if run_name in sorted_runs] or list(by_run)
        )
        if len(names) != 1:
            raise UserError(f"There are several runs. Give the file with the events, of one of {listed(names)}.")
        gates = [re.sub(r"_t(cat|\d+)$", "", run_name) for run_name in (names[0], *sorted_runs)]
        if len(gates) > 1 and gates[0] != gates[1] and all(re.search(r"_g\d+$", gate) for gate in gates[:2]):
            raise UserError(
                f"The spikes' clock starts with {sorted_runs[0]}, and these events are of {names[0]}. Give that run, "
                "or join the runs with CatGT."
            )
        # Where the probe's files were joined and the events' were not, the probe's belong to the run too.
        probes = [file for run_name in sorted_runs[:1] for file in by_run.get(run_name, []) if ".imec" in file.name]
        if sorted_runs and sorted_runs[0] != names[0] and not probes and not re.search(r"_t(cat|0)$", names[0]):
            raise UserError(
                f"The spikes were sorted from {sorted_runs[0]}, whose .meta is not beside {names[0]}. Copy it there."
            )
        return cls(names[0], [file for file in by_run[names[0]] if not probes or ".imec" not in file.name] + probes)

    def of(self, stream: str) -> list[Path]:
        return [file for file in self.files if stream_of(file) == stream]

    @property
    def streams(self) -> list[str]:
        return sorted({stream_of(file) for file in self.files})

    def recorded(self, stream: str) -> list[Stream]:
        return [Stream(file) for file in self.of(stream) if file.suffix == ".meta"]

    def sync_edges(self, stream: str, request: Request) -> np.ndarray | None:
        for file in filter(_is_sync, self.of(stream)):
            request.files.append(file)
            return read_edges(file)
        return next((edges for file in self.recorded(stream) if (edges := file.sync_edges()) is not None), None)

    @property
    def edge_files(self) -> list[Path]:
        """CatGT's, less the sync wave's and TPrime's copies."""
        extracted = [file for file in self.files if (name := EXTRACTED.fullmatch(file.name)) and not name["adjusted"]]
        return [file for file in extracted if not _is_sync(file)]


def name_parts(path: Path) -> re.Match[str] | None:
    return _RECORDED.fullmatch(path.name) or EXTRACTED.fullmatch(path.name)


def stream_of(path: Path) -> str:
    return name["stream"] if (name := name_parts(path)) else ""


def read_edges(file: Path) -> np.ndarray:
    with about(file):
        if not file.stat().st_size:
            return np.empty(0)
        table = Table.open(file)
        return table.read(table.keys[:1]).iloc[:, 0].to_numpy()


def _is_sync(file: Path) -> bool:
    """Pulses of 500 ms, one a second."""
    if not (name := EXTRACTED.fullmatch(file.name)) or name["adjusted"] or not name["numbers"].endswith("_500"):
        return False
    return len(edges := read_edges(file)) > 2 and abs(np.median(np.diff(edges)) - 1) < 0.01
