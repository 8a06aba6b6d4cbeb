"""The settings of the image commands."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike, fspath
from typing import Annotated, Any, Literal, Self

from annotated_types import Ge, Interval
from pydantic import field_validator, model_validator

from respona.errors import UserError
from respona.settings import Options, Seed, Settings

Sides = tuple[Annotated[int, Interval(ge=1, le=4096)], Annotated[int, Interval(ge=1, le=4096)]]
ScreenSide = Annotated[int, Interval(ge=1, le=8192)]


@dataclass(kw_only=True, repr=False, eq=False)
class ImageParameters:
    """What `ImageModel` holds as given, and `ImageSettings` checks."""

    seed: Seed = 0
    """Seed of every random choice."""
    recipe: Literal["default", "lurz", "sensorium"] = "default"
    """Model and schedule: Respona's own, Lurz and others' (2021), or the Sensorium baseline."""
    core: str | None = None
    """A given core: mouse-v1, vgg16, resnet18, a file of their weights, wavelets, a run, or a Lurz or Sensorium
    checkpoint. Default: train one, and take wavelets if they predict better."""
    fine_tune: bool = False
    """Go on training the --core, which is otherwise frozen."""
    linear: bool = False
    """The checkpoint's core has no nonlinearity, which its file cannot say."""
    layer: str | None = None
    """Of vgg16 (such as conv2_2) or resnet18 (layer3.0). Default: the best on validation."""
    size: Annotated[int, Interval(ge=16, le=512)] | None = None
    """vgg16 or resnet18 sees about size x size pixels. Default: as for --layer."""
    readout: Literal["auto", "gaussian", "factorized"] = "auto"
    """A position or a mask for each neuron. auto is factorized on vgg16, resnet18 and wavelets."""
    cortex_map: Literal["auto", "affine", "mlp", "off"] = "auto"
    """From a neuron's place in the brain to its position. auto is the recipe's own."""
    feature_sharing: Literal["on", "off"] = "on"
    """Cells matched across scans share their weights."""
    behavior: Literal["on", "off"] = "on"
    """Use behaviour and pupil position where a scan has them."""
    loss: Literal["auto", "poisson", "gaussian"] = "auto"
    """auto is gaussian for a scan whose responses often go negative, such as dF/F."""
    penalty: Annotated[float, Ge(0)] | None = None
    """Weight of the published recipes' L1 penalty on the readout. Default: theirs."""
    ensemble: Annotated[int, Interval(ge=1, le=100)] | None = None
    """Models to train and average. Default: by the recipe and the amount of data."""
    epochs: Annotated[int, Interval(ge=1, le=10_000)] | None = None
    """Passes over the training images, at most. Default: the recipe decides."""
    resize: Sides | None = None
    """Height and width in pixels to bring images to, now and in predictions. Default: as they are."""
    shrink: Annotated[int, Ge(1)] | None = None
    """Average squares of this many pixels a side. Default: to about 36 x 64 in all."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """Of the core in training. auto takes bfloat16 where the hardware has it."""
    device: str = "auto"
    """cpu, cuda, cuda:N or mps. auto takes a GPU that agrees with the CPU."""


class ImageSettings(Options, ImageParameters):
    @field_validator("core", mode="before")
    @classmethod
    def _path_as_text(cls, value: Any) -> Any:
        return fspath(value) if isinstance(value, PathLike) else value

    @model_validator(mode="after")
    def _nothing_idle(self) -> Self:
        if self.core is None and (idle := self.changed("fine_tune", "linear", "layer", "size")):
            raise ValueError(f"{idle[0]} needs --core")
        if self.penalty is not None and self.recipe == "default":
            raise ValueError("--penalty needs --recipe lurz or sensorium: the default learns its own")
        return self


class MouseSettings(Settings):
    neurons: Annotated[int, Interval(ge=1, le=20_000)] = 200
    """In each scan: simple and complex cells in turn."""
    images: Annotated[int, Interval(ge=16, le=100_000)] = 1000
    """Training images in each scan."""
    size: tuple[int, int] = (24, 32)
    """The images' height and width in pixels."""
    scans: Annotated[int, Interval(ge=1, le=100)] = 1
    """Scans of this mouse. They share only their test images."""
    matched: Annotated[float, Interval(ge=0, le=1)] = 1.0
    """Share of the neurons that every scan holds."""
    count: Annotated[float, Interval(gt=0, le=1000)] = 2.0
    """Mean spike count. Lower is noisier."""
    behavior: bool = False
    """Add running, which scales responses, and eye movements."""
    noise: Literal["poisson", "gaussian"] = "poisson"
    """gaussian gives responses about zero."""

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if not 8 <= min(self.size) <= max(self.size) <= 256:
            raise ValueError("--size must be 8 to 256 pixels a side")
        if self.scans == 1 and self.changed("matched"):
            raise ValueError("--matched needs --scans")
        return self


