"""One unit's fit when the events' times are unknown: stochastic EM.

Each round draws events from their posterior, and then improves the kernel, the baseline and the events' prior as
if those were the real ones. The later rounds are averaged.
"""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import ClassVar

import numpy as np

from respona.spikes.data.clock import TICKS_PER_SECOND
from respona.spikes.design.timeline import Sums, Timeline
from respona.spikes.loops import gibbs as sampler
from respona.spikes.loops.gibbs import SIZES
from respona.spikes.model.background import LONGEST_STEP, Background, Information, Terms
from respona.spikes.model.kernel_priors import KernelPriors
from respona.spikes.model.likelihoods import Noise
from respona.spikes.model.smoothing import Smoother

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

    def __init__(self, noise: Noise, seed: int) -> None:
        self.noise, self.timeline, self.rng = noise, noise.timeline, np.random.default_rng(seed)
        self.lags = self.timeline.cuts.shape[1] - 1
        self.background = Background.first(noise, Terms.none(self.timeline))
        self.state = np.full(len(self.timeline.cuts), -1)
        self.tally = np.zeros((len(self.state), len(SIZES)), np.float32)  # (bins, sizes) probabilities
        self.centre, self.spread = 0.0, 0.3  # of log amplitude
        self.episodes: int | None = None
        self.residuals, _ = noise.moments(self.background.drive(noise))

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
        information = self._kernel_information(*self.events(), self.noise.moments(self.drive())[1]).own
        self.covariance = np.linalg.inv(self._with_prior(information)) + np.cov(kernels[self.rounds :], rowvar=False)
        self.kernel, self.tally = np.mean(kernels[self.rounds :], axis=0), self.tally.astype(float) / self.rounds

    def events(self) -> tuple[Timeline, np.ndarray]:
        """The events now drawn, and their amplitudes."""
        places = np.flatnonzero(self.state >= 0)
        cuts, kernel_of = self.timeline.cuts[places], self.timeline.kernel_of[places]
        return replace(self.timeline, cuts=cuts, kernel_of=kernel_of), SIZES[self.state[places]]

    def drive(self) -> np.ndarray:
        timeline, sizes = self.events()
        response = timeline.spread_cells(sizes[:, None] * self.kernel)
        return self.noise.combine(self.background.drive(self.noise), self.noise.lift(response))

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

    def _kernel_information(self, timeline: Timeline, sizes: np.ndarray, weights: np.ndarray) -> Information:
        return Information.at_sizes(self.background.terms, Sums(timeline, weights), sizes, 1)

    def _event_rates(self, relearn: bool) -> np.ndarray:
        """Each bin's prior probability of an event. Where events come in episodes, it follows the number nearby."""
        seen = self.timeline.exposure[: len(self.state)] > 0
        events = (self.state >= 0) & seen
        mean = (events.sum() + 1) / (seen.sum() + 2)

        def rates(episodes: int | None) -> np.ndarray:
            if episodes is None:
                return np.full(len(seen), mean)
            near, bins = (sampler.neighbours(marks, episodes * self.lags) for marks in (events, seen))
            return (near + MEAN_RATE_WEIGHT) / (bins + MEAN_RATE_WEIGHT / mean)

        def evidence(episodes: int | None) -> float:
            tried = rates(episodes)
            return np.log(tried[events]).sum() - tried[seen].sum()

        if relearn:
            self.episodes = max([None, *EPISODES], key=evidence)
        return rates(self.episodes).clip(max=0.5)

    def _draw_events(self, rates: np.ndarray, turn: int) -> None:
        residuals, weights = self.noise.moments(self.drive())
        counts = self.noise.totals / self.noise.dispersion
        totals, current = (counts, counts - residuals) if self.of_spikes else (weights, residuals)
        sizes = np.exp(-(((np.log(SIZES) - self.centre) / self.spread) ** 2) / 2) + 1e-9
        sampler.sample(
            self.of_spikes, self.kernel, np.log(rates / (1 - rates)), np.log(sizes / sizes.sum()), totals, current,
            self.state, self.tally, sampler.LONGEST_RUN if turn % 2 else 2, self.apart(), self.rng,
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

    def __init__(self, noise: Noise, smoother: Smoother, seed: int) -> None:
        super().__init__(noise, seed)
        self.kernel_priors = self.unsmoothed = KernelPriors(smoother, np.eye(self.lags)[None], of_spikes=True)
        since = np.arange(self.lags) - 1
        self.kernel = self.FIRST_PEAK * np.exp(-np.abs(since) / self._first_decay()) * (since >= 0)

    def _improve(self, relearn: bool, early: bool) -> None:
        timeline, sizes = self.events()
        residuals, weights = self.noise.moments(self.drive())
        score, information, after = self.background.eliminate(
            sizes @ timeline.sum_cells(residuals), timeline.sum_blocks(residuals),
            self._kernel_information(timeline, sizes, weights),
        )  # fmt: skip
        linear = score + information @ self.kernel
        if relearn and not early:  # smoothing would shrink away what has yet to grow
            self.kernel_priors = self.kernel_priors.relearned(linear, information, self.kernel[None])
        step = self.kernel_priors.solve(linear, information)[0] - self.kernel
        target = after(step)
        share = 1 / max(1, np.abs(step).max() / LONGEST_STEP, self.background.distance(target) / LONGEST_STEP)
        self.kernel, self.background = self.kernel + share * step, self.background.toward(target, share)
        if relearn:
            self._align()

    def reach(self) -> int:
        return max(1, round((self.kernel > self.kernel.max() / 2).sum() / 3))

    def apart(self) -> int:
        return self.reach() + 1

    def _with_prior(self, information: np.ndarray) -> np.ndarray:
        return self.kernel_priors.added_to(information)

    def _align(self) -> None:
        """Kernel and events can trade time, as they can size. Keep the rise in the second bin."""
        lags, late = np.arange(self.lags), int(np.argmax(self.kernel >= self.ONSET * self.kernel.max())) - 1
        self.kernel = np.interp(lags + late, lags, self.kernel, left=0, right=0) * self._centre_sizes()
        self.state = np.roll(self.state, late)
        if late:
            self.kernel_priors = self.unsmoothed


class TransientFinder(EventFinder):
    """The kernel rises at once and decays exponentially. A free one would take on the shape of a typical burst."""

    of_spikes, rounds, recall = False, 60, 0.95
    RISE, NOISE_PIECE = 0.015, 0.05  # seconds
    FIRST_CONTRAST = 2.0  # of an event of amplitude one, in standard deviations of its estimate

    def __init__(self, noise: Noise, seed: int) -> None:
        super().__init__(noise, seed)
        self.bin = np.diff(self.timeline.edges[:2])[0] / TICKS_PER_SECOND
        self.decay = self._allowed(self._first_decay() / 2)
        observed = noise.exposure > 0
        steps = np.diff(noise.totals[observed] / noise.exposure[observed])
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
        self.noise = self.noise.with_learned_dispersion(drive, self.NOISE_PIECE)
        residuals, weights = self.noise.moments(drive)
        slopes = self.kernel, (self.size * self._shape(self.decay * 1.01) - self.kernel) / np.log(1.01)
        columns = np.array([timeline.spread_cells(sizes[:, None] * slope) for slope in slopes])
        weighted = columns * weights
        information = Information(weighted @ columns.T, timeline.sum_blocks(weighted).T, timeline.sum_blocks(weights))
        score, precision, after = self.background.eliminate(
            columns @ residuals, timeline.sum_blocks(residuals), information
        )
        step = np.linalg.solve(precision + np.eye(2), score).clip(-0.3, 0.3)
        self.background, self.decay = after(step), self._allowed(self.decay * np.exp(step[1]))
        self.size *= np.exp(step[0]) * (self._centre_sizes() if relearn else 1)
        self.kernel = self.size * self._shape(self.decay)
