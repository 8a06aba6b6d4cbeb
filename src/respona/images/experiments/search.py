"""How the most and least exciting inputs of one run are sought."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle

import torch
from torch import Tensor

from respona.errors import UserError
from respona.images.experiments import fields
from respona.images.experiments.ascent import Climb, Constraint, Objective, ascend, filtered, unit, value_and_gradient
from respona.images.experiments.canvas import disc
from respona.images.experiments.probe import Probe
from respona.images.models.maps import blur
from respona.images.settings import MeiSettings

USUAL_CONTRAST = 1.4  # times the norm of a training image within a receptive field
SHOWABLE = 0.7  # of the largest norm that the monitor can show; beyond that, an image is all but black and white
JITTER = 0.05  # of the receptive fields' diameter
CLUTTER = 0.5  # of a training image's contrast
SURVEYED_NEURONS, SURVEYED_IMAGES = 16, 2
TURNS = 3  # groups of members, of which each robust step asks one


@dataclass(frozen=True)
class Schedule:
    starts: int
    rounds: tuple[tuple[int, int, float], ...]  # the best of every so many starts goes on: for steps of a first length
    finish: tuple[int, float]  # the steps of the very best, and their first length


SCHEDULES = {
    "robust": Schedule(1, ((1, 10, 0.4), (3, 20, 0.3)), (30, 0.3)),
    "plain": Schedule(12, ((1, 12, 0.8), (3, 25, 0.5), (6, 50, 0.5)), (60, 0.3)),
}


@dataclass(frozen=True)
class Search:
    """All of it follows from the run and the settings, so no neuron's image depends on which others are sought."""

    probe: Probe
    settings: MeiSettings
    method: str
    norm: float
    field_diameter: float  # of the median neuron, in pixels
    window: Tensor  # ([neurons,] 1, height, width): where the images may differ from the background
    count_steps: Callable[[int], None]  # is told how many images took a step

    @classmethod
    def of(cls, probe: Probe, settings: MeiSettings, usable: Tensor, count_steps: Callable[[int], None]) -> "Search":
        """The sizes of some of the `usable` neurons' receptive fields set the contrast, smoothing and jitter."""
        canvas, method = probe.canvas, settings.method
        if method == "auto":
            published = all(member.networks[0].architecture.core.as_published for member in probe.members)
            method = "plain" if published and settings.norm else "robust"
        some = usable[torch.linspace(0, len(usable) - 1, min(len(usable), SURVEYED_NEURONS)).long()]
        maps = fields.receptive_fields(probe, some.to(canvas.device), SURVEYED_IMAGES)
        area, window = fields.areas(maps).median().clamp(min=1), canvas.varied[None]
        energy = (canvas.typical.square().sum(1).mean(0) * maps).sum() / maps.sum().clamp(min=1e-30)
        diameter = float(fields.diameters(area))
        if settings.aperture:
            _, height, width = canvas.shape
            centre = torch.tensor([settings.centre or ((width - 1) / 2, (height - 1) / 2)], device=canvas.device)
            if not (window := window * disc(centre, settings.aperture, (height, width))[0]).any():
                raise UserError(
                    f"The aperture lies outside what the {height} x {width} images showed. Change --centre."
                )
            area = area.minimum(window.square().sum() / 2)
        showable = SHOWABLE * float((torch.maximum(-canvas.bounds[0], canvas.bounds[1]) * window).norm())
        norm = settings.norm or min(USUAL_CONTRAST * float(area * energy) ** 0.5, showable) or 1.0
        search = cls(probe, settings, method, norm, diameter, canvas.varied[None], count_steps)
        if settings.norm and search.bounded and norm > showable:
            remedy = "widen --aperture" if settings.aperture else "give --method plain, which ignores the monitor"
            raise UserError(
                f"--norm is {norm:g}, and the monitor can show about {showable:.3g}. Lower it, or {remedy}."
            )
        return search

    def within_apertures(self, neurons: Tensor) -> "Search":
        """Each neuron's lies on its receptive field, unless the settings give one centre for all."""
        if not self.settings.aperture:
            return self
        if self.settings.centre:
            centres = torch.tensor([self.settings.centre], device=neurons.device).expand(len(neurons), -1)
        else:
            centres = fields.centres(fields.receptive_fields(self.probe, neurons, 2 * SURVEYED_IMAGES))
        return replace(self, window=self.window * disc(centres, self.settings.aperture, self.probe.canvas.shape[1:]))

    def of_rows(self, rows: Tensor) -> "Search":
        return replace(self, window=self.window[rows]) if self.window.ndim == 4 else self

    @property
    def robust(self) -> bool:
        return self.method == "robust"

    @property
    def bounded(self) -> bool:
        return self.robust or not self.settings.norm or bool(self.settings.aperture)

    @property
    def jitter(self) -> float:
        return JITTER * self.field_diameter * self.robust if self.settings.jitter is None else self.settings.jitter

    @property
    def starts(self) -> int:
        return self.settings.starts or SCHEDULES[self.method].starts

    @property
    def steps(self) -> tuple[int, int]:
        """How many each neuron takes in `explore`, and in `finish`."""
        schedule = SCHEDULES[self.method]
        return sum(math.ceil(self.starts / among) * steps for among, steps, _ in schedule.rounds), schedule.finish[0]

    @cached_property
    def limit(self) -> Constraint:
        black, white = self.probe.canvas.bounds
        return Constraint(self.norm, (black * self.window, white * self.window) if self.bounded else None)

    def objective(self, probe: Probe, sign: int = 1) -> Objective:
        """A rate's logarithm has the same optimum, and goes on falling where the rate is all but zero."""
        respond = _among_clutter(probe) if self.robust else probe
        if probe.rectified:
            return lambda contrasts, neurons: sign * (respond(contrasts, neurons) + 1e-15).log()
        return lambda contrasts, neurons: sign * respond(contrasts, neurons)

    def smooth(self, gradients: Tensor) -> Tensor:
        """Robust steps are those of natural images: strong in their colours, and in coarse shapes as 1 / frequency²."""
        canvas, lowest = self.probe.canvas, 1 / self.field_diameter
        if self.robust:
            gradients = canvas.tinted(filtered(gradients, lambda frequency: 1 / (frequency**2 + lowest**2)))
        return (canvas.tinted(gradients) if self.robust or canvas.grey else gradients) * self.window

    def climb(self, objective: Objective, starts: Tensor, neurons: Tensor, steps: int, first_step: float) -> Tensor:
        how = Climb(steps, first_step, self.jitter, self.settings.blur, self.smooth)
        return ascend(objective, starts, neurons, self.limit, how, lambda: self.count_steps(len(starts)))[0]

    def explore(self, probe: Probe, neurons: Tensor, sign: int = 1) -> Tensor:
        """Many neurons have several peaks. Climbs start along the gradient at noise, from faint to strong."""
        canvas, objective, generator = probe.canvas, self.objective(probe, sign), torch.Generator()
        white = torch.randn(self.starts, *canvas.shape, generator=generator.manual_seed(self.settings.seed))
        noise = self.norm * unit(blur(white, probe.networks[0].architecture.shrink))
        noise = (noise * torch.logspace(-0.5, 1.2, self.starts)[:, None, None, None]).to(canvas.device)
        climbs = []
        for image in noise.expand(len(neurons), *noise.shape).unbind(1):
            gradient = unit(self.smooth(value_and_gradient(objective, image, neurons)[1]))
            climbs.append(gradient + 0.01 * unit(self.smooth(image)))  # the monitor may not show the gradient alone
        for among, steps, first_step in SCHEDULES[self.method].rounds:
            going_on = climbs[: math.ceil(self.starts / among)]
            climbs = [self.climb(objective, start, neurons, steps, first_step) for start in going_on]
            if len(climbs) > 1:
                ranks = torch.stack([sign * probe(end, neurons) for end in climbs]).argsort(0, descending=True)
                climbs = list(torch.stack(climbs).take_along_dim(ranks[..., None, None, None], 0))
        return climbs[0]

    def finish(self, probe: Probe, starts: Tensor, neurons: Tensor, sign: int = 1) -> Tensor:
        return self.climb(self.objective(probe, sign), starts, neurons, *SCHEDULES[self.method].finish)


def _among_clutter(probe: Probe) -> Objective:
    """Each call adds another faint training image, which hides the faint patterns that only the network sees.

    Such steps are noisy anyway, so the members take turns, and compute roughly where that is faster.
    """
    members = cycle([group.roughly for group in probe.groups(TURNS)])
    clutter = cycle(sign * CLUTTER * image for image in probe.canvas.typical for sign in (1, -1))
    return lambda contrasts, neurons: next(members)(contrasts + next(clutter), neurons)
