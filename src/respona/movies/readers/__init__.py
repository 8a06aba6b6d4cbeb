"""Movies, and stimuli alone, from any of the files that hold them."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from respona.errors import UserError, about, listed
from respona.io import arrays
from respona.io.formats import format_of
from respona.io.storage import check_present, distinct_names
from respona.movies.data.movie import Movie, Stimulus
from respona.movies.readers import array_files, clips, nwb, other_clock, video
from respona.movies.settings import MovieReading, StimulusReading
from respona.status import record_dropped

OF_STIMULUS = ("frame_rate", "frame_times", "clips", "behavior", "pupil_center")
OF_NEURONS = ("responses", "neuron_ids", "match_ids", "animal_ids")


@dataclass(frozen=True)
class Files:
    """Of one recording. At most one of the last three gives its responses."""

    movie: Path
    frame_times: Path | None = None
    responses: Path | None = None
    spikes: Path | None = None
    calcium: Path | None = None

    @property
    def paths(self) -> list[Path]:
        return list(dict.fromkeys(path for path in vars(self).values() if path is not None))


@dataclass
class Contents:
    arrays: dict[str, Any]  # by the names that `Movie.from_arrays` takes
    unused: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    has_units: bool = False  # of an NWB file

    def stimulus(self) -> Stimulus:
        return Stimulus.of(**{name: self.arrays[name] for name in self.arrays.keys() & {"stimulus", *OF_STIMULUS}})


def read_movie(files: Files, reading: MovieReading, name: str | None = None, usual_rate: float | None = None) -> Movie:
    """`usual_rate` serves a movie that has no times."""
    sources = [f"--{role}" for role in ("responses", "spikes", "calcium") if getattr(files, role) is not None]
    if len(sources) > 1:
        raise UserError(f"{' and '.join(sources)} each give the responses. Keep one.")
    found = read_contents(files, reading, ("tiers", *OF_STIMULUS, *(() if sources else OF_NEURONS)), usual_rate)
    if not sources and format_of(files.movie) == "nwb":
        files = replace(files, **{"spikes" if found.has_units and reading.traces is None else "calcium": files.movie})
    given, dropped = found.arrays, record_dropped("arrays", {f"not used: {listed(found.unused)}": found.unused})
    if files.spikes or files.calcium:
        with about(*files.paths):
            timeline = found.stimulus().timeline
        recorded = other_clock.read_responses(files.spikes, files.calcium, reading, timeline)
        given |= {"responses": recorded.responses, "neuron_ids": recorded.names}
        dropped, found.notes = dropped + recorded.dropped, found.notes + recorded.notes
    elif idle := reading.changed(
        *(option for option in other_clock.OPTIONS if option != "time_unit" or not files.frame_times)
    ):
        raise UserError(f"{idle[0]} is for --spikes or --calcium. Leave it out.")
    elif files.responses is not None:
        if format_of(files.responses) != "npy":
            raise UserError("--responses takes an .npy of (frames, neurons). For a table of traces, give --calcium.")
        given["responses"] = np.array(arrays.load_array(files.responses))
    with about(*files.paths):
        if "responses" not in given:
            raise UserError("It holds no responses. Give --responses, --spikes or --calcium.")
        movie = Movie.from_arrays(**given, name=name or distinct_names([files.movie], "movies")[0])
    return replace(movie, dropped=dropped, notes=found.notes)


def read_stimulus(files: Files, reading: StimulusReading, usual_rate: float | None = None) -> Stimulus:
    if reading.time_unit and files.frame_times is None:
        raise UserError("--time-unit is for --frame-times. Leave it out.")
    found = read_contents(files, reading, OF_STIMULUS, usual_rate)
    with about(*files.paths):
        return found.stimulus()


def read_contents(
    files: Files, reading: StimulusReading, wanted: tuple[str, ...], usual_rate: float | None
) -> Contents:
    """Times that the user gives replace those of the file."""
    check_present(files.paths)
    with about(files.movie):
        found = _contents(files.movie, reading, wanted)
    timing: dict[str, Any] = {} if reading.frame_rate is None else {"frame_rate": reading.frame_rate}
    if files.frame_times is not None:
        timing["frame_times"] = other_clock.read_frame_times(files.frame_times, reading.time_unit)
    elif timing and "frame_times" in found.arrays and format_of(files.movie) != "video":
        raise UserError(f"{files.movie} has each frame's time, with any gaps. Leave out --frame-rate.")
    if timing:
        found.arrays |= {"frame_rate": None, "frame_times": None} | timing
    elif not found.arrays.keys() & {"frame_rate", "frame_times"}:
        found.arrays["frame_rate"] = usual_rate
    return found


def _contents(path: Path, reading: StimulusReading, wanted: tuple[str, ...]) -> Contents:
    if (stored := format_of(path)) == "nwb":
        found, has_units = nwb.read_nwb(path, reading.series)
        return Contents(found, has_units=has_units)
    if reading.series is not None:
        raise UserError("--series is for NWB files. Leave it out.")
    if stored == "npy":
        return Contents({"stimulus": array_files.read_npy(path)})
    if stored == "video":
        found, notes = video.read_video(path)
        return Contents(found, notes=notes)
    if stored not in ("npz", "zip", "folder"):
        raise UserError("A movie is an .npz, an .npy, a video, an NWB file or a folder of clips. Save it as one.")
    with arrays.files_in(path) as files:
        if clips.are_clips(files):
            return Contents(clips.read_clips(files, wanted))
        return Contents(*array_files.read_named(path, files, wanted))
