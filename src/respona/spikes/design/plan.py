"""What a fit will use of a recording, and what it leaves out and why. Checked before any unit is fitted."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from respona.errors import UserError, listed
from respona.io.tables import column_key
from respona.spikes.data import breathing
from respona.spikes.data.observed import observed_time, touches
from respona.spikes.data.recording import Recording
from respona.spikes.design import confounds, limits, plausibility
from respona.spikes.design.blocks import Blocks, longest_block
from respona.spikes.design.confounds import Confound
from respona.spikes.design.covariates import (
    Covariate,
    References,
    amplitude_columns,
    amplitude_covariates,
    common_references,
)
from respona.spikes.design.inputs import EventList, Inputs, breaths_elsewhere, onsets_of, repeats
from respona.spikes.design.matrix import DesignMatrix
from respona.spikes.design.spectra import Spectra
from respona.spikes.design.terms import TERMS, Kernel, Modulator, Term
from respona.spikes.design.timeline import Timeline
from respona.spikes.settings import SpikeSettings, bins_in
from respona.status import record_dropped

TRANSIENT = (3.0, 0.01, 600)  # a trace's kernel is followed at least so long, in steps no finer, and no more of them
Dropped = list[dict[str, Any]]


@dataclass(frozen=True)
class Design:
    inputs: Inputs
    blocks: Blocks
    terms: list[Term]
    dropped: Dropped
    covariates: list[Covariate] = field(default_factory=list)  # of the amplitudes' prior
    notes: list[str] = field(default_factory=list)
    search: Timeline | None = None  # without events or signals: the regular bins in which events are sought

    @classmethod
    def plan(cls, recording: Recording, settings: SpikeSettings) -> "Design":
        _check_signals(recording, settings)
        if recording.events is None and not recording.signals:
            return _plan_search(recording, settings)
        events, windows, dropped = _usable_events(recording, settings)
        lengths = [stop - start for start, stop in map(settings.window_of, events.types)]
        observed, blocks, lost_trials = _observed(recording, windows, float(np.median(lengths)) if lengths else 1.0)
        trials = None if recording.trials is None else observed
        inputs = Inputs(
            events, {name: recording.signals[name] for name in settings.signal_names}, recording.cycles, trials
        )

        kernels = Kernel.planned(settings, inputs, blocks)
        seen = {kernel.name: kernel.seen(inputs, blocks) for kernel in kernels}
        _check_events(inputs, kernels, seen, blocks, settings)
        terms = [term for kind in TERMS for term in kind.planned(settings, inputs, blocks)]
        _check_own_names(terms, settings)
        listed_terms = [term for term in terms if term.table]
        limits.check_coefficients(len(listed_terms), sum(term.size for term in listed_terms), len(blocks))

        unseen = np.delete(events.rows, np.concatenate([np.empty(0, np.intp), *seen.values()]))
        lost = [name for name in events.types if name not in seen]
        dropped = (
            lost_trials + record_dropped("events", {"window outside the observed time": np.sort(unseen)}) + dropped
        )
        dropped += record_dropped("kernels", {"no event in the observed time": lost})
        notes = [f"No window of {listed(lost)} reaches into the observed time, so it has no kernel. See --windows."]
        notes = notes * bool(lost) + [
            note for name in settings.filter_windows for note in plausibility.glitch_notes(name, inputs)
        ]
        design = cls(inputs, blocks, terms, dropped, amplitude_covariates(settings, inputs, seen), notes)
        if constant := design.constant_columns(settings):
            design.notes.append(f"Some units have no effect of {listed(constant)}, which never varied in their events.")
        return design

    @cached_property
    def matrix(self) -> DesignMatrix:
        return DesignMatrix.build(self.terms, self.inputs, self.blocks)

    @cached_property
    def spectra(self) -> Spectra:
        return Spectra(self.matrix)

    @cached_property
    def confounds(self) -> list[Confound]:
        return [] if self.search is not None else confounds.find(self.terms, self.inputs, self.blocks)

    @cached_property
    def kernels(self) -> dict[str, Kernel]:
        """By event type."""
        return {term.name: term for term in self.terms if type(term) is Kernel}

    @property
    def modulators(self) -> list[Modulator]:
        return [term for term in self.terms if isinstance(term, Modulator)]

    def constant_columns(self, settings: SpikeSettings) -> list[str]:
        """The modulators and covariates that were asked for, and do not vary among its events."""
        wanted = [f"{name}:{column_key(column)}" for name, column in settings.modulated if name in self.kernels]
        found = {term.group for term in self.modulators} | {covariate.column for covariate in self.covariates}
        return [name for name in [*wanted, *amplitude_columns(settings)] if name not in found]

    def against(self, references: References, settings: SpikeSettings) -> "Design":
        """With its columns of labels measured against these."""
        modulators = iter(Modulator.planned(settings, self.inputs, self.blocks, references))
        terms = [next(modulators) if isinstance(term, Modulator) else term for term in self.terms]
        seen = {name: kernel.seen(self.inputs, self.blocks) for name, kernel in self.kernels.items()}
        return replace(self, terms=terms, covariates=amplitude_covariates(settings, self.inputs, seen, references))

    @property
    def predicting(self) -> list[Term]:
        return [term for term in self.terms if term.predicts]

    def groups(self, settings: SpikeSettings) -> dict[str, list[Term]]:
        """The terms of each contribution."""
        groups: dict[str, list[Term]] = {}
        for term in (term for term in self.terms if term.group):
            groups.setdefault(term.group, []).append(term)
        lowered = {name.lower(): terms for name, terms in groups.items()} | groups
        for name, members in settings.grouped.items():
            if terms := [term for member in members for term in lowered.get(member) or lowered.get(member.lower(), [])]:
                groups[name] = terms
        return groups

    def is_familiar(self, blocks: slice, others: slice) -> bool:
        """Whether half of each term's values in these blocks came at least a fifth as often in the others."""
        if self.search is not None:
            return True
        here, usual = (
            self.matrix.block_squares[at].sum(axis=0) / self.blocks.seconds[at].sum() for at in (blocks, others)
        )
        places = (self.matrix[term] for term in self.terms if term.table)
        return all(np.minimum(here[place], 5 * usual[place]).sum() >= here[place].sum() / 2 for place in places)

    def released(self) -> "Design":
        """Without the matrix that was built for it."""
        return replace(self)


