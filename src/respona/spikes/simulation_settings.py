"""The settings of a simulated recording."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from respona.settings import Settings

HIGHEST_RATE = 500.0  # Hz, at which a simulated unit saturates
Hertz = Annotated[float, Field(le=HIGHEST_RATE / 2)]


class SimulationSettings(Settings):
    units: int = Field(12, ge=1, le=5000, description="In turn brisk, sustained, suppressed, rebounding, unresponsive.")
    trials: int = Field(100, ge=1, description="Number of trials, 2 s apart.")
    duration: float = Field(8.0, gt=2, description="Seconds in a trial. Its first and last second have no event.")
    event_rate: float = Field(2.5, gt=0, le=100, description="Events per second, at random.")
    burst: int = Field(1, ge=1, le=100, description="Events come in bursts of this many.")
    burst_gap: tuple[float, float] = Field((0.1, 0.2), description="Least and most seconds between a burst's events.")
    baseline: tuple[Hertz, Hertz] = Field((4.0, 15.0), description="Least and most Hz without events.")
    strength: float = Field(1.0, ge=0, le=10, description="About the peak change in log rate.")
    missed: float = Field(0.25, ge=0, lt=1, description="Share of the events that a unit does not answer.")
    kernels: int = Field(1, ge=1, le=2, description="With 2, each unit has an early and a late component.")
    breathing: float = Field(0.0, ge=0, le=3, description="Depth of the baseline's swing with the breath, in log rate.")
    phase_tuning: float = Field(0.0, ge=0, le=1, description="Depth of the amplitude's swing with the breath, to 1.")
    noise: Literal["poisson", "gaussian"] = Field(
        "poisson", description="gaussian gives traces at 100 Hz, with noise of 1."
    )

    @model_validator(mode="after")
    def _nothing_idle(self) -> Self:
        if self.burst == 1 and self.changed("burst_gap"):
            raise ValueError("--burst-gap needs --burst")
        return self
