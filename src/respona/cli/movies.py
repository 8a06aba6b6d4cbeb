"""`respona movies ...`."""

import json
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Parameter

import respona
from respona.cli.console import print_outcome, print_place, progress_bars
from respona.cli.options import FLATTENED, Overwrite, Report, RunOut
from respona.movies.settings import ClipSettings, MovieReading, MovieSettings, RetinaSettings, StimulusReading

app = App(name="movies", help="Fields in space and time, and networks that predict neurons from movies.")
DEFAULTS, SIMULATED = MovieSettings.parse({}), RetinaSettings.parse({})
READING, STIMULUS_READING = MovieReading.parse({}), StimulusReading.parse({})
Device = Annotated[str, Parameter(help="cpu, cuda, cuda:N or mps. auto takes a GPU that agrees with the CPU.")]
RecordingName = Annotated[str | None, Parameter(help="Which of the run's recordings. Default: the only one.")]
SPIKES = Parameter(help="Spike times, in any format that spikes fit reads. Default: the movie's own responses.")
RESPONSES = Parameter(help="An .npy of (frames, neurons). Default: the movie's own.")
CALCIUM = Parameter(help="Traces on their own clock: a table, Suite2p or NWB. Default: the movie's own responses.")
FRAME_TIMES = Parameter(help="A table or .npy with each frame's time, on the responses' clock. Default: the movie's.")


@app.command
def fit(
    movies: list[Path],
    /,
    *,
    out: RunOut,
    spikes: Annotated[list[Path] | None, SPIKES] = None,
    responses: Annotated[list[Path] | None, RESPONSES] = None,
    calcium: Annotated[list[Path] | None, CALCIUM] = None,
    frame_times: Annotated[list[Path] | None, FRAME_TIMES] = None,
    settings: Annotated[MovieSettings, FLATTENED] = DEFAULTS,
    reading: Annotated[MovieReading, FLATTENED] = READING,
    overwrite: Overwrite = False,
    report: Report = True,
) -> None:
    """Fit each neuron's LN model and a shared network of subunits, and score both on held-out frames.

    After a kill, the same command goes on from the last epoch.

    Args:
        movies: Each an .npz, an .npy of frames, a video, an NWB file, or a folder or zip of Sensorium 2023.
    """
    files: dict[str, Any] = {"spikes": spikes, "responses": responses, "calcium": calcium, "frame_times": frame_times}
    with progress_bars() as progress:
        result = respona.movies.fit(
            movies, out=out, overwrite=overwrite, report=report, progress=progress,
            **files, **settings.model_dump(), **reading.model_dump(),
        )  # fmt: skip
    print_outcome(result, out)


@app.command
def predict(
    run: Path,
    movie: Path,
    /,
    *,
    out: Path,
    recording: RecordingName = None,
    baseline: bool = False,
    frame_times: Annotated[Path | None, FRAME_TIMES] = None,
    reading: Annotated[StimulusReading, FLATTENED] = STIMULUS_READING,
    overwrite: Overwrite = False,
    device: Device = "auto",
) -> None:
    """Predict every neuron's response in each frame.

    Args:
        run: The run folder of a movie fit.
        movie: As for fit, on the pixel scale and at the rate that were fitted. It needs no responses.
        out: An .npy of (frames, neurons), in the units of the fitted responses.
        baseline: Predict by the LN models alone.
    """
    with progress_bars() as progress:
        frames, neurons = respona.movies.predict(
            run, movie, out=out, recording=recording, baseline=baseline, frame_times=frame_times, overwrite=overwrite,
            device=device, progress=progress, **reading.model_dump(),
        ).shape  # fmt: skip
    print(f"Wrote {out}: {frames:,} frames of {neurons:,} neurons")


@app.command
def evaluate(
    run: Path,
    movie: Path,
    /,
    *,
    recording: RecordingName = None,
    spikes: Annotated[Path | None, SPIKES] = None,
    responses: Annotated[Path | None, RESPONSES] = None,
    calcium: Annotated[Path | None, CALCIUM] = None,
    frame_times: Annotated[Path | None, FRAME_TIMES] = None,
    reading: Annotated[MovieReading, FLATTENED] = READING,
    intervals: bool = False,
    device: Device = "auto",
) -> None:
    """Print the population's scores, and the LN baseline's, as JSON.

    Args:
        run: The run folder of a movie fit.
        movie: A recording of the same neurons. Its test tier is scored, or all unseen frames if it has no tiers.
        intervals: Add each score's 95% interval.
    """
    files: dict[str, Any] = {"spikes": spikes, "responses": responses, "calcium": calcium, "frame_times": frame_times}
    with progress_bars() as progress:
        scores = respona.movies.evaluate(
            run, movie, recording=recording, intervals=intervals, device=device, progress=progress,
            **files, **reading.model_dump(),
        )  # fmt: skip
    print(json.dumps(scores, indent=2))


@app.command
def mei(
    run: Path,
    /,
    *,
    out: Path,
    settings: Annotated[ClipSettings | None, FLATTENED] = None,
    recording: RecordingName = None,
    overwrite: Overwrite = False,
    report: Report = True,
) -> None:
    """Find the clip that most excites each neuron.

    Args:
        run: The run folder of a movie fit.
        out: The folder to write: the clips, a table, their frames, animations and a page.
    """
    with progress_bars() as progress:
        result = respona.movies.mei(
            run, out=out, recording=recording, overwrite=overwrite, report=report, progress=progress,
            **settings.model_dump() if settings else {},
        )  # fmt: skip
    print(result.summary)
    print_place(out)


@app.command
def simulate(*, out: Path, settings: Annotated[RetinaSettings, FLATTENED] = SIMULATED) -> None:
    """Write a movie with the responses of a retina whose truth is known.

    Args:
        out: The new folder for the movie and the truth.
    """
    respona.movies.simulate(out=out, **settings.model_dump())
    print(f"Wrote {out / 'movie.npz'}, and its truth in {out / 'truth.npz'}")