def with_common_references(designs: list[Design], settings: SpikeSettings) -> list[Design]:
    """So that `move:side=right` means the same in all recordings, though only some have a third label."""
    references = common_references(
        covariate
        for design in designs
        for covariate in [*design.covariates, *(term.covariate for term in design.modulators)]
    )
    return [design.against(references, settings) for design in designs] if references else designs


def check_names(designs: list[Design], settings: SpikeSettings) -> None:
    """What the settings name must be in some recording, though not in all."""
    types = list(dict.fromkeys(name for design in designs for name in design.inputs.events.types))
    named = {
        "--windows": list(settings.type_windows),
        "--modulators": [name for name, _ in settings.modulated],
        "--compare": [name for pair in settings.compared for name in pair],
    }
    for option, names in named.items():
        if unknown := [name for name in names if name not in types]:
            raise UserError(f"{option} names {listed(unknown)}, and the event types are {listed(types) or 'none'}.")
    _check_columns_vary(designs, settings)
    for first, second in settings.compared:
        if settings.window_of(first) != settings.window_of(second):
            raise UserError(f"--compare needs one window for {first!r} and {second!r}. See --windows.")
    if settings.duration and not any(kernel.duration for design in designs for kernel in design.kernels.values()):
        raise UserError(f"No event has a duration in the column {settings.duration!r}. Leave out --duration.")
    terms = list(dict.fromkeys(term.group for design in designs for term in design.terms if term.group))
    for name, members in settings.grouped.items():
        if name in terms:
            raise UserError(f"The group {name!r} has the name of a term. Rename it.")
        if unknown := [member for member in members if member.lower() not in map(str.lower, terms)]:
            raise UserError(f"The group {name!r} has {listed(unknown)}, and the terms are {listed(terms, 30)}.")


def _check_columns_vary(designs: list[Design], settings: SpikeSettings) -> None:
    for event_type, column in settings.modulated:
        having = [design for design in designs if event_type in design.kernels]
        if having and all(
            f"{event_type}:{column_key(column)}" in design.constant_columns(settings) for design in having
        ):
            raise UserError(f"The column {column!r} does not vary among the events of {event_type!r}. Leave it out.")
    for column in amplitude_columns(settings):
        if all(column in design.constant_columns(settings) for design in designs):
            raise UserError(f"The covariate {column!r} does not vary among any kernel's events. Leave it out.")


def _check_own_names(terms: list[Term], settings: SpikeSettings) -> None:
    """No event type may be called as a modulator or a component is."""
    types = {term.name for term in terms if type(term) is Kernel}
    ours = {name for term in terms if isinstance(term, Modulator) for name in (term.name, term.group)}
    if settings.kernels > 1 or settings.amplitudes == "signed":
        ours |= {f"{name}/{number + 1}" for name in types for number in range(settings.kernels)}
    if both := sorted(types & ours):
        raise UserError(f"{listed(both)} names both an event type and a part of another type's response. Rename it.")


