"""Spikes and events in the files of Plexon, Blackrock, TDT, Neuralynx, Spike2 and other rigs, as Neo reads them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from respona.errors import UserError, listed, need
from respona.io.arrays import foreign
from respona.io.cells import column_key
from respona.spikes.data import matrices
from respona.spikes.data.event_tables import event_table, joined_events
from respona.spikes.data.request import Request
from respona.spikes.data.sorting import Sorting
from respona.spikes.readers import description
from respona.spikes.readers.reader import Reader
from respona.status import Inspection

# Each is a class of neo.rawio, none of which unpickles. Plexon's .pl2 is absent: Neo would download a program to run.
RIGS = {
    ".plx": "Plexon",
    ".nex": "NeuroExplorer",
    ".nev": "Blackrock",
    ".smr": "Spike2",
    ".smrx": "Ced",
    ".tsq": "Tdt",
    ".tev": "Tdt",
    ".tbk": "Tdt",
    ".ntt": "Neuralynx",
    ".nse": "Neuralynx",
    ".mpx": "AlphaOmega",
    ".set": "Axona",
    ".nix": "NIX",
    ".spikes": "OpenEphys",
}
_SORTED_FROM_ONE = ("Plexon", "Blackrock", "Tdt", "Neuralynx", "Spike2")  # where unit 0 is what nobody sorted
_OPTIONS = {"Spike2": {"try_signal_grouping": False}, "Plexon": {"progress_bar": False}}
_NOISE = {"Blackrock": "255", "Tdt": "31"}


def _files(path: Path) -> list[Path]:
    return [file for file in (sorted(path.iterdir()) if path.is_dir() else [path]) if file.suffix.lower() in RIGS]


def _rig_of(file: Path) -> str:
    with file.open("rb") as opened:  # two makers use .nev
        return "Neuralynx" if b"Neuralynx" in opened.read(64) else RIGS[file.suffix.lower()]


@contextmanager
def _opened(path: Path, request: Request) -> Iterator[tuple[str, Any]]:
    """The rig's name, and Neo's reader."""
    file = _files(path)[0]
    rig, rawio = _rig_of(file), need("neo.rawio", "neo")
    if rig == "Neuralynx":
        # Its tetrodes and events are files of one folder. Continuous channels would only cut the time into segments.
        files = [
            sibling for sibling in _files(file.parent) if _rig_of(sibling) == rig and sibling.stat().st_size > 2**14
        ]
        files = [
            sibling
            for sibling in files
            if path.is_dir() or sibling == file or ".nev" in (sibling.suffix.lower(), file.suffix.lower())
        ]
        options = {
            "dirname": str(file.parent),
            "include_filenames": [sibling.name for sibling in files],
            "keep_original_times": True,
        }
    elif rig in ("AlphaOmega", "OpenEphys"):
        files, options = _files(file.parent), {"dirname": str(file.parent)}
    elif rig == "Tdt":
        files, options = (
            [sibling for sibling in _files(file.parent) if sibling.suffix == ".tsq"],
            {"dirname": str(file)},
        )
    elif len(files := _files(path)) > 1:
        raise UserError(f"There are several recordings. Give one, or each in turn: {listed(files)}.")
    else:
        options = {"filename": str(file), **_OPTIONS.get(rig, {})}
    request.files += files
    with foreign(f"a recording of {rig}"):
        reader = getattr(rawio, f"{rig}RawIO")(**options)
        reader.parse_header()
        if reader.block_count() != 1:
            raise UserError(f"It holds {reader.block_count()} recordings. Export each on its own.")
        yield rig, reader


def _segments(reader: Any) -> tuple[np.ndarray, bool]:
    """(segments, 2) starts and stops, and whether they are on one clock, as when a recording was paused."""
    spans = np.array(
        [
            [reader.segment_t_start(0, segment), reader.segment_t_stop(0, segment)]
            for segment in range(reader.segment_count(0))
        ],
        float,
    )
    return spans, bool((spans[1:, 0] >= spans[:-1, 1] - 1e-3).all())


def _read_spikes(path: Path, request: Request) -> Sorting:
    if request.settings.sample_rate is not None:
        raise UserError("The file states its own times. Leave out --sample-rate.")
    with _opened(path, request) as (rig, reader):
        channels, (spans, one_clock) = reader.header["spike_channels"], _segments(reader)
        cells = np.empty((len(channels), len(spans)), object)
        for channel, segment in np.ndindex(cells.shape):
            stamps = reader.get_spike_timestamps(0, segment, channel, None, None)
            cells[channel, segment] = reader.rescale_spike_timestamp(np.asarray(stamps), "float64")
    if not (active := [row for row in range(len(cells)) if any(map(len, cells[row]))]):
        raise UserError("It holds no spikes. Give the sorted file, and this one as --events.")
    ids = [str(channels["id"][row]) for row in active]
    names = next(
        (labels for labels in ([str(channels["name"][row]) for row in active], ids) if len(set(labels)) == len(labels)),
        list(map(str, active)),
    )
    if not one_clock:
        return matrices.from_cells(cells[active], ["unit", "trial"], request, names)
    spikes = {name: np.concatenate(list(cells[row])) for name, row in zip(names, active, strict=True)}
    codes = {
        name: next((label.rpartition("#")[2] for label in (name, own_id) if "#" in label), "")
        for name, own_id in zip(names, ids, strict=True)
    }
    labels = {
        name: "mua" if code == "0" else "noise" if code == _NOISE.get(rig) else "good" for name, code in codes.items()
    }
    labelled = rig in _SORTED_FROM_ONE and "good" in labels.values()
    return Sorting(
        spikes,
        labels=labels if labelled else {},
        observed=dict.fromkeys(spikes, spans) if len(spans) > 1 else {},
        continuous=True,
    )


def _event_channels(path: Path, request: Request) -> dict[str, pd.DataFrame]:
    """Those that have any events."""
    found: dict[str, pd.DataFrame] = {}
    with _opened(path, request) as (_, reader):
        spans, one_clock = _segments(reader)
        for channel, (name, own_id, _) in enumerate(reader.header["event_channels"]):
            parts = []
            for segment in range(len(spans)):
                stamps, lengths, labels = reader.get_event_timestamps(0, segment, channel, None, None)
                part = pd.DataFrame(
                    {"time": reader.rescale_event_timestamp(np.asarray(stamps), "float64", channel), "label": labels}
                )
                if lengths is not None:
                    part["duration"] = reader.rescale_epoch_duration(lengths, "float64", channel)
                parts.append(part if one_clock else part.assign(trial=segment + 1))
            if len(table := pd.concat(parts, ignore_index=True)):
                key = column_key(name if column_key(name) and column_key(name) not in found else f"{name} {own_id}")
                found[key] = table
    return found


def _read_events(path: Path, request: Request, sorting: Sorting | None) -> pd.DataFrame:
    channels = _event_channels(path, request)
    wanted = request.take_keys("event_times", channels) or list(channels) * (len(channels) == 1)
    parts = {
        key: [channel for channel in channels if channel == key]
        or [channel for channel in channels if channel.endswith(f" {key}")]
        for key in wanted
    }
    if not wanted or any(len(matches) != 1 for matches in parts.values()):
        raise UserError(
            f"Say which channel holds the events, with --event-times: {listed(channels, 40)}."
            if channels
            else "It holds no events."
        )
    return joined_events(
        {
            key: event_table(_with_codes(channels[parts[key][0]]), request, sorting, ["time"], in_seconds=True)
            for key in wanted
        }
    )


def _with_codes(table: pd.DataFrame) -> pd.DataFrame:
    """A few codes that come again and again, as on a strobed port, are kinds of event."""
    return table.assign(type=table["label"]) if 1 < table["label"].nunique() <= min(50, len(table) / 2) else table


def _describe(path: Path, request: Request) -> Inspection:
    channels, kind = _event_channels(path, request), f"A recording of {_rig_of(_files(path)[0])}"
    facts = {
        f"events {name}": f"{len(events):,}, from {description.span(events['time'])} s"
        for name, events in channels.items()
    }
    events = ["--event-times", next(iter(channels)) if len(channels) == 1 else "NAME"] * bool(channels)
    try:
        found = description.of_spikes(kind, path, _read_spikes(path, request), request, *events)
    except UserError:
        if not channels:
            raise
        return Inspection(kind, facts, [], description.fit_command("SPIKES", "--events", str(path), *events))
    return Inspection(kind, found.facts | facts, found.problems, found.command)


READER = Reader(
    "a rig's recording", lambda path: bool(_files(path)), _describe, spikes=_read_spikes, events=_read_events
)
