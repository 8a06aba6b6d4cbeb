"""All that comes before training: prepare each scan, find or make the cores, and build the members."""

import copy
from collections.abc import Iterable, Sequence

import numpy as np

from respona.errors import UserError, about
from respona.images.data.movie_signs import check_not_a_movie
from respona.images.data.scan import Scan
from respona.images.data.split import NO_IMAGES, split_trials
from respona.images.models.core import Core, CoreShape, ReadoutKind
from respona.images.pretrained.transfer import Source
from respona.images.results.fit import LayerTrial
from respona.images.settings import ImageSettings
from respona.images.training import trunk_choice
from respona.images.training.data import TrainingData, spread
from respona.images.training.default import DefaultRecipe
from respona.images.training.disk_cache import TrialStore
from respona.images.training.feed import Feed
from respona.images.training.member import Member, Route
from respona.images.training.noise import seed_with
from respona.images.training.preparation import prepare
from respona.images.training.published import LurzRecipe, SensoriumRecipe
from respona.images.training.recipe import Recipe
from respona.settings import Progress

RECIPES: dict[str, type[Recipe]] = {"default": DefaultRecipe, "lurz": LurzRecipe, "sensorium": SensoriumRecipe}
ADAPTING_IMAGES = 128  # of each scan, for `Core.prepare`
Scans = Iterable[tuple[object, Scan]]  # they come one at a time, each with what an error should call it


def assemble(
    scans: Scans, settings: ImageSettings, source: Source | None, route: Route, store: TrialStore, progress: Progress
) -> tuple[list[Member], list[LayerTrial]]:
    """The ensemble's members, ready to train, and any layers of an ImageNet network that were tried for them."""
    shape = RECIPES[settings.recipe].core_shape if source is None else source.cores[0].shape
    readout = _readout(settings, shape)
    prepared = _prepare(scans, settings, shape, NO_IMAGES if source is None else source.seen_fingerprints, store)
    return build_members(prepared, settings, source, readout, route, store, progress)


def build_members(
    prepared: Sequence[TrainingData],
    settings: ImageSettings,
    source: Source | None,
    readout: ReadoutKind,
    route: Route,
    store: TrialStore,
    progress: Progress,
) -> tuple[list[Member], list[LayerTrial]]:
    recipe = RECIPES[settings.recipe]
    if source is None:
        cores, tried = _new_cores(prepared, settings, route), list[LayerTrial]()
    else:
        cores, tried = _given_cores(prepared, settings, source, readout, route, progress)
    feeds = {core: [Feed(data, core, route.precision) for data in prepared] for core in cores}
    if source is not None and not settings.fine_tune:
        for feed in (feed for of_core in feeds.values() for feed in of_core):
            feed.freeze(store, progress)
    members = []
    for index, core in enumerate(cores):
        seed_with(settings.seed, index, 0)
        members.append(Member(recipe(settings, feeds[core], readout), route))
    return members, tried


def _readout(settings: ImageSettings, core: CoreShape) -> ReadoutKind:
    unless_told = core.usual_readout if settings.recipe == "default" else "gaussian"
    readout = unless_told if settings.readout == "auto" else settings.readout
    if readout == "factorized" and settings.cortex_map != "auto":
        raise UserError("The factorized readout has no cortex map. Leave out --cortex-map, or give --readout gaussian.")
    return readout


def _prepare(
    scans: Scans, settings: ImageSettings, core: CoreShape, seen_by_core: np.ndarray, store: TrialStore
) -> list[TrainingData]:
    prepared = []
    for label, scan in scans:
        with about(label):
            check_not_a_movie(scan)
            scan = scan if settings.resize is None else scan.resized(settings.resize)
            prepared.append(prepare(scan, split_trials(scan, settings.seed, seen_by_core), settings, core, store))
            if settings.cortex_map in ("affine", "mlp") and prepared[-1].cortex is None:
                raise UserError("--cortex-map needs the neurons' positions in the brain. Add cortex, or leave it out.")
        del scan
    if not prepared:
        raise UserError("There is no scan to fit. Give at least one.")
    tested = np.concatenate([data.fingerprints[data.test.numpy()] for data in prepared])
    for index, data in enumerate(prepared):
        with about(data.name):
            prepared[index] = data.without(tested)
    return prepared


def _new_cores(scans: Sequence[TrainingData], settings: ImageSettings, route: Route) -> Sequence[Core]:
    recipe, cores = RECIPES[settings.recipe], []
    shape = recipe.shape_for(scans)
    for index in range(settings.ensemble or recipe.members(scans)):
        seed_with(settings.seed, index)
        cores.append(recipe.new_core(shape).to(route.device))
    return cores


def _given_cores(
    scans: Sequence[TrainingData],
    settings: ImageSettings,
    source: Source,
    readout: ReadoutKind,
    route: Route,
    progress: Progress,
) -> tuple[Sequence[Core], list[LayerTrial]]:
    """One for each member, who take the source's in turn."""
    cores: Sequence[Core]
    if source.whole_trunk is None:
        cores, tried = [copy.deepcopy(core).to(route.device) for core in source.cores], list[LayerTrial]()
    else:
        cores, tried = trunk_choice.choose_trunks(source.whole_trunk, scans, settings, readout, route, progress)
    samples = [(data, spread(data.shown, ADAPTING_IMAGES)) for data in scans]
    for core in cores:
        core.prepare((data.images[rows], data.states[rows][:, : data.behavior]) for data, rows in samples)
    cores = [cores[index % len(cores)] for index in range(settings.ensemble or len(cores))]
    return [copy.deepcopy(core).requires_grad_() for core in cores] if settings.fine_tune else cores, tried
