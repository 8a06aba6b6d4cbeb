"""The settings of a spike fit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, Self, cast

from annotated_types import Ge, Interval
from cyclopts import Parameter
from pydantic import field_validator, model_validator

from respona.settings import Options, Seed, split_at_commas
from respona.spikes import model_options
from respona.spikes.model_options import Curves, Groups, Modulators, Pairs, Periods, Window, Windows

MAX_LAGS = 2000


@dataclass(kw_only=True, repr=False, eq=False)
class SpikeParameters:
    """What `SpikeModel` holds as given, and `SpikeSettings` checks."""

    seed: Seed = 0
    """Seed of every random choice."""
    bin: Annotated[float, Ge(0.0001)] = 0.05
    """Width of the kernel's bins, in seconds."""
    window: tuple[float, float] = (0.0, 1.0)
    """Where the kernel starts and stops, in seconds from the event."""
    windows: Windows = ()
    """The windows of these event types. Default: --window serves all."""
    by: str | None = None
    """Events column, or columns A,B, whose values get a kernel each. Default: type, if present; '' pools all."""
    duration: str | None = None
    """Events column of seconds. Events that have one act for as long as they last. Default: none last."""
    modulators: Modulators = ()
    """Each column gets a signed time course of its own, per unit or for each label against the first. Default: none."""
    filters: Windows = ()
    """Each of these signals has a linear effect over its lags. At a negative lag, firing leads. Default: none."""
    tuning: Curves = ()
    """A smooth tuning curve for each of these signals, or a map for two. Default: none."""
    circular: Periods = ()
    """The signals of --tuning that are angles. Radians and degrees need no period. Default: none."""
    groups: Groups = ()
    """Terms whose contribution is also wanted together. Default: none."""
    compare: Pairs = ()
    """Test the difference between the kernels of two event types. Repeat it for more pairs. Default: none."""
    amplitudes: Literal["auto", "positive", "signed", "fixed"] = "auto"
    """How single events differ: in size, in signed ways with shapes of their own, or not at all. auto is positive,
    but fixed where events are too dense to tell apart."""
    factors: Annotated[int, Interval(ge=0, le=10)] = 0
    """So many causes that a recording's units share inform each unit's informed_amplitude."""
    kernels: Annotated[int, Interval(ge=1, le=4)] = 1
    """Components of each event, such as an early and a late one; or its signed ways."""
    shared: bool = False
    """Give the single events of all units, in all recordings, the same shapes."""
    smoothing: Literal["auto", "off"] = "auto"
    """Smooth the kernels as far as the data allow."""
    noise: Literal["poisson", "binomial", "gaussian"] = "poisson"
    """With gaussian, SPIKES is a table of traces, a column for each cell."""
    sample_rate: Annotated[float, Interval(gt=0, le=1e6)] | None = None
    """In Hz, of the traces' rows or the spikes' samples. Default: as files state."""
    slot: Annotated[float, Ge(1e-5)] = 0.001
    """For binomial noise: the seconds that hold at most one spike."""
    history: Annotated[float, Interval(ge=0, le=10)] = 0
    """Seconds for which a spike changes the rate. 0 is off."""
    covariates: Sequence[str] = ()
    """Events columns that may set the amplitude, with commas between. Default: none."""
    since_last: bool = False
    """Let the time since the last event set the amplitude."""
    align: bool = False
    """Move each event to the next inhalation of --phase."""
    phase_rate: Annotated[float, Interval(gt=0, le=1e6)] | None = None
    """Sample rate in Hz of a --phase trace without a time column. Default: none."""
    inhalation: Literal["positive", "negative", "rising", "falling"] = "positive"
    """What a --phase trace is, or does, during inhalation."""
    method: Literal["bayesian", "unrolled"] = "bayesian"
    """unrolled is the published network."""
    penalty: Annotated[float, Ge(0)] | None = None
    """The unrolled network's L1 weight, in noise units. Default: chosen on held-out trials."""
    device: str = "auto"
    """For the unrolled network: auto, cpu, cuda, cuda:N or mps."""
    n_jobs: Annotated[Annotated[int, Ge(1)] | None, Parameter(name="--jobs")] = None
    """The cores to use. The result does not depend on it. Default: all that the process may."""


