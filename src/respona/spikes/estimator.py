"""The spike estimator."""

from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from respona.estimator import Estimator
from respona.settings import Progress, no_progress
from respona.spikes import validation
from respona.spikes.data.recording import Recording
from respona.spikes.methods.recordings import fit_parts, plan
from respona.spikes.read_settings import ReadSettings
from respona.spikes.result import SpikeResult
from respona.spikes.settings import SpikeParameters, SpikeSettings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DATA = ("spikes", "events", "trials", "phase", "signals", "units")


class SpikeModel(SpikeParameters, Estimator[SpikeSettings, SpikeResult]):
    """Each unit's impulse response, and its answer to every single event.

    After `fit`, `units_`, `kernels_` and so on are the run folder's tables, and `result_` holds everything.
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

        Each may also be the matching object of pynapple, Neo or SpikeInterface. For scikit-learn's cross-validation,
        give all in one, as `respona.spikes.by_trial` makes it.
        """
        settings = self.settings
        recording = self._recording(spikes, events, trials, phase, signals, units, reading)
        self._result = SpikeResult(settings, fit_parts(plan(recording, settings), settings, progress))
        return self

    def predict(
        self, events: Any = None, *, phase: Any = None, signals: Any = None, trials: Any = None, times: Any = None
    ) -> pd.DataFrame:
        """Each unit's mean rate under new events and signals; see `SpikeResult.predict`."""
        return self.result_.predict(events, phase=phase, signals=signals, trials=trials, times=times)

    def score(
        self,
        spikes: Any,
        events: Any = None,
        trials: Any = None,
        *,
        phase: Any = None,
        signals: Any = None,
        **reading: Any,
    ) -> float:
        """The units' mean gain over a constant rate on these data, in bits per spike; for traces, in variance."""
        return validation.mean_gain(
            self.result_, self._recording(spikes, events, trials, phase, signals, None, reading)
        )

    def _recording(
        self, spikes: Any, events: Any, trials: Any, phase: Any, signals: Any, units: Any, reading: dict[str, Any]
    ) -> Recording:
        given = validation.arguments_of(
            spikes, events=events, trials=trials, phase=phase, signals=signals, units=units, **reading
        )
        reading = {name: given.pop(name) for name in list(given) if name not in _DATA}
        return Recording.from_arrays(**given, settings=self.settings, reading=ReadSettings.parse(reading))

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

    @property
    def contributions_(self) -> pd.DataFrame:
        return self.result_.contributions

    @property
    def tuning_(self) -> pd.DataFrame:
        return self.result_.tuning

    @property
    def contrasts_(self) -> pd.DataFrame:
        return self.result_.contrasts

    def plot(self, unit: object = None) -> "Figure":
        """A unit's kernels over its rasters; by default the best predicted unit's."""
        return self.result_.plot(unit)
