"""The steps that each unit goes through, and the arrays that it adds to the result."""

import copy
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import joblib
import numpy as np
from threadpoolctl import threadpool_limits

from respona.compute.memory import keep_freed_memory
from respona.compute.processes import in_processes, may_start_processes
from respona.settings import Progress, no_progress
from respona.spikes.data.clock import TICKS_PER_SECOND, inside, ticks
from respona.spikes.data.recording import FEWEST, Recording
from respona.spikes.design import terms
from respona.spikes.design.plan import Design
from respona.spikes.fitting import components
from respona.spikes.fitting.inference import TOLERANCES, UnitFit
from respona.spikes.model.kernel_priors import KernelPriors
from respona.spikes.model.likelihoods import Noise, Spikes, Trace
from respona.spikes.model.smoothing import Smoother
from respona.spikes.settings import SpikeSettings
from respona.spikes.stats.held_out import assign_folds
from respona.status import OK

CELLS_FOR_PROCESSES, CELLS_OF_OVERHEAD, UNITS_AT_ONCE = 5_000_000, 20_000, 4  # a cell is one event's one bin
Outcome = TypeVar("Outcome")
Share = tuple[dict[str, str], Recording]  # some units' statuses and data
_THREADS = ContextVar("threads", default=0)


@contextmanager
def unit_threads(count: int) -> Iterator[None]:
    """Fit so many units at a time, where other fits need the other cores."""
    token = _THREADS.set(count)
    try:
        yield
    finally:
        _THREADS.reset(token)


class Unfitted(Exception):
    """Its text is the unit's status."""


@dataclass(frozen=True)
class FreeFit:
    """A unit's own fit. `single` has one kernel for each type, and is `full` unless there are components."""

    single: UnitFit
    full: UnitFit


