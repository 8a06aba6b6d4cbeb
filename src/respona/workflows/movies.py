"""`respona movies ...`."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from respona.compute.devices import choose_device
from respona.compute.torch_state import own_random_numbers
from respona.errors import UserError, about
from respona.images.models.input_checks import missing_states
from respona.io import storage
from respona.io.csv_output import write_table
from respona.movies import simulation
from respona.movies.data.movie import Movie
from respona.movies.meis import find_clips
from respona.movies.models.rehearsal import trusted_device
from respona.movies.plots import clips
from respona.movies.readers import Files, read_movie, read_stimulus
from respona.movies.result import ClipResult, MovieResult
from respona.movies.results.recording import RecordingRecord
from respona.movies.results.scores import population_intervals, population_scores
from respona.movies.settings import ClipSettings, MovieReading, MovieSettings, RetinaSettings, StimulusReading
from respona.movies.training.fitting import fit_movies
from respona.movies.training.transfer import Source, read_source
from respona.settings import Progress, no_progress
from respona.workflows import runs

Paths = str | Path | Sequence[str | Path] | None
FIELDS = "fields.npz"


def fit(
    movie: str | Path | Sequence[str | Path],
    *more: str | Path,
    out: str | Path,
    spikes: Paths = None,
    responses: Paths = None,
    calcium: Paths = None,
    frame_times: Paths = None,
    overwrite: bool = False,
    report: bool = True,
    progress: Progress = no_progress,
    **settings: Any,
) -> MovieResult:
    """Fit recordings on one core, and write the run folder `out`. `settings` are `MovieSettings` and `MovieReading`.

    The other files come one for each movie. After a kill, the same call goes on from the last epoch.
    """
    reading, chosen = MovieReading.take(settings), MovieSettings.parse(settings)
    recordings = _paired([movie, more], spikes=spikes, responses=responses, calcium=calcium, frame_times=frame_times)
    choose_device(chosen.device)
    storage.check_destination(Path(out), overwrite)
    storage.check_present(path for files in recordings for path in files.paths)
    if chosen.core is not None and Path(chosen.core).resolve() == Path(out).resolve():
        raise UserError("--out would replace the run that --core names. Choose another --out.")
    source, names = read_source(chosen), _names(recordings)

    def read_each() -> Iterator[tuple[Path, Movie]]:
        for done, (files, name) in enumerate(zip(recordings, names, strict=True)):
            progress("Reading movies", done, len(recordings))
            yield files.movie, read_movie(files, reading, name)
        progress("Reading movies", len(recordings), len(recordings))

    result = fit_and_store(read_each(), chosen, source, Path(out), overwrite, progress, reading=reading)
    if report:
        runs.write_report(result, out, progress)
    return result


def _paired(movies: object, **others: Paths) -> list[Files]:
    """One movie may serve several recordings, and so may one file of frame times."""
    paths = {role: runs.as_paths(given or [], "MovieModel") for role, given in ({"movie": movies} | others).items()}
    if not paths["movie"]:
        raise UserError("There is no movie to fit. Give at least one.")
    count = max(map(len, paths.values()))
    for role in ("movie", "frame_times"):
        paths[role] *= count if len(paths[role]) == 1 else 1
    if odd := [role for role, given in paths.items() if len(given) not in (0, count)]:
        raise UserError(f"There are {count} recordings, but {len(paths[odd[0]])} of {odd[0]}. Give one for each.")
    return [Files(**{role: given[at] for role, given in paths.items() if given}) for at in range(count)]


def _names(recordings: list[Files]) -> list[str]:
    """After the movies, or after the responses where recordings share one."""
    shared = len({files.movie for files in recordings}) < len(recordings)
    of_responses = [files.responses or files.spikes or files.calcium or files.movie for files in recordings]
    return storage.distinct_names(of_responses if shared else [files.movie for files in recordings], "recordings")


def fit_and_store(
    movies: Iterable[tuple[Path | str, Movie]],
    settings: MovieSettings,
    source: Source | None,
    out: Path,
    overwrite: bool = False,
    progress: Progress = no_progress,
    gpu: str | None = None,
    reading: MovieReading | None = None,
) -> MovieResult:
    inputs: dict[str, Any] = {"movies": [], "reading": reading and reading.model_dump(exclude_defaults=True)}
    inputs |= {"core": {"name": source.name, "sha256": source.sha256}} if source else {}

    def recorded() -> Iterator[tuple[Path | str, Movie]]:
        for label, movie in movies:
            with about(label):
                if movie.sha256 in [earlier["sha256"] for earlier in inputs["movies"]]:
                    raise UserError("It holds the same as an earlier recording. Give each once.")
            inputs["movies"].append({"name": Path(label).name, "sha256": movie.sha256})
            yield label, movie

    with storage.new_run(out, overwrite) as folder:
        checkpoint = storage.Checkpoint(folder, lambda: [settings.model_dump(exclude={"core", "device"}), inputs])
        result = MovieResult.of(fit_movies(recorded(), settings, source, progress, checkpoint, gpu))
        np.savez_compressed(folder / FIELDS, allow_pickle=False, **result.field_arrays())
        storage.write_run(folder, result.to_stored(), inputs, libraries=["torch"])
    return result


def predict(
    run: str | Path,
    movie: str | Path,
    *,
    out: str | Path | None = None,
    recording: str | None = None,
    baseline: bool = False,
    frame_times: str | Path | None = None,
    overwrite: bool = False,
    device: str = "auto",
    progress: Progress = no_progress,
    **reading: Any,
) -> np.ndarray:
    """(frames, neurons) responses to a movie; with `baseline`, those of the LN models. An .npy `out` gets them too.

    `reading` may name a `frame_rate`, an NWB `series` and a `time_unit`. A movie without times has the fitted rate.
    """
    how, (files,) = StimulusReading.parse(reading), _paired(movie, frame_times=frame_times)
    if out is not None:
        storage.check_output_file(Path(out), ".npy", overwrite, [*files.paths, Path(run)])
    chosen = load_recording(run, recording, device, progress)
    stimulus = read_stimulus(files, how, chosen.network.view.frame_rate)
    for name in missing_states(chosen.network, [name for name, part in vars(stimulus).items() if part is not None]):
        progress(f"Holding {name} at its median", 1, 1)
    with about(movie):
        predictions = chosen.predict(stimulus, baseline)
    if out is not None:
        with storage.new_file(Path(out)) as draft:
            np.save(draft, predictions)
    return predictions


def evaluate(
    run: str | Path,
    movie: str | Path,
    /,
    *,
    recording: str | None = None,
    spikes: str | Path | None = None,
    responses: str | Path | None = None,
    calcium: str | Path | None = None,
    frame_times: str | Path | None = None,
    intervals: bool = False,
    device: str = "auto",
    progress: Progress = no_progress,
    **reading: Any,
) -> dict[str, Any]:
    """The population's scores on a movie's test tier, or on all its unseen frames if it has no tiers.

    `reading` is `MovieReading`. With `intervals`, the key of that name holds each score's 95% interval.
    """
    (files,) = _paired(movie, spikes=spikes, responses=responses, calcium=calcium, frame_times=frame_times)
    how, chosen = MovieReading.parse(reading), load_recording(run, recording, device, progress)
    recorded = read_movie(files, how, usual_rate=chosen.network.view.frame_rate)
    with about(movie):
        compared = [chosen.compare(recorded)]
    return population_scores(compared) | ({"intervals": population_intervals(compared)} if intervals else {})


def mei(
    run: str | Path,
    *,
    out: str | Path | None = None,
    recording: str | None = None,
    overwrite: bool = False,
    report: bool = True,
    progress: Progress = no_progress,
    **settings: Any,
) -> ClipResult:
    """The clip that most excites each chosen neuron. `settings` are `ClipSettings`. `out` is a folder to write."""
    chosen = ClipSettings.parse(settings)
    if out is not None:
        storage.check_destination(Path(out), overwrite)
        if Path(run).resolve().is_relative_to(Path(out).resolve()):
            raise UserError("--out would replace the run. Choose another --out, such as a folder inside it.")
    model = load_recording(run, recording, chosen.device, progress)
    with own_random_numbers():  # a network of one neuron draws first weights
        result = ClipResult(**vars(find_clips(model, chosen, progress)))
    if out is None:
        return result
    with storage.new_run(Path(out), overwrite) as folder:
        np.save(folder / "meis.npy", result.clips)
        write_table(result.neurons, folder / "meis.csv")
        for row in result.found:
            name = f"neuron-{result.neurons['neuron'].iloc[row]}"
            for kind in ("png", "gif"):
                (folder / kind).mkdir(exist_ok=True)
            clips.strip(result, row).save(folder / "png" / f"{name}.png")
            (folder / "gif" / f"{name}.gif").write_bytes(clips.animation(result, row))
        contents = {"family": "most exciting clips", "settings": result.settings.model_dump(), "recording": model.name}
        inputs = {"run": {"name": Path(run).resolve().name, "sha256": storage.file_hash(Path(run, storage.MODEL))}}
        storage.write_manifest(folder, contents | {"frame_rate": result.frame_rate}, inputs, ["torch"])
    if report:
        runs.write_page(clips.page(result), out)
    return result


def simulate(*, out: str | Path | None = None, **settings: Any) -> simulation.SimulatedRetina:
    """A retina with known truth. `settings` are `RetinaSettings`. The new folder `out` gets movie.npz and truth.npz."""
    chosen = RetinaSettings.parse(settings)
    if out is not None:
        storage.check_new_folder(Path(out))
    retina = simulation.simulate(chosen)
    if out is not None:
        with storage.new_run(Path(out), overwrite=True) as folder:
            np.savez(folder / "movie.npz", allow_pickle=False, **retina.arrays)
            np.savez(folder / "truth.npz", allow_pickle=False, **retina.truth)
    return retina


def load_recording(run: str | Path | MovieResult, name: str | None, device: str, progress: Progress) -> RecordingRecord:
    """With its network on the device."""
    result = run if isinstance(run, MovieResult) else runs.load(run)
    if not isinstance(result, MovieResult):
        raise UserError(f"{run} is a run of {result.family}. Give the --out folder of `respona movies fit`.")
    with about(None if result is run else run):
        chosen = result.recording(name)
    place = trusted_device(device, lambda note: progress(note, 1, 1))
    return (
        chosen
        if place == chosen.network.shares.device
        else replace(chosen, network=copy.deepcopy(chosen.network).to(place))
    )
