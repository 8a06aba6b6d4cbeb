"""A retina with known truth: LN cells, cells that rectify within their fields, and cells that only drift."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import ndimage, signal

from respona.movies.settings import RetinaSettings

FRAME_RATE, LAGS, REPEATED_FRAMES = 30.0, 20, 300
PEAKS, REBOUNDS = (3.0, 5.0), (0.6, 0.2)  # of the fast and the slow type: a lag, and the size of the second lobe
FIELD_WIDTHS, SUBUNIT_WIDTH = (1.5, 2.5), 0.8  # standard deviations in pixels
SMOOTHING = {"correlated": (1.5, 0.1), "slow": (2.0, 5.0)}  # pixels and seconds
DRIFT_SECONDS, DRIFT_SIZE = 60, 0.5  # the latter is the standard deviation of the log rate
FRAMES_AT_ONCE = 2000


@dataclass(frozen=True, repr=False)
class SimulatedRetina:
    arrays: dict[str, Any]
    """As `MovieModel.fit` takes them, and as an .npz holds them."""
    truth: dict[str, np.ndarray]
    """The (frames, neurons) expected `counts`, (neurons, lags, height, width) `filters`, and each cell's `kinds`,
    `polarities`, `x` and `y`."""

    def __repr__(self) -> str:
        frames, neurons = self.arrays["responses"].shape
        return f"<SimulatedRetina: {neurons:,} neurons, {frames:,} frames>"


def simulate(settings: RetinaSettings) -> SimulatedRetina:
    rng, neurons = np.random.default_rng(settings.seed), settings.neurons
    stimulus = _stimulus(settings, rng)
    cells = np.arange(neurons)
    kinds = np.array(["ln", "subunit"])[cells % 2] if settings.cells == "mixed" else np.full(neurons, settings.cells)
    polarities, types = np.where(cells // 2 % 2, 1, -1), cells // 4 % 2
    centres = (np.array(settings.size) - 1) * rng.uniform(0.2, 0.8, (neurons, 2))
    widths = rng.uniform(*FIELD_WIDTHS, neurons)
    courses = np.array([_course(peak, rebound) for peak, rebound in zip(PEAKS, REBOUNDS, strict=True)])
    fields = np.array([_field(settings.size, *cell) for cell in zip(centres, widths, kinds == "ln", strict=True)])

    drives, pooling = np.zeros((settings.frames, neurons), np.float32), kinds == "subunit"
    for start in range(0, settings.frames, FRAMES_AT_ONCE):
        past = min(start, LAGS)
        contrast = stimulus[start - past : start + FRAMES_AT_ONCE] / np.float32(127.5) - 1
        for kind, course in enumerate(courses):
            filtered = signal.fftconvolve(contrast, course[:, None, None], axes=0)[past : len(contrast)]
            for cell in np.flatnonzero((types == kind) & (kinds == "ln")):
                drives[start : start + FRAMES_AT_ONCE, cell] = polarities[cell] * np.tensordot(filtered, fields[cell])
            subunits = _blurred(filtered)
            for polarity in (-1, 1):
                some = (types == kind) & (polarities == polarity) & pooling
                pooled = np.tensordot((polarity * subunits).clip(min=0), fields[some], ((1, 2), (1, 2)))
                drives[start : start + FRAMES_AT_ONCE, some] = pooled
    if settings.cells == "drifting":
        shared, private = (_smooth_noise((settings.frames, count), DRIFT_SECONDS, rng) for count in (1, neurons))
        rates = np.exp(DRIFT_SIZE * (shared + private) / np.sqrt(2))
    else:
        rates = np.logaddexp(0, 3 * (drives - drives.mean(0)) / drives.std(0) - 2)
    counts = (rates * settings.rate / FRAME_RATE / rates.mean(0)).astype(np.float32)

    fields[pooling] = _blurred(fields[pooling])  # a subunit cell's mean gradient
    signs = polarities * (kinds != "drifting")
    filters = np.einsum("n,nl,nyx->nlyx", signs, courses[types], fields).astype(np.float32)
    arrays = {"stimulus": stimulus, "responses": rng.poisson(counts).astype(np.float32)}
    truth = {"counts": counts, "filters": filters, "kinds": kinds, "polarities": signs}
    return SimulatedRetina(
        arrays | {"frame_rate": np.array(FRAME_RATE)}, truth | dict(zip("yx", centres.T, strict=True))
    )


def _stimulus(settings: RetinaSettings, rng: np.random.Generator) -> np.ndarray:
    """(frames, height, width) bytes."""
    shape = (settings.frames, *settings.size)
    if settings.stimulus == "noise":
        stimulus = rng.integers(2, size=shape, dtype=np.uint8) * np.uint8(255)
    else:
        pixels, seconds = SMOOTHING[settings.stimulus]
        fine = _smooth_noise(shape, seconds, rng)
        # Coarse and fine structure together, as in natural scenes.
        coarse = ndimage.gaussian_filter(fine, (0, pixels, pixels))
        mixed = coarse / coarse.std() + 0.3 * fine
        stimulus = (127.5 + 40 * mixed / mixed.std()).clip(0, 255).round().astype(np.uint8)
    starts = np.linspace(0, settings.frames, settings.repeats, endpoint=False).astype(int) + REPEATED_FRAMES
    for start in starts[1:]:
        stimulus[start : start + REPEATED_FRAMES] = stimulus[starts[0] : starts[0] + REPEATED_FRAMES]
    return stimulus


def _smooth_noise(shape: tuple[int, ...], seconds: float, rng: np.random.Generator) -> np.ndarray:
    """Of unit variance, with a correlation that falls by e in so many seconds along the first axis."""
    kept, noise = np.float32(np.exp(-1 / (seconds * FRAME_RATE))), rng.standard_normal(shape, np.float32)
    noise[1:] *= np.sqrt(1 - kept**2)
    return signal.lfilter(np.ones(1, np.float32), np.array([1, -kept], np.float32), noise, axis=0)


def _course(peak: float, rebound: float) -> np.ndarray:
    def lobe(at: float) -> np.ndarray:
        return (np.arange(LAGS) / at * np.exp(1 - np.arange(LAGS) / at)) ** 6

    course = lobe(peak) - rebound * lobe(2 * peak)
    return (course / np.linalg.norm(course)).astype(np.float32)


def _field(size: tuple[int, int], centre: np.ndarray, width: float, with_surround: bool) -> np.ndarray:
    distances = np.square(np.indices(size) - centre[:, None, None]).sum(0) / width**2
    return (np.exp(-distances / 2) - 0.1 * with_surround * np.exp(-distances / 8)).astype(np.float32)


def _blurred(frames: np.ndarray) -> np.ndarray:
    return ndimage.gaussian_filter(frames, (0, SUBUNIT_WIDTH, SUBUNIT_WIDTH), mode="constant")
