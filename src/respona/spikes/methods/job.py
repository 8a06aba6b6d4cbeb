"""One part of a recording, planned: all that its units' fits share."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from respona.spikes.design.plan import Design
from respona.spikes.design.single_events import Layout
from respona.spikes.design.terms import Kernel, Term
from respona.spikes.fitting import mean_rate
from respona.spikes.model.likelihoods import Likelihood, likelihood_of
from respona.spikes.model.priors import Priors
from respona.spikes.settings import SpikeSettings
from respona.spikes.stats.differences import Windows


@dataclass(frozen=True)
class SharedShapes:
    """Of one event type, in all units."""

    kernels: np.ndarray  # (components, lags)
    covariances: np.ndarray  # (components, lags, lags)


@dataclass(frozen=True)
class Job:
    design: Design
    settings: SpikeSettings
    shared: dict[str, SharedShapes] = field(default_factory=dict)  # by event type
    _layouts: dict[tuple[str, ...], Layout] = field(default_factory=dict, init=False)
    _windows: dict[tuple[str, int], Windows] = field(default_factory=dict, init=False)

    @cached_property
    def likelihood(self) -> Likelihood:
        return likelihood_of(self.settings)

    @cached_property
    def first_priors(self) -> Priors:
        return mean_rate.first_priors(self.design.matrix)

    @cached_property
    def groups(self) -> dict[str, list[Term]]:
        return self.design.groups(self.settings)

    @cached_property
    def seen(self) -> dict[str, np.ndarray]:
        """The indices of each type's fitted events."""
        return {
            name: kernel.seen(self.design.inputs, self.design.blocks) for name, kernel in self.design.kernels.items()
        }

    @cached_property
    def with_amplitudes(self) -> list[Kernel]:
        """Of the types whose events may get them. Events that last have no one shape to scale."""
        return [
            kernel
            for kernel in self.design.kernels.values()
            if not kernel.duration and self.settings.amplitudes != "fixed"
        ]

    def layout(self, kernels: list[Kernel]) -> Layout:
        if (names := tuple(kernel.name for kernel in kernels)) not in self._layouts:
            self._layouts[names] = Layout.of(kernels, self.design.inputs, self.design.blocks)
        return self._layouts[names]

    def windows(self, kernel: Kernel, most_events: int) -> Windows:
        if (key := (kernel.name, most_events)) not in self._windows:
            onsets = self.design.inputs.events.onsets[self.seen[kernel.name]]
            self._windows[key] = Windows.of(kernel, onsets, self.design.blocks, most_events)
        return self._windows[key]

    def fresh(self) -> "Job":
        """Without the matrices that were built for it."""
        return Job(self.design.released(), self.settings, self.shared)
