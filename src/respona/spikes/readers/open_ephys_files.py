"""The files of an Open Ephys binary recording: its streams, and their TTL edges."""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from respona.errors import UserError
from respona.io.arrays import load_array

STRUCTURE = "structure.oebin"
ANCHORS = 10_000
JUMP = 0.02  # seconds by which timestamps may part from the sample numbers at once, before they count as broken


def _column(path: Path) -> np.ndarray:
    if not path.is_file():
        raise UserError(f"{path} is missing. Copy the whole recording; only the .dat files may be left out.")
    if (values := load_array(path)).dtype.kind not in "iuf":
        raise UserError(f"{path} does not hold numbers. Copy the recording again.")
    return values.reshape(-1)


def sample_numbers(folder: Path) -> np.ndarray:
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
        states, samples = _column(old if old.exists() else self.folder / "states.npy"), sample_numbers(self.folder)
        if len(states) != len(samples):
            raise UserError(f"{self.folder} has {len(states):,} states for {len(samples):,} times. Copy it again.")
        seconds = _synchronised(self.folder, np.arange(len(states)))
        return pd.DataFrame({"state": states.astype(int), "sample": samples.astype(np.int64), "seconds": seconds})

    def of(self, line: int) -> pd.DataFrame:
        return self.table[self.table["state"].abs() == line]

    def rises(self, line: int) -> np.ndarray:
        """Sample numbers."""
        return self.table["sample"][self.table["state"] == line].to_numpy(float)

    @property
    def lines(self) -> list[int]:
        return sorted(set(self.table["state"].abs().tolist()) - {0})


@dataclass(frozen=True)
class Stream:
    folder: Path
    rate: float
    channels: int
    own_clock: bool = False  # from GUI 1.0, an Acquisition Board's timestamps are not aligned to other streams'

    @property
    def name(self) -> str:
        return self.folder.name

    @cached_property
    def samples(self) -> np.ndarray:
        if not len(samples := sample_numbers(self.folder)):
            raise UserError(f"{self.folder} holds no samples. Choose another --stream.")
        return samples

    def places(self, samples: np.ndarray) -> np.ndarray:
        """In the stream's file, which leaves out any samples that were lost."""
        first, last = int(self.samples[0]), int(self.samples[-1])
        if last - first + 1 == len(self.samples):
            return samples - first
        inside = samples.clip(first, last)
        return np.searchsorted(self.samples, inside.round().astype(self.samples.dtype)) + (samples - inside.round())

    def anchors(self, stream_edges: list[Edges]) -> tuple[np.ndarray, np.ndarray]:
        """Sample numbers and their timestamps, from the first sync pulse until the timestamps first jump."""
        rows = np.unique(np.linspace(0, len(self.samples) - 1, ANCHORS).astype(int))
        table = pd.DataFrame({"sample": self.samples[rows], "seconds": _synchronised(self.folder, rows)})
        table = pd.concat([table, *(edges.table[["sample", "seconds"]] for edges in stream_edges)]).dropna()
        samples, seconds = table.drop_duplicates("sample").sort_values("sample").to_numpy(float).T
        elapsed = np.diff(samples) / self.rate
        jumps = np.flatnonzero(np.abs(np.diff(seconds) - elapsed) > JUMP + 5e-4 * elapsed)
        sound = slice(jumps[0] + 1 if len(jumps) else None)
        return samples[sound], seconds[sound]


@dataclass(frozen=True)
class Session:
    """One recording. A TTL folder that was copied alone has no streams."""

    streams: list[Stream]
    edges: list[Edges]

    def edges_of(self, stream: Stream) -> list[Edges]:
        return [edges for edges in self.edges if edges.stream == stream.name]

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
    named = [candidate for candidate in found if "/".join(candidate.resolve().parts[-3:]) + "/" in origin]
    if len(found) > 1 and len(found := named or found) > 1:
        raise UserError(
            f"There are several recordings. Give the one that was sorted: {', '.join(map(str, found[:8]))}."
        )
    try:
        structure = json.loads((found[0] / STRUCTURE).read_bytes())
        recent = not str(structure.get("GUI version", "0")).startswith("0")
        streams = [
            Stream(
                found[0] / "continuous" / Path(entry["folder_name"]).name,
                float(entry["sample_rate"]),
                entry["num_channels"],
                recent and bool(re.search(r"acquisition.?board", entry["folder_name"], re.I)),
            )
            for entry in structure["continuous"]
        ]
        if not all(1 <= stream.rate <= 1e6 for stream in streams):
            raise ValueError("a sample rate is out of range")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{found[0] / STRUCTURE} is damaged ({error}). Copy the recording again.") from None
    folders = [path.resolve()] if is_ttl_folder(path) else sorted(filter(is_ttl_folder, found[0].glob("events/*/*")))
    return Session(streams, [Edges(folder) for folder in folders])
