"""With wide receptive fields and few images, fixed wavelets often beat a trained core. The validation trials decide."""

from respona.images.pretrained.transfer import WAVELETS, read_source
from respona.images.settings import ImageSettings
from respona.images.training.assembly import build_members
from respona.images.training.default import DefaultRecipe
from respona.images.training.disk_cache import TrialStore
from respona.images.training.loop import Trained, train
from respona.images.training.member import Route
from respona.settings import Progress

MOST_TRIALS = 5000
WORTHWHILE = 0.01  # the gain in validation correlation for which the trained core is given up
NETWORK_SETTINGS = ("core", "readout", "cortex_map", "ensemble", "epochs")  # whoever gives one has chosen the model


def or_wavelets(
    trained: Trained, settings: ImageSettings, route: Route, store: TrialStore, progress: Progress
) -> tuple[Trained, list[str]]:
    """The better fit, and a note if it is that on wavelets."""
    recipe = trained.recipes[0]
    open_to_them = isinstance(recipe, DefaultRecipe) and recipe.has_wide_fields and recipe.trials <= MOST_TRIALS
    if not open_to_them or settings.changed(*NETWORK_SETTINGS):
        return trained, []
    settings, scans = settings.model_copy(update={"core": WAVELETS}), [feed.data for feed in recipe.feeds]
    members, _ = build_members(scans, settings, read_source(settings), "factorized", route, store, progress)
    rival = train(members, settings.seed, lambda _, *counts: progress("Trying wavelets", *counts), None)
    if (rival.score or 0) < (trained.score or 0) + WORTHWHILE:
        return trained, []
    return rival, [
        f"The core is a fixed bank of wavelets, whose validation correlation of {rival.score:.3f} beats a trained "
        f"core's {trained.score or 0:.3f}. --core wavelets gives this fit sooner, and --readout gaussian the other."
    ]
