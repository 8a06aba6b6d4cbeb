"""The settings of how a recording's files are read."""

from typing import Annotated, Literal

from annotated_types import Ge
from pydantic import field_validator

from respona.settings import Options, split_at_commas


class ReadSettings(Options):
    event_times: str | None = None
    """The events' column, MATLAB variable, or NWB table/column. Default: time, or the only one. Without --events it is
    sought in the spikes' own file."""
    event_unit: Literal["s", "ms", "us", "samples"] | None = None
    """Of the times in --events, --trials and --phase. Default: as --time-unit."""
    line: tuple[Annotated[int, Ge(1)], ...] = ()
    """The Open Ephys TTL line, from 1. Repeat it for a kernel each. Default: the only one."""
    edge: Literal["rising", "falling"] = "rising"
    """Which edges of --line are the events."""
    stream: str | None = None
    """The Open Ephys stream that was sorted, or part of its name. Default: as the files say."""
    event_stream: str | None = None
    """The stream that has --line. Default: as the files say."""
    first_sample: int | None = None
    """The Open Ephys sample number at which the sorted file starts. Default: its stream's first."""
    spike_times: str | None = None
    """The spikes' column or MATLAB variable. Default: time, the only one, or a column a unit."""
    unit_column: str | None = None
    """The column or variable that names the units. Default: unit."""
    time_unit: Literal["s", "ms", "us"] | None = None
    """Of the times in tables, MATLAB and NumPy files. Default: s."""
    keep: tuple[str, ...] = ()
    """Labels of the units to fit, such as good,mua, or all. Default: good, where labels cover them."""

    _split_lines = field_validator("line", mode="before")(split_at_commas)

    @field_validator("keep", mode="before")
    @classmethod
    def _split_labels(cls, labels: object) -> object:
        return tuple(map(str.lower, split)) if isinstance(split := split_at_commas(labels), tuple) else split
