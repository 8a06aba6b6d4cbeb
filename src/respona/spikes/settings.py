"""The settings of a spike fit."""

import math
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from respona.settings import Settings

MAX_LAGS = 2000


class SpikeSettings(Settings):
    bin: float = Field(0.05, ge=0.0001, description="Width of the kernel's bins, in seconds.")
    window: tuple[float, float] = Field(
        (0.0, 1.0), description="Where the kernel starts and stops, in seconds from the event."
    )
    by: str | None = Field(
        None, description="Events column whose values get a kernel each. Default: type, if present; '' pools all."
    )
    kernels: int = Field(1, ge=1, le=4, description="Components of each event, such as an early and a late one.")
    shared: bool = Field(False, description="Give all units the same kernel shapes.")
    smoothing: Literal["auto", "off"] = Field("auto", description="Smooth the kernels as far as the data allow.")
    noise: Literal["poisson", "binomial", "gaussian"] = Field(
        "poisson", description="With gaussian, SPIKES is a table of traces, a column for each cell."
    )
    sample_rate: float | None = Field(
        None, gt=0, le=1e6, description="In Hz: of the traces' rows, or of spike times given as sample numbers."
    )
    slot: float = Field(0.001, ge=1e-5, description="For binomial noise: the seconds that hold at most one spike.")
    history: float = Field(0, ge=0, le=10, description="Seconds for which a spike changes the rate. 0 is off.")
    covariates: tuple[str, ...] = Field(
        (), description="Events columns that may set the amplitude, with commas between."
    )
    since_last: bool = Field(False, description="Let the time since the last event set the amplitude.")
    align: bool = Field(False, description="Move each event to the next inhalation of --phase.")
    phase_rate: float | None = Field(
        None, gt=0, le=1e6, description="Sample rate in Hz of a --phase trace that has no time column."
    )
    inhalation: Literal["positive", "negative", "rising", "falling"] = Field(
        "positive", description="What a --phase trace is, or does, during inhalation."
    )
    method: Literal["bayesian", "unrolled"] = Field("bayesian", description="unrolled is the published network.")
    penalty: float | None = Field(
        None, ge=0, description="The unrolled network's L1 weight, in noise units. Default: chosen on held-out trials."
    )
    device: str = Field("auto", description="For the unrolled network: auto, cpu, cuda, cuda:N or mps.")

    @field_validator("covariates", mode="before")
    @classmethod
    def _split_at_commas(cls, names: object) -> object:
        names = [names] if isinstance(names, str) else names
        if not isinstance(names, list | tuple):
            return names
        return tuple(dict.fromkeys(part.strip() for name in names for part in str(name).split(",") if part.strip()))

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
    def lag_edges(self) -> list[float]:
        """Whole bins, the last of which may reach past the window's stop."""
        start, stop = self.window
        return [start + self.bin * edge for edge in range(math.ceil((stop - start) / self.bin - 1e-6) + 1)]
