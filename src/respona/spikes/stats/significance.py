"""Whether terms drive a unit at all, each with the other terms free.

Runs of a term's coefficients, of every width, are tested for more or fewer spikes than were due. Simes's rule joins
them. All of this is done on the mean rate, since amplitudes that were fitted to the spikes would flatter them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from respona.spikes.design.plan import Design
from respona.spikes.design.terms import Kernel, Modulator, Term
from respona.spikes.fitting.mean_rate import MeanFit
from respona.spikes.model import priors
from respona.spikes.model.priors import Priors
from respona.spikes.stats import variance
from respona.spikes.stats.variance import Inflation

# What shrinkage takes from a term would pass to its neighbours in the design, and be tested there. So for tests each
# prior is wider than the learned one by this factor in variance, and by a smooth part of this size in log rate.
WIDENING, LEAST_SIZE = 4.0, 0.1


class Influence(NamedTuple):
    """What turns the gradient into one term's. Both are (coefficients, the term's)."""

    columns: np.ndarray  # each is one at its own coefficient, and takes off what other terms could do in its place
    informed: np.ndarray  # the information times those


@dataclass(frozen=True)
class Evidence:
    """What a unit's mean-rate fit says against its terms being zero."""

    fit: MeanFit
    design: Design

    @cached_property
    def wide_priors(self) -> Priors:
        learned = self.fit.priors
        covariances = [
            WIDENING * covariance + (LEAST_SIZE * shapes.scale) ** 2 * shapes.broad
            for shapes, covariance in zip(learned.shapes, learned.covariances, strict=True)
        ]
        return replace(learned, covariances=covariances)

    @cached_property
    def covariance(self) -> np.ndarray:
        return priors.inverse(self.wide_priors.added_to(self.fit.local.likelihood.information))

    @cached_property
    def _bands(self) -> np.ndarray:
        dispersions = self.design.spectra.dispersions(*self.fit.sums.pieces)
        return np.maximum(dispersions, self.fit.likelihood.least_dispersion) / self.fit.dispersion

    def p_value(self, terms: Sequence[Term]) -> float:
        """Against all of these being zero."""
        influence = self.influence(terms)
        return variance.simes(np.array([self._p_value(term, influence[term.key]) for term in terms]))

    def overall_p_value(self) -> float:
        """Against all the tested terms being zero. A weak response to every type shows only when they are pooled."""
        terms = [term for term in self.design.terms if term.table]
        influence = self.influence(terms)
        p = variance.simes(np.array([self._p_value(term, influence[term.key]) for term in terms]))
        kernels = list(self.design.kernels.values())
        if len(kernels) < 2 or len({(kernel.start, kernel.size) for kernel in kernels}) > 1:
            return p
        pooled = self._p_value(
            kernels[0], Influence(*np.sum([influence[kernel.key] for kernel in kernels], axis=0)), kernels
        )
        return variance.simes(np.array([p, pooled]))

    def influence(self, terms: Sequence[Term]) -> dict[str, Influence]:
        """Of each of these terms, by key, with the terms that are not among them free."""
        matrix, tested, information = (
            self.fit.matrix,
            self.fit.matrix.mask(terms),
            self.fit.local.likelihood.information,
        )
        if tested.sum() < matrix.size / 2:
            precision = priors.inverse(self.covariance[np.ix_(tested, tested)])
            columns = self.covariance[tested].T @ precision
            informed = -self.wide_priors.precision_times(columns)  # since precision times covariance is the identity
            informed[tested] += precision
        else:
            columns, others = np.eye(matrix.size)[:, tested], self.wide_priors.added_to(information)[~tested]
            columns[~tested] = -priors.solve(others[:, ~tested], others[:, tested])
            informed = information[tested].T + information[~tested].T @ columns[~tested]
        before = np.cumsum(tested) - tested
        places = {term.key: slice(start := before[matrix[term]][0], start + term.size) for term in terms}
        return {key: Influence(columns[:, place], informed[:, place]) for key, place in places.items()}

    def deviances(self, term: Term, influence: Influence, members: Sequence[Term] = ()) -> tuple[np.ndarray, Inflation]:
        """Of each probe, and its inflation. `members` are the terms that `influence` joins, if it is not one's."""
        fit, matrix, boxes = self.fit, self.fit.matrix, term.probes().boxes
        likelihood, directions, informed = fit.local.likelihood, *(columns @ boxes.T for columns in influence)
        # The direction meets no information but its own terms', since it takes off what the others could do.
        information = np.maximum(
            sum((informed[matrix[member]] * boxes.T).sum(axis=0) for member in members or [term]), 1e-9
        )
        linear, of_data = likelihood.linear @ directions, (informed * directions).sum(axis=0)
        if term.is_signed or (isinstance(term, Kernel) and term.duration) or term.table == "tuning":
            deviances = linear**2 / information
        else:
            fitted = (
                sum(fit.coefficients[matrix[member]] @ informed[matrix[member]] for member in members or [term])
                / information
            )
            deviances = fit.likelihood.deviance(linear, information, fitted)
        inflation = self.inflation(term, directions, of_data, boxes, members)
        share = (of_data / information).clip(0, 1)  # the rest is the other terms' priors'
        known = information > 1e-4 * information.max() + 1e-6
        return np.where(known, deviances, np.nan), Inflation(share * inflation.ratio + 1 - share, inflation.freedom)

    def inflation(
        self,
        term: Term,
        directions: np.ndarray,
        expected: np.ndarray,
        boxes: np.ndarray | None,
        members: Sequence[Term] = (),
        trust_less: bool = False,
    ) -> Inflation:
        """Of estimates that weigh the gradient by these `directions`: one for each box, or else each coefficient."""
        fit, matrix = self.fit, self.fit.matrix
        shares = sum(matrix.block_squares[:, matrix[member]] for member in members or [term])
        shares = shares * (fit.sums.weights / matrix.blocks.seconds)[:, None]
        spectral = self.design.spectra.shares[term.key] @ self._bands
        if boxes is None:  # smoothing makes a coefficient a run of a few
            widths = term.probes().widths
            spectral = spectral[widths <= widths.min() * 4].mean()
        inflation = variance.sandwich(
            fit.local.block_scores @ directions, shares if boxes is None else shares @ boxes.T, expected, spectral,
            trust_less=trust_less or type(term) is not Kernel,
        )  # fmt: skip
        if fit.likelihood.of_spikes:  # where no spike came the blocks all agree, and that is no certainty
            inflation = replace(inflation, ratio=np.maximum(inflation.ratio, np.minimum(spectral, self._bands[-1])))
        if not isinstance(term, Modulator):
            return inflation
        place, parent = matrix[term], matrix[self.design.kernels[term.event_type]]
        responses = fit.local.block_scores[:, parent] @ directions[place]
        return inflation.times(variance.slowness(matrix.block_sums[:, place].sum(axis=1) * fit.present, responses))

    def _p_value(self, term: Term, influence: Influence, members: Sequence[Term] = ()) -> float:
        deviances, inflation = self.deviances(term, influence, members)
        return joined(inflation.p_values(deviances), term.probes().widths)


def joined(p: np.ndarray, widths: np.ndarray) -> float:
    """Of probes, of which those of each width share an equal part of the level. Those that are NaN saw no data."""
    known = np.isfinite(p)
    return variance.simes(p[known], 1 / np.bincount(widths[known])[widths[known]])
