"""From movies to a fit: the LN models first, then the network that starts from them, then the test frames."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F

from respona.compute.devices import choose_precision
from respona.compute.memory import release_freed_memory
from respona.compute.torch_state import own_random_numbers, torch_threads, usual_modes
from respona.errors import UserError, about, counted
from respona.images.fused.bridge import fast_operators
from respona.images.metrics.sums import correlation, mean_of_defined
from respona.images.results.fit import TrainingLog
from respona.images.training.loop import Checkpoint, train
from respona.images.training.member import Member, Route
from respona.images.training.noise import seed_with
from respona.movies.data.movie import Movie, Stimulus
from respona.movies.models.core import SubunitCore
from respona.movies.models.network import MovieNetwork, View
from respona.movies.models.readout import PoolingReadout
from respona.movies.models.rehearsal import trusted_device
from respona.movies.results.fit import FitRecord
from respona.movies.results.recording import RecordingRecord
from respona.movies.settings import MovieSettings
from respona.movies.training import start
from respona.movies.training.blending import network_shares
from respona.movies.training.data import MOST_VALIDATION, MovieFeed, Recording
from respona.movies.training.fields import Fields, find_fields, predicts
from respona.movies.training.preparation import prepare, without_tests_of
from respona.movies.training.recipe import MovieRecipe
from respona.movies.training.transfer import Source
from respona.settings import Progress, no_progress

Movies = Iterable[tuple[object, Movie]]  # each with what an error should call it


@usual_modes()
@own_random_numbers()
@torch_threads()
@fast_operators()
def fit_movies(
    movies: Movies,
    settings: MovieSettings,
    source: Source | None,
    progress: Progress = no_progress,
    checkpoint: Checkpoint | None = None,
    gpu: str | None = None,
) -> FitRecord:
    """`gpu` is the one that `--device auto` should try."""
    device_notes: list[str] = []
    device = trusted_device(settings.device, device_notes.append, gpu)
    route = Route(device, choose_precision(settings.precision, device))
    recordings = _prepare(movies, settings, source, route.device)
    fields = [find_fields(data, settings.lags, progress) for data in recordings]
    recordings = [
        replace(data, box=data.box if data.has_pupil else located.box)
        for data, located in zip(recordings, fields, strict=True)
    ]
    recipes = []
    for index, core in enumerate(_cores(recordings, fields, settings, source)):
        feeds = [MovieFeed(data, core.to(device), route.precision) for data in recordings]
        core.prepare((pixels, pixels[:0]) for feed in feeds for pixels in start.samples(feed))
        seed_with(settings.seed, index, 0)
        recipes.append(MovieRecipe(settings, feeds, fields))
    history = train([Member(recipe, route) for recipe in recipes], settings.seed, progress, checkpoint).history
    release_freed_memory()
    records = [_record(recipes, index, located, source) for index, located in enumerate(fields)]
    validated = mean_of_defined(np.concatenate([record.validation_correlations for record in records]))
    return FitRecord(
        settings=settings if source is None else settings.model_copy(update={"core": source.name}),
        recordings=records,
        history=history,
        training=TrainingLog(str(route.device), route.precision, validated),
        notes=[*_notes(recipes[0], settings), *device_notes],
    )


def _prepare(movies: Movies, settings: MovieSettings, source: Source | None, device: torch.device) -> list[Recording]:
    recordings: list[Recording] = []
    rate = source and source.cores[0].shape.frame_rate
    for label, movie in movies:
        with about(label):
            if not movie.timeline.has_rate(rate := rate or movie.timeline.rate):
                raise UserError(
                    f"Its frames come at {movie.timeline.rate:.4g} Hz, and the core's lags are those of {rate:.4g} Hz. "
                    "Resample it, or fit it alone."
                )
            familiar = np.zeros(len(movie.frames), bool) if source is None else source.familiar(movie)
            recordings.append(prepare(movie, settings, familiar, device))
    if not recordings:
        raise UserError("There is no movie to fit. Give at least one.")
    return [without_tests_of(data, [other for other in recordings if other is not data]) for data in recordings]


def _cores(
    recordings: Sequence[Recording], fields: Sequence[Fields], settings: MovieSettings, source: Source | None
) -> Iterator[SubunitCore]:
    """One for each member, who take the source's in turn."""
    for index in range(settings.ensemble or (len(source.cores) if source else 1)):
        seed_with(settings.seed, index)
        if source is None:
            yield start.new_core(start.shape_for(recordings, fields, settings), recordings, fields)
        else:
            yield copy.deepcopy(source.cores[index % len(source.cores)]).requires_grad_(settings.fine_tune)


