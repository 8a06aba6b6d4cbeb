"""Images as the files that a rig shows."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

Monitor = tuple[float, float]  # the pixel values of black and white


def as_bytes(image: np.ndarray, monitor: Monitor, gamma: float = 1) -> np.ndarray:
    """For a monitor whose light is the bytes to the power `gamma`, so that the light is linear in the pixel values."""
    black, white = monitor
    return (255 * ((image - black) / (white - black)).clip(0, 1) ** (1 / gamma)).round().astype(np.uint8)


def from_bytes(picture: np.ndarray, monitor: Monitor, gamma: float = 1) -> np.ndarray:
    black, white = monitor
    return (black + (white - black) * (picture / 255) ** gamma).astype(np.float32)


def on_screen(
    image: np.ndarray, background: Sequence[float], screen: tuple[int, int], zoom: float | None
) -> np.ndarray:
    """(channels, *screen): enlarged, by default as far as it fits, in the middle of the background."""
    sides = np.array(image.shape[1:])
    height, width = (sides * (zoom or (screen / sides).min())).round().clip(1, screen).astype(int).tolist()
    top, left = (screen[0] - height) // 2, (screen[1] - width) // 2
    whole = np.tile(np.array(background, np.float32)[:, None, None], (1, *screen))
    for channel, space in zip(image, whole, strict=True):
        enlarged = Image.fromarray(channel).resize((width, height), Image.Resampling.BICUBIC)
        space[top : top + height, left : left + width] = enlarged
    return whole


def save_png(picture: np.ndarray, folder: Path, name: str) -> None:
    """Three channels of bytes are a colour image. Any other number gives a grey image of each."""
    folder.mkdir(exist_ok=True)
    if len(picture) in (1, 3):
        Image.fromarray(picture[0] if len(picture) == 1 else picture.transpose(1, 2, 0)).save(folder / f"{name}.png")
        return
    for channel, grey in enumerate(picture):
        Image.fromarray(grey).save(folder / f"{name}-channel-{channel}.png")
