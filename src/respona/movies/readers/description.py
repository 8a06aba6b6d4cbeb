"""What `respona inspect` says of movies."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from respona.errors import UserError, about
from respona.movies.data.frames import evenly
from respona.movies.data.movie import Movie, Stimulus
from respona.movies.data.repeats import Moments
from respona.movies.data.split import split_frames
from respona.movies.readers import OF_NEURONS, OF_STIMULUS, Files, read_contents
from respona.movies.readers.nwb import stimuli_in
from respona.movies.settings import StimulusReading
from respona.status import Inspection, describe_dropped

SAMPLED_FRAMES, STAND_IN_RATE = 256, 30.0


def describe_movie(path: Path) -> Inspection:
    found = read_contents(Files(path), StimulusReading.parse({}), ("tiers", *OF_STIMULUS, *OF_NEURONS), None)
    given = found.arrays
    timed = given.get("frame_rate") is not None or given.get("frame_times") is not None
    given |= {} if timed else {"frame_rate": STAND_IN_RATE}
    problems = [f"The arrays {', '.join(found.unused)} would not be used."] * bool(found.unused)
    missing = ["--spikes", "SPIKES"] * ("responses" not in given) + ["--frame-rate", "HZ"] * (not timed)
    command = ["movies", "fit", str(path), *missing, "--out", "RUN"]
    with about(path):
        facts = _of_stimulus(found.stimulus(), timed) | ({"notes": " ".join(found.notes)} if found.notes else {})
        if "responses" not in given:
            prediction = ["movies", "predict", "RUN", str(path), "--out", "rates.npy"]
            return Inspection("A movie without responses", facts, problems, command, [prediction])
        movie = Movie.from_arrays(**given)
        moments = Moments.of(movie)
    lowest, highest = np.fmin.reduce(movie.responses), np.fmax.reduce(movie.responses)
    facts |= {"neurons": len(lowest), "responses": f"{np.fmin.reduce(lowest):.4g} to {np.fmax.reduce(highest):.4g}"}
    facts["frames in repeated segments"] = int((moments.showings > 1).sum())
    if constant := int((~(highest > lowest)).sum()):
        problems.append(f"{constant:,} neurons have constant responses, or none.")
    try:
        split = split_frames(movie, moments, None, np.zeros(len(movie.frames), bool))
    except UserError as problem:
        return Inspection("A movie", facts, [*problems, str(problem)], command)
    facts["a fit would take"] = {
        "train": len(split.train),
        "validation": len(split.validation),
        "test": len(split.test),
    }
    facts["and leave out"] = "; ".join(describe_dropped(split.dropped)) or "nothing"
    return Inspection("A movie", facts, problems, command)


def with_stimuli(found: Inspection, path: Path, file: Any) -> Inspection:
    """Adds the stimulus series of an open NWB file."""
    stimuli = stimuli_in(file)
    facts = {
        f"stimulus {name}": f"{type(series).__name__} of shape {series.data.shape}" for name, series in stimuli.items()
    }
    command = ["movies", "fit", str(path), *["--series", "NAME"] * (len(stimuli) > 1), "--out", "RUN"]
    return replace(found, facts=found.facts | facts, other_commands=found.other_commands + [command] * bool(stimuli))


def _of_stimulus(stimulus: Stimulus, timed: bool) -> dict[str, Any]:
    frames, timeline = stimulus.frames, stimulus.timeline
    (channels, height, width), sample = frames.frame_shape, frames[evenly(np.arange(len(frames)), SAMPLED_FRAMES)]
    return {
        "frames": len(frames),
        "size": f"{height} x {width} pixels, {({1: 'grey', 3: 'colour'}).get(channels, f'{channels} channels')}",
        "pixel values": f"{sample.min():.4g} to {sample.max():.4g}, in a sample",
        "frame rate": f"{timeline.rate:.5g} Hz" if timed else "not given",
        "clips": int(timeline.clip_of_frame[-1]) + 1,
        "dropped frames": int((timeline.periods - 1).sum()),
    }
