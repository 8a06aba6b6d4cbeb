"""Which core fits which units. No result depends on it."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import Any

import joblib
import numpy as np
from threadpoolctl import threadpool_limits

from respona.compute.processes import in_processes, may_start_processes
from respona.spikes.fitting.batch import UNITS
from respona.spikes.methods.job import Job
from respona.spikes.methods.unit import UnitData
from respona.spikes.results.records import UnitResult

# Much of the work holds the GIL, so a long job repays the start of a process on each core. Work is counted in cells,
# of which one is one event's one bin, and each term of each unit costs some besides.
CELLS_FOR_PROCESSES, CELLS_OF_OVERHEAD = 8_000_000, 20_000
ENTRIES_IN_BATCH = 16_000_000
Method = Callable[[Job, Sequence[UnitData]], list[UnitResult]]
Task = tuple[int, Sequence[UnitData]]  # a job's index, and some of its units


def cores(n_jobs: int | None) -> int:
    return n_jobs or joblib.cpu_count()


def batch_size(job: Job) -> int:
    """Fewer units at once where their square matrices are large."""
    if job.design.search is not None and job.settings.method != "unrolled":
        return 1
    return int(np.clip(ENTRIES_IN_BATCH // sum(term.size for term in job.design.terms) ** 2, 1, UNITS))


def tasks_of(jobs: Sequence[Job], units_by_job: Sequence[Sequence[UnitData]], workers: int) -> list[Task]:
    """Batches that are as full as can be, while every core has one."""
    tasks: list[Task] = []
    for index, units in enumerate(units_by_job):
        count = -(-len(units) // batch_size(jobs[index]))
        if len(units_by_job) < workers:
            count = min(-(-count // workers) * workers, len(units))
        tasks += [
            (index, units[indices[0] : indices[-1] + 1])
            for indices in np.array_split(np.arange(len(units)), count)
            if count
        ]
    return tasks


@contextmanager
def threads(workers: int) -> Iterator[Callable[..., Iterator[Any]]]:
    """A `map` that gives each call one core."""
    with threadpool_limits(1), ThreadPoolExecutor(workers) as executor:
        yield executor.map


def run(
    method: Method, jobs: Sequence[Job], tasks: Sequence[Task], workers: int, in_threads: bool
) -> Iterator[list[UnitResult]]:
    """Each task's records, in order."""
    cells = sum(len(units) * work_of(jobs[index]) for index, units in tasks)
    worker, workers = _Worker(method, jobs), min(workers, len(tasks))
    if in_threads or workers == 1 or cells < CELLS_FOR_PROCESSES or not may_start_processes():
        with threads(workers) as mapped:
            yield from mapped(worker, tasks)
        return
    with closing(in_processes(_Worker.__call__, worker, tasks, workers)) as outcomes:
        yield from outcomes


def work_of(job: Job) -> int:
    """Of one unit, in cells."""
    if job.design.search is not None:
        return job.design.search.cuts.size
    cells = sum(len(job.seen[name]) * kernel.size for name, kernel in job.design.kernels.items())
    return cells + CELLS_OF_OVERHEAD * sum(bool(term.table) for term in job.design.terms)


class _Worker:
    """It keeps the matrices of one job at a time."""

    def __init__(self, method: Method, jobs: Sequence[Job]) -> None:
        self.method, self.jobs, self.current = method, [job.fresh() for job in jobs], (-1, jobs[0])

    def __call__(self, task: Task) -> list[UnitResult]:
        index, units = task
        if (current := self.current)[0] != index:
            current = self.current = index, self.jobs[index].fresh()
        try:
            return self.method(current[1], units)
        except Exception as error:
            error.add_note(f"While fitting the units {', '.join(unit.name for unit in units)}.")
            raise
