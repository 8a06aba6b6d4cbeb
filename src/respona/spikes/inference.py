"""One unit's fit: variational EM with the amplitudes integrated out.

    log rate(t) = baseline(block of t) + sum over events of amplitude * kernel(t - event time)

Each round gives every event a posterior over its amplitude, then takes a Newton step on the kernels and
the baseline together. The three priors (amplitudes, kernels, baseline) are learned on the way.
"""

import copy

import numpy as np

from respona.spikes import amplitudes, loops
from respona.spikes.amplitudes import GRID
from respona.spikes.baseline import Baseline
from respona.spikes.smoothing import Smoother
from respona.spikes.timeline import Timeline

# Steps are measured in posterior standard deviations. The smoothing is learned again between these stages.
TOLERANCES = (6.0, 1.5, 0.5, 0.15)
MAX_ROUNDS = 30  # in each stage
UNSETTLED = 2.0
LONGEST_STEP = 1.0  # in log rate: the quadratic model of an exponential holds no farther
HIGHEST_LOG_GAIN = 30.0


class UnitFit:
    """The state of one unit's fit. Arrays are replaced and never written to, so copies are cheap."""

    def __init__(self, timeline: Timeline, smoother: Smoother, spikes: np.ndarray) -> None:
        """`spikes` are the observed ones, in seconds."""
        self.timeline, self.smoother, self.spikes = timeline, smoother, spikes
        counts = timeline.count(spikes)
        self._observe(counts, timeline.exposure, 1.0)
        kernels = int(timeline.kernel_of.max()) + 1
        self.events_of = [np.flatnonzero(timeline.kernel_of == kernel) for kernel in range(kernels)]
        self.kernels = np.zeros((kernels, smoother.lags))
        self.kernel_precisions = np.tile(smoother.first_precision, (kernels, 1, 1))
        self.amplitude_priors = np.tile(amplitudes.FIRST_PRIOR, (kernels, 1))
        self.posterior = self.amplitude_priors[timeline.kernel_of]  # (events, grid)
        self.baseline = Baseline(np.log(counts.sum() / timeline.exposure.sum()), np.zeros(timeline.blocks))

    def _observe(self, counts: np.ndarray, exposure: np.ndarray, dispersion: float) -> None:
        """The likelihood is Poisson's divided by the dispersion, so a burst does not count as many witnesses."""
        self.counts, self.exposure, self.dispersion = counts, exposure, dispersion
        self.cell_counts = self.timeline.sum_cells(counts) / dispersion
        self.block_counts = self.timeline.sum_blocks(counts) / dispersion

    def restricted_to(self, segments: np.ndarray) -> "UnitFit":
        """A copy that starts from this state and sees only the segments marked true."""
        part = copy.copy(self)
        part._observe(self.counts * segments, self.exposure * segments, self.dispersion)
        return part

    def converge(self) -> bool:
        """Run to the end, and say whether the estimate settled."""
        for stage, tolerance in enumerate(TOLERANCES):
            if stage > 0:
                self._learn_dispersion()
            damping, previous = 1.0, np.zeros(self.kernels.size)
            for turn in range(MAX_ROUNDS):
                step, length = self.improve(relearn=stage > 0 and turn == 0, damping=damping)
                if length < tolerance:
                    break
                overshot = step @ previous < -0.7 * previous @ previous
                damping, previous = (damping / 2 if overshot else min(1.0, damping * 1.2)), step
        self._infer_amplitudes()
        return bool(length < UNSETTLED and np.isfinite(self.posterior).all())

    def improve(self, relearn: bool, damping: float = 1.0) -> tuple[np.ndarray, float]:
        """One round. Returns the kernels' undamped step, and its length."""
        timeline, values = self.timeline, self.kernels.ravel()
        expected, slope = self._infer_amplitudes()
        score, information, shared = loops.score_and_information(
            timeline.cuts, timeline.kernel_of, timeline.block_cuts, self.cell_counts,
            self.posterior @ GRID, slope, expected, len(values),
        )  # fmt: skip
        block_expected = timeline.sum_blocks(expected)
        baseline = self.baseline.relearned(self.block_counts, block_expected)
        lost_score, lost_information, baseline_after = baseline.eliminate(self.block_counts, block_expected, shared)
        self.information = information + information.T - lost_information
        linear = score - lost_score + self.information @ values
        if relearn:
            self._learn_smoothing(linear)

        precision = self._precision()
        step = np.linalg.solve(precision, linear) - values
        target = baseline_after(step)
        farthest = max(np.abs(step).max(), np.abs(target.log_rates - baseline.log_rates).max())
        share = damping / max(1, farthest / LONGEST_STEP)
        self.baseline = baseline.toward(target, share)
        means = self._learn_amplitude_priors(share)
        self.kernels = (values + share * step).reshape(self.kernels.shape) * means[:, None]
        step = (self.kernels.ravel() - values) / share
        return step, float(np.sqrt(abs(step @ precision @ step) / len(self.kernels)))

    def kernel_errors(self) -> np.ndarray:
        """Posterior standard deviations, (kernels, lags)."""
        return np.sqrt(np.diag(np.linalg.inv(self._precision()))).reshape(self.kernels.shape)

    def mean_rates(self, block_log_rates: np.ndarray, posterior: np.ndarray) -> np.ndarray:
        """Each segment's mean rate in Hz, where amplitudes have these (events, grid) distributions."""
        rates = self.timeline.spread_blocks(np.exp(block_log_rates))
        loops.apply_gains(self.timeline.cuts, self._gains(posterior, self._boost()), rates)
        return rates

    def _boost(self) -> np.ndarray:
        return np.exp(np.clip(self.kernels[:, :, None] * GRID, -HIGHEST_LOG_GAIN, HIGHEST_LOG_GAIN))

    def _gains(self, posterior: np.ndarray, boost: np.ndarray) -> np.ndarray:
        gain = np.empty(self.cell_counts.shape)
        for events, table in zip(self.events_of, boost, strict=True):
            gain[events] = posterior[events] @ table.T
        return gain

    def _infer_amplitudes(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns each segment's expected count and each cell's slope."""
        timeline, boost = self.timeline, self._boost()
        gain = self._gains(self.posterior, boost)
        expected = self.exposure * timeline.spread_blocks(np.exp(self.baseline.log_rates) / self.dispersion)
        loops.apply_gains(timeline.cuts, gain, expected)
        slope, self.posterior = np.empty_like(gain), np.empty_like(self.posterior)
        loops.update_amplitudes(
            timeline.cuts, timeline.kernel_of, self.cell_counts, self.kernels, GRID, boost,
            np.log(self.amplitude_priors), expected, gain, slope, self.posterior,
        )  # fmt: skip
        return expected, slope

    def _learn_amplitude_priors(self, share: float) -> np.ndarray:
        """Also divides the amplitudes by their mean, and returns what each kernel must take over.

        Newton steps alone would creep along this trade, which the spikes cannot see.
        """
        posterior, priors, means = np.empty_like(self.posterior), [], []
        for events, prior in zip(self.events_of, self.amplitude_priors, strict=True):
            own = self.posterior[events]
            mean = np.clip((own @ GRID).mean() / (prior @ GRID), 0.5, 2)
            priors.append(amplitudes.learn_prior(own, prior, mean))
            means.append(mean**share)
            posterior[events] = amplitudes.divided(own, means[-1])
        self.posterior, self.amplitude_priors = posterior, np.array(priors)
        return np.array(means)

    def _learn_dispersion(self) -> None:
        """The counts' variance about the fit over their mean, on the time scale that kernels are smoothed over."""
        expected = self.exposure * self.mean_rates(self.baseline.log_rates, self.posterior)
        dispersion = (self.timeline.residuals(self.spikes, expected) ** 2).sum() / expected.sum()
        self._observe(self.counts, self.exposure, max(1.0, dispersion))

    def _own_values(self, kernel: int) -> slice:
        return slice(kernel * self.smoother.lags, (kernel + 1) * self.smoother.lags)

    def _precision(self) -> np.ndarray:
        precision = self.information.copy()
        for kernel, prior in enumerate(self.kernel_precisions):
            precision[self._own_values(kernel), self._own_values(kernel)] += prior
        return precision

    def _learn_smoothing(self, linear: np.ndarray) -> None:
        """Each kernel's prior, from what the data say of it once the other kernels are integrated out."""
        covariance, priors = np.linalg.inv(self._precision()), []
        for kernel, prior in enumerate(self.kernel_precisions):
            own = self._own_values(kernel)
            marginal = np.linalg.inv(covariance[own, own])
            own_linear, information = marginal @ (covariance[own] @ linear), marginal - prior
            # A quadratic overrates a few spikes where hardly any were due. This matches Poisson's deviance.
            skew = np.maximum(own_linear - information @ self.kernels[kernel], 0) / 3
            priors.append(
                self.smoother.covariance(own_linear + skew * self.kernels[kernel], information + np.diag(skew))
            )
        self.kernel_precisions = np.linalg.inv(priors)
