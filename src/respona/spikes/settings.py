"""The settings of a spike fit."""

import math
from typing import Self

from pydantic import Field, model_validator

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

    @property
    def lag_edges(self) -> list[float]:
        """Whole bins, the last of which may reach past the window's stop."""
        start, stop = self.window
        return [start + self.bin * edge for edge in range(math.ceil((stop - start) / self.bin - 1e-6) + 1)]
