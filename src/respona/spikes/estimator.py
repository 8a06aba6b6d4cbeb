"""The spike estimator."""

from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from respona.estimator import Estimator
from respona.settings import Progress, no_progress
from respona.spikes.data.recording import Recording
from respona.spikes.fitting.parts import fit_parts, plan
from respona.spikes.read_settings import ReadSettings
from respona.spikes.results.pooled import AnyResult
from respona.spikes.settings import SpikeParameters, SpikeSettings

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class SpikeModel(SpikeParameters, Estimator[SpikeSettings, AnyResult]):
    """Each unit's impulse response, and its answer to every single event.

    After `fit`, `units_`, `kernels_`, `responses_`, `amplitudes_` and
    `effects_` are the run folder's tables, and `result_` holds everything.
    """

    _schema = SpikeSettings

    def fit(
        self,
        spikes: Any,
        events: Any = None,
        trials: Any = None,
        *,
        phase: Any = None,
        signals: Any = None,
        units: Any = None,
        progress: Progress = no_progress,
        **reading: Any,
    ) -> Self:
        """Times are seconds on one clock.

        spikes: a table with `unit` and `time`, a mapping from unit to times, a list of arrays, or one array.
            With `noise="gaussian"`, traces: a table, a mapping, or (samples, cells).
        events: times, or a table with `time` and other columns. Without them, each unit's events are found.
        trials: the observed time, as (trials, 2) or a table with `start` and `stop`.
        phase: the times at which breaths start, or a breathing trace.
        signals: a table with `time` and a column for each, or a mapping from each name to (times, values).
        units: a table with `unit` and any other columns, such as the area.
        reading: `ReadSettings`, such as `where="area == mPFC"` or `axes="trial,time"`.

        Each may also be the matching object of pynapple, Neo or SpikeInterface.
        """
        more = {"signals": signals, "units": units, "reading": ReadSettings.parse(reading)}
        recording = Recording.from_arrays(spikes, events, trials, phase, self.settings, **more)
        self._result = fit_parts(plan(recording, self.settings), self.settings, progress)
        return self

    def predict(self, events: Any, *, phase: Any = None, times: Any = None) -> pd.DataFrame:
        """Each unit's mean rate under new events; see `SpikeResult.predict`."""
        return self.result_.predict(events, phase=phase, times=times)

    @property
    def units_(self) -> pd.DataFrame:
        return self.result_.units

    @property
    def kernels_(self) -> pd.DataFrame:
        return self.result_.kernels

    @property
    def responses_(self) -> pd.DataFrame:
        return self.result_.responses

    @property
    def amplitudes_(self) -> pd.DataFrame:
        return self.result_.amplitudes

    @property
    def effects_(self) -> pd.DataFrame:
        return self.result_.effects

    def plot(self, unit: object = None) -> "Figure":
        """A unit's kernels over its rasters; by default the best predicted unit's."""
        return self.result_.plot(unit)
