"""The settings of a simulated recording."""

from typing import Annotated, Literal, Self

from annotated_types import Ge, Gt, Interval
from pydantic import Field, model_validator

from respona.settings import Settings

HIGHEST_RATE = 500.0  # Hz, at which a simulated unit saturates
Hertz = Annotated[float, Field(le=HIGHEST_RATE / 2)]


class SimulationSettings(Settings):
    units: Annotated[int, Interval(ge=1, le=5000)] = 12
    """In turn brisk, sustained, suppressed, rebounding, unresponsive."""
    trials: Annotated[int, Ge(1)] = 100
    """Number of trials, 2 s apart."""
    duration: Annotated[float, Gt(2)] = 8.0
    """Seconds in a trial. Its first and last second have no event."""
    event_rate: Annotated[float, Interval(gt=0, le=100)] = 2.5
    """Events per second, at random."""
    burst: Annotated[int, Interval(ge=1, le=100)] = 1
    """Events come in bursts of this many."""
    burst_gap: tuple[float, float] = (0.1, 0.2)
    """Least and most seconds between a burst's events."""
    baseline: tuple[Hertz, Hertz] = (4.0, 15.0)
    """Least and most Hz without events."""
    strength: Annotated[float, Interval(ge=0, le=10)] = 1.0
    """About the peak change in log rate."""
    missed: Annotated[float, Interval(ge=0, lt=1)] = 0.25
    """Share of the events that a unit does not answer."""
    kernels: Annotated[int, Interval(ge=1, le=2)] = 1
    """With 2, each unit has an early and a late component."""
    breathing: Annotated[float, Interval(ge=0, le=3)] = 0.0
    """Depth of the baseline's swing with the breath, in log rate."""
    phase_tuning: Annotated[float, Interval(ge=0, le=1)] = 0.0
    """Depth of the amplitude's swing with the breath, to 1."""
    signed: bool = False
    """Events differ from the mean response by a late shape of either sign, in place of its size."""
    task: bool = False
    """A decision task with modulators and signals, in place of trains of pulses."""
    refractory: Annotated[float, Interval(ge=0, le=0.1)] = 0.0
    """Seconds after a spike in which no other comes."""
    bursting: Annotated[float, Interval(ge=0, le=0.9)] = 0.0
    """The chance that a spike is followed by another within 10 ms."""
    drift: Annotated[float, Interval(ge=0, le=2)] = 0.0
    """Standard deviation of the log baseline, and of the log size of the responses, as they drift over minutes."""
    wander: Annotated[float, Interval(ge=0, le=2)] = 0.0
    """The same for the log rate, from second to second."""
    noise: Literal["poisson", "gaussian"] = "poisson"
    """gaussian gives traces at 100 Hz, with noise of 1."""

    @model_validator(mode="after")
    def _nothing_idle(self) -> Self:
        if self.burst == 1 and self.changed("burst_gap"):
            raise ValueError("--burst-gap needs --burst")
        if self.signed and (idle := self.changed("kernels", "missed", "phase_tuning")):
            raise ValueError(f"{idle[0]} describes positive amplitudes, and not --signed ones")
        if self.noise == "gaussian" and (idle := self.changed("refractory", "bursting")):
            raise ValueError(f"{idle[0]} describes spikes, and not traces")
        return self
