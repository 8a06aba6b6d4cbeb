"""The settings of the movie commands."""

from dataclasses import dataclass
from os import PathLike, fspath
from typing import Annotated, Any, Literal, Self

from annotated_types import Ge, Interval
from pydantic import field_validator, model_validator

from respona.images.settings import MeiSettings
from respona.settings import Options, Seed, Settings, split_at_commas

MOST_LAGS = 500
FrameRate = Annotated[float, Interval(ge=0.5, le=2000)]


@dataclass(kw_only=True, repr=False, eq=False)
class MovieParameters:
    """What `MovieModel` holds as given, and `MovieSettings` checks."""

    seed: Seed = 0
    """Seed of every random choice."""
    lags: Annotated[int, Interval(ge=1, le=MOST_LAGS)] | None = None
    """Frames in a temporal filter, counting the present one. Default: from the data, up to 2 s."""
    core: str | None = None
    """The run of an earlier movie fit, whose core is used. Default: train one."""
    fine_tune: bool = False
    """Go on training the --core, which is otherwise frozen."""
    subunits: Annotated[int, Interval(ge=2, le=64)] = 8
    """Kinds of subunit in the core. The time grows with them."""
    stride: Annotated[int, Interval(ge=1, le=4)] | None = None
    """Pixels between subunits. 1 is a little more accurate and three times slower. Default: 2, or 1 on tiny frames."""
    feature_sharing: Literal["on", "off"] = "on"
    """Cells matched across recordings share their weights."""
    behavior: Literal["on", "off"] = "on"
    """Use behaviour and pupil position where a recording has them."""
    loss: Literal["auto", "poisson", "gaussian"] = "auto"
    """auto is gaussian for responses that often go negative, such as dF/F."""
    ensemble: Annotated[int, Interval(ge=1, le=100)] | None = None
    """Networks to train and average. Default: one, or one for each of the --core's."""
    epochs: Annotated[int, Interval(ge=1, le=10_000)] | None = None
    """Passes over the training frames. Default: by their number."""
    shrink: Annotated[int, Ge(1)] | None = None
    """Average squares of this many pixels a side. Default: a checkerboard's squares, or to at most 32,768 pixels."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """Of the passes over the movie in fitting. auto takes bfloat16 where the hardware has it."""
    device: str = "auto"
    """cpu, cuda, cuda:N or mps. auto takes a GPU that agrees with the CPU."""


class MovieSettings(Options, MovieParameters):
    @field_validator("core", mode="before")
    @classmethod
    def _path_as_text(cls, value: Any) -> Any:
        return fspath(value) if isinstance(value, PathLike) else value

    @model_validator(mode="after")
    def _nothing_idle(self) -> Self:
        if self.core is None and self.fine_tune:
            raise ValueError("--fine-tune needs --core")
        if self.core is not None and (idle := self.changed("subunits", "stride")):
            raise ValueError(f"{idle[0]} shapes a new core. Leave it out with --core")
        return self


class StimulusReading(Options):
    """How to read a movie's frames."""

    frame_rate: FrameRate | None = None
    """In Hz, if the first frame is at time zero and none is dropped. Default: as the file or --frame-times say."""
    series: str | None = None
    """The stimulus in an NWB file. Default: the only one."""
    time_unit: Literal["s", "ms", "us"] | None = None
    """Of the times in tables, MATLAB and NumPy files beside the movie. Default: s."""


class MovieReading(StimulusReading):
    """How to read a movie's frames and responses."""

    traces: str | None = None
    """The columns, variable or series of --calcium, such as Suite2p's spks. Default: all, or the only one."""
    sample_times: str | None = None
    """The column, variable or file with the time of each sample of --calcium. Default: the one named as a time."""
    spike_times: str | None = None
    """The column or variable of --spikes. Default: time, the only one, or a column for each unit."""
    unit_column: str | None = None
    """The column or variable that names the units of --spikes. Default: unit."""
    keep: tuple[str, ...] = ()
    """Labels of the units to fit, such as good,mua, or all. Default: good, where labels cover them."""
    where: tuple[str, ...] = ()
    """Keep the units that meet a condition, such as 'area == LGN'. Default: all."""
    sample_rate: Annotated[float, Interval(gt=0, le=1e6)] | None = None
    """In Hz, of --spikes that count samples, or of --calcium that has no times. Default: as the files say."""

    _split_labels = field_validator("keep", mode="before")(split_at_commas)

    @field_validator("where", mode="before")
    @classmethod
    def _listed(cls, conditions: object) -> object:
        return [conditions] if isinstance(conditions, str) else conditions


class ClipSettings(Settings):
    top: Annotated[int, Ge(1)] | None = None
    """Take this many neurons, the best predicted first. Default: --neurons."""
    neurons: str | None = None
    """Take these, counted from 0: such as 0,5,9 or 0-63, or all. Default: --top."""
    norm: Annotated[float, Interval(gt=0, le=1e6)] | None = None
    """L2 norm of (clip - training mean) / training SD. Default: that at which the median neuron's filter is driven as
    hard as it ever was in training."""
    device: str = "auto"
    """cpu, cuda, cuda:N or mps. auto takes a GPU that agrees with the CPU."""

    @field_validator("neurons", mode="before")
    @classmethod
    def _as_for_images(cls, value: Any) -> Any:
        return None if value is None else MeiSettings.parse({"neurons": value}).neurons

    @model_validator(mode="after")
    def _one_choice(self) -> Self:
        if (self.top is None) == (self.neurons is None):
            raise ValueError("Give either --top or --neurons")
        return self

    def listed_neurons(self, count: int) -> list[int]:
        return MeiSettings.parse({"neurons": self.neurons}).listed_neurons(count)


class RetinaSettings(Settings):
    neurons: Annotated[int, Interval(ge=1, le=10_000)] = 24
    """In each recording."""
    frames: Annotated[int, Interval(ge=1000, le=2_000_000)] = 18_000
    """In each recording, at 30 Hz."""
    size: tuple[Annotated[int, Interval(ge=1, le=256)], Annotated[int, Interval(ge=1, le=256)]] = (24, 24)
    """The frames' height and width in pixels. 1 1 is full-field flicker, and 1 N is bars."""
    cells: Literal["mixed", "ln", "subunit", "drifting"] = "mixed"
    """mixed takes LN and subunit cells in turn. Drifting cells ignore the movie."""
    stimulus: Literal["noise", "correlated", "slow"] = "noise"
    """Binary white noise; a movie that is smooth in space and time; or one that changes over seconds."""
    repeats: Annotated[int, Interval(ge=0, le=100)] = 0
    """Showings of one 10 s segment, spread over the movie."""
    rate: Annotated[float, Interval(gt=0, le=1000)] = 10.0
    """The mean firing rate in Hz. Lower is noisier."""

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.frames * self.size[0] * self.size[1] > 2**32:
            raise ValueError("The movie would take over 4 GiB. Give fewer --frames or a smaller --size")
        if self.repeats * 600 > self.frames:
            raise ValueError("--repeats may fill at most half of the movie. Give more --frames")
        return self
