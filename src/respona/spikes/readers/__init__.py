"""A recording from a lab's files, all in seconds on the spikes' clock."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from respona.errors import UserError, about, listed
from respona.io.cells import column_key
from respona.io.storage import check_present
from respona.spikes.data import event_clocks, event_tables
from respona.spikes.data.recording import Recording
from respona.spikes.data.request import Request
from respona.spikes.data.selection import Selection
from respona.spikes.data.signals import Signal, choose_signals
from respona.spikes.data.sorting import Sorting
from respona.spikes.data.unit_columns import parse_unit_columns, rows_of_session, short_names
from respona.spikes.read_settings import ReadSettings
from respona.spikes.readers.registry import reader_for
from respona.spikes.settings import SpikeSettings


@dataclass(frozen=True)
class Files:
    """Of one recording."""

    spikes: Path
    events: Path | None = None
    trials: Path | None = None
    phase: Path | None = None
    signals: tuple[Path, ...] = ()  # several, where each has a sample rate of its own
    units: Path | None = None
    name: str = ""  # of the session, where a table of sessions gives one
    session: dict[str, str] = field(default_factory=dict)  # that table's other columns

    @property
    def paths(self) -> list[Path]:
        given = (self.spikes, self.events, self.trials, self.phase, *self.signals, self.units)
        return list(dict.fromkeys(path for path in given if path is not None))


def read_recording(
    files: Files, settings: SpikeSettings, reading: ReadSettings, selection: Selection | None = None
) -> tuple[Recording, dict[str, list[Path]]]:
    """With the files that were read for each role. `selection` is what remains of --where after choosing sessions."""
    check_present(files.paths)
    request, read = Request.of(settings, reading), dict[str, list[Path]]()
    request.selection = selection or request.selection

    def read_as(role: str, path: Path | None, *more: Any) -> Any:
        start = len(request.files)
        contents = None if path is None else _read(role, path, request, *more)
        if path is not None:
            read.setdefault("spikes" if role == "traces" else role, []).extend(dict.fromkeys(request.files[start:]))
        return contents

    sorting = read_as("traces" if settings.noise == "gaussian" else "spikes", files.spikes)
    with about(files.spikes):
        sorting = sorting.kept(request)
    request.spike_rate = sorting.sample_rate
    named_here = reading.event_times is not None and event_tables.stated_time(request) is None
    events = read_as("events", files.events or (files.spikes if named_here else None), sorting)
    trials = read_as("trials", files.trials)
    phase = read_as("phase", files.phase)
    wanted = settings.signal_names or None
    signals = _joined([read_as("signals", path, sorting, wanted) for path in files.signals], request, wanted)
    units = read_as("units", files.units)
    with about(*files.paths):
        short = short_names(list(sorting.spikes), files.name)
        if units is not None:
            units = rows_of_session(units, files.name or files.spikes, short)
        given = {"events": events, "trials": trials, "phase": phase, "signals": signals, "units": units}
        recording = Recording.assemble(sorting.renamed(short), request, **given)
        if request.selection.pending:
            recording = _chosen_by_own_columns(recording, sorting, short, files.spikes, request)
        request.check_all_heeded()
    return replace(recording, name=files.name, session=files.session), read


def _read(role: str, path: Path, request: Request, *more: Any) -> Any:
    check_present([path])
    with about(path):
        reader = reader_for(path, role)
        request.taken.update(reader.options)
        request.files += [path] * path.is_file()
        return getattr(reader, role)(path, request, *more)


def _chosen_by_own_columns(
    recording: Recording, sorting: Sorting, short: dict[str, str], path: Path, request: Request
) -> Recording:
    """A sorter's own table of units has many columns, so it serves only conditions that no other table could."""
    reader = reader_for(path, "spikes" if sorting.traces is None else "traces")
    if reader.units is None or not sorting.has_unit_table:
        return recording
    table = parse_unit_columns(reader.units(path, request), list(sorting.spikes)).rename(index=short)
    chosen = sorting.renamed(short).only(recording.spikes).chosen(table, request, only_pending=True)
    return recording.only(list(chosen.spikes))


def _joined(found: list[dict[str, Signal]], request: Request, wanted: Sequence[str] | None) -> dict[str, Signal]:
    names = pd.Index([name for signals in found for name in signals])
    if names.has_duplicates:
        raise UserError(f"Two files have the signal {listed(names[names.duplicated()])}. Leave one out, or rename it.")
    signals = {name: signal for signals in found for name, signal in signals.items()}
    return {
        name: signals[name]
        for name in choose_signals(
            list(dict.fromkeys([*signals, *request.signal_names] if wanted else signals)), wanted
        )
    }


def read_spike_times(
    path: Path, reading: ReadSettings | None = None, sample_rate: float | None = None
) -> dict[str, np.ndarray]:
    """Each unit's sorted seconds, from any format that holds spikes. Labels and --where choose units as in a fit."""
    settings = SpikeSettings.parse({"sample_rate": sample_rate})
    return read_recording(Files(path), settings, reading or ReadSettings.parse({}))[0].spikes


def read_events(path: Path, reading: ReadSettings | None = None, settings: SpikeSettings | None = None) -> pd.DataFrame:
    """Without spikes: a table with `time`, indexed by each event's row in the file. Idle options are passed over."""
    request = Request.of(settings, reading)
    events = _read("events", path, request, None)
    with about(path):
        return event_clocks.on_one_clock(events, request, None, None)


def read_signals(
    paths: Path | Sequence[Path], wanted: Sequence[str] | None = None, reading: ReadSettings | None = None
) -> dict[str, Signal]:
    """Without spikes. Only the `wanted` ones are read, and one that no file has is named."""
    request, paths = Request.of(None, reading), [paths] if isinstance(paths, Path) else paths
    keys = None if wanted is None else [column_key(name) for name in wanted]
    found = [_read("signals", path, request, None, keys) for path in paths]
    with about(*paths):
        return _joined(found, request, keys)


def read_trials(path: Path, reading: ReadSettings | None = None) -> pd.DataFrame:
    """Without spikes: a table with `start` and `stop`."""
    return _read("trials", path, Request.of(None, reading))


def read_phase(path: Path, settings: SpikeSettings, reading: ReadSettings | None = None) -> Any:
    """Without spikes: the breaths' times, or a trace."""
    return _read("phase", path, Request.of(settings, reading))
