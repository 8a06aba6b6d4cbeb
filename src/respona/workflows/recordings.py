"""From the files that a command names, or its table of sessions, to recordings that are checked and planned."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from respona.errors import UserError, about, listed
from respona.io import storage
from respona.io.cells import NUMBER
from respona.io.tables import Table
from respona.settings import Progress, no_progress
from respona.spikes import readers
from respona.spikes.data.selection import NothingChosen, Selection
from respona.spikes.methods.recordings import Plan, plan
from respona.spikes.read_settings import ReadSettings
from respona.spikes.settings import SpikeSettings
from respona.workflows import runs

ROLES = ("spikes", "events", "trials", "phase", "signals", "units")
_NAME_COLUMNS = ("session", "recording", "name")


def pair_files(spikes: object, **others: object) -> list[readers.Files]:
    """`others` have a path for each recording, by role. One table of units may serve all."""
    if not (recordings := runs.as_paths(spikes, "SpikeModel")):
        raise UserError("There are no spikes to fit. Give a file or folder, or --sessions.")
    files: list[dict[str, Any]] = [{"spikes": path} for path in recordings]
    for role, given in others.items():
        paths = [] if given is None else runs.as_paths(given, "SpikeModel")
        if role == "signals" and len(recordings) == 1:
            files[0][role] = tuple(paths)
            continue
        paths *= len(recordings) if role == "units" and len(paths) == 1 else 1
        if len(paths) not in (0, len(recordings)):
            raise UserError(
                f"There are {len(recordings)} recordings and {len(paths)} --{role}. Give one for each, in the same "
                "order, and repeat a file that several share. Or list them all with --sessions."
            )
        for of_recording, path in zip(files, paths, strict=False):
            of_recording[role] = (path,) if role == "signals" else path
    return [readers.Files(**of_recording) for of_recording in files]


def session_files(sessions: object, **shared: object) -> list[readers.Files]:
    """A recording for each row. Paths count from the table's folder, and `shared` ones serve every row."""
    storage.check_present([path := runs.as_path(sessions, "SpikeModel")])
    with about(path):
        opened = Table.open(path, "sessions", [*ROLES, "traces", *_NAME_COLUMNS])
        opened.require(
            ["traces" if "traces" in opened.keys else "spikes"], "Give a row for each recording, with its files"
        )
        table = opened.read().rename(columns={"traces": "spikes"} if "spikes" not in opened.keys else {})
        common: dict[str, Any] = {}
        for role, given in shared.items():
            if (paths := runs.as_paths(given or [], "SpikeModel")) and (role in table or len(paths) > 1):
                raise UserError(
                    f"It lists each recording's {role}. Leave them out of the command, or give one for all."
                )
            common |= {role: tuple(paths) if role == "signals" else paths[0]} if paths else {}
        name = next((key for key in _NAME_COLUMNS if key in table), None)
        for key in filter(None, ("spikes", name)):
            if table[key].isna().any():
                raise UserError(f"Row {table[key].isna().argmax() + 1} has no {key}. Fill it in, or remove the row.")
        if name and table[name].duplicated().any():
            raise UserError(
                f"The {name} {listed(table[name][table[name].duplicated()])} is listed twice. Name them apart."
            )
    return [_session(row.dropna(), path.parent, name, common) for _, row in table.iterrows()]


def _session(row: pd.Series, folder: Path, name: str | None, common: dict[str, Any]) -> readers.Files:
    def located(text: str) -> Path:
        return folder / Path(text.strip().replace("\\", "/")).expanduser()

    files: dict[str, Any] = {role: located(row[role]) for role in ROLES if role in row}
    if "signals" in row:
        files["signals"] = tuple(map(located, row["signals"].split("|")))
    others = {
        str(key): value
        for key, value in row.items()
        if key not in (*ROLES, name) and not str(key).startswith("column ")
    }
    return readers.Files(**common, **files, name=row[name] if name else "", session=others)


def read_plans(
    recordings: list[readers.Files], settings: SpikeSettings, reading: ReadSettings, progress: Progress = no_progress
) -> tuple[list[Plan], dict[str, Any]]:
    """Every recording is read and checked before any is fitted. Also returns the record of the inputs."""
    names = [files.name for files in recordings]
    if (several := len(recordings) > 1 or any(names)) and not all(names):
        names = storage.distinct_names([files.spikes for files in recordings], "recordings")
    selection = Selection.parse(reading.where)
    sessions = pd.DataFrame(
        [files.session | ({"session": name} if several else {}) for files, name in zip(recordings, names, strict=True)]
    )
    chosen = [
        (files, name)
        for files, name, kept in zip(recordings, names, selection.rows(sessions, "sessions"), strict=True)
        if kept
    ]
    storage.check_present(path for files, _ in chosen for path in files.paths)
    plans, inputs = list[Plan](), dict[str, dict[str, Any]]()
    without_units: list[str] = []
    for files, name in chosen:
        try:
            recording, read = readers.read_recording(files, settings, reading, Selection(selection.pending))
        except NothingChosen:
            if len(without_units := [*without_units, name]) == len(chosen):
                raise
            continue
        with about(*files.paths):
            plans += plan(replace(recording, name=name), settings)
        inputs[name] = {role: _record(files, role, paths) for role, paths in read.items()}
        inputs[name] |= {"notes": recording.notes} if recording.notes else {}
        if several:
            progress("Reading recordings", len(inputs) + len(without_units), len(chosen))
    if left_out := [name for name in names if name not in inputs]:
        plans[0][0].notes.append(f"--where leaves out the recordings {listed(left_out)}.")
    options = {"reading": changed} if (changed := reading.model_dump(exclude_defaults=True)) else {}
    return plans, ({"recordings": inputs} if several else inputs[""]) | options


def _record(files: readers.Files, role: str, read: list[Path]) -> dict[str, str]:
    given = files.signals if role == "signals" else [getattr(files, role) or files.spikes]
    return {"name": ", ".join(path.absolute().name for path in given), "sha256": storage.file_hash(*read)}


def reading_for_new_events(run: Path, event_times: str | None = None, event_unit: str | None = None) -> ReadSettings:
    """The options of the run's fit, such as --where and --edge, less those that only made sense beside its spikes."""
    then = storage.read_manifest(run)["inputs"].get("reading", {})
    if NUMBER.fullmatch(then.get("event_times", "")):  # a time within each trial
        del then["event_times"]
    then |= {name: value for name, value in (("event_times", event_times), ("event_unit", event_unit)) if value}
    if then.get("event_unit") == "samples":
        raise UserError("The fit's events were in samples. Give these in s, ms or us, and say so with --event-unit.")
    return ReadSettings.parse({name: value for name, value in then.items() if name != "first_sample"})
