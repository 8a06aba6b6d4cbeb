"""Gratings for a canvas, and whether the training images held anything as strong."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from respona.images.experiments.canvas import FEWEST_EXAMPLES, Canvas

ORIENTATIONS = torch.arange(0, 180, 15.0)  # of the stripes, in degrees anticlockwise from horizontal
FEWEST_CYCLES, HIGHEST_FREQUENCY = 1.2, 0.36  # across the image; and for each pixel that the core sees
WITHIN_TRAINING = 0.8  # of the median of `trained_contrasts`
BANDWIDTH = 0.4  # of the filters that measure the training images, as a share of their frequency


@dataclass(frozen=True)
class Gratings:
    """A contrast of one runs from black to white. Frequencies are in cycles per pixel."""

    canvas: Canvas
    shrink: int

    @cached_property
    def frequencies(self) -> Tensor:
        """Half an octave apart, and at least three."""
        highest, lowest = HIGHEST_FREQUENCY / self.shrink, FEWEST_CYCLES / max(self.canvas.shape[1:])
        return highest * 2 ** (torch.arange(-max(2, int(2 * math.log2(highest / lowest))), 1) / 2)

    @property
    def half_range(self) -> float:
        return (self.canvas.monitor[1] - self.canvas.monitor[0]) / 2

    @property
    def usual_contrast(self) -> float:
        """An amplitude of the pixels' standard deviation, or less where that would be beyond most training images."""
        deviations, trained = self.canvas.deviation, self.trained_contrasts
        most = 1.0 if trained is None else min(1.0, WITHIN_TRAINING * float(trained.median()))
        return min(most, float(deviations[deviations > 0].mean()) / self.half_range)

    def __call__(
        self, orientation: Tensor, frequency: Tensor, phase: Tensor, contrast: Tensor, centre: Tensor
    ) -> Tensor:
        """(batch, channels, height, width) contrasts. The phase is in degrees, and zero is bright at `centre`.

        A grating swings about the background, or as near to that as the monitor allows.
        """
        canvas, (black, white) = self.canvas, self.canvas.monitor
        angle, frequency, phase, contrast, x, y = (
            value[:, None, None, None].to(canvas.device)
            for value in (orientation.deg2rad(), frequency, phase, contrast, *centre.T)
        )
        rows, columns = (torch.arange(side, device=canvas.device) for side in canvas.shape[1:])
        across = (columns - x) * angle.sin() + (rows[:, None] - y) * angle.cos()
        amplitude = contrast * self.half_range
        level = canvas.background.clamp(black + amplitude, white - amplitude)
        images = level + amplitude * (2 * math.pi * frequency * across + phase.deg2rad()).cos()
        return canvas.contrasts(images) * canvas.varied

    @cached_property
    def trained_contrasts(self) -> Tensor | None:
        """(orientations, frequencies): the highest contrast of a patch of such stripes in the example images."""
        canvas = self.canvas
        if len(canvas.examples) < FEWEST_EXAMPLES:
            return None
        brightness = (canvas.examples * canvas.deviation).sum(1).cpu() / int((canvas.deviation > 0).sum())
        (height, width), angles = brightness.shape[1:], ORIENTATIONS.deg2rad()
        spectra = torch.fft.fft2(brightness - brightness.mean((1, 2), keepdim=True))
        down, right = torch.fft.fftfreq(height)[:, None], torch.fft.fftfreq(width)
        inner = (..., slice(height // 6, height - height // 6), slice(width // 6, width - width // 6))  # edges wrap

        def amplitude(angle: Tensor, frequency: Tensor) -> Tensor:
            apart = (right / frequency - angle.sin()).hypot(down / frequency - angle.cos())
            gains = (-(apart / BANDWIDTH).square() / 2).clamp(min=-30).exp()
            return 2 * torch.fft.ifft2(spectra * gains)[inner].abs().max()

        return torch.tensor([[amplitude(a, f) for f in self.frequencies] for a in angles]) / self.half_range
