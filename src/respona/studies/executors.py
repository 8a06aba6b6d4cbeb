"""Running fits side by side: on this machine's cores or GPUs, or as Slurm job arrays."""

import shutil
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor
from pathlib import Path
from typing import Any

import joblib

from respona.errors import UserError, need
from respona.studies.fits import Fit, run_fit
from respona.studies.schema import Slurm

ARRAY_SIZE, POLL_SECONDS = 1000, 1.0  # Slurm's usual MaxArraySize is 1,001


def local_devices(fits: Sequence[Fit], threads: int, jobs: int | None) -> list[str | None]:
    """One for each worker: a GPU each where the fits would use one, and otherwise as many as the cores hold."""
    if any(fit.settings.device != "cpu" and getattr(fit.settings, "method", "") != "bayesian" for fit in fits):
        from respona.compute.devices import accelerators

        if gpus := accelerators():
            return [gpus[at % len(gpus)] for at in range(jobs or len(gpus))]
    return [None] * (jobs or max(1, joblib.cpu_count() // threads))


def _run_each(fits: Sequence[Fit], out: Path, threads: int, device: str | None) -> int:
    for fit in fits:
        run_fit(fit, out, threads, device)
    return len(fits)


def run_locally(fits: Sequence[Fit], out: Path, threads: int, jobs: int | None) -> Iterator[int]:
    """Yields how many more have ended."""
    devices = local_devices(fits, threads, jobs)

    def run(shares: list[tuple[Sequence[Fit], str | None]]) -> Iterator[int]:
        # A lone worker is a process too, so that its death is not the study's.
        with joblib.parallel_config("loky", inner_max_num_threads=threads):
            parallel = joblib.Parallel(max(2, len(devices)), batch_size=1, return_as="generator_unordered")
            yield from parallel(joblib.delayed(_run_each)(share, out, threads, device) for share, device in shares)

    try:
        if any(devices):
            yield from run([(fits[at :: len(devices)], device) for at, device in enumerate(devices)])
        elif len(devices) > 1:
            yield from run([([fit], None) for fit in fits])
        else:
            for fit in fits:
                yield from run([([fit], None)])
    except BrokenExecutor:  # the pool does not say whose fit it was, so the rest go one at a time
        for fit in (fit for fit in fits if not fit.finished(out) and not fit.note(out)):
            try:
                yield from run([([fit], devices[0])])
            except BrokenExecutor:
                fit.write_note(out, error="Its process was killed, perhaps for want of memory.")
                yield 1


def check_slurm() -> None:
    need("submitit", "slurm")
    if not shutil.which("sbatch"):
        raise UserError("There is no sbatch here. Start the study on the cluster, or leave out --executor slurm.")


def run_on_slurm(fits: Sequence[Fit], out: Path, threads: int, slurm: Slurm) -> Iterator[int]:
    """As `run_locally`. Jobs that are still queued or running are cancelled if this is interrupted."""
    submitit, jobs = need("submitit", "slurm"), dict[Any, Fit]()
    executor = submitit.SlurmExecutor(out / "slurm")
    asked = {"partition": slurm.partition, "account": slurm.account, "qos": slurm.qos, "gpus_per_node": slurm.gpus}
    asked |= {"mem": slurm.gigabytes and f"{slurm.gigabytes}G"}
    executor.update_parameters(
        job_name="respona", time=slurm.minutes, cpus_per_task=threads, array_parallelism=slurm.at_once,
        **{name: value for name, value in asked.items() if value},
    )  # fmt: skip
    try:
        for start in range(0, len(fits), ARRAY_SIZE):
            some = fits[start : start + ARRAY_SIZE]
            try:
                jobs |= dict(
                    zip(executor.map_array(run_fit, some, [out] * len(some), [threads] * len(some)), some, strict=True)
                )
            except submitit.core.utils.FailedJobError as error:
                raise UserError(f"Slurm refused the jobs: {error} Check the study's [slurm] table.") from None
        while jobs:
            time.sleep(POLL_SECONDS)
            for job in [job for job in jobs if job.done()]:
                if not (fit := jobs.pop(job)).finished(out) and not fit.note(out):
                    fit.write_note(
                        out, error=f"Slurm job {job.job_id} ended as {job.state}. Its log is in the folder slurm."
                    )
                yield 1
    finally:
        for job in jobs:
            job.cancel(check=False)
