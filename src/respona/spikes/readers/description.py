"""What `respona inspect` says of spikes, events and traces."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from respona.errors import UserError, listed
from respona.io.sample_tables import read_samples
from respona.io.tables import column_key, numbers_or_labels
from respona.spikes import readers
from respona.spikes.data.recording import FEWEST, Recording
from respona.spikes.data.samples import is_sampled
from respona.spikes.read_settings import ReadSettings
from respona.spikes.readers import kilosort, nwb, open_ephys, variables
from respona.spikes.readers.sorting import Sorting
from respona.spikes.readers.tabular import read_trial_table
from respona.spikes.settings import SpikeSettings
from respona.status import Inspection, describe_dropped

FASTEST = 500  # Hz
OUT = ["--out", "RUN"]


def describe(path: Path, sample_rate: float | None) -> Inspection:
    """Of anything but NWB, whose one file may serve both families."""
    path = kilosort.whole_sorting(path)
    settings, kind = SpikeSettings.parse({"sample_rate": sample_rate}), readers.kind_of(path)
    rate = [] if sample_rate is None else ["--sample-rate", f"{sample_rate:.10g}"]
    fit = ["spikes", "fit", str(path), *rate]
    if kind == "folder" and not next(path.rglob("spike_times.npy"), None):
        return _open_ephys(path, sample_rate)
    if kind == "folder":
        facts, problems = _sorting(readers.read_sorting(path, settings, ReadSettings.parse({})))
        if recordings := open_ephys.recordings_in(path):
            facts["Open Ephys recordings"] = ", ".join(map(str, recordings))
        events = [str(path), "--line", "N"] if recordings else ["EVENTS"]
        return Inspection("A Kilosort or phy folder", facts, problems, [*fit, "--events", *events, *OUT])
    return (_variables if kind == "variables" else _table)(path, settings, fit)


def _sorting(sorting: Sorting) -> tuple[dict[str, Any], list[str]]:
    counts = np.array([len(times) for times in sorting.spikes.values()], int)
    facts: dict[str, Any] = {"spikes": int(counts.sum()), "units": len(counts)}
    if len(counts) <= 8:
        facts["spikes by unit"] = ", ".join(f"{unit}: {n:,}" for unit, n in zip(sorting.spikes, counts, strict=True))
    if sorting.sample_rate:
        facts["sample rate"] = f"{sorting.sample_rate:g} Hz"
    facts["labels"] = (
        {str(k): int(n) for k, n in sorting.label_of_unit.value_counts().items()} if sorting.labels else "none"
    )
    if sorting.observed:
        facts["observed time"] = "stated for each unit"
    try:
        first, last = Recording.from_arrays(sorting.spikes, None, None, None, SpikeSettings.parse({})).span
        facts["time"] = f"{first:.6g} to {last:.6g} s, or {last - first:.0f} s"
        kept = sorting.kept(())
    except UserError as problem:
        return facts, [str(problem)]
    facts["fitted by default"] = f"{len(kept.spikes):,} units" + "".join(
        f"; left out {own}" for own in describe_dropped(kept.dropped)
    )
    doubts = {
        f"have under {FEWEST} spikes, and get no kernel": lambda times: len(times) < FEWEST,
        f"fire above {FASTEST} Hz, so the times may not be seconds": lambda times: (
            len(times) > FASTEST * max(last - first, 1)
        ),
        "have most spikes twice": lambda times: (
            len(times) >= FEWEST and len(np.unique(times[:5000])) < 0.6 * len(times[:5000])
        ),
    }
    found = {doubt: [unit for unit, times in kept.spikes.items() if holds(times)] for doubt, holds in doubts.items()}
    return facts, [f"{len(units):,} units {doubt}: {listed(units, 5)}." for doubt, units in found.items() if units]


def _open_ephys(path: Path, sample_rate: float | None) -> Inspection:
    if len(recordings := open_ephys.recordings_in(path)) > 1:
        facts: dict[str, Any] = {f"recording {n}": str(own) for n, own in enumerate(recordings, start=1)}
        return Inspection("Several Open Ephys recordings", facts, [], ["inspect", str(recordings[0])])
    session, facts, problems = open_ephys.read_session(path), {}, []
    for stream in session.streams:
        facts[f"stream {stream.name}"] = (
            f"{stream.rate:g} Hz, {stream.channels} channels, first sample {stream.samples[0]}"
        )
    rates = {stream.name: stream.rate for stream in session.streams}
    for edges in session.edges:
        for line in edges.lines:
            own, rate = edges.of(line), rates.get(edges.stream, sample_rate)
            text = (
                f"{(own['state'] > 0).sum():,} rising edges, in samples {own['sample'].min()} to {own['sample'].max()}"
            )
            text += f", or {np.ptp(own['sample']) / rate:.4g} s" if rate else ""
            text += "; starts with a falling edge" * bool(own["state"].iloc[0] < 0)
            facts[f"line {line}" + f" of {edges.stream}" * bool(rates)] = text
        if len(rates) > 1 and edges.table["seconds"].isna().any():
            problems.append(f"{edges.stream} is not synchronised, so its events serve only its own spikes.")
    lines = session.lines
    command = ["spikes", "fit", "SORTING", "--events", str(path), "--line", str(lines[0]) if len(lines) == 1 else "N"]
    if not session.streams:
        problems.append(f"There is no {open_ephys.STRUCTURE}, so no sample rate and no first sample are stated.")
        command += ["--first-sample", "N"]
    return Inspection(
        "An Open Ephys binary recording", facts, problems + ["No TTL line has events."] * (not lines), command + OUT
    )


def describe_nwb(path: Path, file: Any) -> Inspection:
    sorted_spikes = file.units is not None
    facts, problems = _sorting(nwb.units_in(file)) if sorted_spikes else ({}, [])
    tables = nwb.interval_tables(file)
    facts |= {f"table {name}": f"{len(table):,} rows of {', '.join(table)}" for name, table in tables.items()}
    if "trials" not in tables:
        facts["table trials"] = "none"
    name = "trials" if "trials" in tables else next(iter(tables), None)
    events = ["--events", "EVENTS"] if name is None else ["--event-times", f"{name}/start_time"]
    return Inspection(
        "An NWB file", facts, problems, ["spikes", "fit", str(path), *events, *OUT] if sorted_spikes else []
    )


def _variables(path: Path, settings: SpikeSettings, fit: list[str]) -> Inspection:
    contents, kind = (
        variables.read_variables(path),
        "A MATLAB file" if path.suffix.lower() == ".mat" else "NumPy arrays",
    )
    facts = {name: variables.describe(value) for name, value in contents.items()}
    numeric = [name for name, value in contents.items() if variables.is_numeric(value)]
    spiking = [name for name in numeric if re.search("spike|spk|^time$", name, re.I)]
    timing = [
        name for name in numeric if name not in spiking and re.search("on(set|_?time)|stim.*time|event", name, re.I)
    ]
    if not spiking and timing:
        return Inspection(
            kind, facts, [], ["spikes", "fit", "SPIKES", "--events", str(path), "--event-times", timing[0], *OUT]
        )
    named = ["--spike-times", spiking[0] if spiking else "NAME"] if len(numeric) > 1 else []
    try:
        reading = ReadSettings.parse({"spike_times": spiking[0] if spiking else None})
        more, problems = _sorting(readers.read_sorting(path, settings, reading))
    except UserError as problem:
        more, problems = {}, [str(problem)]
    events = ["--event-times", timing[0]] if timing else ["--events", "EVENTS"]
    return Inspection(
        kind, facts | {f"as spikes, {name}": own for name, own in more.items()}, problems, [*fit, *named, *events, *OUT]
    )


def _table(path: Path, settings: SpikeSettings, fit: list[str]) -> Inspection:
    """The first reading that works. If none does, the error is that of spikes."""
    try:
        facts, problems = _sorting(readers.read_sorting(path, settings, ReadSettings.parse({})))
    except UserError as refusal:
        for reading in (_events, _trials, _traces):
            try:
                return reading(path, settings, fit)
            except UserError:
                continue
        raise refusal from None
    events = ["--events", "EVENTS"]
    if facts["units"] < 100 and (others := _event_columns(path, facts)):
        facts |= {
            f"column {name}": f"{len(times):,} times, from {variables.span(times)}" for name, times in others.items()
        }
        events = ["--event-times", next(iter(others))]
    return Inspection("A table of spikes", facts, problems, [*fit, *events, *OUT])


def _event_columns(path: Path, facts: dict[str, Any]) -> dict[str, pd.Series]:
    """Beside a column of spikes."""
    if "spike" not in facts.get("spikes by unit", "").lower():
        return {}
    return {
        str(name): own.dropna()
        for name, own in read_samples(path, "spikes", True).items()
        if "spike" not in str(name).lower()
    }


def _events(path: Path, settings: SpikeSettings, fit: list[str]) -> Inspection:
    table = readers.read_events(path).table
    if "unit" in table or is_sampled(table["time"].to_numpy()) or _like_traces(table):
        raise UserError("These are no events.")
    facts = {"events": len(table), "time": f"{variables.span(table['time'])} s"}
    facts |= {f"column {name}": f"{own.nunique():,} values" for name, own in table.drop(columns="time").items()}
    repeats = [f"{count:,} rows repeat an earlier one."] if (count := table.duplicated().sum()) else []
    return Inspection("A table of events", facts, repeats, ["spikes", "fit", "SPIKES", "--events", str(path), *OUT])


def _like_traces(table: pd.DataFrame) -> bool:
    """Evenly spaced events have labels, or numbers that repeat."""
    steps, others = np.diff(table["time"]), [numbers_or_labels(table[name], name) for name in table if name != "time"]
    varied = [own.dtype.kind == "f" and own.nunique() > len(own) / 2 and (own.dropna() % 1).any() for own in others]
    return len(steps) >= 100 and np.median(steps) < 1 and steps.std() < 0.1 * steps.mean() and all(varied or [False])


def _trials(path: Path, settings: SpikeSettings, fit: list[str]) -> Inspection:
    spans = (spans := read_trial_table(path))[spans[:, 0].argsort()]
    facts = {"trials": len(spans), "time": f"{variables.span(spans)} s", "observed": f"{np.diff(spans).sum():.6g} s"}
    wrong = ["Trials overlap, or stop before they start."] * bool((np.diff(spans.ravel()) < -1e-6).any())
    return Inspection(
        "A table of trials",
        facts,
        wrong,
        ["spikes", "fit", "SPIKES", "--events", "EVENTS", "--trials", str(path), *OUT],
    )


def _traces(path: Path, settings: SpikeSettings, fit: list[str]) -> Inspection:
    table = read_samples(path, "traces")
    if "unit" in (keys := [*map(column_key, table)]):
        raise UserError("These are no traces.")
    facts = {"columns": listed(table), "rows": len(table), "missing values": int(table.isna().sum().sum())}
    if settings.sample_rate:
        facts["time"] = f"{len(table) / settings.sample_rate:.6g} s"
    rate = [] if settings.sample_rate or "time" in keys else ["--sample-rate", "HZ"]
    doubt = ["If these are spikes or events, name their columns with --spike-times or --event-times."] * (len(keys) < 4)
    return Inspection("A table of numbers, such as traces", facts, doubt, [*fit, "--noise", "gaussian", *rate, *OUT])
