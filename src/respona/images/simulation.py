"""A simulated mouse: simple and complex cells on a retinotopic map, with known true rates."""

from dataclasses import dataclass, fields

import numpy as np

from respona.errors import UserError
from respona.images.settings import MouseSettings

VALIDATION_IMAGES, TEST_IMAGES, TEST_REPEATS = 100, 50, 8
RETINOTOPY = np.array([[0.9, 0.3], [-0.3, 0.9]]) / 600  # from micrometres of cortex to the image's half sides
EYE_MOVEMENT, RUNNING_GAIN = 1.5, 0.4  # standard deviations, in pixels and in log rate
MAX_VALUES = 10**9


@dataclass(frozen=True)
class SimulatedScan:
    arrays: dict[str, np.ndarray]  # as in a scan .npz, and as ImageModel.fit takes them
    rates: np.ndarray  # (trials, neurons)
    positions: np.ndarray  # (neurons, 2) x and y, from -1 to 1 across the image
    filters: np.ndarray  # (neurons, height, width); a complex cell also answers this filter's other phases
    simple: np.ndarray  # (neurons,) whether each is a simple cell
    quadratures: np.ndarray  # the filters a quarter of a cycle on
    orientations: np.ndarray  # (neurons,) of the stripes, in degrees anticlockwise from horizontal
    frequencies: np.ndarray  # (neurons,) in cycles per pixel

    @property
    def truth(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in fields(SimulatedScan) if field.name != "arrays"}


@dataclass(frozen=True)
class SimulatedMouse(SimulatedScan):
    """Its own arrays and truth are those of its first scan."""

    scans: dict[str, SimulatedScan]


@dataclass(frozen=True)
class _Cells:
    cortex: np.ndarray
    positions: np.ndarray
    gabors: np.ndarray  # (cells, pixels), complex: the real and imaginary parts are a quarter cycle apart
    running: np.ndarray
    orientations: np.ndarray
    frequencies: np.ndarray


def simulate(settings: MouseSettings) -> SimulatedMouse:
    trials, pixels = settings.images + VALIDATION_IMAGES + TEST_IMAGES * TEST_REPEATS, np.prod(settings.size)
    if (values := settings.scans * (trials * (settings.neurons + pixels) + settings.neurons * pixels)) > MAX_VALUES:
        raise UserError(f"That comes to {values:,} values, and the limit is {MAX_VALUES:,}. Simulate less at once.")
    rng = np.random.default_rng(settings.seed)
    matched = round(settings.matched * settings.neurons)
    common, test_images = _draw_cells(matched, settings.size, rng), _draw_images(TEST_IMAGES, settings.size, rng)
    scans = {}
    for number in range(1, settings.scans + 1):
        unmatched = _draw_cells(settings.neurons - matched, settings.size, rng)
        cells = _Cells(*map(np.concatenate, zip(vars(common).values(), vars(unmatched).values(), strict=True)))
        scans[f"scan-{number}"] = scan = _record(cells, test_images, settings, rng)
        if settings.scans > 1:
            scan.arrays["match_ids"] = np.r_[np.arange(matched), np.full(settings.neurons - matched, -1)]
            scan.arrays["animal_ids"] = np.full(settings.neurons, settings.seed)
    return SimulatedMouse(**vars(scans["scan-1"]), scans=scans)


def _record(cells: _Cells, test_images: np.ndarray, settings: MouseSettings, rng: np.random.Generator) -> SimulatedScan:
    tiers = np.repeat(["train", "validation", "test"], [settings.images, VALIDATION_IMAGES, TEST_IMAGES])
    shown = rng.permutation(np.arange(len(tiers)).repeat(np.where(tiers == "test", TEST_REPEATS, 1)))
    images = np.concatenate([_draw_images(len(tiers) - TEST_IMAGES, settings.size, rng), test_images])[shown]
    arrays = {"images": images, "tiers": tiers[shown], "image_ids": shown, "cortex": cells.cortex}
    seen, gains = images - np.float32(128), np.ones(1)
    if settings.behavior:
        arrays["behavior"], arrays["pupil_center"] = rng.normal(size=(len(shown), 3)), rng.normal(size=(len(shown), 2))
        seen = _shifted(seen, EYE_MOVEMENT * arrays["pupil_center"])
        gains = np.exp(np.outer(arrays["behavior"][:, 2], cells.running))
    simple, phases = np.arange(settings.neurons) % 2 == 0, seen.reshape(len(seen), -1) @ cells.gabors.T
    drive = np.where(simple, phases.real.clip(min=0) ** 1.5, np.abs(phases) ** 2)
    rates = (settings.count * (0.15 + 0.85 * drive / drive.mean(axis=0)) * gains).astype(np.float32)
    if settings.noise == "gaussian":
        rates -= settings.count
    noisy = rng.poisson(rates) if settings.noise == "poisson" else rng.normal(rates, settings.count**0.5)
    gabors, arrays["responses"] = cells.gabors.reshape(-1, *settings.size), noisy.astype(np.float32)
    return SimulatedScan(
        arrays, rates, cells.positions, gabors.real, simple, gabors.imag, cells.orientations, cells.frequencies
    )


def _draw_images(count: int, size: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """Noise whose amplitude falls with frequency, as that of natural scenes does."""
    frequency = np.hypot(np.fft.fftfreq(size[0])[:, None], np.fft.rfftfreq(size[1]))
    noise = np.fft.irfft2(np.fft.rfft2(rng.standard_normal((count, *size))) / (frequency + 0.05), size)
    return (128 + 45 * noise / noise.std()).clip(0, 255).round().astype(np.uint8)


def _shifted(images: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """What an eye sees that looks (trials, 2) pixels to the right and down. The images are periodic."""
    rows, columns = np.fft.fftfreq(images.shape[1])[:, None], np.fft.rfftfreq(images.shape[2])
    turns = shifts[:, :1, None] * columns + shifts[:, 1:, None] * rows
    return np.fft.irfft2(np.fft.rfft2(images) * np.exp(2j * np.pi * turns), images.shape[1:]).astype(np.float32)


def _draw_cells(count: int, size: tuple[int, int], rng: np.random.Generator) -> _Cells:
    cortex = rng.uniform(-300, 300, (count, 2))
    positions = cortex @ RETINOTOPY + rng.normal(0, 0.04, (count, 2))
    rows, columns = np.indices(size).reshape(2, -1)
    x, y = (columns - (positions[:, :1] + 1) / 2 * (size[1] - 1), rows - (positions[:, 1:] + 1) / 2 * (size[0] - 1))
    (angle, phase), period = rng.uniform(0, 2 * np.pi, (2, count, 1)), rng.uniform(6, 9, (count, 1))
    wave = 2 * np.pi * (x * np.cos(angle) + y * np.sin(angle)) / period + phase
    gabors = np.exp(1j * wave - (x**2 + y**2) / (2 * (0.33 * period) ** 2)).astype(np.complex64)
    running = rng.normal(RUNNING_GAIN / 2, RUNNING_GAIN / 2, count)
    return _Cells(cortex, positions, gabors, running, (90 - np.degrees(angle[:, 0])) % 180, 1 / period[:, 0])
