"""A modulator: how a column of the events changes their response, at each lag."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from respona.io.tables import column_key
from respona.spikes.design.blocks import Blocks
from respona.spikes.design.covariates import Covariate, References, covariates_of
from respona.spikes.design.inputs import Inputs
from respona.spikes.design.terms.kernel import Kernel
from respona.spikes.settings import SpikeSettings


@dataclass(frozen=True, kw_only=True)
class Modulator(Kernel):
    """The column is centred, so the type's own kernel stays that of a typical event."""

    covariate: Covariate

    is_signed: ClassVar[bool] = True

    @classmethod
    def planned(
        cls, settings: SpikeSettings, inputs: Inputs, blocks: Blocks, references: References | None = None
    ) -> list[Self]:
        kernels, modulators = {kernel.name: kernel for kernel in Kernel.planned(settings, inputs, blocks)}, []
        for event_type, column in dict.fromkeys((name, column_key(column)) for name, column in settings.modulated):
            if (kernel := kernels.get(event_type)) is None:
                continue
            values = inputs.events.column(column, kernel.seen(inputs, blocks))
            for covariate in covariates_of(values, event_type, references):
                name = f"{event_type}:{covariate.column}" + ("" if covariate.level is None else f"={covariate.level}")
                if references and covariate.levels and covariate.levels[0] != references[event_type, column]:
                    name += f" against {covariate.levels[0]}"  # so that it is not pooled with other recordings'
                lags = kernel.start, kernel.bin, kernel.size, kernel.smooth
                modulators.append(cls(name, *lags, kernel.duration, covariate=covariate))
        return modulators

    @property
    def event_type(self) -> str:
        return self.covariate.event_type

    @property
    def group(self) -> str:
        return f"{self.event_type}:{self.covariate.column}"

    @property
    def unit(self) -> float:
        return 1 / self.covariate.scale

    def weights(self, inputs: Inputs) -> np.ndarray:
        events = inputs.events.of_type(self.event_type)
        return (
            self.covariate.standardised(inputs.events.column(self.covariate.column, events)) if len(events) else events
        )
