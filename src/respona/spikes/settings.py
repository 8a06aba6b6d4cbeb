"""The settings of a spike fit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, Self

from annotated_types import Ge, Interval
from pydantic import field_validator, model_validator

from respona.settings import Options, Seed, split_at_commas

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
    by: str | None = None
    """Events column whose values get a kernel each. Default: type, if present; '' pools all."""
    kernels: Annotated[int, Interval(ge=1, le=4)] = 1
    """Components of each event, such as an early and a late one."""
    shared: bool = False
    """Give all units the same kernel shapes."""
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


class SpikeSettings(Options, SpikeParameters):
    _split = field_validator("covariates", mode="before")(split_at_commas)

    @model_validator(mode="after")
    def _check_window(self) -> Self:
        start, stop = self.window
        if not -3600 <= start < stop <= 3600:
            raise ValueError(f"window = {start:g} {stop:g}: it must stop after it starts, within an hour of the event")
        if not 1 - 1e-6 <= (stop - start) / self.bin <= MAX_LAGS:
            raise ValueError(
                f"A window of {stop - start:g} s holds {(stop - start) / self.bin:g} bins of {self.bin:g} s, "
                f"and 1 to {MAX_LAGS:,} are allowed. Are both in seconds? Change the bin or the window"
            )
        return self

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        unrolled = self.method == "unrolled"
        for refused, message in [
            (self.changed("slot") and self.noise != "binomial", "--slot needs --noise binomial"),
            (self.noise == "binomial" and self.slot > self.bin, "--slot must be no longer than --bin"),
            (self.history and self.noise == "gaussian", "--history needs spikes, and --noise gaussian reads traces"),
            (self.history and unrolled, "The unrolled network has no --history term"),
            (self.penalty is not None and not unrolled, "--penalty needs --method unrolled"),
            (self.device not in ("auto", "cpu") and not unrolled, "Only --method unrolled runs on another --device"),
            (self.kernels >= len(self.lag_edges), "--kernels must not exceed the bins in the window"),
        ]:
            if refused:
                raise ValueError(message)
        return self

    @property
    def binomial_slot(self) -> float:
        """Zero for other noise."""
        return self.slot if self.noise == "binomial" else 0.0

    @property
    def lag_edges(self) -> list[float]:
        """Whole bins, the last of which may reach past the window's stop."""
        start, stop = self.window
        return [start + self.bin * edge for edge in range(math.ceil((stop - start) / self.bin - 1e-6) + 1)]
