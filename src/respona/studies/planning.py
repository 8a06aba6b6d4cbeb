"""From a study's grids to its fits. All data are read, and all settings checked, before the first fit."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from respona.errors import UserError, about, listed
from respona.images.data.split import FEWEST_IMAGES, split_trials
from respona.images.settings import ImageSettings, MeiSettings
from respona.io.storage import check_present
from respona.movies.settings import MovieReading, MovieSettings
from respona.settings import Progress
from respona.spikes.methods.job import Job
from respona.spikes.methods.recordings import plan
from respona.spikes.methods.scheduling import work_of
from respona.spikes.model_file import with_model_file
from respona.spikes.read_settings import ReadSettings
from respona.spikes.settings import SpikeSettings
from respona.studies import data, estimates
from respona.studies.data import Data, Subset
from respona.studies.fits import Fit
from respona.studies.schema import Stage, Study

MOST_FITS = 100_000
SUBSETS = ("neurons", "images")
Counts = list[int | None]  # of those, or None for all


@dataclass(frozen=True)
class Size:
    sha256: str
    neurons: int
    images: int  # or frames, that train; or, of a recording, the pieces that a fit cuts its time into
    pixels: int = 0


@dataclass(frozen=True)
class StagedCore:
    label: str
    fits: tuple[Fit, ...]


class Planner:
    def __init__(self, study: Study, folder: Path, progress: Progress, here: bool) -> None:
        """`here` says that the fits will run on this machine's devices."""
        self.here = here
        self.subsets = ("neurons", "frames") if study.movies else SUBSETS  # as a stage calls them
        self.study, self.folder, self.progress = study, folder, progress
        self.data, self.fits = data.data_by_name(study, folder), dict[str, list[Fit]]()
        self._sizes: dict[Any, Size] = {}
        self._core_hashes: dict[Any, Any] = {}

    def plan(self) -> dict[str, list[Fit]]:
        """Each stage's fits."""
        for name, (first, *_) in self.data.items():
            with about(name):
                files = first.source.model_dump(exclude={"simulate", "axes"})
                check_present(filter(None, first.paths(*files.values())))
        for done, stage in enumerate(self.study.stage, start=1):
            with about(f"stage {stage.name!r}"):
                self.fits[stage.name] = self._fits_of(stage)
            self.progress("Checking stages", done, len(self.study.stage))
        return self.fits

    def _fits_of(self, stage: Stage) -> list[Fit]:
        if twice := stage.settings.keys() & stage.grid.keys():
            raise UserError(f"{listed(twice)} is in both settings and grid. Keep one.")
        axes = {key: [value] for key, value in stage.settings.items()} | stage.grid
        if "seed" in axes:
            raise UserError("Give seeds as the stage's seeds.init, and not as a setting.")
        axes.setdefault(self.study.sources, list(getattr(self.study, self.study.sources)))
        if "core" in axes and not self.study.recordings:
            axes["core"] = [core for value in axes["core"] for core in self._cores(value)]
        if math.prod(map(len, [*axes.values(), *vars(stage.seeds).values()])) > MOST_FITS:
            raise UserError(f"The grid and seeds come to over {MOST_FITS:,} fits. Make them smaller.")
        fits = [
            fit
            for values in product(*axes.values())
            for fit in self._seeded(stage, dict(zip(axes, values, strict=True)))
        ]
        for name in SUBSETS:
            if len(getattr(stage.seeds, name)) > 1 and all(getattr(fit, name).count is None for fit in fits):
                raise UserError(f"seeds.{name} draws subsets, and the stage takes all {name}. Give a smaller number.")
        if stage.mei is not None:
            self._check_meis(stage.mei, fits)
        return fits

    def _check_meis(self, settings: MeiSettings, fits: list[Fit]) -> None:
        first, kinds = fits[0], {(fit.data, fit.neurons, getattr(fit.settings, "resize", None)) for fit in fits}
        if not self.study.scans or len(kinds) > 1 or len(first.data) > 1:
            raise UserError("mei averages the stage's fits, which must all be of one scan's same neurons and size.")
        if settings.top is None:
            settings.listed_neurons(first.neurons.count or self._sizes[first.data[0], kinds.pop()[2]].neurons)

    def _cores(self, value: Any) -> list[Any]:
        """@stage stands for the best initialisation in each of its conditions, and @stage/each for every fit."""
        if isinstance(value, dict) and "core" in value:
            return [value | {"core": core} for core in self._cores(value["core"])]
        if not str(value).startswith("@"):
            return [value]
        name, each = value[1:].removesuffix("/each"), value.endswith("/each")
        if name not in self.fits:
            raise UserError(f"The core {value!r} names no earlier stage. Those are {listed(self.fits) or 'none'}.")
        described = [
            (fit.condition | seeds_of(fit) | ({} if each else {"seed_init": None}), fit) for fit in self.fits[name]
        ]
        varying = [key for key in described[0][0] if len({str(condition[key]) for condition, _ in described}) > 1]
        groups: dict[str, list[Fit]] = {}
        for condition, fit in described:
            groups.setdefault(" ".join([name, *(f"{key}={condition[key]}" for key in varying)]), []).append(fit)
        return [StagedCore(label, tuple(fits)) for label, fits in groups.items()]

    def _seeded(self, stage: Stage, values: dict[str, Any]) -> Iterator[Fit]:
        condition = {key: _shown(key, value) for key, value in values.items()}
        for key, table in [(key, value) for key, value in values.items() if isinstance(value, dict)]:
            if key not in table or (table.keys() - {key}) & values.keys():
                raise UserError(
                    f"A table among the values of {key} must set {key}, and nothing that the stage also sets."
                )
            values |= table  # settings that go with this value alone
        chosen = self._named(values.pop(self.study.sources))
        counts = [_count(name, values.pop(name, "all")) for name in self.subsets]
        planners = {"scans": self._image_fit, "recordings": self._spike_fit, "movies": self._movie_fit}
        template, sizes = planners[self.study.sources](values, chosen, counts)
        if self.here and template.settings.device not in ("auto", "cpu"):
            from respona.compute.devices import choose_device

            choose_device(template.settings.device)
        whole = [max(getattr(size, name) for size in sizes) for name in SUBSETS]  # of which all subsets are the same
        counts = [None if count == most else count for count, most in zip(counts, whole, strict=True)]
        neurons, images = (
            [Subset()] if count is None else [Subset(count, seed) for seed in dict.fromkeys(getattr(stage.seeds, name))]
            for name, count in zip(SUBSETS, counts, strict=True)
        )
        for own_neurons, own_images, seed in product(neurons, images, dict.fromkeys(stage.seeds.init)):
            seeded = template.settings.model_copy(update={"seed": seed})
            yield replace(
                template, stage=stage.name, condition=condition, settings=seeded, neurons=own_neurons, images=own_images
            )

    def _named(self, names: Any) -> tuple[Data, ...]:
        names = names if isinstance(names, list) and names else [names]
        if unknown := [name for name in names if not isinstance(name, str) or name not in self.data]:
            raise UserError(f"{listed(unknown)} is not among the study's {self.study.sources}: {listed(self.data)}.")
        return tuple(dict.fromkeys(source for name in names for source in self.data[name]))

    def _image_fit(self, values: dict[str, Any], scans: tuple[Data, ...], counts: Counts) -> tuple[Fit, list[Size]]:
        from respona.images.pretrained.transfer import NAMED_CORES, read_source

        core, staged, digest = values.pop("core", "none"), tuple[Fit, ...](), None
        if isinstance(core, StagedCore):
            staged, core = core.fits, core.label
        elif isinstance(core, str) and core.lower() not in ("none", *NAMED_CORES):
            core = str(self.folder / Path(core).expanduser())
        settings = ImageSettings.parse(values | {"core": None if core == "none" else core})
        if staged and (idle := settings.changed("layer", "size", "linear")):
            raise UserError(f"A core from an earlier stage has no use for {idle[0][2:]}. Leave that out.")
        if settings.core is not None and not staged:
            if (key := (settings.core, settings.linear, settings.layer, settings.size)) not in self._core_hashes:
                self._core_hashes[key] = (source := read_source(settings)) and source.sha256
            digest = self._core_hashes[key]
        sizes = [self._checked(scan, settings.resize, counts, partial(_scan_size, scan, settings)) for scan in scans]
        seconds = sum(
            estimates.image_fit(settings, counts[0] or size.neurons, counts[1] or size.images, size.pixels, len(scans))
            for size in sizes
        )
        return Fit(
            scans, tuple(size.sha256 for size in sizes), settings, seconds, core_hash=digest, cores=staged
        ), sizes

    def _movie_fit(self, values: dict[str, Any], movies: tuple[Data, ...], counts: Counts) -> tuple[Fit, list[Size]]:
        from respona.movies.training.transfer import read_source

        core, staged, digest = values.pop("core", "none"), tuple[Fit, ...](), None
        if isinstance(core, StagedCore):
            staged, core = core.fits, core.label
        elif isinstance(core, str):
            core = None if core == "none" else str(self.folder / Path(core).expanduser())
        reading, settings = MovieReading.take(values), MovieSettings.parse(values | {"core": core})
        if not staged and (source := read_source(settings)) is not None:
            digest = source.sha256
        sizes = [self._checked(movie, reading, counts, partial(_movie_size, movie, reading)) for movie in movies]
        seconds = sum(
            estimates.movie_fit(settings, counts[0] or size.neurons, counts[1] or size.images, size.pixels)
            for size in sizes
        )
        hashes = tuple(size.sha256 for size in sizes)
        return Fit(movies, hashes, settings, seconds, reading, core_hash=digest, cores=staged), sizes

    def _spike_fit(
        self, values: dict[str, Any], recordings: tuple[Data, ...], counts: Counts
    ) -> tuple[Fit, list[Size]]:
        if counts[1] is not None:
            raise UserError("A spike fit has no images. Leave that out.")
        values = with_model_file(recordings[0].paths(values.pop("model", None))[0], values)
        reading, settings = ReadSettings.take(values), SpikeSettings.parse(values)
        sizes = [
            self._checked(
                recording,
                (settings.model_dump_json(), reading),
                counts,
                partial(_recording_size, recording, settings, reading),
            )
            for recording in recordings
        ]
        seconds = sum(estimates.spike_fit(settings, counts[0] or size.neurons, size.images) for size in sizes)
        return Fit(recordings, tuple(size.sha256 for size in sizes), settings, seconds, reading), sizes

    def _checked(self, source: Data, how_read: Any, counts: Counts, measure: Callable[[], Size]) -> Size:
        with about(source.name):
            if (source, how_read) not in self._sizes:
                self._sizes[source, how_read] = measure()
            size = self._sizes[source, how_read]
            for name, count, most in zip(self.subsets, counts, (size.neurons, size.images), strict=True):
                if count is not None and count > most:
                    raise UserError(
                        f"It has {most:,} {name} to train on, and the study asks for {count:,}. Ask for fewer, or all."
                    )
        return size