@torch.no_grad()
def _record(recipes: Sequence[MovieRecipe], index: int, fields: Fields, source: Source | None) -> RecordingRecord:
    data = recipes[0].feeds[index].data
    movie, split, screen = data.movie, data.split, data.screen
    view = View(
        frame_shape=movie.frames.frame_shape, frame_rate=movie.timeline.rate, shrink=screen.shrink, box=data.box
    )
    readouts = [readout for recipe in recipes if isinstance(readout := recipe.heads[index].readout, PoolingReadout)]
    network = MovieNetwork(
        view, copy.deepcopy(screen.scales), fields.linear, [recipe.core for recipe in recipes], readouts
    )
    network.to(data.states.device).eval().requires_grad_(False)

    ensemble, linear = network.predict(movie, validation := data.validation.numpy(), ["ensemble", "baseline"])
    responses = data.responses.values[validation]
    network.shares[:] = torch.from_numpy(shares := network_shares(ensemble, linear, responses, data.rectified))
    blended = linear + shares.astype(np.float32) * (ensemble - linear)
    validated, of_movie = correlation(blended, responses), blended
    if data.states.shape[1]:  # what behaviour adds is no nonlinearity
        (of_movie,) = network.predict(Stimulus(movie.frames, movie.timeline, None, None), validation, ["model"])
    likeness = np.nan_to_num(correlation(of_movie, linear))
    del ensemble, linear, of_movie

    predictions, baseline = network.predict(movie, split.test, ["model", "baseline"])
    tested = split.test[:MOST_VALIDATION]
    held_out = np.r_[blended, predictions[: len(tested)]], np.r_[responses, movie.responses[tested]]
    tiers = np.full(len(movie.frames), -1, np.int8)
    tiers[split.train], tiers[split.validation], tiers[split.test] = 0, 1, 2
    inherited = [keys for span, keys in (source.seen if source else ()) if span == data.moments.span]
    return RecordingRecord(
        name=movie.name,
        network=network,
        neuron_ids=movie.neuron_ids,
        statuses=data.responses.scaling.statuses,
        frames={"train": len(split.train), "validation": len(split.validation), "test": len(split.test)},
        gap=split.gap,
        span=data.moments.span,
        dropped=data.dropped,
        tiers=tiers,
        seen_moments=np.unique(np.concatenate([data.moments.keys[(tiers == 0) | (tiers == 1)], *inherited])),
        fields=_final_fields(fields, network),
        time_courses=fields.courses.numpy(),
        is_linear=fields.is_linear.numpy(),
        responsive=predicts(*held_out, network.memory) & data.fitted,
        nonlinearity=1 - likeness.clip(min=0) ** 2,
        validation_correlations=np.where(data.fitted, validated, np.nan),
        test_responses=movie.responses[split.test],
        test_predictions=predictions,
        test_baseline=baseline,
        test_moments=data.moments.first_showing[split.test],
    )


def _final_fields(fields: Fields, network: MovieNetwork) -> np.ndarray:
    """A neuron without a linear field has its trained mask."""
    (top, _, left, _), maps, others = network.view.box, fields.maps.clone(), ~fields.is_linear
    masks = torch.stack([readout.places for _, readout in network.members]).mean(0).cpu()[others, None]
    stride = network.members[0][0].shape.stride
    size = [(side - 1) * stride + 1 for side in masks.shape[2:]]
    maps[others] = 0
    on_pixels = F.interpolate(masks, size, mode="bilinear", align_corners=True)[:, 0]
    maps[others, top : top + size[0], left : left + size[1]] = on_pixels
    return F.normalize(maps.flatten(1)).view_as(maps).numpy()


def _notes(recipe: MovieRecipe, settings: MovieSettings) -> Iterator[str]:
    """What the fit decided from the data."""
    recordings, shape = [feed.data for feed in recipe.feeds], recipe.core.shape
    yield from dict.fromkeys(note for data in recordings for note in data.movie.notes)
    if settings.lags is None and settings.core is None:
        yield f"The subunits' filters have {shape.lags} lags, or {shape.lags / shape.frame_rate:.2g} s."
    if settings.shrink is None and (factor := max(data.screen.shrink for data in recordings)) > 1:
        yield f"Squares of {factor} pixels a side are averaged."
    timelines = [data.movie.timeline for data in recordings]
    if gaps := sum(int(timeline.clip_of_frame[-1]) for timeline in timelines):
        yield f"No lag reaches across the {counted(gaps, 'gap')} between clips."
    if late := sum(int((timeline.periods > 1).sum()) for timeline in timelines):
        yield f"{counted(late, 'frame')} stayed on the screen in place of dropped ones."
    if settings.loss == "auto" and not all(data.rectified for data in recordings):
        yield "Responses go negative, so the loss is Gaussian."
    if any(data.states.shape[1] for data in recordings):
        yield "The network also takes each frame's behaviour or pupil position, and the LN baseline does not."
    if shared := sum(int((tuning.recordings > 1).sum()) for tuning in {head.tuning for head in recipe.heads}):
        yield f"{shared:,} matched cells share their weights."
