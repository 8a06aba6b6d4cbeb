"""Tables in any role, under the names that people give their columns."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from respona.errors import UserError, about, listed
from respona.io.cells import STATED_UNIT, column_key, is_time_name, one_row_each
from respona.io.sample_tables import read_samples
from respona.io.tables import Table, in_natural_order, numbers_or_labels
from respona.spikes.data import columns, event_tables, matrices, spike_tables
from respona.spikes.data.request import Request, Unsettled, split_keys
from respona.spikes.data.samples import is_sampled
from respona.spikes.data.signals import Signal, given_signals
from respona.spikes.data.sorting import Sorting
from respona.spikes.data.trace_tables import seconds_in, time_name, traces_from_table
from respona.spikes.data.trials import trial_table
from respona.spikes.readers import companions, description
from respona.spikes.readers.reader import Reader
from respona.status import Inspection

_OF_EVENTS = re.compile(r"(\b|_)(on|off|onsets?|offsets?|start|stop|end|events?|stim\w*|trials?|valve|ttl)(\b|_)")
_OF_BINS = re.compile(r"(bin|time|t|x|v)?[ _.]?-?\d[\d._-]*")
_NAME_SPIKES = "Name the columns unit and time, or give --spike-times and --unit-column"


def _open(path: Path, role: str, *named: str | None, usual: Sequence[str] = ()) -> Table:
    """`named` are options that list columns."""
    return Table.open(
        path, role, [*usual, *(key for names in named for key in [*split_keys(names), column_key(names)] if names)]
    )


def _read_spikes(path: Path, request: Request) -> Sorting:
    """A row for each spike, a column for each unit, or a matrix."""
    table = _open(path, "spikes", request.reading.spike_times, request.reading.unit_column, usual=["unit", "time"])
    if axes := matrices.stated_axes(request):
        return _read_matrix(table, axes, request)
    time, units = spike_tables.time_key(table.keys, request), spike_tables.unit_keys(table.keys, request)
    has_trials = request.reading.trial_column or columns.matching(columns.TRIAL, table.keys)
    if time is not None and (units or has_trials or (len(table.keys) > 1 and is_time_name(time))):
        table.require([*units, time])
        if (
            not units
            and not has_trials
            and request.reading.spike_times is None
            and request.reading.trial_column is None
        ):
            table.require(["unit"], _NAME_SPIKES)
        measured = [key for key in table.measurements if key not in (time, *units)]
        rows = table.read(inferred=measured) if table.holds_lists(time) else table.read([time], inferred=measured)
        rows = one_row_each(rows, time) if table.holds_lists(time) else rows
        if measured and rows[time].iloc[:2000].duplicated().mean() > 0.45:
            raise UserError(
                f"The units share their times, and have a {measured[0]!r} at each. For traces, give --noise gaussian."
            )
        return spike_tables.sorting_from_table(rows, time, units, request)
    if units and sum(bool(_OF_BINS.fullmatch(key)) for key in table.keys) < 10:
        table.require(split_keys(request.reading.spike_times) or ["time"], _NAME_SPIKES)
    return _by_column(table, request)


def _by_column(table: Table, request: Request) -> Sorting:
    """Columns that were not named count as units only if each rises, as spike times do and labels do not."""
    try:
        samples = read_samples(table, padded=True)
    except UserError as error:
        if table.header.written or len(table.keys) < 10:
            raise UserError(
                f"There is no column 'unit' beside 'time'. {_NAME_SPIKES}. Read as a column for each unit: {error}"
            ) from None
        samples = read_samples(table)
    if samples.shape[1] >= 10 and matrices.are_counts(samples.select_dtypes("number").iloc[:, 5:].to_numpy()):
        matrices.refuse_counts("The table", samples.shape)
    held = {str(name): column.dropna().to_numpy() for name, column in samples.items()}
    held = {
        name: values
        for name, values in held.items()
        if not (name.startswith("column ") and (values.dtype == object or (np.diff(values) == 1).all()))
    }
    names = {column_key(name): name for name in held}
    others = [key for key, name in names.items() if not _rises(held[name])]
    if wanted := request.take_keys("spike_times", names):
        table.require(wanted, "Give --spike-times as the header has it")
        if len(wanted) == 1 and any(key not in wanted for key in others):
            return spike_tables.sorting_from_table(
                table.read(wanted, blanks=wanted).dropna(subset=wanted), wanted[0], [], request, names[wanted[0]]
            )
    else:
        wanted = _spiking_columns(list(names), others)
    spikes = {names[key]: held[names[key]] for key in wanted}
    if len(spikes) == 1 == samples.shape[1]:
        ((name, times),) = spikes.items()
        units = companions.units_beside(table.path, len(times), request)
        rows = pd.DataFrame({wanted[0]: times} | ({} if units is None else {"unit": units}))
        return spike_tables.sorting_from_table(rows, wanted[0], ["unit"] * (units is not None), request, name)
    stated = [name for name in spikes if request.reading.spike_times or name.endswith((")", "]"))]
    sorting = Sorting(
        {
            name: spike_tables.spike_seconds(times, name if name in stated else "", request)
            for name, times in spikes.items()
        },
        sample_rate=request.settings.sample_rate,
    )
    if len(spikes) >= 5 and np.ptp(sorting.span) < matrices.LONGEST_TRIAL:
        raise Unsettled(
            f"The {len(spikes):,} columns all lie within {np.ptp(sorting.span):.3g} s. If each is a trial of one unit, "
            "give --axes time,trial; if a unit, --axes time,unit."
        )
    return sorting


def _spiking_columns(keys: list[str], not_rising: list[str]) -> list[str]:
    if not_rising and len(keys) > 1:
        raise UserError(
            f"There is no column 'unit' beside 'time'; the header seems to hold {listed(keys)}. {_NAME_SPIKES}. "
            f"It has no column for each unit either: {listed(not_rising, 3)} does not rise."
        )
    if len(keys) > 1 and all(columns.TRIAL.match(key) for key in keys):
        raise Unsettled("The columns are named as trials. If they are those of one unit, give --axes time,trial.")
    spiking = [key for key in keys if "spike" in key]
    of_events = [key for key in keys if _OF_EVENTS.search(key) and key not in spiking]
    if keys == ["time"] or (of_events and not (spiking and len(spiking + of_events) == len(keys))):
        lacks = "There is no column 'unit'. " * (keys == ["time"])
        raise UserError(f"{lacks}Say which of {listed(keys)} hold spikes, with --spike-times and commas between.")
    return [key for key in keys if key not in of_events]


def _rises(times: np.ndarray) -> bool:
    """A row counter rises too, and is no unit."""
    if times.dtype == object:
        return False
    steps = np.diff(times)
    counts = len(steps) > 2 and (steps == 1).all()
    return not len(steps) or bool((steps >= 0).all() and (steps > 0).mean() > 0.9 and not counts)


def _read_matrix(table: Table, axes: list[str], request: Request) -> Sorting:
    """Its rows and columns are the two `axes`. Columns of labels, before those of the bins, describe the rows."""
    samples = read_samples(table).rename(columns=column_key)
    bins = [key for key in samples if _OF_BINS.fullmatch(key)]
    bins = bins if any("-" in key for key in bins) else in_natural_order(bins)
    if axes[0] == "time" or len(bins) < 10:
        bins = [
            key for key in samples.select_dtypes("number") if not is_time_name(key) and not key.startswith("column ")
        ]
    labels = samples.drop(columns=bins)
    if axes[0] == "time":
        clock = next((key for key in labels if is_time_name(key)), None)
        times = None if clock is None else seconds_in(labels, clock, request)
        names = [name for name in table.names if column_key(name) in bins] if "unit" in axes else None
        return matrices.from_matrix(samples[bins].to_numpy(float), axes, request, times=times, units=names)
    units = spike_tables.unit_keys(list(labels), request) or list(labels)[:1] * (axes[0] == "unit")
    if axes[0] == "trial" and units and len(unit_of := columns.joined_labels(labels, units, "unit").categories) > 1:
        rows = labels.groupby(units, observed=True, sort=False).indices
        if len({len(indices) for indices in rows.values()}) > 1:
            raise UserError(
                f"The {len(unit_of):,} units have different numbers of rows. Give each a row for every trial."
            )
        names = np.asarray(columns.joined_labels(labels, units, "unit"))[
            [indices[0] for indices in rows.values()]
        ].tolist()
        values, first = (
            samples[bins].to_numpy(float)[np.array(list(rows.values()))],
            labels.iloc[next(iter(rows.values()))],
        )
        beside = {key: column.to_numpy() for key, column in first.drop(columns=units).items()}
        return matrices.from_matrix(values, ["unit", *axes], request, units=names, beside=beside)
    names = np.asarray(columns.joined_labels(labels, units, "unit")).tolist() if units and axes[0] == "unit" else None
    beside = {key: column.to_numpy() for key, column in labels.items()}
    return matrices.from_matrix(samples[bins].to_numpy(float), axes, request, units=names, beside=beside)


def _read_traces(path: Path, request: Request) -> Sorting:
    reading = request.reading
    table = _open(
        path,
        "traces",
        reading.traces,
        None if companions.named_file(reading.sample_times, path) else reading.sample_times,
    )
    if (axes := matrices.stated_axes(request)) and axes != ["time", "unit"]:
        return _read_matrix(table, axes, request)
    samples, times, control = read_samples(table), None, None
    if companions.named_file(reading.sample_times, path):
        times = companions.sample_times(path, {}, len(samples), request)
    if (file := companions.control_file(path, request)) is not None:
        request.files.append(file)
        request.taken.add("control")
        plain = reading.model_copy(update={"control": None, "photometry": "raw", "where": ()})
        with about(file):
            control = _read_traces(file, Request.of(request.settings, plain))
    return traces_from_table(samples, request, times=times, labels=table.header.statuses, control=control)


def _event_rows(path: Path, request: Request) -> pd.DataFrame:
    table = _open(path, "events", request.reading.event_times, usual=["time"])
    table.require([key for key in table.keys if key == "time" or key in split_keys(request.reading.event_times)])
    rows = table.read(inferred=[key for key in table.keys if is_time_name(key)])
    if len(keys := split_keys(request.reading.event_times, table.keys) or ["time"]) == 1 and table.holds_lists(keys[0]):
        return one_row_each(rows, keys[0])
    if not table.header.written and len(table.keys) > 1 and request.reading.event_times is None:
        kinds = [numbers_or_labels(column, key) for key, column in rows.items()]
        rising = [column.name for column in kinds if _rises(column.to_numpy())]
        if (
            len(rising) == 2 == len(kinds)
            and (kinds[1] >= kinds[0]).all()
            and (kinds[1][:-1].to_numpy() <= kinds[0][1:]).all()
        ):
            return rows.set_axis(["onset", "offset"], axis=1)
        if len(rising) == 1:
            return rows.rename(columns={rising[0]: "time"})
    return rows


def _read_events(path: Path, request: Request, sorting: Sorting | None) -> pd.DataFrame:
    return event_tables.event_table(_event_rows(path, request), request, sorting)


def _read_trials(path: Path, request: Request) -> pd.DataFrame:
    table = _open(path, "trials", usual=["start", "stop", "start_time", "stop_time"])
    table.require([key for key in ("start", "stop") if key in table.keys])
    rows = (
        table.read()
        if table.header.written or len(table.keys) != 2
        else table.read().set_axis(["start", "stop"], axis=1)
    )
    return trial_table(rows, request)


def _read_signals(
    path: Path, request: Request, sorting: Sorting | None, wanted: Sequence[str] | None
) -> dict[str, Signal]:
    table = Table.open(path, "signals", ["time", *(wanted or ())])
    request.signal_names += [key for key in table.keys if not is_time_name(key)]
    return given_signals(read_samples(table), request, sorting, wanted and [key for key in wanted if key in table.keys])


def _read_phase(path: Path, request: Request) -> pd.DataFrame:
    """Onset times, or a trace."""
    table, per_second = Table.open(path, "phase", ["time"]), request.per_second("event_unit")
    if request.settings.phase_rate is None and "time" in table.keys:
        rows = table.read(["time"])
        if not is_sampled(np.sort(rows["time"]) / per_second):
            return rows.assign(time=rows["time"] / per_second)
    samples = read_samples(table)
    if request.settings.phase_rate is None and samples.shape[1] == 1 and samples.iloc[:, 0].is_monotonic_increasing:
        return pd.DataFrame({"time": samples.iloc[:, 0] / per_second})  # no trace only ever rises
    if (time := time_name(samples, Request.of())) is None:
        return samples
    return samples.drop(columns=time).assign(time=samples[time] / per_second)


def _read_units(path: Path, request: Request) -> pd.DataFrame:
    return Table.open(path, "units", ["unit"]).read()


def _describe(path: Path, request: Request) -> Inspection:
    """The first reading that works. If none does, the error is that of spikes."""
    try:
        sorting = _read_spikes(path, request)
    except Unsettled as question:
        return Inspection("A table of spikes", {"columns": listed(Table.open(path, "spikes").names)}, [str(question)])
    except UserError as refusal:
        for reading in (_as_sessions, _as_traces, _as_trials, _as_events):
            with suppress(UserError):
                if found := reading(path, Request.of(request.settings)):
                    return found
        raise refusal from None
    if lone := len(Table.open(path, "spikes").keys) == 1 == len(sorting.spikes):  # nothing but names tells which
        as_spikes = description.fit_command(path, "--events", "EVENTS", request=request)
        if not re.search("spike|spk|unit|neuron|cell", f"{path.name} {list(sorting.spikes)}", re.I) and (
            found := _as_events(path, Request.of())
        ):
            return replace(found, other_commands=[as_spikes])
    beside = {}
    if any("spike" in unit.lower() for unit in sorting.spikes):
        beside = {
            str(name): column.dropna()
            for name, column in read_samples(Table.open(path, "spikes"), True).items()
            if name not in sorting.spikes
        }
    events = ["--event-times", next(iter(beside))] if beside else []
    found = description.of_spikes("A table of spikes", path, sorting, request, *events)
    others = {
        f"column {name}": f"{len(times):,} times, from {description.span(times)}" for name, times in beside.items()
    }
    also = [description.fit_command("SPIKES", "--events", str(path))] * lone
    return replace(found, facts=found.facts | others, other_commands=also)


def _as_sessions(path: Path, request: Request) -> Inspection | None:
    table = Table.open(path, "sessions", ["spikes", "events"])
    if "spikes" not in table.keys or not any(
        (path.parent / str(name)).exists() for name in table.read()["spikes"].iloc[:1]
    ):
        return None
    facts = {"sessions": len(table.read()), "columns": listed(table.keys)}
    return Inspection("A table of sessions", facts, [], ["spikes", "fit", "--sessions", str(path), "--out", "RUN"])


def _as_events(path: Path, request: Request) -> Inspection | None:
    rows = _event_rows(path, request)
    if columns.matching(columns.UNIT, rows) or columns.matching(columns.SPIKE_TIME, rows):
        return None
    try:
        event_tables.time_keys(rows, request)
    except UserError:
        if not (times := [key for key in rows if "time" in key]):
            raise
        facts = {"rows": len(rows), "columns of times": listed(times, 30)}
        return Inspection(
            "A table of events",
            facts,
            [],
            description.fit_command(
                "SPIKES", "--events", str(path), "--event-times", times[0] if len(times) == 1 else "NAME"
            ),
        )
    return description.of_events("A table of events", path, event_tables.event_table(rows, request), request)


def _as_trials(path: Path, request: Request) -> Inspection | None:
    table = _read_trials(path, request)
    if table.shape[1] > 4 or "time" in table or "onset" in table:
        return None
    spans = table.sort_values("start")[["start", "stop"]].to_numpy()
    facts = {"trials": len(spans), "time": f"{description.span(spans)} s", "observed": f"{np.diff(spans).sum():.6g} s"}
    merge = ["--merge-trials"] * bool((np.diff(spans.ravel()) < -1e-6).any())
    command = description.fit_command("SPIKES", "--events", "EVENTS", "--trials", str(path), *merge)
    return Inspection(
        "A table of trials",
        facts,
        ["Trials overlap."] * len(merge),
        command,
        [description.fit_command("SPIKES", "--events", str(path))],
    )


def _as_traces(path: Path, request: Request) -> Inspection | None:
    """Evenly spaced events have labels, or numbers that repeat."""
    samples = read_samples(Table.open(path, "traces"))
    numbers = [column.dropna() for _, column in samples.select_dtypes("number").items()]
    varied = [
        column
        for column in numbers
        if column.nunique() > 20 and (column % 1).any() and (np.diff(column) < 0).mean() > 0.1
    ]
    clocks = [column.drop_duplicates().sort_values() for column in numbers if is_time_name(column_key(column.name))]
    steps = np.diff(clocks[0]) if clocks else np.zeros(1)
    slowest = 1000 if clocks and re.search(STATED_UNIT, str(clocks[0].name).lower()) else 1
    uneven = (
        not len(steps) or np.ptp(np.quantile(steps, [0.25, 0.75])) > np.median(steps) / 2 or np.median(steps) >= slowest
    )
    if len(samples) < 100 or not varied or uneven:
        return None
    kind, fit = "A table of numbers, such as traces", ["--noise", "gaussian"]
    try:
        timed = request.settings.sample_rate is not None or time_name(samples, request) is not None
        as_traces = Request.of(
            request.settings.model_copy(update={"noise": "gaussian"} | ({} if timed else {"sample_rate": 1.0}))
        )
        facts = description.trace_facts(_read_traces(path, as_traces), as_traces)
    except UserError as problem:
        return Inspection(kind, {"columns": listed(samples), "rows": len(samples)}, [str(problem)])
    if not timed:
        del facts["time"]
        fit += ["--sample-rate", "HZ"]
    return Inspection(kind, facts, [], description.fit_command(path, *fit, "--events", "EVENTS", request=request))


READER = Reader(
    "a table",
    Path.is_file,
    _describe,
    spikes=_read_spikes,
    traces=_read_traces,
    events=_read_events,
    trials=_read_trials,
    signals=_read_signals,
    phase=_read_phase,
    units=_read_units,
)
