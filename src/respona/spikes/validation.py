"""A recording as scikit-learn's cross-validation takes it, and a model's score on time that it has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from respona.errors import UserError, listed
from respona.spikes.data.clock import inside
from respona.spikes.data.inputs import given_trials
from respona.spikes.data.recording import Recording
from respona.spikes.data.request import Request
from respona.spikes.data.trials import observed_trials
from respona.spikes.design.matrix import DesignMatrix
from respona.spikes.design.plan import Design
from respona.spikes.model.likelihoods import likelihood_of
from respona.spikes.results.findings import Findings


@dataclass(frozen=True, eq=False)
class Trial:
    start: float
    stop: float
    recording: dict[str, Any] = field(repr=False)  # the arguments of `SpikeModel.fit`, which all trials share


def by_trial(spikes: Any, events: Any, trials: Any, **more: Any) -> list[Trial]:
    """The arguments of `SpikeModel.fit` as one X, which `cross_val_score` and `GridSearchCV` split trial by trial."""
    recording, request = {"spikes": spikes, "events": events} | more, Request.of(None)
    return [Trial(start, stop, recording) for start, stop in observed_trials(given_trials(trials, request), request)]


def arguments_of(spikes: Any, **given: Any) -> dict[str, Any]:
    """Those of a fit, as given or as some trials hold them."""
    if not (isinstance(spikes, Sequence | np.ndarray) and len(spikes) and isinstance(spikes[0], Trial)):
        return {"spikes": spikes} | given
    return given | spikes[0].recording | {"trials": [(trial.start, trial.stop) for trial in spikes]}


def mean_gain(result: Findings, recording: Recording) -> float:
    """Over the units: the bits per spike, or the share of variance, that the model gains over a constant."""
    design, likelihood, gains = Design.plan(recording, result.settings), likelihood_of(result.settings), []
    if design.search is not None or any(part.events_were_found for part in result.records):
        raise UserError("A score needs events or signals. To cross-validate, give respona.spikes.by_trial(...) as X.")
    for part in result.records:
        matrix = DesignMatrix.build(part.terms, design.inputs, design.blocks)
        for unit in (unit for unit in part.fitted if unit.name in recording.spikes):
            linear = matrix.columns @ np.concatenate([unit.coefficients[term.key] for term in part.terms])
            means, times = likelihood.mean(unit.level + linear), recording.spikes[unit.name]
            used = inside(times, design.blocks.spans)
            if recording.traces is not None:
                values = recording.traces[unit.name]
                used &= np.isfinite(values)
                gains.append(1 - np.var(values[used] - means[matrix.rows_of(times[used])]) / np.var(values[used]))
            elif used.any():
                gains.append(
                    np.log2(means[matrix.rows_of(times[used])] / np.average(means, weights=matrix.seconds)).mean()
                )
    if not gains:
        raise UserError(f"None of the fitted units is among {listed(recording.spikes)}, or fires in these trials.")
    return float(np.mean(gains))
