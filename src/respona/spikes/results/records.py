"""What a fit found of each unit. A run stores these records by their class and field names, so renaming one needs a
migration. Values are on the scale of the input: log rates, log odds, or the traces' own units.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from respona.spikes.design.covariates import Covariate
from respona.spikes.design.inputs import Inputs
from respona.spikes.design.terms import Kernel, Term
from respona.spikes.design.terms.lagged import Lagged
from respona.spikes.stats.features import Features
from respona.status import OK


@dataclass
class Response:
    """The time course of an event type, of one of its components, of a modulator or of a filter."""

    term: str  # the key of the term whose lags it has
    shape: np.ndarray  # (lags, 3) value, low and high, at unit norm
    change: np.ndarray  # (lags, 3) in the log of the mean rate; NaN at lags that were never observed
    p_value: float = np.nan
    responsive: bool = False
    distinct: bool = True
    features: Features = field(default_factory=Features)
    amplitudes: str = ""  # of an event type: positive, signed or fixed
    reach: float = np.nan  # the lag to which it goes on, if that is beyond its window
    differs_otherwise: bool | None = None  # whether its events plainly differ other than in size, if that was tried


@dataclass
class Steering:
    """How covariates and the phase move a kernel's mean response, through the prior of its amplitudes."""

    priors: np.ndarray  # (means, grid) at each mean amplitude that they may set
    changes: np.ndarray  # (grid, lags) in log rate, at each amplitude of the grid
    coefficients: np.ndarray  # of its type's covariates, and then of the phase's harmonics
    mean: float  # what makes the fitted events' mean amplitude one
    typical: np.ndarray  # (lags,) the change in the log of the mean rate, over the fitted events


@dataclass
class SingleEvents:
    """Of one kernel, at each of its type's fitted events. NaN where the unit was not observed."""

    event_type: str
    amplitudes: np.ndarray  # (events, 3) amplitude, low and high
    p_response: np.ndarray  # (events,)
    added_spikes: np.ndarray | None = None  # (events,)
    informed: np.ndarray | None = None  # (events,) the amplitudes, given the events' columns, phases or other units
    variances: np.ndarray | None = None  # (events,) of their posteriors, kept only until units have informed each other
    steering: Steering | None = None
    found_times: np.ndarray | None = None  # (events,) if the fit found the events itself
    tail: np.ndarray | None = None  # how a found transient's shape goes on past the window


@dataclass
class Effect:
    """Of a covariate on a kernel's amplitudes, for one unit of its column."""

    kernel: str
    covariate: str
    values: np.ndarray  # (3,) the change in log mean amplitude, low and high
    p_value: float
    rates: np.ndarray | None = None  # (3,) the same as a change in Hz, where the response is largest
    misfit_p: float = np.nan  # against the covariate changing only the response's size


@dataclass
class Contribution:
    gain: float  # held out, lost without the terms
    p_value: float
    encodes: bool = False


@dataclass
class Contrast:
    difference: np.ndarray  # (lags, 3) with a band that holds at all lags at once
    p_value: float
    differs: bool = False


@dataclass
class PhaseTuning:
    """Of the amplitudes."""

    preferred: float  # radians
    p_value: float
    histogram: np.ndarray  # the mean amplitude in each part of the breath, over that of all events
    tuned: bool = False
    cluster: int | None = None


@dataclass
class Goodness:
    p_value: float
    distance: float
    curve: np.ndarray  # the rescaled intervals' cumulative share at each quantile


@dataclass
class UnitResult:
    name: str
    status: str = OK
    count: int = 0  # of the observed spikes or samples
    present: np.ndarray | None = None  # (blocks,) where it was observed, if not in all
    baseline: float = np.nan  # the mean rate without events
    level: float = np.nan  # the linear predictor to which the terms add, in a prediction
    block_levels: np.ndarray | None = None  # (blocks,) the same in each fitted block
    coefficients: dict[str, np.ndarray] = field(default_factory=dict)  # by the term's key
    responses: dict[str, Response] = field(default_factory=dict)  # by the kernel's name
    singles: dict[str, SingleEvents] = field(default_factory=dict)  # likewise
    curves: dict[str, np.ndarray] = field(default_factory=dict)  # (knots, 3) rates, by the tuning term's key
    contributions: dict[str, Contribution] = field(default_factory=dict)
    contrasts: dict[str, Contrast] = field(default_factory=dict)
    effects: list[Effect] = field(default_factory=list)
    gain: float = np.nan  # held out: bits per spike, or the share of a trace's variance
    psth_explained: float = np.nan
    p_value: float = np.nan
    responsive: bool = False
    cluster: int | None = None
    goodness: Goodness | None = None
    history: np.ndarray | None = None  # (bins, 3)
    phase: PhaseTuning | None = None
    penalty: float = np.nan  # of the unrolled network
    shared_variance: float = np.nan  # of its amplitudes, that the other units predict


@dataclass
class Recorded:
    """What was observed. The report draws it, and the predictions of the fitted time need it."""

    inputs: Inputs
    blocks: np.ndarray  # (blocks, 2) starts and stops
    seen: dict[str, np.ndarray]  # the indices of each type's fitted events
    spikes: list[np.ndarray]  # of each unit, or its trace at `sample_times`
    sample_times: np.ndarray | None = None


@dataclass
class Part:
    """The units of one recording that were observed together."""

    recording: str  # its name, among several
    terms: list[Term]
    units: list[UnitResult]
    recorded: Recorded
    dropped: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    covariates: list[Covariate] = field(default_factory=list)
    session: dict[str, str] = field(default_factory=dict)  # its other columns, such as the animal
    unit_columns: dict[str, np.ndarray] = field(default_factory=dict)  # (units,) each, such as the area

    @cached_property
    def lagged(self) -> dict[str, Lagged]:
        """The terms that have lags, by key."""
        return {term.key: term for term in self.terms if isinstance(term, Lagged)}

    @cached_property
    def kernels(self) -> dict[str, Kernel]:
        """By event type."""
        return {term.name: term for term in self.terms if type(term) is Kernel}

    @property
    def fitted(self) -> list[UnitResult]:
        return [unit for unit in self.units if unit.status == OK]

    @property
    def events_were_found(self) -> bool:
        return bool(self.kernels) and not self.recorded.seen

    def onsets(self, singles: SingleEvents) -> np.ndarray:
        """The times of these events."""
        if singles.found_times is not None:
            return singles.found_times
        return self.recorded.inputs.events.onsets[self.recorded.seen[singles.event_type]]
