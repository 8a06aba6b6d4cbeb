"""Fit each neuron's LN model: find its field, then improve field, time course and nonlinearity in turn.

Gradients are exact, from passes over the movie. Curvatures come from the movie's spectrum, so they cost no pass.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from respona.compute.memory import release_freed_memory
from respona.movies.data.screen import Screen
from respona.movies.linear.location import PROBES, Location, locate
from respona.movies.linear.nonlinearity import Likelihood, fit_nonlinearity
from respona.movies.linear.series import Series
from respona.movies.linear.spectrum import Spectrum, to_frequencies
from respona.movies.linear.steps import Window, course_lengths, solve_courses, solve_fields
from respona.movies.models.linear import COMPONENTS, LinearNonlinear

ROUNDS, FIRST_MOVES = 4, 3  # the latter are of the window, in the first round
LONGEST_SECONDS, LONGEST_LAGS = 2.0, 160  # of a filter, unless the user says
DRIFT_SECONDS = 30  # the search for a field ignores changes of the rate that are slower
VALUES_AT_ONCE = 2**20  # frames times channels times neurons
MOST_GROUPS = 64  # each passes over the movie, and takes about half the memory of so many groups' responses
AVERAGES_AT_ONCE = 2**24  # values of the response-triggered averages
PRUNING = (3.0, 20.0)  # a second component's chi-square must exceed the first times its freedom, plus the second
Responses = Callable[[np.ndarray], Tensor]  # from some neurons to their (training frames, neurons)


def longest_lags(screen: Screen, train: np.ndarray) -> int:
    return max(2, min(screen.stimulus.timeline.count(LONGEST_SECONDS), LONGEST_LAGS, len(train) // 25))


def in_groups(screen: Screen, frames: int, neurons: np.ndarray) -> list[np.ndarray]:
    """So few neurons at a time that memory hardly grows with the movie's length."""
    by_time = max(VALUES_AT_ONCE // (frames * screen.shape[0]), len(neurons) // MOST_GROUPS)
    size = max(4, min(by_time, AVERAGES_AT_ONCE // (PROBES * math.prod(screen.shape)), 256))
    return np.array_split(neurons, -(-len(neurons) // size))


def fit_linear(
    screen: Screen,
    train: np.ndarray,
    responses: Responses,
    fitted: np.ndarray,
    rectified: bool,
    lags: int | None,
    advance: Callable[[int], object],
) -> LinearNonlinear:
    """Of the neurons that are `fitted`. Without `lags`, each time course gets the length that its evidence favours."""
    longest = lags or longest_lags(screen, train)
    spectrum, model = Spectrum(screen, train, longest), LinearNonlinear(len(fitted), screen.shape, longest, rectified)
    for some in in_groups(screen, len(train), np.flatnonzero(fitted)):
        fit = GroupFit(Series(screen, train, longest, responses(some)), spectrum, rectified)
        for done in range(1, ROUNDS):
            fit.improve_courses()
            fit.improve_fields(prune=done > 1)
        fit.improve_courses()
        model.fields[some], model.courses[some] = fit.fields, fit.courses
        # The fit's projections were centred, and the model's are not.
        model.bounds[some] = fit.likelihood.bounds + (fit.courses.sum(3) * fit.means).sum((1, 2))[:, None]
        model.table[some] = fit.likelihood.table
        del fit
        release_freed_memory()
        advance(len(some))
    model.lags = lags or int(course_ends(model.courses).max())
    model.courses = model.courses[..., : model.lags].clone()
    return model


def course_ends(courses: Tensor) -> Tensor:
    """(neurons,) the lags that each filter has."""
    return ((courses != 0).any(1).any(1) * torch.arange(1, courses.shape[3] + 1)).amax(1).clamp(min=1)


def first_look(series: Series, spectrum: Spectrum) -> tuple[Location, Tensor]:
    """The location, and the (neurons, 1) precision of the responses about their drift."""
    span = series.screen.stimulus.timeline.count(DRIFT_SECONDS)
    sums, counts = (
        torch.from_numpy(ndimage.uniform_filter1d(tensor.numpy(), 2 * span + 1, mode="constant"))
        for tensor in (series.responses, series.known.float())
    )
    drift = sums / counts.clamp(min=0.25 / span)
    residuals = series.responses - drift
    residuals = (residuals - series.mean(residuals)) * series.known
    precision = 1 / series.mean(residuals.square()).clamp(min=1e-6)
    return locate(series, spectrum, residuals * precision), precision


@dataclass
class GroupFit:
    """The state of some neurons' fits. It starts with their first fields, from least squares."""

    series: Series
    spectrum: Spectrum
    rectified: bool

    def __post_init__(self) -> None:
        location, precision = first_look(self.series, self.spectrum)
        self.courses = location.courses  # (neurons, components, channels, lags)
        self.window = Window(location.centres, (1.5 * location.scales).clamp(min=1.2)[:, None].expand(-1, 2))
        information = self.spectrum.filtered(self.courses) * (precision * self.series.counts)[..., None, None]
        for _ in range(FIRST_MOVES):
            self.fields, self.field_freedom = solve_fields(location.sums, information, self.window)
            self._move_window()
        self.course_freedom = torch.zeros_like(self.field_freedom)
        self.projections, self.means = self._project(self.fields)
        self._refit_output()

    def improve_fields(self, prune: bool) -> None:
        self._separate(self.courses, self.fields)
        gradient = self._field_gradient()
        gains = self.likelihood.whitening.gains(self.spectrum.length)[:, None, None]
        information = self.spectrum.filtered(self.courses, gains) * self.likelihood.information[:, None, None, None]
        before = to_frequencies(self.fields)
        fields, self.field_freedom = solve_fields(gradient + information * before, information, self.window)
        if prune:
            chi_square = (information * to_frequencies(fields).square()).sum((2, 3))
            needed = PRUNING[0] * (self.field_freedom + self.course_freedom) + PRUNING[1]
            fields[:, 1:] *= (chi_square > needed)[:, 1:, None, None]
        projections, means = self._project(fields)
        expected = (information * (to_frequencies(fields) - before).square()).sum((1, 2, 3))
        share = self._safe_share(self._drives(projections, self.courses), expected)[:, None, None]
        self.fields = self.fields.lerp(fields, share[..., None])
        self.projections, self.means = (
            self.projections.lerp_(projections, share[..., None]),
            self.means.lerp(means, share),
        )
        self._move_window()
        self._refit_output()

    def improve_courses(self) -> None:
        series, lags = self.series, self.series.lags
        transformed = series.transform(self.projections.flatten(1, 2))
        gradient = series.inverse(series.transform(self.likelihood.scores)[:, None] * transformed.conj(), lags)
        # The covariance of two projections at two lags depends only on the difference of those.
        apart = torch.arange(lags)[:, None] - torch.arange(lags)
        mean_weights = self.likelihood.information / series.length
        transformed *= self.likelihood.whitening.gains(series.padded)[:, None]
        information = torch.stack([
            weight * torch.fft.irfft(spectrum.conj()[:, None] * spectrum, series.padded)[..., apart]
            for weight, spectrum in zip(mean_weights, transformed, strict=True)
        ])  # fmt: skip
        del transformed
        before = self.courses.flatten(1, 2)
        targets = gradient + torch.einsum("nghlm,nhm->ngl", information, before)
        courses, freedom = solve_courses(targets, information, course_lengths(lags))
        expected = torch.einsum("ngl,nghlm,nhm->n", courses - before, information, courses - before)
        courses = courses.view_as(self.courses)
        share = self._safe_share(self._drives(self.projections, courses), expected)[:, None, None, None]
        self.courses = self.courses.lerp(courses, share) * (courses != 0)
        self.course_freedom = freedom.view(len(freedom), COMPONENTS, -1).sum(2)
        self._refit_output()

    def _field_gradient(self) -> Tensor:
        """By frequency."""
        series, scores = self.series, self.series.transform(self.likelihood.scores)
        ahead = series.inverse(scores[:, None, None] * series.transform(self.courses).conj())
        return to_frequencies(series.triggered(lambda some: ahead[..., some]))

    def _project(self, fields: Tensor) -> tuple[Tensor, Tensor]:
        projections = self.series.projections(fields)
        means = projections.mean(3)
        return projections.sub_(means[..., None]), means

    def _drives(self, projections: Tensor, courses: Tensor) -> Tensor:
        """(neurons, time) the filters' outputs."""
        transform = self.series.transform
        pairs = zip(projections.flatten(1, 2).unbind(1), courses.flatten(1, 2).unbind(1), strict=True)
        return self.series.inverse(
            torch.stack([transform(first_course) * transform(course) for first_course, course in pairs]).sum(0)
        )

    def _refit_output(self) -> None:
        release_freed_memory()  # a pass over a long movie leaves the heap full of holes
        self.drives = self._drives(self.projections, self.courses)
        self.likelihood: Likelihood = fit_nonlinearity(self.series, self.drives, self.rectified)

    def _safe_share(self, drives: Tensor, expected: Tensor) -> Tensor:
        """(neurons,) of a step, where the likelihood along it curves more than the spectrum had said."""
        return ((1.25 * expected + 1) / (self.likelihood.curvature(drives - self.drives) + 1)).clamp(max=1)

    def _move_window(self) -> None:
        """Each component counts by the variance that it gives the drive."""
        gains = self.spectrum.filtered(self.courses).mean((2, 3), keepdim=True).sqrt()
        self.window = self.window.around(self.fields * gains)

    def _separate(self, courses: Tensor, fields: Tensor) -> None:
        """Rewrite the same filters so that the two components' outputs are uncorrelated, and the stronger is first."""
        mixings = []
        for own_courses, own_fields in zip(courses, fields.flatten(2).double(), strict=True):
            variances, vectors = torch.linalg.eigh(self.spectrum.covariance(own_courses).double())
            roots = variances.clamp(min=1e-10 * float(variances[-1]) + 1e-30).sqrt()
            whitened = (vectors * roots).T @ own_fields
            turn = torch.linalg.eigh(whitened @ whitened.T)[1].flip(1).T
            mixings.append(torch.stack([turn @ (vectors / roots).T, turn @ (vectors * roots).T]))
        of_courses, of_fields = torch.stack(mixings).float().unbind(1)
        self.courses = torch.einsum("nab,nb...->na...", of_courses, courses)
        self.fields, self.projections, self.means = (
            torch.einsum("nab,nb...->na...", of_fields, tensor) for tensor in (fields, self.projections, self.means)
        )