def _scan_size(source: Data, settings: ImageSettings) -> Size:
    scan, digest = data.load_scan(source, settings.resize)
    images = len(np.unique(scan.image_of_trial[split_trials(scan, 0).train]))
    return Size(digest, scan.responses.shape[1], images, math.prod(settings.resize or scan.images.shape[2:]))


def _movie_size(source: Data, reading: MovieReading) -> Size:
    from respona.studies.movie_data import load_movie, usual_split

    movie = load_movie(source, reading)
    return Size(
        movie.sha256, movie.responses.shape[1], len(usual_split(movie).train), math.prod(movie.frames.frame_shape)
    )


def _recording_size(source: Data, settings: SpikeSettings, reading: ReadSettings) -> Size:
    recording, digest = data.load_recording(source, settings, reading)
    return Size(digest, len(recording.spikes), work_of(Job(plan(recording, settings)[0][1], settings)))


def _count(name: str, value: Any) -> int | None:
    fewest = FEWEST_IMAGES["train"] if name == "images" else 1
    if value != "all" and (type(value) is not int or value < fewest):
        raise UserError(f'{name} = {value!r}. Give a whole number from {fewest}, or "all".')
    return None if value == "all" else value


def _shown(key: str, value: Any) -> Any:
    if isinstance(value, dict):
        others = ", ".join(f"{name}={_shown(name, member)}" for name, member in value.items() if name != key)
        return f"{_shown(key, value.get(key))} ({others})"
    if isinstance(value, list):
        return ("+" if all(isinstance(member, str) for member in value) else " ").join(map(str, value))
    return value.label if isinstance(value, StagedCore) else value


def seeds_of(fit: Fit) -> dict[str, int | None]:
    return {"seed_init": fit.settings.seed, "seed_neurons": fit.neurons.seed, "seed_images": fit.images.seed}
