"""What can be said of a unit only beside the others: discoveries and clusters."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from respona.spikes.design.terms import Kernel
from respona.spikes.results.records import Part, UnitResult
from respona.spikes.stats import clusters

FALSE_DISCOVERIES = 0.05


def discoveries(p: Sequence[float]) -> np.ndarray:
    """Benjamini and Hochberg's rule, among the values that are not NaN."""
    from scipy import stats  # slow to load, and no worker needs it

    values, found = np.array(p, float), np.zeros(len(p), bool)
    if (tested := np.isfinite(values)).any():
        found[tested] = stats.false_discovery_control(values[tested]) <= FALSE_DISCOVERIES
    return found


def mark_discoveries(parts: Sequence[Part]) -> None:
    """Each table's false ones are held to 5% of all the run's."""
    units = [unit for part in parts for unit in part.fitted]
    for unit, found in zip(units, discoveries([unit.p_value for unit in units]), strict=True):
        unit.responsive = bool(found)
    responses = [(unit, response) for unit in units for response in unit.responses.values()]
    for (unit, response), found in zip(
        responses, discoveries([response.p_value for _, response in responses]), strict=True
    ):
        response.responsive = bool(found) and (unit.responsive or response.amplitudes == "signed")
    tests_by_flag: dict[str, list[Any]] = {
        "encodes": [contribution for unit in units for contribution in unit.contributions.values()],
        "differs": [contrast for unit in units for contrast in unit.contrasts.values()],
        "tuned": [unit.phase for unit in units if unit.phase is not None and unit.responsive],
    }
    for flag, tests in tests_by_flag.items():
        for test, found in zip(tests, discoveries([test.p_value for test in tests]), strict=True):
            setattr(test, flag, bool(found))


def mark_clusters(parts: Sequence[Part]) -> None:
    units, names = [unit for part in parts for unit in part.fitted], common_kernels(parts)
    if responsive := [unit for unit in units if unit.responsive and names]:
        labels = clusters.cluster(clusters.similarity_at_best_delay(kernel_profiles(responsive, names)))
        for unit, label in zip(responsive, labels, strict=True):
            unit.cluster = int(label)
    if tuned := [unit.phase for unit in units if unit.phase is not None and unit.phase.tuned]:
        labels = clusters.cluster(clusters.similarity(np.array([phase.histogram - 1 for phase in tuned])))
        for phase, label in zip(tuned, labels, strict=True):
            phase.cluster = int(label)


def common_kernels(parts: Sequence[Part]) -> list[str]:
    """The event kernels that every fitted unit has, by which units are clustered."""
    names: list[str] | None = None
    for part in parts:
        for unit in part.fitted:
            of_part = [
                name
                for name, response in unit.responses.items()
                if type(part.lagged[response.term]) is Kernel and response.amplitudes != "signed"
            ]
            names = of_part if names is None else [name for name in names if name in of_part]
    return names or []


def kernel_profiles(units: Sequence[UnitResult], names: list[str]) -> np.ndarray:
    """(units, kernels, lags) changes, with zeros after a short kernel and where nothing was observed."""
    profiles = np.zeros((len(units), len(names), max(len(units[0].responses[name].change) for name in names)))
    for profile, unit in zip(profiles, units, strict=True):
        for row, name in zip(profile, names, strict=True):
            row[: len(unit.responses[name].change)] = unit.responses[name].change[:, 0]
    return np.nan_to_num(profiles)
