"""`respona study ...`."""

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import filelock

from respona.errors import UserError, about
from respona.io import storage
from respona.io.csv_output import write_table
from respona.page.sections import Section
from respona.settings import Progress, no_progress
from respona.studies import executors, report
from respona.studies.fits import FEATURES, FITS, NOTES, Fit
from respona.studies.planning import Planner
from respona.studies.results import StudyResult, best_of
from respona.studies.schema import Stage, Study, read_study
from respona.workflows import runs

MARK, FIGURES, MEIS = "respona-study.json", "figures", "meis-{}"


def run(
    study: str | Path,
    *,
    out: str | Path,
    executor: str = "local",
    jobs: int | None = None,
    dry_run: bool = False,
    progress: Progress = no_progress,
) -> StudyResult:
    """Make the fits of a TOML file that the folder `out` lacks, and write its tables, figures and report.

    `executor` is local, with `jobs` fits at a time, or slurm. With `dry_run` nothing is fitted or written.
    """
    if executor not in ("local", "slurm") or (jobs is not None and (jobs < 1 or executor == "slurm")):
        raise UserError("--executor is local or slurm, and --jobs, from 1, is for local alone.")
    if executor == "slurm" and not dry_run:
        executors.check_slurm()
    if not (folder := Path(out).resolve()).joinpath(MARK).is_file():
        storage.check_new_folder(Path(out))
    chosen, stages = _plan(path := Path(study), progress, executor == "local" and not dry_run)
    if dry_run:
        fits = _with_cores([fit for stage_fits in stages.values() for fit in stage_fits], folder)
        workers = (
            chosen.slurm.at_once if executor == "slurm" else len(executors.local_devices(fits, chosen.threads, jobs))
        )
        return StudyResult.of(fits, folder, min(workers, len(fits)))
    for name in (FIGURES, *(MEIS.format(stage.name) for stage in chosen.stage if stage.mei)):
        try:
            storage.check_destination(folder / name, overwrite=True)
        except UserError:
            raise UserError(f"{Path(out, name)} holds files of yours, and is written anew. Move them first.") from None
    with _holding(folder, path):
        for name, planned in stages.items():
            stages[name] = fits = _with_cores(planned, folder)
            missing, done = _missing(fits, folder), 0
            if missing and executor == "slurm":
                ended = executors.run_on_slurm(missing, folder, chosen.threads, chosen.slurm)
            else:
                ended = executors.run_locally(missing, folder, chosen.threads, jobs) if missing else iter(())
            for count in ended:
                progress(f"Fits of {name}", done := min(done + count, len(missing)), len(missing))
            shutil.rmtree(folder / FEATURES, ignore_errors=True)
        result = StudyResult.of([fit for stage_fits in stages.values() for fit in stage_fits], folder)
        _write(chosen, stages, result, folder, progress)
    return result


def status(out: str | Path, *, progress: Progress = no_progress) -> StudyResult:
    """How far the study in this folder has come, against its TOML file and inputs as they are now."""
    if not (mark := Path(out, MARK)).is_file():
        raise UserError(f"{out} holds no study. Give the --out folder of `respona study run`.")
    if not mark.stat().st_size:
        raise UserError(f"The study in {out} has not begun. Run it again.")
    return run(mark.resolve().parent / json.loads(mark.read_bytes())["study"], out=out, dry_run=True, progress=progress)


def _plan(path: Path, progress: Progress, here: bool) -> tuple[Study, dict[str, list[Fit]]]:
    study = read_study(path)
    with about(path):
        stages = Planner(study, path.resolve().parent, progress, here).plan()
        report.check_figures(study, stages)
    return study, stages


@contextmanager
def _holding(folder: Path, study: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MARK).touch()
    (folder / NOTES).mkdir(exist_ok=True)
    try:
        lock = filelock.FileLock(folder / NOTES / "study.lock").acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(f"Another run of a study is using {folder}. Wait for it, or choose another --out.") from None
    with lock:
        with storage.new_file(folder / MARK) as draft:
            draft.write_text(json.dumps({"study": os.path.relpath(study.resolve(), folder)}), "utf-8")
        yield


def _with_cores(fits: Sequence[Fit], folder: Path) -> list[Fit]:
    """Each gets its core once all the fits that compete to be that have been tried. Many share the same rivals."""
    best, settled = dict[tuple[str, ...], Fit | None](), []
    for fit in fits:
        if (rivals := tuple(core.key for core in fit.cores)) not in best:
            cores = _with_cores(fit.cores, folder)
            tried = all(core.finished(folder) or core.note(folder) for core in cores)
            best[rivals] = best_of(cores, folder) if tried else None
        settled.append(replace(fit, core_key=core.key) if (core := best[rivals]) else fit)
    return settled


def _missing(fits: list[Fit], folder: Path) -> list[Fit]:
    """Each once, the longest first. Failed ones are tried again."""
    missing = {fit.key: fit for fit in fits if not fit.finished(folder)}
    for key, fit in missing.items():
        (folder / NOTES / f"{key}.json").unlink(missing_ok=True)
        if fit.waiting:
            fit.write_note(folder, error=f"The fit of its core, {fit.condition['core']}, failed.")
    return sorted((fit for fit in missing.values() if not fit.waiting), key=lambda fit: -fit.seconds)


def _write(study: Study, stages: dict[str, list[Fit]], result: StudyResult, folder: Path, progress: Progress) -> None:
    for name, table in (("results", result.results), ("summary", result.summary)):
        with storage.new_file(folder / f"{name}.csv") as draft:
            write_table(table, draft)
    drawn = report.sections(study, result, folder)
    runs.write_page(report.report(study, result, drawn), folder)  # at once, since the rest may take long or fail
    meis = [
        gallery
        for stage in study.stage
        if stage.mei and (gallery := _meis(stage, stages[stage.name], folder, progress))
    ]
    drawn += meis
    with storage.new_run(folder / FIGURES, overwrite=True) as fresh:
        runs.save_figures(
            {section.title: section.figure() for section in drawn if section.panels or section.pictures},
            fresh,
            ["png", "pdf"],
        )
        storage.write_manifest(fresh, {"family": "figures"}, {}, ["matplotlib"])
    if meis:
        runs.write_page(report.report(study, result, drawn), folder)


def _meis(stage: Stage, fits: list[Fit], folder: Path, progress: Progress) -> Section | None:
    """Those that are already there are kept, if they are of these fits and settings, and otherwise removed."""
    from respona.images.plots.gallery import stored_meis
    from respona.workflows.experiments import mei

    assert stage.mei is not None
    out, keys, settings = (
        folder / MEIS.format(stage.name),
        list(dict.fromkeys(fit.key for fit in fits)),
        stage.mei.model_dump(mode="json"),
    )
    if out.exists():
        then = storage.read_manifest(out)
        if ([entry["name"] for entry in then["inputs"]["runs"]], then["settings"]) != (keys, settings):
            storage.check_destination(out, overwrite=True)
            shutil.rmtree(out)
    if not all(fit.finished(folder) for fit in fits):
        return None
    if not out.exists():
        mei([folder / FITS / key for key in keys], out=out, progress=progress, **settings)
    return Section(f"MEIs of {stage.name}", pictures=list(stored_meis(folder / FITS / keys[0], out).values()))
