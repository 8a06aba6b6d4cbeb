"""Opening a run of either family, and writing its report."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from respona import storage
from respona.errors import UserError
from respona.settings import Progress, no_progress

if TYPE_CHECKING:
    from respona.images.result import ImageResult
    from respona.spikes.result import SpikeResult

FAMILIES = ("spikes", "images")  # imported by name, since a spike run must not load PyTorch


def load(run: str | Path) -> "SpikeResult | ImageResult":
    """The result in a run folder."""
    stored = storage.read_run(Path(run))
    if (family := stored.manifest.get("family")) not in FAMILIES:
        raise UserError(f"{run} is a run of the unknown kind {family!r}. Upgrade Respona.")
    return import_module(f"respona.{family}.stored").from_stored(stored)


def report(run: str | Path, *, progress: Progress = no_progress) -> Path:
    """Write the run's report.html, from the run folder alone."""
    result = load(run)
    page = import_module(f"respona.{result.family}.report").report(result, progress)
    with storage.new_file(path := Path(run, storage.REPORT)) as draft:
        draft.write_text(page, encoding="utf-8")
    return path
