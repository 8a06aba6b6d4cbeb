"""Rough seconds of a fit on one thread of a recent CPU. A study scales them by how long its own fits have taken."""

from respona.images.settings import ImageSettings
from respona.movies.settings import MovieSettings
from respona.spikes.settings import SpikeSettings

USUAL_PIXELS, PUBLISHED_EPOCHS, OTHER_TRIALS = 36 * 64, 60, 600
CORE_PASS = {"default": 1.0e-3, "lurz": 4e-3, "sensorium": 3e-3}  # forward and backward, for one image
TRUNK_PASS, TRUNK_CHOICE, READOUT_PASS = 1.5e-2, 5, {"gaussian": 2e-7, "factorized": 2e-6}


def image_fit(settings: ImageSettings, neurons: int, images: int, pixels: int, scans: int) -> float:
    """For one of the fit's `scans`."""
    from respona.images.pretrained.transfer import HUB
    from respona.images.training import trunk_choice
    from respona.images.training.default import MEMBERS_TIMES_TRIALS, MOST_MEMBERS, usual_epochs
    from respona.images.training.recipe import affordable

    on_trunk, learning = (settings.core or "").lower() in HUB, not settings.core or settings.fine_tune
    kind = "trunk" if on_trunk else "scratch" if not settings.core else "fine-tuned" if learning else "frozen"
    is_default = settings.recipe == "default"
    epochs = settings.epochs or (usual_epochs(kind, images * scans) if is_default else PUBLISHED_EPOCHS)
    members = settings.ensemble or (
        affordable(MEMBERS_TIMES_TRIALS, MOST_MEMBERS, images * scans) if is_default and not settings.core else 1
    )
    core = CORE_PASS[settings.recipe] * min(1, pixels / USUAL_PIXELS) ** 0.7
    choosing = 0.0
    if on_trunk:
        members = trunk_choice.members(settings, images * scans)
        core = 3 * TRUNK_PASS * ((settings.size or 112) / 112) ** 2
        choosing = (TRUNK_CHOICE - 1) * (images + OTHER_TRIALS) * core / 3 * (not (settings.layer and settings.size))
    readout = 1e-4 + neurons * READOUT_PASS["factorized" if settings.readout == "factorized" else "gaussian"]
    training = epochs * (images + 30) * (core * learning + readout)
    return 1 + choosing + members * (training + (images + OTHER_TRIALS) * (core / 3 + 3 * readout))


def movie_fit(settings: MovieSettings, neurons: int, frames: int, pixels: int) -> float:
    from respona.movies.data.screen import MOST_PIXELS
    from respona.movies.training.data import FRAMES_IN_STEP
    from respona.movies.training.recipe import usual_epochs

    pixels, epochs = min(pixels, MOST_PIXELS), settings.epochs or usual_epochs(frames / FRAMES_IN_STEP)
    linear = 0.04 * neurons + 5e-10 * frames * pixels * neurons
    step = 3e-5 + 2e-8 * pixels + (1e-6 + 6e-11 * pixels) * neurons
    return 3 + linear + (settings.ensemble or 1) * epochs * frames * step


def spike_fit(settings: SpikeSettings, units: int, cells: int) -> float:
    """`cells` are a unit's work, as the fit's scheduling counts it."""
    return 0.5 + units * (0.025 + 6e-7 * cells) * settings.kernels**2 * (3 if settings.method == "unrolled" else 1)
