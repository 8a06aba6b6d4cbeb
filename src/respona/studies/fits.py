"""One fit of a study: what makes it the same as another, and how it is run."""

import hashlib
import json
import time
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import filelock

from respona.compute.memory import keep_freed_memory
from respona.errors import UserError, about
from respona.images.data.scan import Scan
from respona.images.settings import ImageSettings
from respona.io import storage
from respona.movies.settings import MovieReading, MovieSettings
from respona.spikes.methods.recordings import plan
from respona.spikes.read_settings import ReadSettings
from respona.spikes.settings import SpikeSettings
from respona.studies import data
from respona.studies.data import Data, Subset

FITS, NOTES, FEATURES = "fits", "notes", "notes/features"  # folders of the study's own


@dataclass(frozen=True)
class Fit:
    data: tuple[Data, ...]
    hashes: tuple[str, ...]
    settings: ImageSettings | SpikeSettings | MovieSettings
    seconds: float  # an estimate
    reading: ReadSettings | MovieReading | None = None
    stage: str = ""
    condition: dict[str, Any] = field(default_factory=dict)  # as results.csv shows it
    neurons: Subset = field(default_factory=Subset)
    images: Subset = field(default_factory=Subset)
    core_hash: str | None = None  # of a core that is no fit of the study
    cores: tuple["Fit", ...] = ()  # the initialisations of which the best gives the core
    core_key: str | None = None  # that one, once they are finished

    @property
    def waiting(self) -> bool:
        return bool(self.cores) and self.core_key is None

    @cached_property
    def key(self) -> str:
        """Of all that sets its result, and of nothing else."""
        settings = [
            settings.model_dump(exclude={"core", "device", "n_jobs"})
            for settings in (self.settings, self.reading)
            if settings
        ]
        core = self.core_key or [fit.key for fit in self.cores] or self.core_hash
        names, subsets = [source.name for source in self.data], [vars(self.neurons), vars(self.images)]
        identity = [storage.FORMAT, version("respona"), settings, names, self.hashes, subsets, core]
        return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:20]

    def folder(self, out: Path) -> Path:
        return out / FITS / self.key

    def finished(self, out: Path) -> bool:
        return (self.folder(out) / storage.MANIFEST).is_file()

    def note(self, out: Path) -> dict[str, Any]:
        """Its `seconds` and their `estimate`, or its `error`, once it has been tried."""
        path = out / NOTES / f"{self.key}.json"
        return json.loads(path.read_bytes()) if path.is_file() else {}

    def write_note(self, out: Path, **contents: Any) -> None:
        with storage.new_file(out / NOTES / f"{self.key}.json") as draft:
            draft.write_text(json.dumps(contents), "utf-8")


def run_fit(fit: Fit, out: Path, threads: int, device: str | None = None) -> None:
    """A failure is noted, and not raised. Workers that outlive a killed study still hold their fits' locks."""
    with filelock.FileLock(out / NOTES / f"{fit.key}.lock"):
        if fit.finished(out):
            return
        keep_freed_memory()  # this is always a worker's own process
        start = time.perf_counter()
        try:
            fitters = {SpikeSettings: _fit_spikes, ImageSettings: _fit_images, MovieSettings: _fit_movies}
            fitters[type(fit.settings)](fit, out, threads, device)
            fit.write_note(out, seconds=round(time.perf_counter() - start, 2), estimate=fit.seconds)
        except (UserError, OSError) as error:
            fit.write_note(out, error=str(error))
        except Exception as error:
            fit.write_note(out, error=f"{type(error).__name__}: {error}", traceback=traceback.format_exc())


def _check_unchanged(now: str, then: str) -> None:
    if now != then:
        raise UserError("It has changed since the study began. Run the study again.")


def _fit_images(fit: Fit, out: Path, threads: int, device: str | None) -> None:
    from respona.compute.torch_state import torch_threads
    from respona.images.pretrained.transfer import read_source
    from respona.workflows.images import fit_and_store

    settings = fit.settings
    assert isinstance(settings, ImageSettings)
    chosen = {"core": str(out / FITS / fit.core_key)} if fit.core_key else {}
    settings = settings.model_copy(update=chosen)
    if (source := read_source(settings)) is not None and fit.core_hash is not None:
        _check_unchanged(source.sha256, fit.core_hash)

    def scans() -> Iterator[tuple[str, Scan]]:
        for source, digest in zip(fit.data, fit.hashes, strict=True):
            with about(source.name):
                scan, now = data.load_scan(source, settings.resize)
                _check_unchanged(now, digest)
                scan = data.cut_scan(scan, fit.neurons, fit.images)
            yield source.name, scan

    with torch_threads(threads):
        fit_and_store(scans(), settings, source, fit.folder(out), features=out / FEATURES, gpu=device)


def _fit_movies(fit: Fit, out: Path, threads: int, device: str | None) -> None:
    from respona.compute.torch_state import torch_threads
    from respona.movies.training.transfer import read_source
    from respona.studies.movie_data import cut_movie, load_movie
    from respona.workflows.movies import fit_and_store

    assert isinstance(fit.settings, MovieSettings) and isinstance(fit.reading, MovieReading)
    settings = fit.settings.model_copy(update={"core": str(out / FITS / fit.core_key)} if fit.core_key else {})
    if (source := read_source(settings)) is not None and fit.core_hash is not None:
        _check_unchanged(source.sha256, fit.core_hash)
    movies = []
    for listed_movie, digest in zip(fit.data, fit.hashes, strict=True):
        with about(listed_movie.name):
            _check_unchanged((movie := load_movie(listed_movie, fit.reading)).sha256, digest)
            movies.append((listed_movie.name, cut_movie(movie, fit.neurons, fit.images)))
    with torch_threads(threads):
        fit_and_store(movies, settings, source, fit.folder(out), gpu=device, reading=fit.reading)


def _fit_spikes(fit: Fit, out: Path, threads: int, device: str | None) -> None:
    from respona.workflows.spikes import fit_and_store

    settings = fit.settings
    assert isinstance(settings, SpikeSettings) and isinstance(fit.reading, ReadSettings)
    if device and settings.method == "unrolled" and settings.device == "auto":
        settings = settings.model_copy(update={"device": device})
    plans = []
    for source, digest in zip(fit.data, fit.hashes, strict=True):
        with about(source.name):
            recording, now = data.load_recording(source, settings, fit.reading)
            _check_unchanged(now, digest)
            name = source.name if len(fit.data) > 1 else ""
            plans += plan(replace(data.cut_recording(recording, fit.neurons), name=name), settings)
    inputs = {source.name: {"sha256": digest} for source, digest in zip(fit.data, fit.hashes, strict=True)}
    fit_and_store(plans, settings.model_copy(update={"n_jobs": threads}), inputs, fit.folder(out))
