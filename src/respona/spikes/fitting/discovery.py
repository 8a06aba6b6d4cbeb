"""One unit's fit when the events' times are unknown: stochastic EM.

Each round draws events from their posterior, and then improves the kernel, the baseline and the events' prior as
if those were the real ones. The later rounds are averaged.
"""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import ClassVar

import numpy as np

from respona.spikes.data.clock import TICKS_PER_SECOND
from respona.spikes.design.shapes import Shapes
from respona.spikes.design.timeline import Sums, Timeline
from respona.spikes.loops import gibbs, pairs
from respona.spikes.loops.gibbs import SIZES
from respona.spikes.model.baseline import Baseline, FreeBaseline
from respona.spikes.model.observations import Observations
from respona.spikes.model.priors import Priors, Quadratic

LONGEST_STEP = 1.0  # in log rate: the quadratic model of an exponential holds no farther
RELEARN_EVERY = 10  # rounds
SPREADS = (0.09, 0.6)  # the least and greatest standard deviation of log amplitude
EPISODES = (1, 2, 4, 8)  # how far, in kernel lengths, an event may make others likelier
MEAN_RATE_WEIGHT = 8  # in events


class EventFinder(ABC):
    """The timeline is regular, and `kernel` has a value for each of its bins."""

    of_spikes: ClassVar[bool]
    rounds: ClassVar[int]  # of learning, and again of averaging
    recall: ClassVar[float]  # the share of all amplitude that a list should hold
    kernel: np.ndarray

    def __init__(self, data: Observations, seed: int) -> None:
        self.data, self.timeline, self.rng = data, data.timeline, np.random.default_rng(seed)
        self.lags = self.timeline.cuts.shape[1] - 1
        self.baseline = Baseline.flat(data.first_level(), self.timeline.blocks)
        self.state = np.full(len(self.timeline.cuts), -1)
        self.tally = np.zeros((len(self.state), len(SIZES)), np.float32)  # (bins, sizes) probabilities
        self.centre, self.spread = 0.0, 0.3  # of log amplitude
        self.episodes: int | None = None
        self.residuals, _ = data.moments(data.drive(self.baseline.levels))

    def converge(self) -> None:
        """Also leaves the kernel's `covariance`: that given the events, plus its wandering as they are redrawn."""
        kernels = []
        for turn in range(2 * self.rounds):
            if turn == self.rounds:
                self.tally[:] = 0
            relearn = turn < self.rounds and turn % RELEARN_EVERY == 2
            self._draw_events(self._event_rates(relearn) if turn else np.full(len(self.state), 0.3 / self.lags), turn)
            self._improve(relearn, early=turn < self.rounds / 3)
            kernels.append(self.kernel)
        information = self._kernel_information(*self.events(), self.data.moments(self.drive())[1])[0]
        self.covariance = np.linalg.inv(self._with_prior(information)) + np.cov(kernels[self.rounds :], rowvar=False)
        self.kernel, self.tally = np.mean(kernels[self.rounds :], axis=0), self.tally.astype(float) / self.rounds

    def events(self) -> tuple[Timeline, np.ndarray]:
        """The events now drawn, and their amplitudes."""
        places = np.flatnonzero(self.state >= 0)
        cuts, kernel_of = self.timeline.cuts[places], self.timeline.kernel_of[places]
        return replace(self.timeline, cuts=cuts, kernel_of=kernel_of), SIZES[self.state[places]]

    def drive(self) -> np.ndarray:
        timeline, sizes = self.events()
        return self.data.drive(self.baseline.levels, timeline.spread_cells(sizes[:, None] * self.kernel))

    @abstractmethod
    def _improve(self, relearn: bool, early: bool) -> None: ...

    @abstractmethod
    def _with_prior(self, information: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def reach(self) -> int:
        """In bins, how far an event's time is in doubt."""

    def apart(self) -> int:
        """Events within so many bins of each other would be one larger event."""
        return 0

    def _first_decay(self) -> float:
        """The bins in which the residuals' autocovariance falls to 1 / e."""
        covariances = np.array([self.residuals[lag:] @ self.residuals[:-lag] for lag in range(1, self.lags + 1)])
        return 0.5 + np.argmax(np.r_[covariances < covariances[0] / np.e, True]) * (covariances[0] > 0)

    def _kernel_information(
        self, timeline: Timeline, sizes: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Its own, and what it shares with each block's baseline."""
        sums, slope = Sums(timeline, weights), timeline.in_each_cell(sizes)
        information = pairs.kernel_information(
            sums.at_cuts, timeline.reach, timeline.aheads, timeline.kernel_of, slope, 1
        )
        return information, sums.by_value(sizes, 1)

    def _free_baseline(self, residuals: np.ndarray, weights: np.ndarray, shared: np.ndarray) -> FreeBaseline:
        by_block = self.timeline.sum_blocks(residuals), self.timeline.sum_blocks(weights)
        return FreeBaseline(self.baseline.relearned(*by_block), *by_block, shared)

    def _event_rates(self, relearn: bool) -> np.ndarray:
        """Each bin's prior probability of an event. Where events come in episodes, it follows the number nearby."""
        seen = self.timeline.exposure[: len(self.state)] > 0
        events = (self.state >= 0) & seen
        mean = (events.sum() + 1) / (seen.sum() + 2)

        def rates(episodes: int | None) -> np.ndarray:
            if episodes is None:
                return np.full(len(seen), mean)
            near, bins = (gibbs.neighbours(marks, episodes * self.lags) for marks in (events, seen))
            return (near + MEAN_RATE_WEIGHT) / (bins + MEAN_RATE_WEIGHT / mean)

        def evidence(episodes: int | None) -> float:
            tried = rates(episodes)
            return np.log(tried[events]).sum() - tried[seen].sum()

        if relearn:
            self.episodes = max([None, *EPISODES], key=evidence)
        return rates(self.episodes).clip(max=0.5)

    def _draw_events(self, rates: np.ndarray, turn: int) -> None:
        residuals, weights = self.data.moments(self.drive())
        counts = self.data.totals / self.data.dispersion
        totals, current = (counts, counts - residuals) if self.of_spikes else (weights, residuals)
        sizes = np.exp(-(((np.log(SIZES) - self.centre) / self.spread) ** 2) / 2) + 1e-9
        gibbs.sample(
            self.of_spikes, self.kernel, np.log(rates / (1 - rates)), np.log(sizes / sizes.sum()), totals, current,
            self.state, self.tally, gibbs.LONGEST_RUN if turn % 2 else 2, self.apart(), self.rng,
        )  # fmt: skip
        if len(drawn := np.log(SIZES[self.state[self.state >= 0]])) > 1:
            self.centre, self.spread = drawn.mean(), np.clip(drawn.std(), *SPREADS)

    def _centre_sizes(self) -> float:
        """Keep the amplitudes about one, and return the factor that the kernel must take over."""
        ratio = SIZES[1] / SIZES[0]
        levels = round(self.centre / np.log(ratio))
        self.centre -= levels * np.log(ratio)
        self.state = np.where(self.state < 0, -1, (self.state - levels).clip(0, len(SIZES) - 1))
        return ratio**levels


class SpikeEventFinder(EventFinder):
    """The kernel may take any shape that begins with a rise."""

    of_spikes, rounds, recall = True, 150, 0.7
    FIRST_PEAK, ONSET = 3.0, 0.25  # in log rate, and as a share of the peak

    def __init__(self, data: Observations, shapes: Shapes, seed: int) -> None:
        super().__init__(data, seed)
        self.priors = self.unsmoothed = Priors([shapes], [slice(None)], [np.eye(self.lags)])
        since = np.arange(self.lags) - 1
        self.kernel = self.FIRST_PEAK * np.exp(-np.abs(since) / self._first_decay()) * (since >= 0)

    def _improve(self, relearn: bool, early: bool) -> None:
        timeline, sizes = self.events()
        residuals, weights = self.data.moments(self.drive())
        information, shared = self._kernel_information(timeline, sizes, weights)
        free = self._free_baseline(residuals, weights, shared)
        information = free.information(information)
        linear = free.score(sizes @ timeline.sum_cells(residuals)) + information @ self.kernel
        if relearn and not early:  # smoothing would shrink away what has yet to grow
            self.priors = self.priors.relearned(Quadratic(linear, information), self.kernel, [True])
        step = np.linalg.solve(self._with_prior(information), linear) - self.kernel
        step /= max(1, np.abs(step).max() / LONGEST_STEP)
        self.kernel, self.baseline = self.kernel + step, self.baseline.toward(free.after(step), LONGEST_STEP)
        if relearn:
            self._align()

    def reach(self) -> int:
        return max(1, round((self.kernel > self.kernel.max() / 2).sum() / 3))

    def apart(self) -> int:
        return self.reach() + 1

    def _with_prior(self, information: np.ndarray) -> np.ndarray:
        return self.priors.added_to(information)

    def _align(self) -> None:
        """Kernel and events can trade time, as they can size. Keep the rise in the second bin."""
        lags, late = np.arange(self.lags), int(np.argmax(self.kernel >= self.ONSET * self.kernel.max())) - 1
        self.kernel = np.interp(lags + late, lags, self.kernel, left=0, right=0) * self._centre_sizes()
        self.state = np.roll(self.state, late)
        if late:
            self.priors = self.unsmoothed


class TransientFinder(EventFinder):
    """The kernel rises at once and decays exponentially. A free one would take on the shape of a typical burst."""

    of_spikes, rounds, recall = False, 60, 0.95
    RISE, NOISE_PIECE = 0.015, 0.05  # seconds
    FIRST_CONTRAST = 2.0  # of an event of amplitude one, in standard deviations of its estimate

    def __init__(self, data: Observations, seed: int) -> None:
        super().__init__(data, seed)
        self.bin = np.diff(self.timeline.edges[:2])[0] / TICKS_PER_SECOND
        self.decay = self._allowed(self._first_decay() / 2)
        observed = data.exposure > 0
        steps = np.diff(data.totals[observed] / data.exposure[observed])
        contrast = np.linalg.norm(self._shape(self.decay)) / max(np.median(np.abs(steps)), 1e-3)
        self.size = np.sign((self.residuals**3).sum() + 1e-9) * self.FIRST_CONTRAST / contrast
        self.kernel = self.size * self._shape(self.decay)

    def reach(self) -> int:
        return 1

    def _with_prior(self, information: np.ndarray) -> np.ndarray:
        return information + np.eye(self.lags) / self.size**2

    def _allowed(self, decay: float) -> float:
        return np.clip(decay, 0.5, self.lags / 2)

    def _shape(self, decay: float) -> np.ndarray:
        """It reaches zero at its end, where a step would call for a false event."""
        since = np.arange(self.lags) + 0.5
        return -np.expm1(-since * self.bin / self.RISE) * (np.exp(-since / decay) - np.exp(-self.lags / decay))

    def _improve(self, relearn: bool, early: bool) -> None:
        """A Gauss-Newton step on the logs of size and decay."""
        timeline, sizes = self.events()
        drive = self.drive()
        self.data = self.data.with_learned_dispersion(drive, self.NOISE_PIECE)
        residuals, weights = self.data.moments(drive)
        slopes = self.kernel, (self.size * self._shape(self.decay * 1.01) - self.kernel) / np.log(1.01)
        columns = np.array([timeline.spread_cells(sizes[:, None] * slope) for slope in slopes])
        weighted = columns * weights
        free = self._free_baseline(residuals, weights, timeline.sum_blocks(weighted).T)
        score, precision = free.score(columns @ residuals), free.information(weighted @ columns.T)
        step = np.linalg.solve(precision + np.eye(2), score).clip(-0.3, 0.3)
        self.baseline, self.decay = free.after(step), self._allowed(self.decay * np.exp(step[1]))
        self.size *= np.exp(step[0]) * (self._centre_sizes() if relearn else 1)
        self.kernel = self.size * self._shape(self.decay)
