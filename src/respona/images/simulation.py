"""A simulated scan of simple and complex cells, with known true rates."""

from dataclasses import dataclass

import numpy as np

VALIDATION_IMAGES, TEST_IMAGES, TEST_REPEATS = 100, 50, 8
MEAN_COUNT = 2.0


@dataclass(frozen=True)
class SimulatedScan:
    arrays: dict[str, np.ndarray]  # as in a scan .npz, and as ImageModel.fit takes them
    rates: np.ndarray  # (trials, neurons)
    positions: np.ndarray  # (neurons, 2) x and y, from -1 to 1 across the image


def simulate(neurons: int = 200, images: int = 1000, size: tuple[int, int] = (24, 32), seed: int = 0) -> SimulatedScan:
    """Gabor cells on a retinotopic map, seeing `images` training images of smooth noise. Counts are Poisson."""
    rng = np.random.default_rng(seed)
    tiers = np.repeat(["train", "validation", "test"], [images, VALIDATION_IMAGES, TEST_IMAGES])
    frequency = np.hypot(np.fft.fftfreq(size[0])[:, None], np.fft.rfftfreq(size[1]))
    noise = np.fft.irfft2(np.fft.rfft2(rng.standard_normal((len(tiers), *size))) / (frequency + 0.05), size)
    pixels = (128 + 45 * noise / noise.std()).clip(0, 255).round().astype(np.uint8)

    cortex = rng.uniform(-300, 300, (neurons, 2))
    positions = cortex @ np.array([[0.9, 0.3], [-0.3, 0.9]]) / 600 + rng.normal(0, 0.04, (neurons, 2))
    phases = (pixels.reshape(len(pixels), -1) - 128.0) @ _gabors(positions, size, rng).T
    drive = np.where(np.arange(neurons) % 2, np.abs(phases) ** 2, phases.real.clip(min=0) ** 1.5)
    rates = MEAN_COUNT * (0.15 + 0.85 * drive / drive.mean(axis=0))

    shown = rng.permutation(np.arange(len(tiers)).repeat(np.where(tiers == "test", TEST_REPEATS, 1)))
    arrays = {
        "images": pixels[shown],
        "responses": rng.poisson(rates[shown]).astype(np.float32),
        "tiers": tiers[shown],
        "image_ids": shown,
        "cortex": cortex,
    }
    return SimulatedScan(arrays, rates[shown], positions)


def _gabors(positions: np.ndarray, size: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """(neurons, pixels), complex: the real and imaginary parts are a quarter cycle apart."""
    rows, columns = np.indices(size).reshape(2, -1)
    x, y = (columns - (positions[:, :1] + 1) / 2 * (size[1] - 1), rows - (positions[:, 1:] + 1) / 2 * (size[0] - 1))
    angle, phase = rng.uniform(0, 2 * np.pi, (2, len(positions), 1))
    period = rng.uniform(6, 9, (len(positions), 1))
    wave = 2 * np.pi * (x * np.cos(angle) + y * np.sin(angle)) / period + phase
    return np.exp(1j * wave - (x**2 + y**2) / (2 * (0.33 * period) ** 2))