class Fitter:
    def __init__(self, recording: Recording, design: Design, settings: SpikeSettings, progress: Progress) -> None:
        self.recording, self.design, self.settings, self.progress = recording, design, settings, progress
        self.names, self.statuses = (
            list(recording.spikes),
            [recording.unusable.get(unit, OK) for unit in recording.spikes],
        )
        self.smoother = Smoother(np.array(settings.lag_edges), settings.smoothing == "auto")
        self.folds = assign_folds(len(design.blocks), settings.seed)
        self.slot = settings.binomial_slot
        keep_freed_memory()
        self._terms = terms.terms_on(design.timeline, recording.cycles, np.empty(0), 0)

    def each(
        self, task: str, work: Callable[[int], Outcome], units: Iterable[int] | None = None
    ) -> Iterator[tuple[int, Outcome]]:
        """The work on each unit that is still ok, a thread to a unit. One that fails gets a status instead."""
        chosen = self._ok(range(len(self.names)) if units is None else units)
        self.progress(task, 0, len(self.names))
        with threadpool_limits(1), ThreadPoolExecutor(_THREADS.get() or joblib.cpu_count()) as threads:
            for unit, outcome in zip(chosen, threads.map(partial(self._attempt, work), chosen), strict=True):
                self.progress(task, unit + 1, len(self.names))
                if self.statuses[unit] == OK:
                    yield unit, outcome

    def each_apart(self, task: str, work: Callable[["Fitter", int], Outcome]) -> Iterator[tuple[int, Outcome]]:
        """As `each`. A third of the work holds the GIL, so a long job repays the start of a process on each core."""
        workers, cells = _THREADS.get() or joblib.cpu_count(), self.design.timeline.cuts.size + CELLS_OF_OVERHEAD
        if (
            min(workers, len(self.names)) == 1
            or len(self.names) * cells < CELLS_FOR_PROCESSES
            or not may_start_processes()
        ):
            yield from self.each(task, partial(work, self))
            return
        self.progress(task, 0, len(self.names))
        shares = np.array_split(np.arange(len(self.names)), max(2, -(-len(self.names) // UNITS_AT_ONCE)))
        tasks = (self._share(units) for units in shares)
        outcomes_of = in_processes(
            partial(_work_alone, work), self._of(self._share([])), tasks, min(workers, len(shares))
        )
        with closing(outcomes_of):
            for units, (outcomes, statuses) in zip(shares, outcomes_of, strict=True):
                self.statuses[units[0] : units[-1] + 1] = statuses
                self.progress(task, int(units[-1]) + 1, len(self.names))
                yield from ((int(units[at]), outcome) for at, outcome in outcomes)

    def _ok(self, units: Iterable[int]) -> list[int]:
        return [unit for unit in units if self.statuses[unit] == OK]

    def _attempt(self, work: Callable[[int], Any], unit: int) -> Any:
        try:
            with np.errstate(all="raise", under="ignore"):
                return work(unit)
        except Unfitted as reason:
            self.statuses[unit] = str(reason)
        except (FloatingPointError, np.linalg.LinAlgError):
            self.statuses[unit] = "did not converge"

    def _share(self, units: Iterable[int]) -> Share:
        statuses = {self.names[unit]: self.statuses[unit] for unit in units}
        return statuses, self.recording.only(list(statuses))

    def _of(self, share: Share) -> "Fitter":
        part, (statuses, recording) = copy.copy(self), share
        part.names, part.statuses = list(statuses), list(statuses.values())
        part.recording, part.progress = recording, no_progress
        return part

    def observed(self, unit: int) -> np.ndarray:
        """Which of the unit's spikes, or samples, the fit uses."""
        times, traces = self.recording.spikes[self.names[unit]], self.recording.traces
        used = inside(times, self.design.blocks)
        return used if traces is None else used & np.isfinite(traces[self.names[unit]])

    def spikes(self, unit: int) -> np.ndarray:
        """For binomial noise, only the first in each slot."""
        times = self.recording.spikes[self.names[unit]][self.observed(unit)]
        return times[np.diff(ticks(times) // ticks(np.array(self.slot)), prepend=-(2**62)) > 0] if self.slot else times

    def noise(self, unit: int) -> Noise:
        timeline, times = self.design.timeline, self.spikes(unit)
        if self.recording.traces is not None:
            values = self.recording.traces[self.names[unit]][self.observed(unit)]
            if len(values) < FEWEST or not np.ptp(values):
                raise Unfitted("too few samples" if len(values) < FEWEST else "flat")
            return Trace(timeline, times, values)
        if len(times) < FEWEST:
            raise Unfitted("too few spikes" if len(times) else "silent")
        if self.settings.history:
            timeline = terms.with_history(timeline, self._felt(times), self.settings.history)
        return Spikes(timeline, times, self.slot)

    def _felt(self, spikes: np.ndarray) -> np.ndarray:
        """When each spike's history starts. Within its own slot, the want of a second spike would look refractory."""
        slot = ticks(np.array(self.slot))
        return ((ticks(spikes) // slot + 1) * slot - 1) / TICKS_PER_SECOND if self.slot else spikes

    def first_priors(self, kernels: int) -> KernelPriors:
        return KernelPriors.first(self.smoother, kernels, of_spikes=self.recording.traces is None)

    def free_fit(self, unit: int) -> FreeFit:
        noise, settings, design, own_terms = self.noise(unit), self.settings, self.design, self._terms
        if settings.history:
            own_terms = terms.terms_on(noise.timeline, self.recording.cycles, self._felt(noise.times), settings.history)
        priors = self.first_priors(len(design.kernel_names) // settings.kernels)
        if settings.kernels == 1:
            single = settled(UnitFit(noise, own_terms, priors, design.effects))
            return FreeFit(single, single)
        single = settled(UnitFit(noise, own_terms, priors))
        full = settled(
            components.split(single, settings.kernels, design.effects), components.TOLERANCES, components.MOMENTUM
        )
        again = components.untangled(full, single)
        return FreeFit(single, again if again is not None and again.converge(components.UNTANGLED_TOLERANCES) else full)


def _work_alone(
    work: Callable[[Fitter, int], Outcome], empty: Fitter, share: Share
) -> tuple[list[tuple[int, Outcome]], list[str]]:
    fitter = empty._of(share)
    outcomes = {unit: fitter._attempt(partial(work, fitter), unit) for unit in fitter._ok(range(len(fitter.names)))}
    return [(unit, outcomes[unit]) for unit in fitter._ok(outcomes)], fitter.statuses


def settled(fit: UnitFit, tolerances: tuple[float, ...] = TOLERANCES, momentum: float = 0.0) -> UnitFit:
    if not fit.converge(tolerances, momentum):
        raise Unfitted("did not converge")
    return fit