def _check_signals(recording: Recording, settings: SpikeSettings) -> None:
    if recording.signals and not settings.signal_names:
        raise UserError(f"Say how the signals act, with --filters or --tuning. They are {listed(recording.signals)}.")
    if missing := [name for name in settings.signal_names if name not in recording.signals]:
        present = f"only {listed(recording.signals)}" if recording.signals else "since no --signals were given"
        raise UserError(f"There is no signal {listed(missing)}, {present}.")
    for name in settings.signal_names:
        plausibility.check_signal_times(name, recording)
    if recording.events is not None and (both := set(settings.signal_names) & set(recording.events.names)):
        raise UserError(f"{listed(both)} names both a signal and an event type. Rename one.")
    if recording.events is None and (
        idle := settings.changed("windows", "modulators", "duration", "compare", "factors")
    ):
        raise UserError(f"{idle[0]} needs the events' times: give --events.")
    if recording.events is None and (
        idle := settings.changed("amplitudes", *["method", "window"] * bool(recording.signals))
    ):
        raise UserError(f"{idle[0]} needs the events' times: give --events.")


def _usable_events(recording: Recording, settings: SpikeSettings) -> tuple[EventList, np.ndarray | None, Dropped]:
    """With the (rows, 2) start and stop of the window of every row of the table."""
    if (events := recording.events) is None:
        return EventList.none(), None, []
    onsets, repeated = onsets_of(events, recording.cycles, settings.align), repeats(events)
    unaligned = np.isnan(onsets)
    windows = np.array([settings.window_of(name) for name in events.names])[events.kinds]
    windows += np.where(unaligned, events.times, onsets)[:, None]
    reasons = {
        "same time and kernel as an earlier row": repeated,
        "no breath recorded to align to": unaligned & ~repeated,
    }
    dropped = record_dropped("events", {reason: events.rows[which] for reason, which in reasons.items()})
    if recording.cycles is not None:
        stretches = np.array([recording.span]) if recording.trials is None else recording.trials
        times = events.times[touches(windows, stretches)]
        if len(times) and np.isnan(breathing.phase_at(times, recording.cycles)).mean() > 0.5:
            raise breaths_elsewhere(events.times, recording.cycles)
    return EventList.of(events, onsets, ~repeated & ~unaligned), windows, dropped


def _check_events(
    inputs: Inputs, kernels: list[Kernel], seen: dict[str, np.ndarray], blocks: Blocks, settings: SpikeSettings
) -> None:
    if not kernels:
        return
    for kernel in (kernel for kernel in kernels if kernel.duration):
        plausibility.check_durations(kernel, inputs)
    limits.check_coefficients(len(kernels), settings.kernels * sum(kernel.size for kernel in kernels), len(blocks))
    starts = np.sort(np.concatenate([inputs.events.onsets[seen[kernel.name]] + kernel.start for kernel in kernels]))
    longest = max(kernels, key=lambda kernel: kernel.size)
    limits.check_events(starts.repeat(settings.kernels), longest.seconds, longest.size)


def _observed(recording: Recording, windows: np.ndarray | None, window: float) -> tuple[np.ndarray, Blocks, Dropped]:
    """The observed stretches, the same in blocks, and the record of the trials left out."""
    # Signals act far from any event, too.
    margin = limits.MAX_OBSERVED if recording.signals else longest_block(window)
    observed, unrecorded = observed_time(recording, windows, margin)
    limits.check_observed(np.diff(observed).sum())
    if (cycles := recording.cycles) is not None and np.median(np.diff(cycles)) > 4 / breathing.BREATH_RATES[0]:
        raise UserError(f"Breaths last {np.median(np.diff(cycles)):g} s. Give their times in seconds.")
    dropped = record_dropped("trials", {"before the first spike of any unit, or after the last": unrecorded})
    return observed, Blocks.split(observed, window), dropped


def _plan_search(recording: Recording, settings: SpikeSettings) -> Design:
    """For traces the search is finer than the kernel's bins, and the kernel is followed for longer."""
    observed, _, dropped = _observed(recording, None, settings.window[1] - settings.window[0])
    # The baseline must not follow an episode of events.
    blocks = Blocks.split(observed, settings.window[1] - settings.window[0], longest=True)
    step, lags = settings.bin, bins_in(settings.window, settings.bin)
    kernel = Kernel("all", 0.0, step, lags, settings.smoothing == "auto")
    if lags < 3 or blocks.seconds.min() < 2 * step:
        raise UserError("To find events, the window needs three bins, and each trial ten. Narrow the bins.")
    if settings.window[0] != 0:
        raise UserError("Found events have nothing before them to fit. Start the window at 0, or give --events.")
    if recording.traces is not None:
        if settings.changed("smoothing"):
            raise UserError("Without --events a trace's kernel is a smooth transient. Leave out --smoothing.")
        seconds, finest, most = TRANSIENT
        sample = np.median(np.diff(next(iter(recording.spikes.values()))))
        parts = max(1, int(step / max(sample, finest, settings.window[1] / most) + 1e-3))
        step, lags = step / parts, max(lags * parts, min(round(seconds * parts / step), most))
    limits.check_search(int(np.diff(observed).sum() / step) + 2 * lags * len(observed), lags)
    return Design(
        Inputs(EventList.none()), blocks, [kernel], dropped, search=Timeline.regular(step, lags, blocks.spans)
    )
