"""Shapes of single events that all units of all recordings share."""

from collections.abc import Callable, Iterable, Sequence
from itertools import permutations
from typing import Any

import numpy as np

from respona.spikes.design.single_events import Layout
from respona.spikes.design.terms import Kernel
from respona.spikes.fitting import components, sharing
from respona.spikes.fitting.amplitude_fit import AmplitudeFit
from respona.spikes.methods import positive, signed
from respona.spikes.methods.job import SharedShapes
from respona.spikes.methods.positive import PositiveFit
from respona.spikes.methods.signed import Shapes, stacked_shapes
from respona.spikes.methods.unit import Unit
from respona.spikes.model.priors import Quadratic

DIVISION_ROUNDS, VARIMAX_ROUNDS = 12, 50
OPPOSED = -0.5  # the cosine below which one component mostly undoes another
Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]


def positive_shapes(units: Sequence[Unit], mapped: Mapper) -> Shapes:
    """Components start as the common kernel, cut from early to late, so no start is lucky."""
    count, terms = (
        units[0].job.settings.kernels,
        {term.name: term for unit in units for term in unit.job.with_amplitudes},
    )
    own_fits = mapped(lambda unit: positive.own_fit(unit, unit.job.layout(unit.job.with_amplitudes), 1), units)
    fits = [fit for fit in own_fits if fit is not None]
    shapes = {}
    for name, of_type in _by_type(fits).items():
        start = sharing.common_shape(
            np.array([kernel for kernel, _ in of_type]), [likelihood for _, likelihood in of_type]
        )
        shapes[name] = _pooled(terms[name], start[None], [likelihood for _, likelihood in of_type], sharing.ROUNDS)
    if count == 1:
        return shapes
    shapes = {
        name: SharedShapes(components.cut(shared.kernels, count), shared.covariances) for name, shared in shapes.items()
    }
    fits = [_divided(fit, count, stacked_shapes(fit.layout, shapes)) for fit in fits]
    for _ in range(DIVISION_ROUNDS):
        fits = [
            fit
            for fit in mapped(lambda fit: _improved(fit, stacked_shapes(fit.layout, shapes)), fits)
            if fit is not None
        ]
        for name, of_type in _by_type(fits).items():
            shapes[name] = _pooled(terms[name], shapes[name].kernels, [likelihood for _, likelihood in of_type], 2)
    if tangled := [name for name, shared in shapes.items() if _is_tangled(shared.kernels)]:
        shapes |= {name: _localised(shared) for name, shared in signed.learned_shapes(units).items() if name in tangled}
    orders = {name: components.by_peak(shared.kernels, count) for name, shared in shapes.items()}
    return {
        name: SharedShapes(shared.kernels[orders[name]], shared.covariances[orders[name]])
        for name, shared in shapes.items()
    }


def unit_fit(unit: Unit, layout: Layout, shared: Shapes) -> PositiveFit | None:
    """With the shared shapes held. What they do not make of the unit's mean response stays as it is.

    A component whose events rise and dip has little of the mean, so it is at least as large as its variance needs.
    """
    if not all(kernel.name in shared for kernel in layout.kernels):
        return None
    shapes, count = stacked_shapes(layout, shared), unit.job.settings.kernels
    least, taken, sizes = np.zeros(len(shapes)), [], []
    if count > 1:
        (varying := signed.start(unit, shared)).converge(learn_sizes=True)
        least = np.linalg.norm(varying.shapes, axis=1) / np.sqrt(positive.USUAL_VARIANCE)
    for index, term in enumerate(layout.kernels):
        of_type = slice(index * count, (index + 1) * count)
        normed, place = sharing.unit_norm(shapes[of_type, : term.size]), unit.mean.matrix[term]
        weights = np.diag(unit.mean.sums.information)[place] / unit.mean.dispersion
        sizes.append(np.maximum(sharing.sizes_like(normed, unit.kernel(term), weights), least[of_type]))
        taken.append(sizes[-1] @ normed)
    start = components.split(positive.start(unit, layout, taken), count)
    fit = sharing.with_shapes(start, shapes, np.concatenate(sizes))
    return PositiveFit(layout, fit, np.arange(len(shapes))) if fit.converge() else None


def _is_tangled(kernels: np.ndarray) -> bool:
    """Whether components cancel each other, as they must to make the units' different mean responses."""
    for kernel, other in permutations(kernels, 2):
        if kernel @ other < OPPOSED * np.linalg.norm(kernel) * np.linalg.norm(other):
            return True
        smaller = min(np.linalg.norm(kernel.clip(min=0)), np.linalg.norm(kernel.clip(max=0)))
        mirrors = any(components.mirroring_lobe(kernel, sign, other).any() for sign in (1, -1))
        if mirrors and smaller > components.LOBE * np.linalg.norm(kernel):
            return True
    return False


def _localised(ways: SharedShapes) -> SharedShapes:
    """The signed ways in which events differ, turned so that each acts at few lags (varimax), and upward."""
    turn = np.eye(len(ways.kernels))
    for _ in range(VARIMAX_ROUNDS):
        turned = turn @ ways.kernels
        left, _, right = np.linalg.svd((turned**3 - turned * (turned**2).mean(axis=1, keepdims=True)) @ ways.kernels.T)
        turn = left @ right
    turn *= np.where((turn @ ways.kernels).sum(axis=1, keepdims=True) < 0, -1, 1)
    return SharedShapes(turn @ ways.kernels, np.einsum("kw,wlm->klm", turn**2, ways.covariances))


def _by_type(fits: list[PositiveFit]) -> dict[str, list[tuple[np.ndarray, Quadratic]]]:
    """Each unit's values of a type's kernels, and their likelihood with the other types' held."""
    found: dict[str, list[tuple[np.ndarray, Quadratic]]] = {}
    for single in fits:
        values, whole = single.fit.kernels.ravel(), single.fit.likelihood
        places = np.arange(len(values)).reshape(len(single.layout.kernels), single.components, -1)
        for term, place in zip(single.layout.kernels, places, strict=True):
            place = place[:, : term.size].ravel()
            found.setdefault(term.name, []).append((values[place], whole.of_part(place, values)))
    return found


def _pooled(term: Kernel, start: np.ndarray, likelihoods: list[Quadratic], rounds: int) -> SharedShapes:
    kernels, covariance = sharing.pooled(start, likelihoods, term.shapes(), rounds)
    blocks = covariance.reshape(len(kernels), term.size, len(kernels), term.size)
    return SharedShapes(kernels, np.einsum("klkm->klm", blocks).copy())


def _divided(single: PositiveFit, count: int, shapes: np.ndarray) -> PositiveFit:
    whole = shapes.reshape(len(single.layout.kernels), count, -1).sum(axis=1)
    sizes = sharing.FixedShapes(sharing.unit_norm(whole)).sizes(single.fit.likelihood) / np.linalg.norm(whole, axis=1)
    fit = sharing.with_shapes(
        components.split(single.fit, count), shapes, sizes.repeat(count) * np.linalg.norm(shapes, axis=1)
    )
    return PositiveFit(single.layout, fit, np.arange(len(shapes)))


def _improved(single: PositiveFit, shapes: np.ndarray) -> PositiveFit | None:
    fit: AmplitudeFit = sharing.with_shapes(single.fit, shapes, np.linalg.norm(single.fit.kernels, axis=1))
    settles = all(np.isfinite(fit.improve(relearn=False, recouple=turn == 0)[1]) for turn in range(3))
    return PositiveFit(single.layout, fit, single.order) if settles else None
