"""Spikes, events and trials in tables, under the names that people give their columns."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from respona.errors import UserError, listed
from respona.io.sample_tables import read_samples
from respona.io.tables import MissingColumn, column_key, read_table
from respona.spikes.data.checks import by_label

STATED_UNIT = r"[\s_(\[]+(ms|msec|us|µs)[)\]]?"
_OF_EVENTS = re.compile(r"(\b|_)(on|off|onsets?|offsets?|start|stop|end|events?|stim\w*|trials?|valve|ttl)(\b|_)")
_NAME_SPIKES = "Name the columns unit and time, or give --spike-times and --unit-column"


def _read_timed(path: Path, name: str | None, labels: list[str], role: str) -> tuple[pd.DataFrame, str]:
    """With the times' column, which by default is time, with or without its unit."""
    column, blanks = column_key(name or "time"), name is not None and role == "events"
    try:
        return read_table(path, [column], labels, role=role, blanks=blanks), column
    except MissingColumn as missing:
        if (
            name is not None
            or len(found := [own for own in missing.present if re.fullmatch(f"time{STATED_UNIT}", own)]) != 1
        ):
            raise
    return read_table(path, found, labels, role=role), found[0]


def read_event_table(path: Path, name: str | None) -> tuple[pd.DataFrame, str]:
    """A lone column of rising times needs no name."""
    try:
        return _read_timed(path, name, [], "events")
    except MissingColumn as missing:
        if name is None and len(missing.present) == 1:
            table = read_samples(path, "events", padded=True).rename(columns=column_key).reset_index(drop=True)
            if table.shape[1] == 1 and (table.iloc[:, 0].diff().dropna() > 0).all():
                return table, table.columns[0]
        raise missing.remedied("Name the times' column time, or give --event-times") from None


def read_trial_table(path: Path) -> np.ndarray:
    """(trials, 2) starts and stops."""
    try:
        return read_table(path, ends := ["start", "stop"], role="trials")[ends].to_numpy()
    except MissingColumn as missing:
        ends = [
            own for end in ("start", "(stop|end)") for own in missing.present if re.fullmatch(f"{end}([_ ]time)?", own)
        ]
        if len(ends) != 2 or not ends[0].startswith("start") or ends[1].startswith("start"):
            raise
    return read_table(path, ends, role="trials")[ends].to_numpy()


def read_spike_table(path: Path, times: str | None, units: str | None) -> tuple[dict[str, np.ndarray], list[str]]:
    """A row for each spike, or a column for each unit. Also returns the names that may state the times' unit."""
    try:
        table, column = _read_timed(path, times, [unit := column_key(units or "unit")], "spikes")
    except MissingColumn as missing:
        if units is not None or (times is None and {"time", "unit"} & set(missing.present)):
            raise missing.remedied(_NAME_SPIKES) from None
        spikes = _by_column(path, times, missing)
        return spikes, [name for name in spikes if times or name.endswith((")", "]"))]
    return by_label(table[column].to_numpy(), table[unit]), [column]


def _by_column(path: Path, times: str | None, missing: MissingColumn) -> dict[str, np.ndarray]:
    """Columns that were not named count as units only if each rises, as spike times do and labels do not."""
    try:
        table = read_samples(path, role="spikes", padded=True)
    except UserError as error:
        raise missing.remedied(f"{_NAME_SPIKES}. Read as a column for each unit, {str(error).rstrip('.')}") from None
    columns = {str(name): own.dropna().to_numpy() for name, own in table.items()}
    columns = {
        name: own for name, own in columns.items() if not (name.startswith("column ") and (np.diff(own) == 1).all())
    }
    keys = {column_key(name): name for name in columns}
    texts = [name for name in missing.present if name and name not in map(column_key, table)]
    others = [*texts, *(key for key, name in keys.items() if not _rises(columns[name]))]
    if times is not None:
        wanted = [column_key(name) for name in ([times] if column_key(times) in keys else times.split(","))]
        if not set(wanted) <= keys.keys():
            raise missing.remedied("Give --spike-times as the header has it")
        if rivals := [name for name in others if name not in wanted]:
            raise UserError(f"{path}: {listed(rivals)} may say which unit fired. Give --unit-column, or remove that.")
        return {keys[name]: columns[keys[name]] for name in wanted}
    if others and not (len(keys) == 1 == len(others) == len(texts) and texts[0][:1].isdigit()):
        raise missing.remedied(
            f"{_NAME_SPIKES}. It has no column for each unit either: {listed(others, 3)} does not rise"
        )
    spiking, of_events = [key for key in keys if "spike" in key], [key for key in keys if _OF_EVENTS.search(key)]
    if (of_events := [key for key in of_events if key not in spiking]) and not (
        spiking and len(spiking + of_events) == len(keys)
    ):
        raise UserError(f"{path}: Say which of {listed(columns)} hold spikes, with --spike-times and commas between.")
    return {name: columns[name] for key, name in keys.items() if key not in of_events}


def _rises(times: np.ndarray) -> bool:
    """A row counter rises too, and is no unit."""
    steps = np.diff(times)
    counts = len(steps) > 2 and (steps == 1).all()
    return not len(steps) or bool((steps >= 0).all() and (steps > 0).mean() > 0.9 and not counts)
