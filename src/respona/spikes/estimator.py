"""The default spike estimator."""

from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, Self

import joblib
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from respona.settings import Estimator, Progress, no_progress
from respona.spikes import amplitudes, held_out
from respona.spikes.design import Design
from respona.spikes.inference import UnitFit
from respona.spikes.recording import Recording
from respona.spikes.result import SpikeResult
from respona.spikes.settings import SpikeSettings
from respona.spikes.smoothing import Smoother
from respona.status import OK, dropped_by_status

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MIN_SPIKES = 10
Z_95 = 1.959964


class SpikeModel(Estimator[SpikeSettings]):
    """Each unit's impulse response, and its answer to every single event.

    Settings: `bin`, `window`, `by` and `seed`, as in `SpikeSettings`. After `fit`, `units_`, `kernels_`
    and `amplitudes_` are the run folder's tables, and `result_` holds everything.
    """

    schema = SpikeSettings
    result_: SpikeResult

    def fit(self, spikes: Any, events: Any, trials: Any = None, *, progress: Progress = no_progress) -> Self:
        """Times are seconds on one clock.

        spikes: a table with `unit` and `time`, a mapping from unit to times, a list of arrays, or one array.
        events: times, or a table with `time` and other columns.
        trials: the observed time, as (trials, 2) or a table with `start` and `stop`.
        """
        recording = Recording.from_arrays(spikes, events, trials, self.settings.by)
        self.result_ = fit_recording(recording, Design.plan(recording, self.settings), self.settings, progress)
        return self

    @property
    def units_(self) -> pd.DataFrame:
        return self.result_.units

    @property
    def kernels_(self) -> pd.DataFrame:
        return self.result_.kernels

    @property
    def amplitudes_(self) -> pd.DataFrame:
        return self.result_.amplitudes

    def plot(self, unit: object = None) -> "Figure":
        """A unit's kernels over its rasters; by default the best predicted unit's."""
        return self.result_.plot(unit)


def fit_recording(
    recording: Recording, design: Design, settings: SpikeSettings, progress: Progress = no_progress
) -> SpikeResult:
    timeline, smoother = design.timeline, Smoother(np.array(settings.lag_edges))
    folds = held_out.assign_folds(len(design.blocks), settings.seed)
    spikes = [times[timeline.observes(times)] for times in recording.spikes.values()]
    by_row = np.argsort(design.event_rows)
    units, kernels = len(spikes), len(design.kernel_names)
    found = {
        "kernel_values": np.full((units, kernels, smoother.lags, 3), np.nan),
        "amplitude_values": np.full((units, len(by_row), 3), np.nan, np.float32),
        "amplitude_priors": np.full((units, kernels, len(amplitudes.GRID)), np.nan),
        "amplitude_grid": np.full((units, kernels, len(amplitudes.GRID)), np.nan),
        "block_baselines": np.full((units, len(design.blocks)), np.nan),
        "bits_per_spike": np.full(units, np.nan),
    }

    def fit_unit(unit: int) -> str:
        if len(spikes[unit]) < MIN_SPIKES:
            return "too few spikes" if len(spikes[unit]) else "silent"
        try:
            with np.errstate(all="raise", under="ignore"):
                fit = UnitFit(timeline, smoother, spikes[unit])
                if not fit.converge():
                    return "did not converge"
                summary = _summarise(fit, by_row) | {"bits_per_spike": held_out.bits_per_spike(fit, folds)}
        except (FloatingPointError, np.linalg.LinAlgError):
            return "did not converge"
        for name, values in summary.items():
            found[name][unit] = values
        return OK

    statuses = []
    progress("Fitting units", 0, units)
    with threadpool_limits(1), ThreadPoolExecutor(joblib.cpu_count()) as threads:
        for status in threads.map(fit_unit, range(units)):
            statuses.append(status)
            progress("Fitting units", len(statuses), units)

    unobserved = sum(map(len, recording.spikes.values())) - sum(map(len, spikes))
    dropped = design.dropped + dropped_by_status("units", recording.spikes, statuses)
    if unobserved:
        dropped.append({"what": "spikes", "reason": "outside the observed time", "count": unobserved})
    rows = design.event_rows[by_row]
    return SpikeResult(
        settings, list(recording.spikes), statuses, design.kernel_names, dropped, **found,
        blocks=design.blocks,
        event_rows=rows,
        event_times=recording.event_times[rows],
        event_kernels=timeline.kernel_of[by_row],
        spike_times=np.concatenate(spikes),
        spike_counts=np.array([len(times) for times in spikes]),
    )  # fmt: skip


def _summarise(fit: UnitFit, event_order: np.ndarray) -> dict[str, Any]:
    """The fit with each kernel's norm moved into its amplitudes."""
    norms = np.linalg.norm(fit.kernels, axis=1, keepdims=True)
    kernels = fit.kernels[..., None] + fit.kernel_errors()[..., None] * (0, -Z_95, Z_95)
    mean = fit.posterior @ amplitudes.GRID
    # Where nearly all the probability is at zero, the mean lies above the upper quantile.
    low, high = (amplitudes.quantile(fit.posterior, level) for level in (0.025, 0.975))
    events = np.column_stack([mean, np.minimum(low, mean), np.maximum(high, mean)])
    return {
        "kernel_values": kernels / norms[..., None],
        "amplitude_values": (events * norms[fit.timeline.kernel_of])[event_order],
        "amplitude_priors": fit.amplitude_priors,
        "amplitude_grid": amplitudes.GRID * norms,
        "block_baselines": np.exp(fit.baseline.log_rates),
    }