class ExperimentSettings(Options):
    top: Annotated[int, Ge(1)] | None = None
    """Take this many neurons, the best predicted first. Default: --neurons."""
    neurons: str | None = None
    """Take these, counted from 0: such as 0,5,9 or 0-63, or all. Default: --top, or for tune all."""
    degrees: Annotated[float, Interval(gt=0, le=360)] | None = None
    """The image's width in degrees of visual angle. Default: sizes are in pixels."""
    device: str = "auto"
    """cpu, cuda, cuda:N or mps. auto takes a GPU that agrees with the CPU."""

    @field_validator("neurons", mode="before")
    @classmethod
    def _as_text(cls, value: Any) -> Any:
        if isinstance(value, str | None):
            return value
        return ",".join(map(str, value)) if isinstance(value, Iterable) else str(value)

    def listed_neurons(self, count: int) -> list[int]:
        chosen: dict[int, None] = {}
        for part in re.split(
            r"[,\s]+",
            ("all" if self.neurons is None else self.neurons).strip(", ").lower().replace("all", f"0-{count - 1}"),
        ):
            ends = [int(end) for end in part.split("-")] if re.fullmatch(r"\d{1,9}(-\d{1,9})?", part) else []
            if not ends or not ends[0] <= ends[-1] < count:
                raise UserError(f"--neurons holds {part!r}, and the run's are 0 to {count - 1}. Give such as 0,5,9.")
            chosen |= dict.fromkeys(range(ends[0], ends[-1] + 1))
        return list(chosen)


class MeiSettings(ExperimentSettings, Settings):
    norm: Annotated[float, Interval(gt=0, le=1e6)] | None = None
    """L2 norm of (image - background) / training SD. Default: 1.4 times a training image's within a receptive field."""
    method: Literal["auto", "robust", "plain"] = "auto"
    """robust images are smooth and survive eye movements. plain ascent finds the network's own optimum, and auto takes
    it only with --norm on a Lurz or Sensorium core."""
    jitter: Annotated[float, Interval(ge=0, le=100)] | None = None
    """Eye movements to survive, in pixels. Default: 5% of a receptive field's diameter, or for plain ascent none."""
    blur: Annotated[float, Interval(ge=0, le=100)] = 0
    """Also blur the gradient by so many pixels at first, such as 1.5."""
    starts: Annotated[int, Interval(ge=1, le=100)] | None = None
    """Climbs from different starts, of which the best go on. Default: 1, or for plain ascent 12."""
    controls: bool = False
    """Add the least exciting input, the mask, the best Gabor and natural patch, and the members' agreement."""
    diverse: Annotated[int, Interval(ge=0, le=32)] = 0
    """Add so many images, as unlike as can be, that each keep 85% of the activation."""
    aperture: Annotated[float, Interval(ge=3, le=10_000)] | None = None
    """Keep every image within a soft disc of this diameter in pixels. Default: none."""
    centre: tuple[float, float] | None = None
    """Of the aperture: x and y in pixels from the top left. Default: each neuron's receptive field."""
    gamma: Annotated[float, Interval(ge=0.2, le=5)] = 1
    """Of a monitor that is not linear. The PNGs undo it, so that its light is linear in the pixel values."""
    screen: tuple[ScreenSide, ScreenSide] | None = None
    """The screen's height and width in pixels, at which to write further PNGs. Default: none."""
    zoom: Annotated[float, Interval(gt=0, le=1000)] | None = None
    """The screen's pixels for each of the image's. Default: the image is as large as fits."""

    @model_validator(mode="after")
    def _nothing_idle(self) -> Self:
        if (self.top is None) == (self.neurons is None):
            raise ValueError("Give either --top or --neurons")
        if self.centre and not self.aperture:
            raise ValueError("--centre needs --aperture")
        if self.zoom and not self.screen:
            raise ValueError("--zoom needs --screen")
        return self


class TuneSettings(ExperimentSettings):
    contrast: Annotated[float, Interval(gt=0, le=1)] | None = None
    """Of the gratings, where 1 runs from black to white. Default: that of strong stripes in the training images."""

    @model_validator(mode="after")
    def _one_choice(self) -> Self:
        if self.top is not None and self.neurons is not None:
            raise ValueError("Give either --top or --neurons")
        return self


class ClusterSettings(Settings):
    clusters: Annotated[int, Interval(ge=2, le=200)] | None = None
    """How many to make. Default: the number, up to 16, at which they are most distinct."""
    device: str = "auto"
    """cpu, cuda, cuda:N or mps. auto takes a GPU that agrees with the CPU."""


class ShownSettings(Options):
    column: str = "image"
    """The events' column that names the image shown. A blank is no image."""
    first: Annotated[int, Interval(ge=0, le=1)] = 0
    """The number that the column gives the first image of an .npy."""
    resize: Sides | None = None
    """Height and width in pixels to bring images to. Default: as they are."""


class ImagingSettings(ShownSettings):
    window: tuple[float, float] = (0.05, 0.55)
    """Seconds after an image's onset to average over."""
    frame_rate: Annotated[float, Interval(gt=0, le=1e5)] | None = None
    """In Hz, if the first frame is at the events' time zero. Default: --frame-times."""
    series: str | None = None
    """The NWB imaging series. Default: the only one."""
    event_times: str | None = None
    """The onsets' column, MATLAB variable, or NWB table/column. Default: time, or the only one."""

    @model_validator(mode="after")
    def _forward(self) -> Self:
        if self.window[1] <= self.window[0]:
            raise ValueError("--window must stop after it starts")
        return self
