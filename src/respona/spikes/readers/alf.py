"""The International Brain Laboratory's ALF folders, in which a file is named _namespace_object.attribute.extension."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from respona.errors import UserError, about, listed
from respona.io.arrays import load_array
from respona.io.cells import column_key
from respona.io.tables import Table
from respona.spikes.data.checks import by_label
from respona.spikes.data.event_tables import event_table
from respona.spikes.data.request import Request
from respona.spikes.data.signals import Signal, parse_signals
from respona.spikes.data.sorting import Sorting, labels_in
from respona.spikes.data.trials import trial_table
from respona.spikes.data.unit_columns import parse_unit_columns
from respona.spikes.readers import description
from respona.spikes.readers.reader import Reader, found_in
from respona.status import Inspection

# An attribute may be followed by a dataset's id.
_NAME = re.compile(r"(?:_\w+?_)?(?P<object>\w+)\.(?P<attribute>\w+)(\.[0-9a-f-]{36})?\.(npy|pqt|csv)")


def _objects(folder: Path) -> dict[str, dict[str, Path]]:
    """The files of each attribute of each object."""
    found: dict[str, dict[str, Path]] = {}
    for file in sorted(folder.iterdir()):
        if name := _NAME.fullmatch(file.name):
            found.setdefault(name["object"], {})[name["attribute"]] = file
    return found


def _matches(path: Path) -> bool:
    if path.is_dir():
        return found_in(path, "*spikes.times*.npy", "*_trials.table*.pqt", "*trials.intervals*.npy")
    name = _NAME.fullmatch(path.name)
    return bool(name and name["object"] == "spikes" and {"times", "clusters"} <= _objects(path.parent)["spikes"].keys())


def _folder_of(path: Path, name: str) -> Path:
    """The one that holds this object: at `path`, below it, or else above it, as a session lies above its probes."""
    start = path if path.is_dir() else path.parent
    if name in _objects(start):
        return start
    below = sorted({file.parent for file in start.rglob(f"*{name}.*") if name in _objects(file.parent)})
    found = (
        below or [folder for folder in start.resolve().parents[:2] if name != "spikes" and name in _objects(folder)][:1]
    )
    if len(found) != 1:
        raise UserError(
            f"Give one of the folders with {name}: {listed(found)}." if found else f"There are no {name} files."
        )
    return found[0]


def _read_spikes(path: Path, request: Request) -> Sorting:
    files = _objects(_folder_of(path, "spikes"))["spikes"]
    if missing := {"times", "clusters"} - files.keys():
        raise UserError(f"There is no spikes.{missing.pop()}.npy. Copy the whole folder.")
    if request.settings.sample_rate is not None:
        raise UserError("ALF holds seconds. Leave out --sample-rate.")
    request.files += [files["times"], files["clusters"]]
    times, clusters = (load_array(files[name]).ravel() for name in ("times", "clusters"))
    if len(times) != len(clusters):
        raise UserError(f"There are {len(times):,} spike times and {len(clusters):,} clusters. Copy them again.")
    spikes = by_label(times, clusters)
    table = _read_units(path, request)
    labels = labels_in(parse_unit_columns(table, list(spikes))) if len(table) else {}
    return Sorting(spikes, labels=labels, continuous=True, has_unit_table=bool(len(table)))


def _table(files: dict[str, Path], request: Request) -> pd.DataFrame:
    """An object's attributes that have a value, or a start and a stop, in each row. Arrays override the table."""
    columns: dict[str, np.ndarray] = {}
    for attribute, file in sorted(files.items(), key=lambda item: item[1].suffix == ".npy"):
        try:
            with about(file):
                values = load_array(file) if file.suffix == ".npy" else Table.open(file).read(allow_empty=True)
        except UserError:
            if attribute in ("table", "metrics", "intervals"):
                raise
            continue  # text, such as the acronyms, may be a pickle
        if isinstance(values, pd.DataFrame):
            columns |= {key: column.to_numpy(object) for key, column in values.items()}
        elif values.shape[1:] in ((), (1,)):
            columns[column_key(attribute)] = values.ravel()
        elif values.shape[1:] == (2,):
            columns |= {f"{column_key(attribute)}_{side}": values[:, side] for side in (0, 1)}
        else:
            continue
        request.files.append(file)
    rows = len(next(iter(columns.values()), ()))
    return pd.DataFrame({key: column for key, column in columns.items() if len(column) == rows})


def _read_units(path: Path, request: Request) -> pd.DataFrame:
    table = _table(_objects(_folder_of(path, "spikes")).get("clusters", {}), request)
    return table.assign(unit=table.get("cluster_id", table.index))


def _trials_in(path: Path, request: Request) -> pd.DataFrame:
    return _table(_objects(_folder_of(path, "trials"))["trials"], request)


def _read_events(path: Path, request: Request, sorting: Sorting | None) -> pd.DataFrame:
    return event_table(_trials_in(path, request), request, sorting, in_seconds=True)


def _read_trials(path: Path, request: Request) -> pd.DataFrame:
    return trial_table(_trials_in(path, request), request, in_seconds=True)


def _read_signals(
    path: Path, request: Request, sorting: Sorting | None, wanted: Sequence[str] | None
) -> dict[str, Signal]:
    """Such as wheel_position, from wheel.position beside wheel.timestamps."""
    pairs: dict[str, tuple[pd.Series, pd.Series]] = {}
    for name, files in _objects(path if path.is_dir() else path.parent).items():
        clock = next((key for key in ("timestamps", "times") if key in files and name != "spikes"), None)
        request.signal_names += [column_key(f"{name}_{key}") for key in files if clock and key != clock]
        if clock and (wanted is None or any(signal.startswith(name.lower()) for signal in wanted)):
            table = _table({clock: files[clock]} | files, request)
            numbers = table.drop(columns=clock, errors="ignore").select_dtypes("number") if clock in table else {}
            pairs |= {column_key(f"{name}_{key}"): (table[clock], column) for key, column in numbers.items()}
    return parse_signals(pairs, wanted and [name for name in wanted if name in pairs])


def _describe(path: Path, request: Request) -> Inspection:
    try:
        folder = _folder_of(path, "trials")
        times = [key for key in _trials_in(folder, Request.of()) if key.endswith("_times")]
    except UserError:
        folder, times = path, []
    events = ["--events", str(folder), "--event-times", "stimon_times" if "stimon_times" in times else "NAME"] * bool(
        times
    )
    facts = {"events": ", ".join(times)} if times else {}
    if path.is_dir() and not found_in(path, "*spikes.times*.npy"):
        return Inspection("ALF trials", facts, [], description.fit_command("SPIKES", *events))
    found = description.of_spikes("An ALF folder", path, _read_spikes(path, request), request, *events)
    if "label" in (table := _read_units(path, request)):
        passed = (pd.to_numeric(table["label"], errors="coerce") == 1).sum()
        facts["quality"] = f"{passed:,} units pass all of IBL's metrics; --where 'label == 1' keeps only those"
    return replace(found, facts=found.facts | facts)


READER = Reader(
    "an ALF folder",
    _matches,
    _describe,
    spikes=_read_spikes,
    events=_read_events,
    trials=_read_trials,
    signals=_read_signals,
    units=_read_units,
)
