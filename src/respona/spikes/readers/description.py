"""What `respona inspect` says of any reader's spikes, events and traces, and the commands that it proposes."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from respona.errors import UserError, listed
from respona.spikes.data.recording import FEWEST, checked_spikes
from respona.spikes.data.request import Request
from respona.spikes.data.sorting import Sorting
from respona.status import Inspection, describe_dropped

FAST = 500  # Hz
Facts = dict[str, Any]


def fit_command(spikes: Path | str, *options: str, request: Request | None = None) -> list[str]:
    """With the `request`'s sample rate, if it has one."""
    rate = None if request is None else request.settings.sample_rate
    stated = [] if rate is None else ["--sample-rate", f"{rate:.10g}"]
    return ["spikes", "fit", str(spikes), *stated, *options, "--out", "RUN"]


def span(values: Any) -> str:
    return f"{np.nanmin(values):.6g} to {np.nanmax(values):.6g}" if np.isfinite(values).any() else "none"


def sorting_facts(sorting: Sorting, request: Request) -> tuple[Facts, list[str]]:
    """And what looks wrong."""
    counts = np.array([len(times) for times in sorting.spikes.values()], int)
    facts: Facts = {"spikes": int(counts.sum()), "units": len(counts)}
    if len(counts) <= 8:
        facts["spikes by unit"] = ", ".join(f"{unit}: {n:,}" for unit, n in zip(sorting.spikes, counts, strict=True))
    if sorting.sample_rate:
        facts["sample rate"] = f"{sorting.sample_rate:g} Hz"
    labels = sorting.label_of_unit.value_counts()
    facts["labels"] = {str(label): int(count) for label, count in labels.items()} if sorting.labels else "none"
    if sorting.observed:
        facts["observed time"] = "stated for each unit"
    first, last = sorting.span
    try:
        checked_spikes(sorting)
        facts["time"] = f"{first:.6g} to {last:.6g} s, or {last - first:.0f} s"
        if sorting.clock is not None:
            facts["time"] = f"{span(sorting.clock.spans)} s within each of {len(sorting.clock.table):,} trials"
        kept = sorting.kept(request)
    except UserError as problem:
        return facts, [str(problem)]
    left_out = "".join(f"; left out {phrase}" for phrase in describe_dropped(request.dropped))
    facts |= {"fitted by default": f"{len(kept.spikes):,} units{left_out}"} | _notes(request)
    doubts = {
        f"have under {FEWEST} spikes, and get no kernel": lambda times: len(times) < FEWEST,
        f"fire above {FAST} Hz, so the times may not be seconds": lambda times: (
            len(times) > FAST * max(last - first, 1)
        ),
        "have most spikes twice": lambda times: (
            len(times) >= FEWEST and len(np.unique(times[:5000])) < 0.6 * len(times[:5000])
        ),
    }
    found = {doubt: [unit for unit, times in kept.spikes.items() if holds(times)] for doubt, holds in doubts.items()}
    return facts, [f"{len(units):,} units {doubt}: {listed(units, 5)}." for doubt, units in found.items() if units]


def _notes(request: Request) -> Facts:
    return {"note": " ".join(request.notes)} if request.notes else {}


def of_spikes(kind: str, path: Path, sorting: Sorting, request: Request, *options: str) -> Inspection:
    """Unless the `options` name the events, the user must."""
    if not {"--events", "--event-times"} & set(options):
        options += ("--events", "EVENTS") if sorting.clock is None else ("--event-times", "SECONDS")
    return Inspection(kind, *sorting_facts(sorting, request), fit_command(path, *options, request=request))


def trace_facts(sorting: Sorting, request: Request) -> Facts:
    assert sorting.traces is not None and sorting.samples is not None
    traces = sorting.kept(request).traces or {}
    facts = {"traces": listed(traces), "samples": len(sorting.samples), "time": f"{span(sorting.samples)} s"}
    facts["missing values"] = int(sum(np.isnan(values).sum() for values in traces.values()))
    left_out = describe_dropped(request.dropped)
    return facts | ({"left out": "; ".join(left_out)} if left_out else {}) | _notes(request)


def of_events(kind: str, path: Path, events: pd.DataFrame, request: Request, *options: str) -> Inspection:
    facts = {"events": len(events), "time": f"{span(events['time'])} s"}
    facts |= {f"column {name}": f"{column.nunique():,} values" for name, column in events.drop(columns="time").items()}
    repeats = [f"{count:,} rows repeat an earlier one."] if (count := events.duplicated().sum()) else []
    return Inspection(kind, facts | _notes(request), repeats, fit_command("SPIKES", "--events", str(path), *options))
