"""A fit of any number of recordings, in parts whose units were observed together."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from respona.compute.memory import release_freed_memory
from respona.errors import UserError
from respona.settings import Progress, no_progress
from respona.spikes.data.clock import inside
from respona.spikes.data.observed import NothingSeen, by_observed_time
from respona.spikes.data.recording import Recording
from respona.spikes.design.inputs import plain_column
from respona.spikes.design.plan import Design, check_names, with_common_references
from respona.spikes.methods import known_events, scheduling, shared, signed, unknown_events
from respona.spikes.methods.job import Job
from respona.spikes.methods.unit import UnitData, fit_means
from respona.spikes.results import verdicts
from respona.spikes.results.records import Part, Recorded, UnitResult
from respona.spikes.settings import SpikeSettings
from respona.spikes.stats import factors
from respona.status import OK, dropped_by_status

Plan = tuple[Recording, Design]
ADVISING_UNITS = 60  # are enough to tell whether signed amplitudes would suit a run better
# Shared shapes are learned from as many units as fit in so many cells, within these bounds.
SHARING_CELLS, SHARING_UNITS = 30_000_000, (16, 200)


def plan(recording: Recording, settings: SpikeSettings) -> list[Plan]:
    """One for each set of units that were observed together. Units that saw no event get a status in the first."""
    plans, refusals, unobserved = list[Plan](), list[UserError](), list[str]()
    starts, stops = zip(*settings.all_windows, strict=True)
    for part in by_observed_time(recording, (min(starts), max(stops))):
        try:
            if not any(map(len, part.spikes.values())) or (part.trials is not None and not len(part.trials)):
                raise NothingSeen("No spike falls within the time that the units were observed. Check the trials.")
            plans.append((replace(part, dropped=[] if plans else part.dropped), Design.plan(part, settings)))
        except NothingSeen as refusal:
            refusals.append(refusal)
            unobserved += part.spikes
    if not plans:
        raise refusals[0]
    first, design = plans[0]
    statuses = {
        unit: "not observed during the events" if len(recording.spikes[unit]) else "silent" for unit in unobserved
    }
    spikes = first.spikes | {unit: np.empty(0) for unit in unobserved}
    return [(replace(first, spikes=spikes, unusable=statuses, unit_columns=recording.unit_columns), design), *plans[1:]]


def fit_parts(plans: Iterable[Plan], settings: SpikeSettings, progress: Progress = no_progress) -> list[Part]:
    recordings, planned = zip(*plans, strict=True)
    check_names(designs := with_common_references(list(planned), settings), settings)
    jobs, data = [Job(design, settings) for design in designs], [_unit_data(recording) for recording in recordings]
    total, workers, searching = sum(map(len, data)), scheduling.cores(settings.n_jobs), designs[0].search is not None
    for unit in [unit for units in data for unit in units][:: -(-total // ADVISING_UNITS)]:
        unit.advises = True
    if settings.shared and total < 2:
        raise UserError("--shared needs at least two units. Leave it out.")
    if settings.factors and max(len(recording.spikes) for recording in recordings) <= settings.factors:
        raise UserError(f"--factors {settings.factors} needs more units than that in one recording. Give fewer.")
    method: scheduling.Method = unknown_events.fit_units if searching else known_events.fit_units
    if settings.method == "unrolled":
        from respona.spikes.methods import unrolled  # only this needs PyTorch

        method = unrolled.checked_method(jobs)
    if settings.shared:
        progress("Learning shared shapes", 0, 1)
        shapes = _shared_shapes(jobs, data, workers)
        jobs = [Job(job.design, settings, shapes) for job in jobs]
        progress("Learning shared shapes", 1, 1)

    tasks = scheduling.tasks_of(jobs, data, workers)
    label, records = "Finding events" if searching else "Fitting units", [list[UnitResult]() for _ in jobs]
    progress(label, 0, total)
    for (index, _), fitted in zip(
        tasks, scheduling.run(method, jobs, tasks, workers, searching or settings.method == "unrolled"), strict=True
    ):
        records[index] += fitted
        progress(label, sum(map(len, records)), total)
    release_freed_memory()
    parts = [_part(*fitted) for fitted in zip(recordings, jobs, records, strict=True)]
    for part in parts if settings.factors else ():
        _borrow(part, settings.factors)
    verdicts.mark_discoveries(parts)
    verdicts.mark_clusters(parts)
    return parts


def _unit_data(recording: Recording) -> list[UnitData]:
    return [
        UnitData(unit, times, recording.traces and recording.traces.get(unit), recording.unusable.get(unit, OK))  # type: ignore[arg-type]
        for unit, times in recording.spikes.items()
    ]


def _shared_shapes(jobs: list[Job], data: list[list[UnitData]], workers: int) -> signed.Shapes:
    settings, work = (
        jobs[0].settings,
        sum(len(units) * scheduling.work_of(job) for job, units in zip(jobs, data, strict=True)),
    )
    total = sum(map(len, data))
    step = -(-total // int(np.clip(total * SHARING_CELLS / work, *SHARING_UNITS)))
    before = np.cumsum([0, *map(len, data)])
    sample = [units[-start % step :: step] for units, start in zip(data, before, strict=False)]
    with scheduling.threads(workers) as mapped:
        batches = mapped(lambda task: fit_means(jobs[task[0]], task[1])[1], scheduling.tasks_of(jobs, sample, workers))
        if len(units := [unit for batch in batches for unit in batch if unit.job.with_amplitudes]) < 2:
            raise UserError(
                f"--shared needs two units whose single events can be fitted, and there are {len(units)}. Leave it out."
            )
        shapes = (
            signed.learned_shapes(units) if settings.amplitudes == "signed" else shared.positive_shapes(units, mapped)
        )
        if settings.method == "unrolled":
            from respona.spikes.methods import unrolled

            shapes = unrolled.shared_shapes(units, shapes, mapped)
    return shapes


def _part(recording: Recording, job: Job, units: list[UnitResult]) -> Part:
    design, names, spans = job.design, list(recording.spikes), job.design.blocks.spans
    seen = {} if design.search is not None else job.seen
    recorded, left_out = Recorded(design.inputs, spans, seen, []), dict[str, int]()
    if recording.traces is not None:
        recorded.sample_times = recording.spikes[names[0]]
        blank = np.full(len(recorded.sample_times), np.nan)
        recorded.spikes = [recording.traces.get(name, blank).astype(np.float32) for name in names]
        known = sum(np.isfinite(trace).sum() for trace in recorded.spikes)
        left_out["outside the observed time"] = known - sum(unit.count for unit in units)
    else:
        for unit, times in zip(units, recording.spikes.values(), strict=True):
            recorded.spikes.append(_observed(times, spans if unit.present is None else spans[unit.present]))
        kept = sum(map(len, recorded.spikes))
        left_out["outside the observed time"] = sum(map(len, recording.spikes.values())) - kept
        left_out["not the first in its slot"] = kept - sum(unit.count for unit in units)
    what = "spikes" if recording.traces is None else "samples"
    dropped = recording.dropped + design.dropped + dropped_by_status("units", names, [unit.status for unit in units])
    if absent := [unit.name for unit in units if unit.present is not None]:
        dropped.append(
            {
                "what": "stretches of single units",
                "reason": "before the unit appears, or after it is lost",
                "count": len(absent),
                "which": absent,
            }
        )
    dropped += [{"what": what, "reason": reason, "count": int(count)} for reason, count in left_out.items() if count]
    for unit in units if recording.name else ():
        unit.name = f"{recording.name}/{unit.name}"
    columns = {name: plain_column(values) for name, values in recording.unit_columns.reindex(names).items()}
    notes = [*recording.notes, *design.notes, *(confound.note for confound in design.confounds)]
    return Part(
        recording.name,
        design.predicting,
        units,
        recorded,
        dropped,
        notes,
        design.covariates,
        recording.session,
        columns,
    )


def _observed(times: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """Without a copy if only the ends are cut, since a long recording's spikes are most of its memory."""
    kept = np.flatnonzero(inside(times, spans))
    is_one_run = len(kept) > 0 and kept[-1] - kept[0] == len(kept) - 1
    return times[kept[0] : kept[-1] + 1] if is_one_run else times[kept]


