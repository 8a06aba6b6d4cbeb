"""Whether a unit responds at all, and to which events.

Runs of lags of every width are tested for more or fewer spikes than were due, and joined by Simes's rule. All events
get the same amplitude here, since amplitudes that were fitted to the spikes would flatter them.
"""

from functools import cache

import numpy as np
from scipy import special

from respona.spikes.design.timeline import Sums
from respona.spikes.fitting.inference import UnitFit
from respona.spikes.model.background import Background, Information, Terms
from respona.spikes.model.likelihoods import Noise, Spikes

FALSE_DISCOVERIES = 0.05


def p_values(fit: UnitFit) -> tuple[float, np.ndarray]:
    """Against all kernels being zero; and against each being zero while the others are not."""
    noise, terms, (kernels, lags) = fit.noise.changed(dispersion=1.0), fit.background.terms, fit.kernels.shape
    boxes, widths = _boxes(lags)
    seconds = widths * fit.kernel_priors.seconds / lags
    plain = Background.fitted(fit.noise, terms)
    score, information, dispersions = _linearise(noise, plain, plain.drive(noise), fit.kernels.shape, seconds)
    owns = [fit.kernel_priors.own(kernel) for kernel in range(kernels)]
    each = [_box_p(noise, boxes, score[own], information[own, own], 0, dispersions) for own in owns]
    overall = _simes(np.concatenate(each))
    if kernels == 1:
        return overall, np.array([overall])
    # A weak response to every type shows only when they are pooled.
    pooled = (
        score.reshape(kernels, lags).sum(axis=0),
        information.reshape(kernels, lags, kernels, lags).sum(axis=(0, 2)),
    )
    overall = _simes(np.array([overall, _simes(_box_p(noise, boxes, *pooled, 0, dispersions))]))

    drive = noise.predicted(fit.background.base(noise), fit.kernels, fit.typical())
    score, information, dispersions = _linearise(noise, fit.background, drive, fit.kernels.shape, seconds)
    usual = np.median(dispersions)
    marginals = fit.kernel_priors.marginals((score + information @ fit.kernels.ravel()) / usual, information / usual)
    return overall, np.array([
        _simes(_box_p(noise, boxes, linear * usual, own * usual, kernel, dispersions))
        for (linear, own), kernel in zip(marginals, fit.kernels, strict=True)
    ])  # fmt: skip


def discoveries(p: np.ndarray) -> np.ndarray:
    """Benjamini and Hochberg's rule, among the values that are not NaN."""
    ranked = np.sort(p[np.isfinite(p)])
    passed = ranked[ranked <= FALSE_DISCOVERIES * np.arange(1, len(ranked) + 1) / max(len(ranked), 1)]
    return p <= passed.max(initial=-1)


def p_clustered(noise: Noise, lags: int) -> float:
    """Without events: against the residuals on a regular timeline being independent, out to so many lags."""
    residuals, weights = noise.moments(Background.fitted(noise, Terms.none(noise.timeline)).drive(noise))
    # Fitting a block's baseline leaves its residuals slightly opposed, which only favours the null.
    sums, squares = np.r_[0, np.cumsum(residuals)], np.r_[0, np.cumsum(residuals**2)]
    if not isinstance(noise, Spikes):
        weights = weights * (residuals @ residuals) / weights.sum()
    due, p = np.r_[0, np.cumsum(weights)], []
    for reach in 2 ** np.arange(int(np.log2(lags)) + 1):
        pairs = residuals[reach:] @ (sums[reach:-1] - sums[: -reach - 1])
        before = np.maximum(due[reach:-1] - due[: -reach - 1], squares[reach:-1] - squares[: -reach - 1])
        p.append(special.ndtr(-pairs / np.sqrt(weights[reach:] @ before + 1e-12)))
    return _simes(np.array(p))


def _linearise(
    noise: Noise, background: Background, drive: np.ndarray, shape: tuple[int, ...], seconds: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The kernels' score and information about this drive, and the dispersion at each of these time scales."""
    timeline = noise.timeline
    dispersions = noise.dispersions_at(drive, seconds).clip(min=noise.least_dispersion)
    # The baseline's prior must meet the data at their true weight.
    usual = np.median(dispersions)
    residuals, weights = noise.changed(dispersion=usual).moments(drive)
    ones, terms = np.ones(len(timeline.cuts)), background.terms
    score, own, _ = background.eliminate(
        terms.joined(Sums(timeline, residuals).by_value(ones, shape[0]).sum(axis=0), residuals),
        timeline.sum_blocks(residuals),
        Information.at_sizes(terms, Sums(timeline, weights), ones, shape[0]),
    )
    return score * usual, own * usual, dispersions


@cache
def _boxes(lags: int) -> tuple[np.ndarray, np.ndarray]:
    """(boxes, lags) runs whose widths double and which overlap by half, and their widths."""
    widths = np.unique(np.minimum(2 ** np.arange(lags.bit_length() + 1), lags))
    runs = [
        (start, width)
        for width in widths
        for start in np.unique(np.r_[np.arange(0, lags - width, max(width // 2, 1)), lags - width])
    ]
    starts, sizes = np.array(runs).T[..., None]
    return ((np.arange(lags) >= starts) & (np.arange(lags) < starts + sizes)).astype(float), sizes[:, 0]


def _box_p(
    noise: Noise,
    boxes: np.ndarray,
    linear: np.ndarray,
    information: np.ndarray,
    kernel: np.ndarray | float,
    dispersions: np.ndarray,
) -> np.ndarray:
    """From the quadratic log likelihood about `kernel`. For spikes, Poisson's deviance keeps the tails right."""
    informed = boxes @ information
    weight = np.maximum((informed * boxes).sum(axis=1), 1e-9)
    deviance = (boxes @ linear) ** 2 / weight
    if isinstance(noise, Spikes):
        level = (informed * kernel).sum(axis=1) / weight
        seen, due = np.maximum(boxes @ linear + weight * (1 - level), 0), weight * np.exp(-level.clip(-20, 20))
        deviance = np.where(weight > 1e-6, 2 * special.kl_div(seen, due), 0)
    return special.chdtrc(1, np.maximum(deviance, 0) / dispersions)


def _simes(p: np.ndarray) -> float:
    return float((np.sort(p) * len(p) / np.arange(1, len(p) + 1)).min())
