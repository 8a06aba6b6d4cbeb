"""What the training images varied, and so what an experiment may vary."""

from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from respona.images.experiments.ascent import filtered, unit
from respona.images.models.maps import blur
from respona.images.results.scan import ScanRecord

SAME_VALUE = 0.15  # standard deviations within which pixels show one background
EDGE_SHARE, INNER_SHARE = 0.6, 0.25  # of the pixels at the edges, and of those that vary, that show the background
NEAR_MEAN = 0.5  # standard deviations
UNUSED_PIXEL, UNUSED_COLOUR = 0.05, 2e-3  # shares of the usual pixel's variance, and of the main colour's
FEWEST_EXAMPLES, STAND_INS = 16, 64
FADING = 0.25  # of a disc's radius


@dataclass(frozen=True)
class Canvas:
    """Experiments work on *contrasts*: images less the background, over the training images' standard deviation."""

    background: Tensor  # (channels, height, width), in pixel values
    deviation: Tensor  # (channels, 1, 1); zero for a channel that was constant
    monitor: tuple[float, float]  # the pixel values of black and white
    varied: Tensor  # (height, width): one where the images varied, and zero where they did not, as outside an aperture
    colours: Tensor  # (channels, channels): the root of their covariance, at a largest eigenvalue of one
    grey: bool
    examples: Tensor  # (images, channels, height, width) contrasts of some training images; an imported run has none

    @classmethod
    def of(cls, scan: ScanRecord) -> "Canvas":
        scales, architecture = scan.network.scales, scan.network.architecture
        (channels, height, width), monitor = architecture.image_shape, scales.monitor_range()
        mean, deviation = scales.pixel_mean.cpu(), scales.contrast.cpu()

        def enlarged(maps: Tensor) -> Tensor:
            factor = architecture.shrink
            return maps.repeat_interleave(factor, -2).repeat_interleave(factor, -1)[..., :height, :width]

        examples = enlarged(torch.tensor(scan.example_images).float()) * scales.pixel_sd.cpu() + mean
        varied = torch.ones(height, width)
        if scan.pixel_variances.size:
            variances = torch.tensor(scan.pixel_variances)
            variances = variances.maximum(blur(variances[None, None], 1)[0, 0] / 8)  # fills holes among sparse patterns
            varied = enlarged(variances >= UNUSED_PIXEL * variances[variances > 0].quantile(0.9).nan_to_num()).float()
        background, covariance, grey = mean.expand(-1, height, width), torch.eye(channels), channels == 1
        if len(examples):
            background = _background(examples, mean, deviation, varied > 0, monitor)
            grey = bool((examples - examples.mean(1, keepdim=True)).square().mean() <= UNUSED_COLOUR * examples.var())
            covariance = _over(examples - mean, deviation).transpose(0, 1).flatten(1).cov().view(channels, channels)
        if grey:  # to the last bit, so that no rounding can tint a PNG
            background, deviation = (part.mean(0, keepdim=True).expand_as(part) for part in (background, deviation))
        colours = torch.full((channels, channels), 1 / channels) if grey else _root(covariance)
        device = scales.pixel_mean.device
        background, deviation, varied, colours, examples = (
            part.to(device)
            for part in (background, deviation, varied, colours, _over(examples - background, deviation))
        )
        return cls(background, deviation, monitor, varied, colours, grey, examples)

    @property
    def shape(self) -> tuple[int, int, int]:
        channels, height, width = self.background.shape
        return channels, height, width

    @property
    def device(self) -> torch.device:
        return self.background.device

    def images(self, contrasts: Tensor) -> Tensor:
        return contrasts * self.deviation + self.background

    def contrasts(self, images: Tensor) -> Tensor:
        return _over(images.to(self.device) - self.background, self.deviation)

    @cached_property
    def bounds(self) -> tuple[Tensor, Tensor]:
        """The contrasts of black and of white."""
        black, white = (self.contrasts(torch.full(self.shape, level)) for level in self.monitor)
        return black.clamp(max=0), white.clamp(min=0)

    def tinted(self, contrasts: Tensor) -> Tensor:
        """With each colour as strong as it was in training. Grey stays grey."""
        if self.grey:
            return contrasts.mean(1, keepdim=True).expand_as(contrasts)
        return torch.einsum("ij,bjyx->biyx", self.colours, contrasts)

    def noise(self, count: int, seed: int) -> Tensor:
        """Contrasts of variance one, whose amplitude falls with frequency as that of natural scenes does."""
        white = torch.randn(count, *self.shape, generator=torch.Generator().manual_seed(seed)).to(self.device)
        pink = filtered(white, lambda frequency: 1 / (frequency + 2 / max(self.shape[1:])))
        return unit(self.tinted(pink)) * self.background.numel() ** 0.5 * self.varied

    @cached_property
    def typical(self) -> Tensor:
        """The examples, and noise in place of those that a run does not keep."""
        if len(self.examples) >= FEWEST_EXAMPLES:
            return self.examples
        return torch.cat([self.examples, self.noise(STAND_INS, 0).clamp(*self.bounds)])


def disc(centres: Tensor, diameters: Tensor | float, size: tuple[int, int]) -> Tensor:
    """(centres, 1, *size) windows at x and y in pixels. They fade to zero over the outer part of the diameter."""
    rows, columns = (torch.arange(side, device=centres.device) for side in size)
    distances = (rows[:, None] - centres[:, 1, None, None]).hypot(columns - centres[:, 0, None, None])
    inside = ((1 - 2 * distances / diameters) / FADING).clamp(0, 1)
    return (torch.pi / 2 * inside[:, None]).sin().square()


def _over(values: Tensor, deviation: Tensor) -> Tensor:
    return values / deviation.where(deviation > 0, torch.inf)


def _background(
    images: Tensor, mean: Tensor, deviation: Tensor, varied: Tensor, monitor: tuple[float, float]
) -> Tensor:
    """The colour that most pixels at the edges show, as around patterns or an aperture. If there is none, the mean."""
    mean = mean if varied.all() else images[..., varied].mean((0, 2))[:, None, None]
    edges = F.pad(torch.zeros_like(varied)[1:-1, 1:-1], (1, 1, 1, 1), value=True)[: len(varied), : varied.shape[1]]
    colour = images[..., edges].transpose(0, 1).flatten(1).median(1).values[:, None, None]
    shows = _over(images - colour, deviation).abs().amax(1) < SAME_VALUE
    # The black bars around a wide picture are no background for what lies between them.
    inside = shows[:, varied].float().mean() > INNER_SHARE or _over(colour - mean, deviation).abs().max() < NEAR_MEAN
    level = colour if shows[:, edges].float().mean() > EDGE_SHARE and inside else mean
    usual = images.median(0).values
    background = usual.where(~varied & (_over(usual - level, deviation).abs().amax(0) > SAME_VALUE), level)
    for end in monitor:  # the examples are rounded
        background = background.where((background - end).abs() > 2e-3 * (monitor[1] - monitor[0]), end)
    return background


def _root(covariance: Tensor) -> Tensor:
    """Colours that training never showed are left out."""
    variances, colours = torch.linalg.eigh(covariance)
    shares = variances / variances[-1].clamp(min=1e-30)
    return colours * (shares * (shares > UNUSED_COLOUR)).sqrt() @ colours.T