def _borrow(part: Part, count: int) -> None:
    """Lets the part's units inform each other's amplitudes, one event type at a time."""
    explained: dict[str, list[float]] = {}
    for event_type in part.kernels:
        members = [
            (unit, name)
            for unit in part.fitted
            for name, single in unit.singles.items()
            if single.event_type == event_type
        ]
        members = [(unit, name) for unit, name in members if np.isfinite(unit.singles[name].amplitudes).any()]
        if len({unit.name for unit, _ in members}) <= count:
            continue
        singles = [unit.singles[name] for unit, name in members]
        blind = np.column_stack([single.amplitudes[:, 0] for single in singles])
        told = np.column_stack(
            [single.amplitudes[:, 0] if single.informed is None else single.informed for single in singles]
        )
        borrowed = factors.borrow(blind, np.column_stack([single.variances for single in singles]), told, count)  # type: ignore[misc]
        for (unit, name), single, values, share in zip(
            members, singles, borrowed.amplitudes.T, borrowed.explained, strict=True
        ):
            single.informed = (values if unit.responses[name].amplitudes == "signed" else values.clip(min=0)).astype(
                np.float32
            )
            explained.setdefault(unit.name, []).append(share)
    for unit in part.fitted:
        unit.shared_variance = float(np.mean(explained.get(unit.name, np.nan)))
        for single in unit.singles.values():
            single.variances = None
