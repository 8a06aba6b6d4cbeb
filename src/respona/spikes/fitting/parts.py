"""A fit of recordings, in parts whose units were observed together."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from respona.errors import UserError
from respona.settings import Progress, no_progress
from respona.spikes.data.observed import NothingSeen, by_observed_time
from respona.spikes.data.recording import Recording
from respona.spikes.design.plan import Design
from respona.spikes.fitting import methods
from respona.spikes.fitting.fitter import Fitter
from respona.spikes.results.pooled import AnyResult, clustered
from respona.spikes.results.result import SpikeResult
from respona.spikes.settings import SpikeSettings
from respona.status import dropped_by_status

Plan = tuple[Recording, Design]
_UNOBSERVED = "outside the observed time"


def plan(recording: Recording, settings: SpikeSettings) -> list[Plan]:
    """One for each set of units that were observed together. Units that saw no event get a status in the first."""
    plans, refusals, unobserved = list[Plan](), list[UserError](), list[str]()
    for part in by_observed_time(recording, settings.window):
        try:
            if not any(map(len, part.spikes.values())) or (part.trials is not None and not len(part.trials)):
                raise NothingSeen("No spike falls within the time that the units were observed. Check the trials.")
            plans.append((replace(part, dropped=[] if plans else part.dropped), Design.plan(part, settings)))
        except NothingSeen as refusal:
            refusals.append(refusal)
            unobserved += part.spikes
    if not plans:
        raise refusals[0]
    if settings.shared and len(plans) > 1:
        raise UserError("--shared needs units that were all observed for the same time. Leave it out.")
    first, design = plans[0]
    spikes = first.spikes | {unit: np.empty(0) for unit in unobserved}
    statuses = {
        unit: "not observed during the events" if len(recording.spikes[unit]) else "silent" for unit in unobserved
    }
    return [(replace(first, spikes=spikes, unusable=statuses), design), *plans[1:]]


def fit_parts(plans: Iterable[Plan], settings: SpikeSettings, progress: Progress = no_progress) -> AnyResult:
    return clustered([_fit_part(recording, design, settings, progress) for recording, design in plans])


def _fit_part(recording: Recording, design: Design, settings: SpikeSettings, progress: Progress) -> SpikeResult:
    fitter, by_row = Fitter(recording, design, settings, progress), np.argsort(design.event_rows, kind="stable")
    fitted: dict[int, dict[str, Any]] = {}
    for unit, arrays in _method(fitter):
        for name in ("amplitude_values", "p_response"):
            arrays[name] = arrays[name][by_row if len(by_row) else slice(None)].astype(np.float32)
        fitted[unit] = arrays
    found = _gathered(fitted, len(fitter.names))
    if not fitted:
        found["amplitude_values"] = np.full((len(fitter.names), len(by_row), 3), np.nan, np.float32)
    for first, second, _ in design.delays:
        confounded = found.setdefault("distinct", np.ones((len(fitter.names), len(design.kernel_names))))
        confounded[:, np.isin(np.arange(confounded.shape[1]) // settings.kernels, (first, second))] = 0
    what = "spikes" if recording.traces is None else "samples"
    observed, lost = (
        _observed_spikes(fitter) if recording.traces is None else _observed_traces(fitter, recording.traces)
    )
    left_out = [{"what": what, "reason": reason, "count": int(count)} for reason, count in lost.items() if count]
    rows, events = design.event_rows[by_row], recording.events
    return SpikeResult.of(
        settings=settings,
        recording=recording.name,
        unit_names=[f"{recording.name}/{unit}" if recording.name else unit for unit in fitter.names],
        statuses=fitter.statuses,
        kernel_names=design.kernel_names,
        dropped=recording.dropped
        + design.dropped
        + dropped_by_status("units", fitter.names, fitter.statuses)
        + left_out,
        notes=design.notes,
        covariates=design.covariates,
        blocks=design.blocks,
        event_rows=rows if events is None else events.rows[rows],
        event_columns={} if events is None else events.as_text(rows),
        event_times=design.event_times[by_row],
        event_kernels=design.event_kernels[by_row],
        cycles=np.empty(0) if recording.cycles is None else recording.cycles,
        **found,
        **observed,
    )


def _method(fitter: Fitter) -> methods.Fitted:
    if fitter.settings.method == "unrolled":
        from respona.spikes.fitting import unrolled

        return unrolled.fit(fitter)
    if fitter.recording.events is None:
        return methods.unknown_events(fitter)
    return methods.shared_kernels(fitter) if fitter.settings.shared else methods.own_kernels(fitter)


def _gathered(fitted: dict[int, dict[str, Any]], units: int) -> dict[str, np.ndarray]:
    """With an axis for the units, and NaN for those not fitted and after a unit's last found event."""
    gathered = {}
    for name in list(next(iter(fitted.values()), {})):
        parts = {unit: np.asarray(arrays.pop(name)) for unit, arrays in fitted.items()}
        largest = max(parts.values(), key=np.size)
        gathered[name] = np.full((units, *largest.shape), np.nan, np.promote_types(largest.dtype, np.float32))
        for unit, part in parts.items():
            gathered[name][unit, ...][tuple(map(slice, part.shape))] = part
    return gathered


def _observed_traces(fitter: Fitter, by_cell: dict[str, np.ndarray]) -> tuple[dict[str, np.ndarray], dict[str, int]]:
    """What the report needs of the input, and how much was left out for each reason."""
    traces = np.array(list(by_cell.values()), np.float32)
    counts = np.array([fitter.observed(unit).sum() for unit in range(len(traces))])
    data = {"sample_times": fitter.recording.spikes[fitter.names[0]], "traces": traces, "spike_counts": counts}
    return data, {_UNOBSERVED: np.isfinite(traces).sum() - counts.sum()}


def _observed_spikes(fitter: Fitter) -> tuple[dict[str, np.ndarray], dict[str, int]]:
    times, ends, seen = np.empty(sum(map(len, fitter.recording.spikes.values()))), [0], 0
    for unit in range(len(fitter.names)):  # one at a time, since they are the largest thing held
        own = fitter.spikes(unit)
        seen += fitter.observed(unit).sum() if fitter.slot else len(own)
        ends.append(ends[-1] + len(own))
        times[ends[-2] : ends[-1]] = own
    data = {"spike_times": times[: ends[-1]], "spike_counts": np.diff(ends)}
    return data, {_UNOBSERVED: len(times) - seen, "not the first in its slot": seen - ends[-1]}