class SpikeSettings(Options, SpikeParameters):
    _split = field_validator("covariates", mode="before")(split_at_commas)

    _windows = field_validator("windows", "filters", mode="before")(model_options.parse_windows)
    _modulators = field_validator("modulators", mode="before")(model_options.parse_modulators)
    _tuning = field_validator("tuning", mode="before")(model_options.parse_curves)
    _circular = field_validator("circular", mode="before")(model_options.parse_periods)
    _compare = field_validator("compare", mode="before")(model_options.parse_pairs)
    _groups = field_validator("groups", mode="before")(model_options.parse_groups)

    @field_validator("by", mode="before")
    @classmethod
    def _join_columns(cls, columns: object) -> object:
        return ",".join(map(str, columns)) if isinstance(columns, list | tuple) else columns

    @model_validator(mode="after")
    def _check_windows(self) -> Self:
        for name, (start, stop) in {"window": self.window, **self.type_windows, **self.filter_windows}.items():
            if not -3600 <= start < stop <= 3600:
                raise ValueError(f"{name} = {start:g} {stop:g}: it must stop after it starts, within an hour of lag")
            if not 1 - 1e-6 <= (stop - start) / self.bin <= MAX_LAGS:
                raise ValueError(
                    f"A window of {stop - start:g} s holds {(stop - start) / self.bin:g} bins of {self.bin:g} s, "
                    f"and 1 to {MAX_LAGS:,} are allowed. Are both in seconds? Change the bin or the window"
                )
        return self

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        unrolled, fixed, signed = self.method == "unrolled", self.amplitudes == "fixed", self.amplitudes == "signed"
        of_priors = self.changed("covariates", "since_last", "factors")
        of_single_events = [*of_priors, *self.changed("kernels", "shared", "method")]
        tuned, fewest = {name for names in self.tuned for name in names}, self.kernels + signed
        for refused, message in [
            (self.changed("slot") and self.noise != "binomial", "--slot needs --noise binomial"),
            (self.noise == "binomial" and self.slot > self.bin, "--slot must be no longer than --bin"),
            (self.history and self.noise == "gaussian", "--history needs spikes, and --noise gaussian reads traces"),
            (self.history and unrolled, "The unrolled network has no --history term"),
            (self.factors and unrolled, "The unrolled network takes no --factors"),
            (self.penalty is not None and not unrolled, "--penalty needs --method unrolled"),
            (self.device not in ("auto", "cpu") and not unrolled, "Only --method unrolled runs on another --device"),
            (
                any(fewest > bins_in(window, self.bin) for window in self.all_windows),
                "--kernels must not exceed the bins",
            ),
            (fixed and of_single_events, f"{' and '.join(of_single_events)} would need amplitudes that are not fixed"),
            (signed and of_priors, f"{' and '.join(of_priors)} would need positive amplitudes. See --modulators"),
            (self.periods.keys() - tuned, "--circular names signals of --tuning"),
            (self.periods.keys() & self.filter_windows, "An angle has no linear effect. Filter its sine and cosine"),
        ]:
            if refused:
                raise ValueError(message)
        return self

    @property
    def type_windows(self) -> dict[str, Window]:
        return cast(dict[str, Window], self.windows or {})

    @property
    def all_windows(self) -> list[Window]:
        return [self.window, *self.type_windows.values()]

    def window_of(self, event_type: str) -> Window:
        return self.type_windows.get(event_type, self.window)

    @property
    def modulated(self) -> Sequence[tuple[str, str]]:
        """Each modulator's event type and column."""
        return cast(Sequence[tuple[str, str]], self.modulators)

    @property
    def compared(self) -> Sequence[tuple[str, str]]:
        return cast(Sequence[tuple[str, str]], self.compare)

    @property
    def grouped(self) -> dict[str, Sequence[str]]:
        return cast(dict[str, Sequence[str]], self.groups or {})

    @property
    def filter_windows(self) -> dict[str, Window]:
        return {name.lower(): window for name, window in cast(dict[str, Window], self.filters or {}).items()}

    @property
    def tuned(self) -> list[tuple[str, ...]]:
        """The signals of each tuning curve."""
        return [tuple(name.strip() for name in str(curve).lower().split(":")) for curve in self.tuning]

    @property
    def periods(self) -> dict[str, float | None]:
        return {name.lower(): period for name, period in cast(dict[str, float | None], self.circular or {}).items()}

    @property
    def signal_names(self) -> list[str]:
        return list(dict.fromkeys([*self.filter_windows, *(name for names in self.tuned for name in names)]))


def bins_in(window: Window, bin: float) -> int:
    """Whole bins, the last of which may reach past the window's stop."""
    return math.ceil((window[1] - window[0]) / bin - 1e-6)
