"""`respona study ...`."""

from pathlib import Path
from typing import Any, Literal

from cyclopts import App

import respona
from respona.cli.console import print_place, progress_bars

app = App(name="study", help="Grids of fits from a TOML file, here or on Slurm.")


@app.command
def run(
    study: Path,
    /,
    *,
    out: Path,
    executor: Literal["local", "slurm"] = "local",
    jobs: int | None = None,
    dry_run: bool = False,
) -> int:
    """Make the study's missing fits, and write its tables, figures and report. Exits with 1 if any fit failed.

    Args:
        study: The TOML file.
        out: The study's folder. Fits that it already holds are kept.
        executor: Where the fits run.
        jobs: How many fits run at once on this machine. Default: as many as its cores or GPUs hold.
        dry_run: Only list the fits, and estimate their time.
    """
    with progress_bars() as progress:
        result = respona.studies.run(study, out=out, executor=executor, jobs=jobs, dry_run=dry_run, progress=progress)
    if dry_run:
        listed = result.results.loc[:, :"status"].dropna(axis="columns", how="all")
        print(listed.astype(object).fillna("").to_string(index=False))
    _print_progress(result)
    if not dry_run:
        print_place(out)
    return int(not dry_run and len(result.failed) > 0)


@app.command
def status(out: Path, /) -> None:
    """Show how many of each stage's fits are finished, failed and left.

    Args:
        out: The study's folder.
    """
    result = respona.studies.status(out)
    for stage, states in result.results.groupby("stage", sort=False)["status"]:
        print(f"{stage}: {', '.join(f'{count:,} {state}' for state, count in states.value_counts().items())}")
    _print_progress(result)


def _print_progress(result: Any) -> None:
    print(result.progress, *result.errors, sep="\n")
