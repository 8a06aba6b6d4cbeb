"""Opening a run of any family, and writing its report."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from respona.errors import UserError
from respona.io import storage
from respona.io.csv_output import write_table
from respona.page.html import Page
from respona.page.sections import Section
from respona.settings import Progress, no_progress

if TYPE_CHECKING:
    from respona.images.result import ImageResult
    from respona.movies.result import MovieResult
    from respona.page.figures import JournalFigure
    from respona.spikes.result import SpikeResult

FIGURE_FORMATS = ("pdf", "svg", "png")
# The modules that open a run and draw its report. They are imported by name, since a spike run must not load PyTorch.
FAMILIES = {
    "spikes": ("spikes.result", "spikes.plots.report"),
    "images": ("images.result", "images.plots.report"),
    "movies": ("movies.result", "movies.plots.report"),
}
EXPERIMENTS = ("most exciting inputs", "tuning curves", "clusters")  # folders that were made from an image run


def load(run: str | Path) -> "SpikeResult | ImageResult | MovieResult":
    """The result in a run folder."""
    stored = storage.read_run(Path(run))
    if (family := stored.manifest.get("family")) not in FAMILIES:
        raise UserError(f"{run} is a run of the unknown kind {family!r}. Upgrade Respona.")
    from_stored = import_module(f"respona.{FAMILIES[family][0]}").from_stored
    try:
        return from_stored(stored)
    except (KeyError, TypeError, ValueError, RuntimeError) as error:  # formats 1 and 2 have no checksum
        raise UserError(f"{run} does not agree with its run.json ({error!r:.200}). Has that been altered?") from error


def report(
    run: str | Path,
    *,
    meis: str | Path | None = None,
    figures: str | Path | None = None,
    format: str = "pdf",
    progress: Progress = no_progress,
) -> Path:
    """Write the report.html of a run, or of the folder of `images mei`, `tune` or `cluster`, from that folder alone.

    It shows the most exciting inputs in the folder `meis`, or in any folder inside the run. The new folder `figures`
    gets the report's figures as `format`: pdf, svg or png.
    """
    if format not in FIGURE_FORMATS or (format != "pdf" and figures is None):
        raise UserError(f"--format is that of --figures, and one of {', '.join(FIGURE_FORMATS)}.")
    if (manifest := storage.read_manifest(Path(run))).get("family") in EXPERIMENTS:
        if meis is not None:
            raise UserError(f"{run} holds {manifest['family']}, and no fit. Leave out --meis.")
        return _report_experiment(Path(run), manifest, figures, format)
    result, extra = load(run), {}
    if meis is not None and result.family != "images":
        raise UserError(f"--meis is for runs of images, and {run} is one of {result.family}. Leave it out.")
    if result.family == "images":
        from respona.images.plots.gallery import stored_meis

        extra["meis"] = stored_meis(Path(run), meis)
    if figures is not None:
        storage.check_new_folder(Path(figures))
        with storage.new_run(Path(figures), overwrite=True) as folder:
            gallery = Section("Most exciting inputs", pictures=list(extra.get("meis", {}).values()))
            drawn = result.figures() | ({gallery.title: gallery.figure()} if gallery.pictures else {})
            save_figures(drawn, folder, [format], Path(run).resolve().name)
    return write_report(result, run, progress, **extra)


def _report_experiment(folder: Path, manifest: dict[str, Any], figures: str | Path | None, format: str) -> Path:
    from respona.images.result import read_experiment

    read = [name for name in manifest["sha256"] if name.endswith((".csv", ".npy"))]
    if altered := [name for name in read if not storage.is_unaltered(folder, name, manifest)]:
        raise UserError(f"{folder / altered[0]} is missing or altered. Copy the folder again, or repeat its command.")
    result = read_experiment(folder, manifest)
    if figures is not None:
        storage.check_new_folder(Path(figures))
        with storage.new_run(Path(figures), overwrite=True) as fresh:
            save_figures(result.figures(), fresh, [format], folder.resolve().name)
    return write_page(result.page(), folder)


def save_figures(figures: Mapping[str, "JournalFigure"], folder: Path, formats: Sequence[str], run: str = "") -> None:
    """Each with a CSV of its numbers, and all their captions in one file. Titles and file names name the `run`."""
    captions = []
    for number, (title, figure) in enumerate(figures.items(), start=1):
        name = "-".join(re.findall(r"[^\W_]+", f"{run[:40]} {number} {title}".lower()))[:100]
        figure.name(f"{run}: {title}" if run else title, figure.caption)
        for suffix in formats:
            figure.savefig(folder / f"{name}.{suffix}")
        if len(numbers := figure.numbers):
            write_table(numbers, folder / f"{name}.csv")
        captions.append(f"{name}\n{title}. {figure.caption}\n")
    (folder / "captions.txt").write_text("\n".join(captions), encoding="utf-8")


def write_report(
    result: "SpikeResult | ImageResult | MovieResult", run: str | Path, progress: Progress = no_progress, **extra: Any
) -> Path:
    """Of a run that is already stored, which a failure here must not seem to have cost."""
    again = shlex.join(["respona", "report", str(run)])
    saved = f"The fit is saved in {run}, and only its report is missing. To write that, run: {again}"
    try:
        module = import_module(f"respona.{FAMILIES[result.family][1]}")
        return write_page(named(module.page(result, progress, **extra), run).render(), run)
    except (OSError, MemoryError, UserError) as error:
        raise UserError(f"The report could not be written ({str(error) or 'out of memory'}). {saved}") from error
    except Exception as error:
        error.add_note(saved)
        raise


def named(page: Page, run: str | Path) -> Page:
    return replace(page, run=Path(run).resolve().name)


def write_page(page: str, run: str | Path) -> Path:
    with storage.new_file(path := Path(run, storage.REPORT)) as draft:
        draft.write_text(page, encoding="utf-8")
    return path


def as_path(path: object, estimator: str) -> Path:
    if not isinstance(path, str | Path):
        raise UserError(
            f"This takes the names of files, not a {type(path).__name__}. For data in memory, use {estimator}."
        )
    return Path(path)


def as_paths(paths: object, estimator: str) -> list[Path]:
    """One path, or any lists of them."""
    if isinstance(paths, list | tuple | Iterator):
        return [path for each in paths for path in as_paths(each, estimator)]
    return [as_path(paths, estimator)]
