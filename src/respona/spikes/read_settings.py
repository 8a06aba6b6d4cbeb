"""The settings of how a recording's files are read. The command's help lists each base class as a group."""

from typing import Annotated, Literal

from annotated_types import Ge, Interval
from pydantic import field_validator

from respona.settings import Options, split_at_commas

Hertz = Annotated[float, Interval(gt=0, le=1e6)]


class ColumnSettings(Options):
    """Rows, columns and units."""

    where: tuple[str, ...] = ()
    """Keep the rows that meet a condition, such as 'area == mPFC', in each table with that column. Default: all."""
    spike_times: str | None = None
    """The spikes' column or variable. Default: time, the only one, or a column for each unit."""
    unit_column: str | None = None
    """The column or variable that names the units, or several that do together: channel,unit. Default: unit."""
    keep: tuple[str, ...] = ()
    """Labels of the units to fit, such as good,mua, or all. Default: good, where labels cover them."""
    event_times: str | None = None
    """The events' column, variable, channel or NWB table/column; several get a kernel each. Without --events it is
    sought in the spikes' own file. A number is that time in every trial. Default: time, or the only one."""
    time_unit: Literal["s", "ms", "us"] | None = None
    """Of the times in tables, MATLAB and NumPy files. Default: s."""
    event_unit: Literal["s", "ms", "us", "samples"] | None = None
    """Of the times in --events, --trials, --signals and --phase. Default: as --time-unit."""
    signal_rate: Hertz | None = None
    """In Hz, of --signals that have no times. Default: that of the traces, if they have as many samples."""

    @field_validator("where", mode="before")
    @classmethod
    def _one_or_several(cls, conditions: object) -> object:
        return (conditions,) if isinstance(conditions, str) else conditions

    @field_validator("unit_column", "event_times", "trial_column", "axes", "traces", mode="before", check_fields=False)
    @classmethod
    def _join_names(cls, names: object) -> object:
        if isinstance(names, list | tuple):
            return ",".join(map(str, names))
        return str(names) if isinstance(names, int | float) else names

    @field_validator("keep", mode="before")
    @classmethod
    def _split_labels(cls, labels: object) -> object:
        return tuple(map(str.lower, split)) if isinstance(split := split_at_commas(labels), tuple) else split


class TrialSettings(Options):
    """Trials and matrices."""

    trial_column: str | None = None
    """The column, or columns, of the trials within which times count; '' if all are on one clock. Default: trial."""
    trial_span: tuple[float, float] | None = None
    """Where each such trial starts and stops, in seconds. Default: from the earliest spike to the latest."""
    merge_trials: bool = False
    """Join --trials that overlap."""
    axes: str | None = None
    """Of a matrix or a cell array, from unit, trial and time: such as trial,time. Default: as its file shows."""


class TraceSettings(Options):
    """Traces and photometry."""

    traces: str | None = None
    """The columns, variable or series to fit, such as A,B or Suite2p's spks. Default: all, or the only one."""
    sample_times: str | None = None
    """The column, variable or file with the time of each sample or bin. Default: the one named as a time."""
    plane: Annotated[int, Ge(0)] | None = None
    """Which imaging plane this is, from 0, where --sample-times are those of several. Default: none."""
    neuropil: Annotated[float, Interval(ge=0, le=2)] = 0.7
    """The share of Suite2p's Fneu to subtract from F."""
    leds: tuple[Annotated[int, Interval(ge=300, le=900)], ...] = ()
    """Wavelengths in nm of LEDs that take turns, from the first row on: 415,470. Default: as a column says."""
    control: str | None = None
    """The isosbestic column, or file, to regress out. Default: that of 405 to 415 nm."""
    photometry: Literal["raw", "corrected", "dff"] | None = None
    """corrected removes bleaching and what --control shares; dff also divides by the baseline. Default: corrected
    where there is a control, and else raw."""

    _split_leds = field_validator("leds", mode="before")(split_at_commas)


class LineSettings(Options):
    """Digital lines and rigs."""

    line: tuple[Annotated[int, Ge(0)], ...] = ()
    """The digital line: Open Ephys counts from 1, SpikeGLX from 0. Several get a kernel each. Default: the only one."""
    edge: Literal["rising", "falling"] = "rising"
    """Which edges of a line are the events."""
    event_rate: Hertz | None = None
    """In Hz, of --events that are a sampled line without times. Default: that of the traces, if they match."""
    stream: str | None = None
    """The stream or probe that was sorted, or part of its name. Default: as the files say."""
    event_stream: str | None = None
    """The stream that has --line. Default: as the files say."""
    first_sample: int | None = None
    """The rig's sample number at which the sorted file starts. Default: its stream's first."""

    _split_lines = field_validator("line", mode="before")(split_at_commas)


class ReadSettings(LineSettings, TraceSettings, TrialSettings, ColumnSettings):
    """How to read a recording's files, or the tables and arrays that stand for them."""
